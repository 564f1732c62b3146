//! Streams and events. The GPU runs submissions in order, so one stream follows another by having
//! that one's commands submitted first.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use forebay_core::backend::{Allocation, Event, Launch, Queue, Region, Timing};
use forebay_core::sync::Mutex;
use forebay_core::{Access, Error, Result};

use crate::gpu::Gpu;
use crate::memory::buffer_of;
use crate::recorder::Recorder;

/// What a stream shares with its events.
struct Timeline {
    recorder: Mutex<Recorder>,
    /// A submission that is known to have passed.
    passed: AtomicU64,
}

pub(crate) struct WgpuQueue {
    timeline: Arc<Timeline>,
}

struct WgpuEvent {
    timeline: Arc<Timeline>,
    submission: u64,
}

impl WgpuQueue {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let timeline = Timeline { recorder: Mutex::new(Recorder::new(gpu)?), passed: AtomicU64::new(0) };
        Ok(Self { timeline: Arc::new(timeline) })
    }
}

fn foreign() -> Error {
    Error::Internal("wgpu was given another backend's memory".into())
}

impl Queue for WgpuQueue {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        let recorder = &mut *self.timeline.recorder.lock();
        let address = |allocation: &dyn Allocation, access| {
            allocation.host_ptr(access).map(|start| start.as_ptr().expose_provenance()).ok_or_else(foreign)
        };
        let (source, destination) = match (buffer_of(from), buffer_of(to)) {
            (Some(from), Some(to)) => return recorder.copy_on_device(from, to, regions),
            (Some(from), None) => return recorder.download(from, address(to, Access::Write)?, regions),
            (None, destination) => (address(from, Access::Read)?, destination),
        };
        // The host reads the source now, so this stream's downloads into it have to land first.
        let end = |start: fn(&Region) -> usize| {
            regions.iter().map(|region| start(region) + region.len).max().unwrap_or(0)
        };
        recorder.land(u64::MAX, &(source..source + end(|region| region.from)))?;
        // SAFETY: the caller vouches for the regions, and every write to them has landed.
        let bytes = |region: &Region| unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(source + region.from), region.len)
        };
        if let Some(to) = destination {
            return recorder.upload(&bytes, to, regions);
        }
        let to = address(to, Access::Write)?;
        recorder.land(u64::MAX, &(to..to + end(|region| region.to)))?;
        for region in regions {
            let to = std::ptr::with_exposed_provenance_mut(to + region.to);
            // SAFETY: as above. The allocations differ, and earlier uploads have read theirs already.
            unsafe { std::ptr::copy_nonoverlapping(bytes(region).as_ptr(), to, region.len) };
        }
        Ok(())
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let bound =
            launch.bindings.iter().map(|(allocation, range)| Some((buffer_of(*allocation)?, range.clone())));
        let bindings = bound.collect::<Option<Vec<_>>>().ok_or_else(foreign)?;
        self.timeline.recorder.lock().launch(launch.kernel, launch.tiles, launch.params, &bindings)
    }

    fn time_as(&mut self, tag: Option<usize>) {
        self.timeline.recorder.lock().timer.tag = tag;
    }

    fn take_timings(&mut self) -> Result<Vec<Timing>> {
        self.timeline.recorder.lock().take_timings()
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        Ok(Box::new(WgpuEvent {
            timeline: self.timeline.clone(),
            submission: self.timeline.recorder.lock().latest(),
        }))
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        let Some(other) = (event as &dyn Any).downcast_ref::<WgpuEvent>() else { return event.wait() };
        if !other.is_known_passed() {
            let mut recorder = other.timeline.recorder.lock();
            recorder.submit(other.submission)?;
            // The host finishes a download, so no order on the GPU can stand for that.
            recorder.land(other.submission, &(0..usize::MAX))?;
        }
        // So that this stream's next event belongs to a submission after that one.
        self.timeline.recorder.lock().encoder().map(drop)
    }
}

impl Drop for WgpuQueue {
    fn drop(&mut self) {
        self.timeline.recorder.lock().close();
    }
}

impl WgpuEvent {
    fn is_known_passed(&self) -> bool {
        self.timeline.passed.load(Ordering::Acquire) >= self.submission
    }

    fn settle(&self, recorder: &mut Recorder, wait: bool) -> Result<bool> {
        let passed = recorder.settle(self.submission, wait);
        self.timeline.passed.store(recorder.passed(), Ordering::Release);
        passed
    }
}

impl Event for WgpuEvent {
    fn has_passed(&self) -> Result<bool> {
        if self.is_known_passed() {
            return Ok(true);
        }
        // The stream's own thread may be asleep under the lock.
        self.timeline.recorder.try_lock().map_or(Ok(false), |mut recorder| self.settle(&mut recorder, false))
    }

    fn wait(&self) -> Result<()> {
        if self.is_known_passed() {
            Ok(())
        } else {
            self.settle(&mut self.timeline.recorder.lock(), true).map(drop)
        }
    }
}

/// An event after whatever has been submitted to the device.
pub(crate) struct Fence {
    gpu: Arc<Gpu>,
    index: wgpu::SubmissionIndex,
}

impl Fence {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), index: gpu.checked("fence the device", || gpu.submit(None))?? })
    }
}

impl Event for Fence {
    fn has_passed(&self) -> Result<bool> {
        self.gpu.has_finished(&self.index, false)
    }

    fn wait(&self) -> Result<()> {
        self.gpu.has_finished(&self.index, true).map(drop)
    }
}
