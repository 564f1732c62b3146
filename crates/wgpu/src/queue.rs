//! Streams and events. The GPU runs submissions in order, so a stream waits for another by submitting the
//! other stream's commands before its own.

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
struct SharedStream {
    recorder: Mutex<Recorder>,
    /// The number of the latest submission that is known to have passed. It can be read without the lock.
    passed: AtomicU64,
}

pub(crate) struct WgpuQueue {
    shared: Arc<SharedStream>,
}

struct WgpuEvent {
    shared: Arc<SharedStream>,
    submission: u64,
}

impl WgpuQueue {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let shared = SharedStream { recorder: Mutex::new(Recorder::new(gpu)?), passed: AtomicU64::new(0) };
        Ok(Self { shared: Arc::new(shared) })
    }
}

fn foreign_memory_error() -> Error {
    Error::Internal("wgpu was given another backend's memory".into())
}

impl Queue for WgpuQueue {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        let recorder = &mut *self.shared.recorder.lock();
        let address = |allocation: &dyn Allocation, access| {
            allocation
                .host_ptr(access)
                .map(|start| start.as_ptr().expose_provenance())
                .ok_or_else(foreign_memory_error)
        };
        let (source, destination) = match (buffer_of(from), buffer_of(to)) {
            (Some(from), Some(to)) => return recorder.copy_on_device(from, to, regions),
            (Some(from), None) => return recorder.download(from, address(to, Access::Write)?, regions),
            (None, destination) => (address(from, Access::Read)?, destination),
        };
        // The host reads the source now, so this stream's earlier downloads into the source have to finish
        // first.
        let end = |start: fn(&Region) -> usize| {
            regions.iter().map(|region| start(region) + region.len).max().unwrap_or(0)
        };
        recorder.finish_downloads(u64::MAX, &(source..source + end(|region| region.from)))?;
        // SAFETY: the caller vouches for the regions, and every write to them has finished.
        let bytes = |region: &Region| unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(source + region.from), region.len)
        };
        if let Some(to) = destination {
            return recorder.upload(&bytes, to, regions);
        }
        let to = address(to, Access::Write)?;
        recorder.finish_downloads(u64::MAX, &(to..to + end(|region| region.to)))?;
        for region in regions {
            let to = std::ptr::with_exposed_provenance_mut(to + region.to);
            // SAFETY: as above. The allocations differ, and earlier uploads from the destination have already
            // staged their bytes.
            unsafe { std::ptr::copy_nonoverlapping(bytes(region).as_ptr(), to, region.len) };
        }
        Ok(())
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let bound =
            launch.bindings.iter().map(|(allocation, range)| Some((buffer_of(*allocation)?, range.clone())));
        let bindings = bound.collect::<Option<Vec<_>>>().ok_or_else(foreign_memory_error)?;
        self.shared.recorder.lock().launch(launch.kernel, launch.tiles, launch.params, &bindings)
    }

    fn time_as(&mut self, tag: Option<usize>) {
        self.shared.recorder.lock().timer.tag = tag;
    }

    fn take_timings(&mut self) -> Result<Vec<Timing>> {
        self.shared.recorder.lock().take_timings()
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        Ok(Box::new(WgpuEvent {
            shared: self.shared.clone(),
            submission: self.shared.recorder.lock().latest(),
        }))
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        let Some(other) = (event as &dyn Any).downcast_ref::<WgpuEvent>() else { return event.wait() };
        if !other.is_known_passed() {
            let mut recorder = other.shared.recorder.lock();
            recorder.submit(other.submission)?;
            // The last part of a download is a copy on the host, so the order of submissions alone does not
            // cover it.
            recorder.finish_downloads(other.submission, &(0..usize::MAX))?;
        }
        // Open a submission, so that this stream's next event comes after the other stream's submission.
        self.shared.recorder.lock().encoder().map(drop)
    }
}

impl Drop for WgpuQueue {
    fn drop(&mut self) {
        self.shared.recorder.lock().close();
    }
}

impl WgpuEvent {
    fn is_known_passed(&self) -> bool {
        self.shared.passed.load(Ordering::Acquire) >= self.submission
    }

    fn poll_submission(&self, recorder: &mut Recorder, wait: bool) -> Result<bool> {
        let passed = recorder.poll_submission(self.submission, wait);
        self.shared.passed.store(recorder.passed(), Ordering::Release);
        passed
    }
}

impl Event for WgpuEvent {
    fn has_passed(&self) -> Result<bool> {
        if self.is_known_passed() {
            return Ok(true);
        }
        // Do not wait for the lock: the stream's own thread may hold it while it waits for the GPU.
        self.shared
            .recorder
            .try_lock()
            .map_or(Ok(false), |mut recorder| self.poll_submission(&mut recorder, false))
    }

    fn wait(&self) -> Result<()> {
        if self.is_known_passed() {
            Ok(())
        } else {
            self.poll_submission(&mut self.shared.recorder.lock(), true).map(drop)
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
