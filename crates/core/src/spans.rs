//! Spans: the named stretches of a thread's time that a timeline shows.
//!
//! [`span!`](crate::span) reports each span to `tracing`, for the program's own subscriber, and also to the
//! recorder in this file. The recorder is not a `tracing` subscriber, because a thread has only one: ours
//! would displace the program's, on the user's thread as well as on Forebay's. That also rules out
//! tracing-chrome and tracing-perfetto, which are layers of a subscriber. tracing-chrome moreover queues
//! events without a limit, and panics when a write fails.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::sync::Mutex;
use crate::{Error, Result};

/// The most spans that a recording keeps. Later spans are left out.
const MAX_SPANS: usize = 1_000_000;

/// The id of the process that is recording, or 0. A forked child sees its parent's id, and so never takes
/// the lock of [`SPANS`], which the fork may have left locked.
static RECORDING_PROCESS: AtomicU32 = AtomicU32::new(0);
static SPANS: Mutex<Vec<Span>> = Mutex::new(Vec::new());

/// Starts a span at the debug level, with fields as `name = value`. The span ends when the result is dropped.
/// With no recording and no subscriber, it costs two atomic loads.
#[doc(hidden)]
#[macro_export]
macro_rules! span {
    ($name:literal $(, $field:ident = $value:expr)*) => {(
        ::tracing::debug_span!($name $(, $field = $value)*).entered(),
        $crate::spans::OpenSpan::new($name, || vec![$((stringify!($field), $value.to_string())),*]),
    )};
}

/// A span that has ended.
pub struct Span {
    /// What the thread was doing, such as "batch".
    pub name: &'static str,
    /// The name and the value of each field.
    pub fields: Vec<(&'static str, String)>,
    /// The thread that it ran on.
    pub thread: Thread,
    /// When it began.
    pub start: Instant,
    /// How long it lasted.
    pub duration: Duration,
}

fn is_recording() -> bool {
    let process = RECORDING_PROCESS.load(Ordering::Acquire);
    process != 0 && process == std::process::id()
}

/// Adds its span to the recording when it is dropped.
pub struct OpenSpan(Option<Span>);

impl OpenSpan {
    /// `fields` is called only during a recording.
    pub fn new(name: &'static str, fields: impl FnOnce() -> Vec<(&'static str, String)>) -> Self {
        Self(is_recording().then(|| Span {
            name,
            fields: fields(),
            thread: std::thread::current(),
            start: Instant::now(),
            duration: Duration::ZERO,
        }))
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        let Some(span) = self.0.take().filter(|_| is_recording()) else { return };
        let mut spans = SPANS.lock();
        if spans.len() < MAX_SPANS {
            spans.push(Span { duration: span.start.elapsed(), ..span });
        }
    }
}

/// Collects the spans of all threads until it is finished or dropped. A process has one at a time.
pub struct Recording {
    /// When the recording began.
    pub start: Instant,
}

impl Recording {
    /// Fails if there is a recording already.
    pub fn start() -> Result<Self> {
        let start = Instant::now();
        match RECORDING_PROCESS.compare_exchange(0, std::process::id(), Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => Ok(Self { start }),
            Err(_) => Err(Error::Argument("a timeline is already being recorded".into())),
        }
    }

    /// The spans that both began and ended during the recording.
    pub fn finish(self) -> Vec<Span> {
        let mut spans = take_spans();
        spans.retain(|span| span.start >= self.start);
        spans
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if is_recording() {
            drop(take_spans());
            RECORDING_PROCESS.store(0, Ordering::Release);
        }
    }
}

fn take_spans() -> Vec<Span> {
    if is_recording() { std::mem::take(&mut *SPANS.lock()) } else { Vec::new() }
}
