//! Writes the spans that [`forebay_core::spans`] records as a file that Perfetto opens.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use forebay_core::Result;
use forebay_core::spans::{Recording, Span};
use serde_json::{Map, json};

/// A recording of what all loaders and pipelines of this process do, thread by thread.
///
/// It is independent of `tracing`'s subscribers. A program that has one gets the same spans there, at the
/// debug level, whether or not a timeline is being recorded.
pub struct Timeline(Recording);

impl Timeline {
    /// Starts recording. Only one recording can run at a time.
    pub fn start() -> Result<Self> {
        Recording::start().map(Self)
    }

    /// Stops recording, and writes the first million spans as JSON in Chrome's trace event format.
    pub fn write(self, to: impl Write) -> io::Result<()> {
        let (zero, pid) = (self.0.start, std::process::id());
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let mut tids = HashMap::new();
        let mut to = BufWriter::new(to);
        write!(to, "{{\"traceEvents\": [")?;
        for Span { name, fields, thread, start, duration } in self.0.finish() {
            let (separator, next_tid) = (if tids.is_empty() { "" } else { "," }, tids.len() + 1);
            writeln!(to, "{separator}")?;
            let tid = *tids.entry(thread.id()).or_insert(next_tid);
            if tid == next_tid {
                let args = json!({"name": thread.name().unwrap_or("consumer")});
                let event = json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args});
                writeln!(to, "{event},")?;
            }
            let mut args = Map::from_iter(fields.into_iter().map(|(key, value)| (key.into(), value.into())));
            // A step of the plan is shown under its own name, which is one of its fields.
            let name = args.remove("name").unwrap_or(name.into());
            let (ts, dur) = (micros(start - zero), micros(duration));
            let event =
                json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args});
            write!(to, "{event}")?;
        }
        writeln!(to, "\n]}}")?;
        to.flush()
    }
}

#[cfg(test)]
mod tests {
    use forebay_core::sync::Mutex;
    use serde_json::Value as Json;
    use tracing::{Event, Metadata, Subscriber, span};

    use super::*;
    use crate::{Device, Pipeline, Spec, TensorList};

    static SUBSCRIBED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

    struct OwnSubscriber;

    impl Subscriber for OwnSubscriber {
        fn enabled(&self, _: &Metadata<'_>) -> bool {
            true
        }

        fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
            SUBSCRIBED.lock().push(span.metadata().name());
            span::Id::from_u64(1)
        }

        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn event(&self, _: &Event<'_>) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    fn events(timeline: Timeline) -> Vec<Json> {
        let mut text = Vec::new();
        timeline.write(&mut text).unwrap();
        serde_json::from_slice::<Json>(&text).unwrap()["traceEvents"].as_array().unwrap().clone()
    }

    #[test]
    fn a_timeline_and_the_programs_own_subscriber_both_get_the_spans() {
        assert!(events(Timeline::start().unwrap()).is_empty());
        tracing::subscriber::set_global_default(OwnSubscriber).unwrap();

        let earlier = Timeline::start().unwrap();
        let left_open = forebay_core::span!("of the earlier recording");
        drop(earlier);
        let timeline = Timeline::start().unwrap();
        drop(left_open);
        let builder = Pipeline::builder().device(Device::Cpu).input("file", Spec::bytes());
        let pipeline = builder.build(|sample| Ok([("file", sample.field("file")?)])).unwrap();
        pipeline.run([("file", TensorList::from_files(&[b"x"]).unwrap())]).unwrap();

        let events = events(timeline);
        let named = |name: &str| events.iter().find(|event| event["name"] == name);
        assert_eq!(named("of the earlier recording"), None);
        assert_eq!(named("batch").unwrap()["args"], json!({"epoch": "0", "position": "0"}));
        assert_eq!(named("read").unwrap()["tid"], named("batch").unwrap()["tid"]);
        assert_ne!(named("wait for a batch").unwrap()["tid"], named("batch").unwrap()["tid"]);
        for name in ["batch", "step", "wait for a batch"] {
            assert!(SUBSCRIBED.lock().contains(&name), "the subscriber lacks {name:?}");
        }
    }
}
