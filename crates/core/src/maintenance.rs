//! Passing the maintenance of memory pools from background threads to the user's own thread.

use std::cell::RefCell;
use std::sync::Arc;

use crate::sync::Mutex;

use crate::{Memory, Result, free_orphans};

thread_local! {
    /// Where this thread's maintenance is collected. `None` on the user's own threads.
    static DEFERRED_TO: RefCell<Option<DeferredMaintenance>> = const { RefCell::new(None) };
}

/// The [`Memory::maintain`] calls that a prefetching thread must not make itself, because they would break a
/// CUDA graph capture on the user's thread.
///
/// The prefetching thread's consumer makes the calls when it asks for an item. If the consumer is a
/// prefetching thread too, the calls are deferred again, so only the outermost wrapper does the work.
#[derive(Clone, Default)]
pub struct DeferredMaintenance(Arc<Mutex<Vec<Memory>>>);

impl DeferredMaintenance {
    /// From now on, maintenance that the calling thread asks for is collected here instead of being done.
    pub fn adopt_thread(&self) {
        DEFERRED_TO.set(Some(self.clone()));
    }

    /// Does the maintenance that was collected.
    pub fn run(&self) -> Result<()> {
        free_orphans();
        let due = std::mem::take(&mut *self.0.lock());
        due.iter().try_for_each(Memory::maintain)
    }

    /// On a background thread, notes that `memory` needs maintenance and gives `true`. On the user's own
    /// thread, gives `false`. A thread that is exiting counts as a background thread.
    pub(crate) fn defer(memory: Option<&Memory>) -> bool {
        let note = |maintenance: &DeferredMaintenance| {
            let mut due = maintenance.0.lock();
            let new = memory.filter(|memory| !due.iter().any(|other| other.is(memory)));
            due.extend(new.cloned());
        };
        DEFERRED_TO.try_with(|maintenance| maintenance.borrow().as_ref().map(note).is_some()).unwrap_or(true)
    }
}
