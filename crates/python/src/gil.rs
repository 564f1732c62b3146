//! Working, waiting and shutting down without the GIL.

use std::cell::OnceCell;
use std::task::Poll;
use std::time::Duration;

use forebay::internal::catch_panic;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::{external, raise};
use crate::warnings;

/// How long a wait may keep Python from handling a signal such as Ctrl-C.
const SIGNAL_DELAY: Duration = Duration::from_millis(50);

/// Runs Rust work with the GIL released. An error or a panic becomes an exception, and warnings are logged.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> forebay::Result<T> + Send,
) -> PyResult<T> {
    warnings::collect(py);
    let outcome = py.detach(|| catch_panic(work));
    // Raising here would lose the outcome, which may be a batch.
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

/// Drops its value with the GIL released, because that waits for threads which may need the GIL.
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
        Python::try_attach(|py| py.detach(|| drop(value)));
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

thread_local! {
    static THREAD_STATE: OnceCell<ThreadState> = const { OnceCell::new() };
}

/// Runs Python on one of Forebay's own threads.
pub(crate) fn attached<T>(
    place: impl ToString,
    work: impl FnOnce(Python<'_>) -> PyResult<T>,
) -> forebay::Result<T> {
    let outcome = Python::try_attach(|py| {
        THREAD_STATE.with(|state| {
            state.get_or_init(|| ThreadState::keep(py));
        });
        work(py)
    });
    // There is no interpreter to attach to once it is shutting down.
    outcome.ok_or(forebay::Error::Closed)?.map_err(|error| external(place, error))
}
