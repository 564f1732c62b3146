//! Threads that are there to wait, for slow storage or for a video engine, up to hundreds at a time.
//!
//! Starting such threads for each batch would take longer than the reads, and the idle threads of a rayon pool search
//! each other's queues. These sleep until they are needed, and end when they have not been for a while.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::sync::{Condvar, Mutex};

const MAX_THREADS: usize = 512;
const IDLE: Duration = Duration::from_secs(3);

/// One call of [`Waiters::run`].
struct Call {
    /// It is valid only while `progress` counts the thread that uses it.
    work: *const (dyn Fn() + Sync),
    progress: Mutex<Progress>,
    changed: Condvar,
}

// SAFETY: `work` points to a function that is `Sync`.
unsafe impl Send for Call {}
// SAFETY: as above.
unsafe impl Sync for Call {}

#[derive(Default)]
struct Progress {
    running: usize,
    /// Whether a thread has found no more work.
    is_exhausted: bool,
    panic: Option<Box<dyn Any + Send>>,
}

#[derive(Default)]
struct State {
    /// A call stands here once for each thread that it still wants.
    wanted: VecDeque<Arc<Call>>,
    threads: usize,
    idle: usize,
    is_closed: bool,
}

/// A pool of threads that may block.
#[doc(hidden)]
#[derive(Default)]
pub struct Waiters {
    state: Mutex<State>,
    is_wanted: Condvar,
}

impl Waiters {
    /// Has up to `threads` threads call `work`, which must return only when nothing is left to start. Returns when
    /// all those calls have. If no thread can be started, there is no call.
    pub fn run(self: &Arc<Self>, threads: usize, work: &(dyn Fn() + Sync)) {
        // SAFETY: this only drops the lifetime from the pointer's type.
        let work = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(work) };
        let call = Arc::new(Call { work, progress: Mutex::default(), changed: Condvar::default() });
        let mut state = self.state.lock();
        while state.idle < state.wanted.len() + threads && state.threads < MAX_THREADS {
            let waiters = self.clone();
            if std::thread::Builder::new().name("fb-wait".into()).spawn(move || waiters.serve()).is_err() {
                break;
            }
            (state.threads, state.idle) = (state.threads + 1, state.idle + 1);
        }
        if state.threads == 0 || threads == 0 {
            return;
        }
        state.wanted.extend(std::iter::repeat_n(call.clone(), threads));
        drop(state);
        (0..threads).for_each(|_| self.is_wanted.notify_one());

        drop(call.changed.wait_while(call.progress.lock(), |progress| !progress.is_exhausted));
        self.state.lock().wanted.retain(|other| !Arc::ptr_eq(other, &call));
        let panic =
            call.changed.wait_while(call.progress.lock(), |progress| progress.running > 0).panic.take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Ends the threads as soon as they have nothing to do.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.is_wanted.notify_all();
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            state = self
                .is_wanted
                .wait_while_for(state, IDLE, |state| state.wanted.is_empty() && !state.is_closed);
            state.idle -= 1;
            let Some(call) = state.wanted.pop_front() else { break };
            call.progress.lock().running += 1;
            drop(state);
            // SAFETY: this thread took the call from `wanted` and counted itself under one lock. `run` takes the call
            // out of `wanted`, and then waits until no thread is counted.
            let panic = catch_unwind(AssertUnwindSafe(unsafe { &*call.work })).err();
            let mut progress = call.progress.lock();
            let is_news = !std::mem::replace(&mut progress.is_exhausted, true) || progress.running == 1;
            (progress.running, progress.panic) = (progress.running - 1, progress.panic.take().or(panic));
            drop(progress);
            if is_news {
                call.changed.notify_all();
            }
            state = self.state.lock();
            state.idle += 1;
        }
        state.threads -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn all_threads_work_at_once_and_are_done_at_the_return() {
        let waiters = Arc::<Waiters>::default();
        for threads in [40, 1, 0, 70] {
            let (barrier, done) = (Barrier::new(threads), AtomicUsize::new(0));
            waiters.run(threads, &|| {
                barrier.wait();
                done.fetch_add(1, Ordering::Relaxed);
            });
            assert_eq!(done.into_inner(), threads);
        }
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let waiters = Arc::<Waiters>::default();
        assert!(catch_unwind(AssertUnwindSafe(|| waiters.run(3, &|| panic!("on purpose")))).is_err());
        waiters.run(3, &|| {});
    }
}
