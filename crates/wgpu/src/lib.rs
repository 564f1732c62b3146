//! Forebay's wgpu backend: allocation, copies, events and kernel launches on Vulkan, Metal and DirectX 12.
//!
//! A wgpu device has one queue and no pinned memory. So each stream records its own commands, and submits
//! them when something waits for them. Copies go through the stream's own ring of staging buffers.
#![allow(unsafe_code)]

mod adapters;
mod copy;
mod gpu;
mod memory;
mod programs;
mod queue;
mod recorder;
mod staging;
mod timer;

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use forebay_core::backend::{ALIGNMENT, Allocation, Backend, Event, Queue};
use forebay_core::sync::Mutex;
use forebay_core::{DeviceInfo, Error, HostAllocation, MemoryKind, Result};
pub use wgpu;

pub use crate::adapters::{Adapter, adapters};
pub use crate::memory::buffer_of;

use crate::gpu::Gpu;
use crate::memory::DeviceAllocation;
use crate::queue::{Fence, WgpuQueue};

/// Mesa's software driver silently ends a thread's loops after 65,535 iterations in all.
const SOFTWARE_MAX_ITERATIONS: usize = 60_000;

/// One wgpu device.
pub struct WgpuBackend {
    info: DeviceInfo,
    gpu: Arc<Gpu>,
}

impl WgpuBackend {
    /// The device on the adapter with this index in [`adapters`], with all of that adapter's limits. The
    /// device is shared, so that a later loader finds its kernels compiled. It is opened on first use, and
    /// again after it is lost.
    pub fn shared(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<usize, Arc<WgpuBackend>>> = Mutex::new(BTreeMap::new());
        adapters::check_process()?;
        let open = || {
            let (info, (device, queue)) = adapters::open(ordinal)?;
            Self::new(info, Gpu::owning(device, queue)).map(Arc::new)
        };
        Ok(match OPEN.lock().entry(ordinal) {
            Entry::Occupied(mut known) if known.get().gpu.is_lost() => {
                known.insert(open()?);
                known.get().clone()
            }
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(open()?).clone(),
        })
    }

    /// Works on the caller's own device, and leaves the device's error handlers as they are.
    pub fn with_device(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        if device.queue() != queue {
            return Err(Error::Argument("the wgpu queue belongs to another device".into()));
        }
        Self::new(adapters::describe("wgpu".into(), &device.adapter_info()), Gpu::new(device, queue))
    }

    fn new(info: DeviceInfo, gpu: Gpu) -> Result<Self> {
        adapters::check_limits(&gpu.limits)?;
        Ok(Self { info, gpu: Arc::new(gpu) })
    }
}

impl Backend for WgpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(match kind {
            MemoryKind::Device => DeviceAllocation::new(&self.gpu, bytes)?.map(|block| Box::new(block) as _),
            _ => HostAllocation::new(bytes).map(|block| Box::new(block) as _),
        })
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(WgpuQueue::new(&self.gpu)?))
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        Ok(Box::new(Fence::new(&self.gpu)?))
    }

    fn max_binding(&self) -> usize {
        self.gpu.max_binding() / ALIGNMENT * ALIGNMENT
    }

    fn max_steps(&self) -> usize {
        if self.gpu.is_software { SOFTWARE_MAX_ITERATIONS } else { usize::MAX }
    }
}
