//! From the warnings of Forebay's Rust code to Python's logger `forebay`.
//!
//! Warnings wait in a queue until a Python thread returns from Rust. A thread that warns may hold locks, or
//! outlive the interpreter, so it must not take the GIL to log by itself.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, SyncSender};

use forebay::internal::sync::Mutex;
use log::{LevelFilter, Log, Metadata, Record};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// The most warnings that can wait, after which new warnings are dropped. It is large because each bad sample
/// of a batch gives a warning.
const MAX_WAITING: usize = 16_384;

struct Queue(SyncSender<String>);

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("forebay")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            drop(self.0.try_send(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// Only locked with the GIL held, so a fork never finds it locked.
static WAITING: OnceLock<Mutex<Receiver<String>>> = OnceLock::new();

/// Starts to collect warnings. The extension module links its own copy of `log`, so its logger displaces no
/// other library's.
pub(crate) fn collect(_: Python<'_>) {
    WAITING.get_or_init(|| {
        let (sender, receiver) = mpsc::sync_channel(MAX_WAITING);
        if log::set_logger(Box::leak(Box::new(Queue(sender)))).is_ok() {
            log::set_max_level(LevelFilter::Warn);
        }
        Mutex::new(receiver)
    });
}

/// Logs the warnings that are waiting.
#[pyfunction]
pub(crate) fn log_warnings(py: Python<'_>) -> PyResult<()> {
    let waiting = WAITING.get().map_or(Vec::new(), |waiting| waiting.lock().try_iter().collect());
    for warning in waiting {
        let logger = py.import("logging")?.call_method1("getLogger", ("forebay",))?;
        logger.call_method1("warning", ("%s", warning))?;
    }
    Ok(())
}

/// Handles an exception from a logging handler where the caller cannot raise it. Ctrl-C is raised again on
/// the main thread, and any other exception is reported as unraisable.
pub(crate) fn postpone(py: Python<'_>, error: PyErr) {
    let interrupt = || py.import("_thread")?.call_method0("interrupt_main");
    if !error.is_instance_of::<PyKeyboardInterrupt>(py) || interrupt().is_err() {
        error.write_unraisable(py, None);
    }
}
