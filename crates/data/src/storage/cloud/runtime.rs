//! The threads that all requests of a process run on.

use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::per_process::PerProcess;

/// How long a wait may take to notice that its download is no longer wanted.
const CANCEL_DELAY: Duration = Duration::from_millis(20);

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

/// A request under way. Dropping this handle cancels the request.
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

    /// Blocks until the request ends. It waits on a channel, since `block_on` would panic if the caller is
    /// inside a runtime of its own.
    pub(crate) fn wait(self) -> io::Result<T> {
        self.outcome.recv().unwrap_or_else(|_| Err(aborted()))
    }

    /// As `wait`, but gives `None` once the download is no longer wanted.
    pub(crate) fn wait_while(self, is_wanted: &dyn Fn() -> bool) -> Option<io::Result<T>> {
        loop {
            match self.outcome.recv_timeout(CANCEL_DELAY) {
                Ok(outcome) => return Some(outcome),
                Err(RecvTimeoutError::Disconnected) => return Some(Err(aborted())),
                Err(RecvTimeoutError::Timeout) if is_wanted() => {}
                Err(RecvTimeoutError::Timeout) => return None,
            }
        }
    }
}

fn aborted() -> io::Error {
    io::Error::other("the request was aborted")
}

impl<T> Drop for Download<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}
