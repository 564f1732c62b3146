//! Making a batch, and leaving out or replacing its bad samples if the job asks for that.
//!
//! A sample that fails leaves the run, and the others go on. Its replacement is called a stand-in. The
//! stand-ins go through the plan as a small batch of their own, so that no good sample is decoded twice.

use std::sync::Arc;

use forebay_core::{Error, Result, SampleError, SampleId, TensorList};

use crate::run::Run;
use crate::{Batch, Failures};

/// The most stand-ins that are tried for one sample.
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
    /// Gives the dataset index of a stand-in, from the bad sample's position and the number of the attempt.
    pub choose: Arc<dyn Fn(u64, u32) -> u64 + Send + Sync>,
    /// The most samples that may be replaced in an epoch. A single batch that exceeds it fails at once.
    pub max_replaced: usize,
}

impl StandIns {
    /// Lets `choose` replace a share `rate` of an epoch of `samples`, and at least one.
    pub fn allowing(rate: f64, samples: u64, choose: Arc<dyn Fn(u64, u32) -> u64 + Send + Sync>) -> Self {
        // Adding 1e-9 keeps a product such as 0.29 * 100, which is just under 29, from rounding down.
        Self { choose, max_replaced: ((rate * samples as f64 + 1e-9) as usize).max(1) }
    }

    /// The error for the first bad sample over the limit.
    pub fn too_many(&self, mut error: SampleError) -> Error {
        error.reason += &format!(
            ". That is more than the {} bad sample(s) that max_error_rate allows in an epoch; run `forebay check` on the dataset",
            self.max_replaced
        );
        Box::new(error).into()
    }
}

/// Gives the finished batch, or `None` as soon as `is_wanted` says that nobody waits for it. Bad samples go
/// into `failures` even if the batch fails.
pub(crate) fn make_batch(
    mut run: Run<'_>,
    mut samples: Vec<SampleId>,
    bad_samples: &BadSamples,
    failures: &mut Failures,
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Batch>> {
    let (mut rows, mut attempts) = (Vec::from_iter(0..samples.len()), Vec::new());
    let mut attempt_of_row = vec![0; samples.len()];
    for attempt in 0.. {
        let Some(result) = run.attempt(&rows, &samples, is_wanted)? else { return Ok(None) };
        rows.iter().for_each(|&row| attempt_of_row[row] = attempts.len());
        attempts.extend(result.outputs);
        let (failed_rows, errors): (Vec<_>, Vec<_>) = result.failures.into_iter().unzip();
        rows = failed_rows;
        let Some(mut last) = errors.last().cloned() else { break };
        failures.errors.extend(errors);
        failures.valid_rows.extend(rows.iter().filter(|&&row| samples[row].valid));

        let BadSamples::Replace(stand_ins) = bad_samples else {
            let kept = (0..samples.len()).filter(|row| rows.binary_search(row).is_err());
            samples = kept.map(|row| samples[row]).collect();
            break;
        };
        if failures.valid_rows.len() > stand_ins.max_replaced {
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
        let lists: Vec<&TensorList> = attempts.iter().map(|outputs| &outputs[at]).collect();
        TensorList::merge(lists[0].spec().clone(), &lists, &attempt_of_row)
    };
    let lists = if attempts.len() > 1 {
        (0..attempts[0].len()).map(merge).collect()
    } else {
        attempts.pop().unwrap_or_default()
    };
    drop(attempts);
    run.deliver(lists, samples).map(Some)
}
