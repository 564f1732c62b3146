//! Forebay's CUDA backend: allocation, copies, events and kernel launches on the driver API.
//!
//! The driver is loaded at run time, so this crate builds without a CUDA toolkit and runs without
//! a GPU. It uses each device's primary context, which PyTorch and JAX share.
#![allow(unsafe_code)]

mod context;
mod driver;
mod event;
#[cfg(target_os = "linux")]
mod huge_pages;
mod memory;
mod queue;
mod sys;
mod timer;
mod video;

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use forebay_core::backend::{Allocation, Backend, Event, Queue};
use forebay_core::sync::Mutex;
use forebay_core::video::VideoEngines;
use forebay_core::{DeviceInfo, HostAllocation, MemoryKind, Result};

use crate::context::Context;
use crate::event::CudaEvent;
use crate::memory::{DeviceAllocation, ForeignAllocation, PinnedAllocation};
use crate::queue::CudaQueue;

pub use crate::driver::{describe, device_count, is_present};

/// One NVIDIA GPU.
pub struct CudaBackend {
    info: DeviceInfo,
    context: Arc<Context>,
    engines: video::Engines,
}

impl CudaBackend {
    /// The GPU with this ordinal, opened on first use. It stays open until the process ends, as in
    /// other CUDA libraries: closing takes long, and a later loader finds its kernels loaded.
    pub fn shared(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<usize, Arc<CudaBackend>>> = Mutex::new(BTreeMap::new());
        let info = describe(ordinal)?;
        Ok(match OPEN.lock().entry(ordinal) {
            Entry::Occupied(open) => open.get().clone(),
            Entry::Vacant(place) => {
                let context = Arc::new(Context::open(ordinal)?);
                place.insert(Arc::new(Self { info, engines: video::Engines::new(&context), context })).clone()
            }
        })
    }
}

impl Backend for CudaBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        fn boxed(allocation: Option<impl Allocation>) -> Option<Box<dyn Allocation>> {
            allocation.map(|allocation| Box::new(allocation) as _)
        }
        Ok(match kind {
            MemoryKind::Pageable => boxed(HostAllocation::new(bytes)),
            MemoryKind::Pinned => boxed(PinnedAllocation::new(&self.context, bytes)?),
            MemoryKind::Device => boxed(DeviceAllocation::new(&self.context, bytes)?),
        })
    }

    #[cfg(target_os = "linux")]
    fn allocate_staging(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        match huge_pages::HugePinned::new(&self.context, bytes) {
            Some(allocation) => Ok(Some(Box::new(allocation))),
            None => self.allocate(MemoryKind::Pinned, bytes),
        }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::new(&self.context)?))
    }

    unsafe fn foreign(&self, address: u64) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(ForeignAllocation(address)))
    }

    fn memory_taken(&self) -> Option<usize> {
        let _current = self.context.enter().ok()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the context is current.
        (unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) } == sys::CUDA_SUCCESS).then(|| total - free)
    }

    fn video_engines(&self) -> Option<&dyn VideoEngines> {
        Some(&self.engines)
    }

    fn adopt_thread(&self) {
        context::relax_capture_mode();
    }

    fn fence_waits(&self) -> bool {
        !driver::has_context_events()
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        Ok(Box::new(CudaEvent::after_everything(&self.context)?))
    }
}
