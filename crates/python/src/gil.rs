//! Moving between Rust and Python: releasing the GIL to work and wait, taking it on Rust threads, and
//! shutting down.

use std::cell::OnceCell;
use std::task::Poll;
use std::time::{Duration, Instant};

use forebay::internal::sync::Mutex;
use forebay::internal::{Receipt, catch_panic};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::{external, raise};
use crate::exit::{self, ThreadCount};
use crate::warnings;

/// How long a wait may keep Python from handling a signal such as Ctrl-C.
const SIGNAL_DELAY: Duration = Duration::from_millis(50);

/// How long the process waits at exit for a thread that is stuck in the user's code.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `work` with the GIL released. Nothing else in this crate releases it. The process does not exit until
/// the count that this gives is dropped.
fn release<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> (T, ThreadCount) {
    py.detach(|| (work(), ThreadCount::unless_exiting()))
}

/// Runs Rust work that needs no handling of errors with the GIL released.
pub(crate) fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    release(py, work).0
}

/// Runs Rust work with the GIL released. An error or a panic becomes an exception, and warnings are logged.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> forebay::Result<T> + Send,
) -> PyResult<T> {
    warnings::collect(py);
    let (outcome, _returning) = release(py, || catch_panic(work));
    // If a logging handler raises, do not raise here. That would lose the outcome, which may be a batch.
    warnings::log_warnings(py).unwrap_or_else(|error| warnings::postpone(py, error));
    outcome.map_err(|error| raise(py, error))
}

/// Calls `wait`, which sleeps for at most the time given, until it is ready or a signal handler raises.
pub(crate) fn interruptibly<T: Send>(
    py: Python<'_>,
    mut wait: impl FnMut(Duration) -> forebay::Result<Poll<T>> + Send,
) -> PyResult<T> {
    loop {
        match detached(py, || wait(SIGNAL_DELAY))? {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => py.check_signals()?,
        }
    }
}

/// Holds a batch that arrived together with a signal.
///
/// Python would run the signal's handler as soon as it had the batch, and a `KeyboardInterrupt` would then
/// lose it. So the handler runs first. If it raises, the loader's position stays, and the next call gets the
/// batch.
pub(crate) struct Undelivered<T>(Mutex<Option<(T, Receipt)>>);

impl<T: Send> Undelivered<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// As [`interruptibly`].
    pub(crate) fn or_wait(
        &self,
        py: Python<'_>,
        mut wait: impl FnMut(Duration) -> forebay::Result<Poll<T>> + Send,
    ) -> PyResult<T> {
        let held = self.0.lock().take();
        let (value, receipt) = match held {
            Some(held) => held,
            None => interruptibly(py, |timeout| match Receipt::withheld(|| wait(timeout)) {
                (Ok(Poll::Ready(value)), receipt) => Ok(Poll::Ready((value, receipt))),
                (other, receipt) => {
                    receipt.confirm();
                    other.map(|_| Poll::Pending)
                }
            })?,
        };
        if let Err(interrupt) = py.check_signals() {
            *self.0.lock() = Some((value, receipt));
            return Err(interrupt);
        }
        if !receipt.is_empty() {
            released(py, || receipt.confirm());
        }
        Ok(value)
    }
}

/// Drops its value with the GIL released, because dropping a loader waits for threads which may need the GIL.
pub(crate) struct DropDetached<T: Send>(Option<T>);

impl<T: Send> DropDetached<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> std::ops::Deref for DropDetached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl<T: Send> Drop for DropDetached<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        Python::try_attach(|py| released(py, || drop(value)));
    }
}

/// Keeps a thread's Python state from one call to the next, and so its `threading.local` values.
struct ThreadState(ffi::PyGILState_STATE);

#[allow(unsafe_code)]
impl ThreadState {
    fn keep(_: Python<'_>) -> Self {
        // SAFETY: the thread is attached, so this only counts one more user of its state.
        Self(unsafe { ffi::PyGILState_Ensure() })
    }
}

#[allow(unsafe_code)]
impl Drop for ThreadState {
    fn drop(&mut self) {
        // SAFETY: this matches `keep`, on the same thread and attached again. Detaching frees the state.
        Python::try_attach(|_| unsafe { ffi::PyGILState_Release(self.0) });
    }
}

/// A Rust thread that calls Python. Fields drop in order, so the thread stays counted until it has freed its
/// Python state and released the GIL for the last time.
struct AttachedThread {
    state: OnceCell<ThreadState>,
    _count: ThreadCount,
}

thread_local! {
    static THIS_THREAD: AttachedThread = AttachedThread { state: OnceCell::new(), _count: ThreadCount::new() };
}

/// Runs Python on one of Forebay's own threads. `place` names the operator or the source, for errors.
pub(crate) fn attached<T>(
    place: impl ToString,
    work: impl FnOnce(Python<'_>) -> PyResult<T>,
) -> forebay::Result<T> {
    let outcome = THIS_THREAD.with(|thread| {
        Python::try_attach(|py| {
            thread.state.get_or_init(|| ThreadState::keep(py));
            work(py)
        })
    });
    // There is no interpreter to attach to once it is shutting down.
    outcome.ok_or(forebay::Error::Closed)?.map_err(|error| external(place, error))
}

/// Waits until every Rust thread that called Python has ended. The package calls this at exit, after it has
/// closed all loaders and pipelines.
///
/// Such a thread takes the GIL once more as it ends, to free its Python state. If the interpreter is shutting
/// down by then, the process crashes.
#[pyfunction]
pub(crate) fn wait_for_attached_threads(py: Python<'_>) -> PyResult<()> {
    wait_for_counted_threads(py, EXIT_TIMEOUT)
}

fn wait_for_counted_threads(py: Python<'_>, timeout: Duration) -> PyResult<()> {
    let start = Instant::now();
    interruptibly(py, |_| {
        if exit::no_thread_is_counted() || start.elapsed() >= timeout {
            return Ok(Poll::Ready(()));
        }
        std::thread::sleep(Duration::from_millis(1));
        Ok(Poll::Pending)
    })
}

/// Keeps all other threads from coming back to Python out of this module, and waits for those that are under
/// way. The package calls this last, as the user's own exit handlers may still need such threads.
#[pyfunction]
pub(crate) fn shut_out_other_threads(py: Python<'_>) -> PyResult<()> {
    exit::begin();
    // A thread that is stuck has been waited for already.
    wait_for_counted_threads(py, EXIT_TIMEOUT / 5)
}
