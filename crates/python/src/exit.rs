//! Which threads the interpreter has to outlast.
//!
//! An interpreter that is shutting down kills any other thread that asks for the GIL. Under Rust frames, that
//! crashes the process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::thread::ThreadId;

/// The thread that is shutting the interpreter down, once all of `atexit` has run.
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

/// The number of threads that will take the GIL under Rust frames: Rust threads that have called Python and
/// have not ended yet, and Python's threads on their way back from Rust. It is in the low 32 bits. The
/// high bits hold the id of the process that counted them, because a forked child has none of its parent's
/// threads. It is an atomic because a fork could leave a mutex locked.
static ATTACHED_THREADS: AtomicU64 = AtomicU64::new(0);

/// The number of this process's threads in a value of [`ATTACHED_THREADS`].
fn own_threads(packed: u64) -> u32 {
    if packed >> 32 == u64::from(std::process::id()) { packed as u32 } else { 0 }
}

/// Counts one thread in [`ATTACHED_THREADS`] until it is dropped.
pub(crate) struct ThreadCount {
    process: u32,
}

impl ThreadCount {
    pub(crate) fn new() -> Self {
        let process = std::process::id();
        let add_one = |packed| Some(u64::from(process) << 32 | u64::from(own_threads(packed) + 1));
        _ = ATTACHED_THREADS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, add_one);
        Self { process }
    }

    /// Counts a thread that is about to take the GIL. From [`begin`] on, any but the exiting one sleeps for
    /// good instead, as it does in Python 3.14.
    pub(crate) fn unless_exiting() -> Self {
        let count = Self::new();
        // Either this thread sees that the exit has begun, or the exiting one sees the count.
        fence(Ordering::SeqCst);
        if EXITING_THREAD.get().is_some_and(|&exiting| exiting != std::thread::current().id()) {
            drop(count);
            loop {
                std::thread::park();
            }
        }
        count
    }
}

impl Drop for ThreadCount {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            ATTACHED_THREADS.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

/// Says that this thread is shutting the interpreter down.
pub(crate) fn begin() {
    EXITING_THREAD.get_or_init(|| std::thread::current().id());
    fence(Ordering::SeqCst);
}

pub(crate) fn no_thread_is_counted() -> bool {
    own_threads(ATTACHED_THREADS.load(Ordering::SeqCst)) == 0
}
