//! Records Forebay's `tracing` spans as a file that Perfetto opens.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use forebay_core::sync::Mutex;
use forebay_core::{Error, Result};
use serde_json::{Map, Value as Json, json};
use tracing::subscriber::Interest;
use tracing::{Metadata, field, span};

/// The most spans that are kept. Later ones are left out.
const MAX_SPANS: usize = 1_000_000;

static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

struct Recording {
    start: Instant,
    threads: HashMap<std::thread::ThreadId, (usize, String)>,
    open: HashMap<u64, Span>,
    /// With their durations.
    closed: Vec<(Span, f64)>,
}

struct Span {
    name: &'static str,
    fields: Map<String, Json>,
    thread: usize,
    /// In microseconds.
    start: f64,
}

impl Recording {
    fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64() * 1e6
    }
}

/// A recording of what all loaders and pipelines of this process do, thread by thread.
///
/// It installs a `tracing` subscriber for the process. A program that has one of its own gets the same
/// spans there, at the debug level. With neither, a span costs one atomic load.
#[non_exhaustive]
pub struct Timeline;

impl Timeline {
    /// Starts recording. Only one recording can run at a time.
    pub fn start() -> Result<Self> {
        static INSTALLED: OnceLock<bool> = OnceLock::new();
        if !INSTALLED.get_or_init(|| tracing::subscriber::set_global_default(Recorder).is_ok()) {
            return Err(Error::Argument(
                "this program has a tracing subscriber of its own, which gets Forebay's spans".into(),
            ));
        }
        if IS_RECORDING.swap(true, Ordering::AcqRel) {
            return Err(Error::Argument("a timeline is already being recorded".into()));
        }
        *RECORDING.lock() = Some(Recording {
            start: Instant::now(),
            threads: HashMap::new(),
            open: HashMap::new(),
            closed: Vec::new(),
        });
        Ok(Self)
    }

    /// Stops recording, and writes the first million spans as JSON in Chrome's trace event format.
    pub fn write(self, to: impl Write) -> io::Result<()> {
        let Some(Recording { threads, closed, .. }) = RECORDING.lock().take() else { return Ok(()) };
        let pid = std::process::id();
        let names = threads.into_values().map(|(tid, name)| json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}));
        let spans = closed.into_iter().map(|(Span { name, mut fields, thread, start }, duration)| {
            let name = fields.remove("name").unwrap_or(name.into());
            json!({"ph": "X", "name": name, "pid": pid, "tid": thread, "ts": start, "dur": duration, "args": fields})
        });
        let mut to = BufWriter::new(to);
        write!(to, "{{\"traceEvents\": [")?;
        for (at, event) in names.chain(spans).enumerate() {
            write!(to, "{}\n{event}", if at == 0 { "" } else { "," })?;
        }
        writeln!(to, "\n]}}")?;
        to.flush()
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        *RECORDING.lock() = None;
        IS_RECORDING.store(false, Ordering::Release);
    }
}

struct Fields(Map<String, Json>);

impl field::Visit for Fields {
    fn record_debug(&mut self, field: &field::Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }
}

/// Forebay enters each span as it makes it and never clones one, so a span lasts as long as it exists.
struct Recorder;

impl tracing::Subscriber for Recorder {
    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        if site.is_span() && site.target().starts_with("forebay") {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        IS_RECORDING.load(Ordering::Relaxed)
    }

    fn new_span(&self, attributes: &span::Attributes<'_>) -> span::Id {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (id, thread, mut fields) =
            (NEXT.fetch_add(1, Ordering::Relaxed), std::thread::current(), Fields(Map::new()));
        attributes.record(&mut fields);
        if let Some(recording) =
            RECORDING.lock().as_mut().filter(|recording| recording.closed.len() < MAX_SPANS)
        {
            let next = recording.threads.len() + 1;
            let thread = recording
                .threads
                .entry(thread.id())
                .or_insert_with(|| (next, thread.name().unwrap_or("consumer").into()))
                .0;
            let span =
                Span { name: attributes.metadata().name(), fields: fields.0, thread, start: recording.now() };
            recording.open.insert(id, span);
        }
        span::Id::from_u64(id)
    }

    fn try_close(&self, id: span::Id) -> bool {
        if let Some(recording) = RECORDING.lock().as_mut()
            && let Some(span) = recording.open.remove(&id.into_u64())
        {
            let duration = recording.now() - span.start;
            recording.closed.push((span, duration));
        }
        true
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
