//! Making a batch, without its bad samples or with stand-ins for them where that is asked for.
//!
//! A sample that fails leaves the run, and the others go on. The stand-ins then go through the plan as
//! a small batch of their own, so that no good sample is decoded twice.

use std::sync::Arc;

use forebay_core::{Error, Result, SampleError, SampleId, TensorList};

use crate::run::Run;
use crate::{Batch, Failures};

/// The stand-ins that are tried for one sample.
const MAX_ATTEMPTS: u32 = 100;

/// What becomes of a sample that fails.
#[derive(Clone)]
pub enum BadSamples {
    /// The whole batch fails.
    Fail,
    /// Another sample takes its row.
    Replace(StandIns),
    /// The batch has only the other rows, and no outputs if there are none.
    LeaveOut,
}

/// How bad samples are replaced.
#[derive(Clone)]
pub struct StandIns {
    /// The index of the stand-in for a position, at each attempt.
    pub choose: Arc<dyn Fn(u64, u32) -> u64 + Send + Sync>,
    /// The most samples that may be replaced in an epoch, and so in a batch.
    pub most: usize,
}

impl StandIns {
    /// The error for the sample that is one too many.
    pub fn too_many(&self, mut error: SampleError) -> Error {
        error.reason += &format!(
            ". That is more than the {} bad sample(s) that max_error_rate allows in an epoch; run `forebay check` on the dataset",
            self.most
        );
        Box::new(error).into()
    }
}

/// Gives the finished batch, or `None` as soon as `wanted` says that nobody waits for it. Bad samples
/// go into `failures` even if the batch fails.
pub(crate) fn make(
    mut run: Run<'_>,
    mut samples: Vec<SampleId>,
    bad_samples: &BadSamples,
    failures: &mut Failures,
    wanted: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Batch>> {
    let (mut rows, mut passes) = (Vec::from_iter(0..samples.len()), Vec::new());
    let mut pass_of_row = vec![0; samples.len()];
    for attempt in 0.. {
        let Some(pass) = run.pass(&rows, &samples, wanted)? else { return Ok(None) };
        rows.iter().for_each(|&row| pass_of_row[row] = passes.len());
        passes.extend(pass.outputs);
        let (failed_rows, errors): (Vec<_>, Vec<_>) = pass.failures.into_iter().unzip();
        rows = failed_rows;
        let Some(mut last) = errors.last().cloned() else { break };
        failures.errors.extend(errors);
        failures.valid_rows.extend(rows.iter().filter(|&&row| samples[row].valid));

        let BadSamples::Replace(stand_ins) = bad_samples else {
            let kept = (0..samples.len()).filter(|row| rows.binary_search(row).is_err());
            samples = kept.map(|row| samples[row]).collect();
            break;
        };
        if failures.valid_rows.len() > stand_ins.most {
            return Err(stand_ins.too_many(last));
        }
        if attempt == MAX_ATTEMPTS {
            last.reason += &format!(". It is the last of {MAX_ATTEMPTS} stand-ins that all failed");
            return Err(Box::new(last).into());
        }
        for &row in &rows {
            samples[row] =
                samples[row].with_index((stand_ins.choose)(samples[row].position, attempt)).invalid();
        }
    }

    let merge = |at: usize| {
        let lists: Vec<&TensorList> = passes.iter().map(|outputs| &outputs[at]).collect();
        TensorList::merge(lists[0].spec().clone(), &lists, &pass_of_row)
    };
    let lists = if passes.len() > 1 {
        (0..passes[0].len()).map(merge).collect()
    } else {
        passes.pop().unwrap_or_default()
    };
    drop(passes);
    run.deliver(lists, samples).map(Some)
}
