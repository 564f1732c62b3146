//! Spreading samples of unequal cost over the CPU workers.

use std::cmp::Reverse;

use forebay_core::{Context, Result};
use rayon::prelude::*;

/// The row of a sample that failed, and the reason.
pub(crate) type RowFailure = (usize, String);

/// Runs all jobs on the current pool, and gives their failures. Each free worker takes the costliest job that
/// is left, so that no long job starts when the others are nearly done.
pub(crate) fn run_costliest_first<Job: Send>(
    mut jobs: Vec<Job>,
    cost: impl Fn(&Job) -> usize,
    run: impl Fn(Job) -> Result<(), RowFailure> + Sync,
) -> Vec<RowFailure> {
    jobs.sort_by_key(|job| Reverse(cost(job)));
    // Unlike `into_par_iter`, which gives each worker a range, this hands the jobs out in order.
    jobs.into_iter().par_bridge().filter_map(|job| run(job).err()).collect()
}

/// Reports failures by row, so that the error of a batch does not depend on the order of the work.
pub(crate) fn reject_in_order(context: &Context<'_>, mut failures: Vec<RowFailure>) -> Result<()> {
    failures.sort();
    failures.into_iter().try_for_each(|(row, why)| context.reject(context.sample_error(row, why)))
}

/// All results, or the first error. Where bad samples are replaced, the executor then runs the operator again
/// without them, so the other errors are noted now, to make that happen only once.
pub(crate) fn first_error<T>(
    context: &Context<'_>,
    results: impl IntoIterator<Item = Result<T>>,
) -> Result<Vec<T>> {
    let (mut values, mut first) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) if first.is_some() => drop(context.reject(error)),
            Err(error) => first = Some(error),
        }
    }
    first.map_or(Ok(values), Err)
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn jobs_start_in_order_of_falling_cost() {
        let one_worker = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let started = Mutex::new(Vec::new());
        let run = |job| {
            started.lock().unwrap().push(job);
            if job == 5 { Err((job, "bad".to_owned())) } else { Ok(()) }
        };
        let failures = one_worker.install(|| run_costliest_first(vec![2, 9, 1, 5, 7], |&job| job, run));
        assert_eq!(started.into_inner().unwrap(), [9, 7, 5, 2, 1]);
        assert_eq!(failures, [(5, "bad".to_owned())]);
    }
}
