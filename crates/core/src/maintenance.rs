//! Passing housekeeping from background threads up to the user's own.

use std::cell::RefCell;
use std::sync::Arc;

use crate::sync::Mutex;

use crate::{Memory, Result, free_orphans};

thread_local! {
    static ADOPTED_BY: RefCell<Option<DeferredMaintenance>> = const { RefCell::new(None) };
}

/// The [`Memory::maintain`] calls that a prefetching thread must not make itself.
///
/// Its consumer makes them when it asks for an item. If that is a prefetching thread too they move
/// up again, so only the outermost wrapper does the work.
#[derive(Clone, Default)]
pub struct DeferredMaintenance(Arc<Mutex<Vec<Memory>>>);

impl DeferredMaintenance {
    /// From now on, collects the housekeeping of the calling thread.
    pub fn adopt_thread(&self) {
        ADOPTED_BY.set(Some(self.clone()));
    }

    /// Does the housekeeping that was collected.
    pub fn run(&self) -> Result<()> {
        free_orphans();
        let due = std::mem::take(&mut *self.0.lock());
        due.iter().try_for_each(Memory::maintain)
    }

    /// Tells whether this is a background thread, and if so notes `memory` for its consumer.
    pub(crate) fn defer(memory: Option<&Memory>) -> bool {
        let note = |maintenance: &DeferredMaintenance| {
            let mut due = maintenance.0.lock();
            let new = memory.filter(|memory| !due.iter().any(|other| other.is(memory)));
            due.extend(new.cloned());
        };
        ADOPTED_BY.try_with(|maintenance| maintenance.borrow().as_ref().map(note).is_some()).unwrap_or(true)
    }
}
