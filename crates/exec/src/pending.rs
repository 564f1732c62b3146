//! What a job's owner and the lane that runs the job share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{Error, Result, Waits};

use crate::Outcome;

/// How often a lane that waits for its turn checks that its batch is still wanted.
const CHECK_EVERY: Duration = Duration::from_millis(20);

/// Where a lane leaves a job's outcome for the [`Pending`] that waits for it.
#[derive(Default)]
pub(crate) struct Slot {
    outcome: Mutex<Option<Outcome>>,
    filled: Condvar,
    /// See [`Pace::is_held`](crate::Pace::is_held).
    is_held: Mutex<bool>,
    released: Condvar,
    has_waited: AtomicBool,
}

impl Slot {
    pub(crate) fn new(is_held: bool) -> Arc<Self> {
        Arc::new(Self { is_held: Mutex::new(is_held), ..Self::default() })
    }

    pub(crate) fn fill(&self, outcome: Outcome) {
        *self.outcome.lock() = Some(outcome);
        self.filled.notify_all();
    }

    pub(crate) fn wait_for_turn(&self, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        while *self.is_held.lock() {
            if !is_wanted() {
                return Err(Error::Closed);
            }
            self.has_waited.store(true, Ordering::Relaxed);
            Waits::for_consumer(|| {
                drop(self.released.wait_while_for(self.is_held.lock(), CHECK_EVERY, |held| *held))
            });
        }
        Ok(())
    }
}

/// A batch that is being made. Dropping it cancels the work.
pub struct Pending(pub(crate) Arc<Slot>);

impl Pending {
    /// Sleeps until the job has ended or `timeout` has passed. Gives `true` if the job has ended.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        self.0.filled.wait_while_for(self.0.outcome.lock(), timeout, |outcome| outcome.is_none()).is_some()
    }

    /// Lets a [held](crate::Pace::is_held) job go on to its end.
    pub fn release(&self) {
        if std::mem::take(&mut *self.0.is_held.lock()) {
            self.0.released.notify_all();
        }
    }

    /// Whether the job had to wait for [`release`](Self::release).
    pub fn has_waited_for_turn(&self) -> bool {
        self.0.has_waited.load(Ordering::Relaxed)
    }

    /// Takes the job's outcome, if the job has ended.
    pub fn take(&self) -> Option<Outcome> {
        self.0.outcome.lock().take()
    }
}
