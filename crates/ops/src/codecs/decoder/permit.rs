//! Limits how many of a loader's batches hold their full-size pixels at one time.
//!
//! Batches often get their turn together, when a slow one ahead of them is delivered. Making pixels keeps the whole GPU
//! busy, so they are done no sooner side by side, and each would need scratch of its own.

use std::sync::Arc;

use forebay_core::Waits;
use forebay_core::sync::{Condvar, Mutex};

/// So one lane can prepare its launches while another's kernels run.
const PERMITS: usize = 2;

#[derive(Default)]
pub(super) struct Permits {
    counts: Mutex<Counts>,
    returned: Condvar,
}

#[derive(Default)]
struct Counts {
    asked_for: usize,
    returned: usize,
}

/// The right to hold decoded pixels. Drop it once the kernels that read them are queued.
pub(crate) struct Permit(Arc<Permits>);

impl Permits {
    /// Sleeps until one is free. They are given in the order in which they were asked for.
    pub(super) fn take(self: Arc<Self>) -> Permit {
        let mut counts = self.counts.lock();
        let ticket = counts.asked_for;
        counts.asked_for += 1;
        Waits::for_device(|| drop(self.returned.wait_while(counts, |now| ticket >= now.returned + PERMITS)));
        Permit(self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.counts.lock().returned += 1;
        self.0.returned.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn one_that_is_kept_leaves_the_others_to_take_turns() {
        let (permits, holders) = (Arc::<Permits>::default(), AtomicUsize::new(1));
        let _kept = permits.clone().take();
        let take_turns = || {
            for _ in 0..200 {
                let _permit = permits.clone().take();
                assert!(holders.fetch_add(1, Ordering::SeqCst) < PERMITS);
                std::thread::yield_now();
                holders.fetch_sub(1, Ordering::SeqCst);
            }
        };
        std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(take_turns))));
    }
}
