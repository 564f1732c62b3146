//! Shares the files of a batch between the kernels and the CPU workers. Both give the same pixels.
//!
//! The GPU takes all progressive and PNG files of a batch side by side, so the slowest sets the batch's time, however
//! many there are. A core is about as quick on one file, but the cores' times add up. So the few slowest files go to the
//! CPU.

/// A kernel this short holds nothing up, so its files cost no core. All costs are in nanoseconds.
const SHORT_KERNEL: usize = 4_000_000;
/// A system may end a kernel that keeps a display waiting for 2 s, and a small GPU is slower than the estimates.
const LONGEST_KERNEL: usize = 400_000_000;

/// What one file would take on either side.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub(super) kernel: usize,
    pub(super) cpu: usize,
}

/// How many of `files`, from the first on, should go to the CPU. They come by falling cost of the kernel. The batch
/// can count on `cores`, which already have `cpu_work` to do.
pub(super) fn files_for_the_cpu(
    files: impl Iterator<Item = Costs>,
    mut cpu_work: usize,
    cores: usize,
) -> usize {
    let is_sooner_on_the_cpu = |&Costs { kernel, cpu }: &Costs| {
        cpu_work += cpu;
        kernel > LONGEST_KERNEL || kernel > SHORT_KERNEL.max(cpu).max(cpu_work / cores)
    };
    files.take_while(is_sooner_on_the_cpu).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes milliseconds. A core needs three quarters of the kernel's time.
    fn moved(kernels: &[usize], cpu_work: usize) -> usize {
        let costs = kernels.iter().map(|time| Costs { kernel: time * 1_000_000, cpu: time * 750_000 });
        files_for_the_cpu(costs, cpu_work * 1_000_000, 4)
    }

    #[test]
    fn only_files_that_hold_the_batch_up_move() {
        assert_eq!(moved(&[100, 3, 3], 0), 1);
        assert_eq!(moved(&[3; 100], 0), 0);
        assert_eq!(moved(&[100; 100], 0), 5);
    }

    #[test]
    fn busy_cores_get_only_what_would_run_too_long() {
        assert_eq!(moved(&[100, 3, 3], 500), 0);
        assert_eq!(moved(&[900, 500, 300], 50_000), 2);
    }
}
