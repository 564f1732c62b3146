//! Shares the files of a batch between the kernels and the CPU workers. Both give the same pixels.
//!
//! The GPU takes all progressive and PNG files of a batch side by side, so the slowest sets the batch's time, however
//! many there are. A core is about as quick on one file, but the cores' times add up. So the few slowest files go to the
//! CPU.
//!
//! Both functions take the files by falling cost of the kernel, and tell how many of them should go to the CPU.

/// A kernel this short holds nothing up, so its files cost no core. All costs are in nanoseconds.
const SHORT_KERNEL: usize = 3_000_000;
/// A system may end a kernel that keeps a display waiting for 2 s, and a small GPU is slower than the estimates.
const LONGEST_KERNEL: usize = 400_000_000;
/// A batch counts on one of this many workers, as the other batches in flight and the readers need cores too.
const WORKERS_FOR_A_CORE: usize = 16;
/// To spare the GPU, each of up to that many workers may spend this long on a batch.
const SPARE_TIME: usize = 5_000_000;

/// What one file would take on either side.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub(super) kernel: usize,
    pub(super) cpu: usize,
}

/// For a consumer that waits. The workers already have `cpu_work` to do for this batch.
pub(super) fn to_finish_soonest(
    files: impl Iterator<Item = Costs>,
    mut cpu_work: usize,
    workers: usize,
) -> usize {
    let cores = workers.div_ceil(WORKERS_FOR_A_CORE);
    let is_sooner_on_the_cpu = |&Costs { kernel, cpu }: &Costs| {
        cpu_work += cpu;
        kernel > LONGEST_KERNEL || kernel > SHORT_KERNEL.max(cpu).max(cpu_work / cores)
    };
    files.take_while(is_sooner_on_the_cpu).count()
}

/// For a consumer that is busy. Even a few threads of ours keep a model's kernels, which need whole multiprocessors,
/// from using the ones that they run on. So the kernel is cut short, as far as a little time of the cores allows.
pub(super) fn to_spare_the_gpu(files: impl Iterator<Item = Costs>, workers: usize) -> usize {
    let (mut spent, allowed) = (0, workers.min(WORKERS_FOR_A_CORE) * SPARE_TIME);
    let is_worth_a_core = |&Costs { kernel, cpu }: &Costs| {
        let has_time_left = spent < allowed;
        spent += cpu;
        kernel > LONGEST_KERNEL || (kernel > SHORT_KERNEL && has_time_left)
    };
    files.take_while(is_worth_a_core).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes milliseconds. A core needs three quarters of the kernel's time.
    fn files(kernels: &[usize]) -> impl Iterator<Item = Costs> {
        kernels.iter().map(|time| Costs { kernel: time * 1_000_000, cpu: time * 750_000 })
    }

    #[test]
    fn only_files_that_hold_the_batch_up_move() {
        assert_eq!(to_finish_soonest(files(&[100, 3, 3]), 0, 32), 1);
        assert_eq!(to_finish_soonest(files(&[3; 100]), 0, 32), 0);
        assert_eq!(to_finish_soonest(files(&[100; 100]), 0, 32), 2);
    }

    #[test]
    fn busy_cores_get_only_what_would_run_too_long() {
        assert_eq!(to_finish_soonest(files(&[100, 3, 3]), 500_000_000, 32), 0);
        assert_eq!(to_finish_soonest(files(&[900, 500, 300]), 900_000_000, 32), 2);
    }

    #[test]
    fn sparing_the_gpu_takes_a_bounded_time() {
        assert_eq!(to_spare_the_gpu(files(&[20, 8, 4, 3, 2]), 16), 3);
        assert_eq!([2, 16, 32].map(|workers| to_spare_the_gpu(files(&[8; 100]), workers)), [2, 14, 14]);
    }
}
