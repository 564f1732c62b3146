//! The threads that all requests of a process run on.

use std::io;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{OnceLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

/// One value for each process. A forked child never touches its parent's, whose threads, locks and
/// connections it does not own.
pub(super) struct PerProcess<T>(AtomicPtr<(u32, T)>);

#[allow(unsafe_code)]
impl<T: Default + Send + Sync> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub(super) fn get(&self) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: it is null or from a box, which is freed only when `self` is dropped.
            let found = unsafe { current.as_ref() };
            if let Some((_, value)) = found.filter(|(owner, _)| *owner == std::process::id()) {
                return value;
            }
            let new = Box::into_raw(Box::new((std::process::id(), T::default())));
            if self.0.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

#[allow(unsafe_code)]
impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: as in `get`, and nothing borrows it any more.
        unsafe {
            if current.as_ref().is_some_and(|(owner, _)| *owner == std::process::id()) {
                drop(Box::from_raw(current));
            }
        }
    }
}

fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: PerProcess<OnceLock<io::Result<Runtime>>> = PerProcess::new();
    let threads = forebay_core::available_cores().div_ceil(2).min(8);
    let start =
        || Builder::new_multi_thread().worker_threads(threads).thread_name("fb-network").enable_all().build();
    RUNTIME
        .get()
        .get_or_init(start)
        .as_ref()
        .map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))
}

/// A request under way. Dropping it cancels it.
pub(crate) struct Download<T> {
    outcome: mpsc::Receiver<io::Result<T>>,
    task: Option<AbortHandle>,
}

impl<T: Send + 'static> Download<T> {
    pub(super) fn start(work: impl Future<Output = io::Result<T>> + Send + 'static) -> Self {
        let (sender, outcome) = mpsc::sync_channel(1);
        let runtime = runtime().map_err(|error| sender.send(Err(error)));
        let task = runtime
            .ok()
            .map(|runtime| runtime.spawn(async move { drop(sender.send(work.await)) }).abort_handle());
        Self { outcome, task }
    }

    /// Through a channel, as the caller may be inside a runtime of its own.
    pub(crate) fn wait(self) -> io::Result<T> {
        self.outcome.recv().unwrap_or_else(|_| Err(io::Error::other("the request was aborted")))
    }
}

impl<T> Drop for Download<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}
