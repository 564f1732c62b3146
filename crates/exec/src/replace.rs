//! Making a batch, with stand-ins for its bad samples where that is asked for.
//!
//! A sample that fails leaves the run, and the others go on. The stand-ins then go through the plan as
//! a small batch of their own, so that no good sample is decoded twice.

use std::sync::Arc;

use forebay_core::{Error, Result, SampleError, SampleId, TensorList};

use crate::Batch;
use crate::run::Run;

/// The stand-ins that are tried for one sample.
const MAX_ATTEMPTS: u32 = 100;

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

/// Gives the finished batch, or `None` as soon as `wanted` says that nobody waits for it.
pub(crate) fn make(
    mut run: Run<'_>,
    mut samples: Vec<SampleId>,
    stand_ins: Option<&StandIns>,
    wanted: impl Fn() -> bool,
) -> Result<Option<Batch>> {
    let (mut failures, mut replaced) = (Vec::new(), 0);
    let (mut rows, mut passes) = (Vec::from_iter(0..samples.len()), Vec::new());
    let mut pass_of_row = vec![0; samples.len()];
    for attempt in 0.. {
        let Some(pass) = run.pass(&rows, &samples, &wanted)? else { return Ok(None) };
        rows.iter().for_each(|&row| pass_of_row[row] = passes.len());
        passes.extend(pass.outputs);
        let Some(stand_ins) = stand_ins.filter(|_| !pass.failures.is_empty()) else { break };
        rows.clear();
        for (row, mut error) in pass.failures {
            replaced += usize::from(samples[row].valid);
            if replaced > stand_ins.most {
                return Err(stand_ins.too_many(error));
            }
            if attempt == MAX_ATTEMPTS {
                error.reason += &format!(". It is the last of {MAX_ATTEMPTS} stand-ins that all failed");
                return Err(Box::new(error).into());
            }
            samples[row] =
                samples[row].with_index((stand_ins.choose)(samples[row].position, attempt)).invalid();
            rows.push(row);
            failures.push(error);
        }
    }

    let merge = |at: usize| {
        let lists: Vec<&TensorList> = passes.iter().map(|outputs| &outputs[at]).collect();
        TensorList::merge(lists[0].spec().clone(), &lists, &pass_of_row)
    };
    let lists = if passes.len() == 1 { passes.remove(0) } else { (0..passes[0].len()).map(merge).collect() };
    drop(passes);
    Ok(Some(Batch { failures, replaced, ..run.deliver(lists, samples)? }))
}
