//! Measuring a stream's work between pairs of events.

use std::time::Duration;

use forebay_core::Result;
use forebay_core::backend::Timing;

use crate::context::{Current, Handle};
use crate::driver::Check;
use crate::sys;

/// The most launches and copies that are timed between two calls of `take`. Later work runs untimed.
const MAX_TIMED: usize = 1024;

#[derive(Default)]
pub(crate) struct Timer {
    pub(crate) tag: Option<usize>,
    /// A start and an end event for each entry of `timed`. The events are kept for reuse.
    events: Vec<Handle<sys::CUevent>>,
    /// The tag and the name of each launch or copy that was timed.
    timed: Vec<(usize, &'static str)>,
}

impl Timer {
    /// Queues `work`, between two events if it is to be measured.
    pub(crate) fn around(
        &mut self,
        _: &Current,
        stream: sys::CUstream,
        what: &'static str,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(tag) = self.tag.filter(|_| self.timed.len() < MAX_TIMED) else { return work() };
        let first = 2 * self.timed.len();
        while self.events.len() < first + 2 {
            let mut event = std::ptr::null_mut();
            // SAFETY: the context is current.
            unsafe { sys::cuEventCreate(&mut event, sys::CU_EVENT_BLOCKING_SYNC) }
                .check("create an event")?;
            self.events.push(Handle(event));
        }
        // SAFETY: both handles are alive.
        let record =
            |at: usize| unsafe { sys::cuEventRecord(self.events[at].0, stream) }.check("record an event");
        record(first)?;
        work()?;
        record(first + 1)?;
        self.timed.push((tag, what));
        Ok(())
    }

    pub(crate) fn take(&mut self, _: &Current) -> Result<Vec<Timing>> {
        let timing = |((tag, what), [start, end]): (_, &[Handle<sys::CUevent>; 2])| {
            let mut milliseconds = 0.0;
            // SAFETY: both events are alive and were recorded.
            unsafe {
                sys::cuEventSynchronize(end.0).check("finish queued work")?;
                sys::cuEventElapsedTime(&mut milliseconds, start.0, end.0).check("time a kernel")?;
            }
            Ok(Timing {
                tag,
                what,
                took: Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default(),
            })
        };
        self.timed.drain(..).zip(self.events.as_chunks().0).map(timing).collect()
    }

    pub(crate) fn close(&mut self, _: &Current) {
        for event in self.events.drain(..) {
            // SAFETY: the event is not used again. The driver frees it once it has passed.
            unsafe { sys::cuEventDestroy_v2(event.0) };
        }
    }
}
