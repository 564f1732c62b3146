//! A loader's sessions on the GPU's video engines. They are slow to set up, so they are kept from clip to
//! clip.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::video::{VideoEngines, VideoSession};

#[derive(Default)]
pub(super) struct Sessions {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Box<dyn VideoSession>>,
    /// The sessions in all, and how many there may be. That only falls: each keeps the memory of its largest
    /// video.
    open: usize,
    limit: Option<usize>,
    /// The tickets of the threads that wait. The lowest goes first, so that earlier batches do.
    waiting: BTreeSet<u64>,
    tickets: u64,
}

impl Sessions {
    /// Lowers the number of sessions to `limit`, and gives that number.
    pub(super) fn limit_to(&self, limit: usize) -> usize {
        let state = &mut *self.state.lock();
        *state.limit.insert(state.limit.unwrap_or(limit).min(limit))
    }

    /// Waits for a session as long as `is_needed`, and runs `work` with it. Whoever makes `is_needed` false
    /// must call [`wake`](Self::wake).
    pub(super) fn with(
        &self,
        engines: &dyn VideoEngines,
        is_needed: impl Fn() -> bool,
        work: impl FnOnce(&mut dyn VideoSession),
    ) {
        let mut state = self.state.lock();
        let ticket = state.tickets;
        state.tickets += 1;
        state.waiting.insert(ticket);
        let has_one = |state: &State| !state.idle.is_empty() || Some(state.open) < state.limit;
        let mut state = self.changed.wait_while(state, |state| {
            is_needed() && !(has_one(state) && state.waiting.first() == Some(&ticket))
        });
        state.waiting.remove(&ticket);
        self.changed.notify_all();
        if !is_needed() {
            return;
        }
        let mut session = state.idle.pop().unwrap_or_else(|| {
            state.open += 1;
            engines.open()
        });
        drop(state);
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut *session)));
        let mut state = self.state.lock();
        if outcome.is_ok() && Some(state.open) <= state.limit {
            state.idle.push(session);
        } else {
            state.open -= 1;
        }
        drop(state);
        self.changed.notify_all();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    pub(super) fn wake(&self) {
        drop(self.state.lock());
        self.changed.notify_all();
    }
}
