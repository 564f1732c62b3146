//! How long each thread has waited, so that statistics can tell waiting from working.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static WAITS: Cell<Waits> = const { Cell::new(Waits { device: Duration::ZERO, consumer: Duration::ZERO }) };
}

/// Time spent asleep.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Waits {
    /// Waiting for work that was queued on the device.
    pub device: Duration,
    /// Waiting for the user to take earlier batches, or for the user's own GPU work to release memory.
    pub consumer: Duration,
}

impl Waits {
    /// Takes this thread's waiting times since the last call.
    pub fn take() -> Self {
        WAITS.take()
    }

    /// Counts `sleep` as waiting for the device.
    pub fn for_device<T>(sleep: impl FnOnce() -> T) -> T {
        let _span = crate::span!("wait for the device");
        Self::count(sleep, |waits| &mut waits.device)
    }

    /// Counts `sleep` as waiting for the consumer.
    pub fn for_consumer(sleep: impl FnOnce()) {
        Self::count(sleep, |waits| &mut waits.consumer);
    }

    fn count<T>(sleep: impl FnOnce() -> T, kind: fn(&mut Self) -> &mut Duration) -> T {
        let (start, outcome) = (Instant::now(), sleep());
        let mut waits = WAITS.get();
        *kind(&mut waits) += start.elapsed();
        WAITS.set(waits);
        outcome
    }
}
