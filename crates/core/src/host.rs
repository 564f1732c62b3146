//! The backend of a machine without a GPU, and ordinary memory for all backends.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::backend::{ALIGNMENT, Allocation, Backend, Event, Queue};
use crate::{Access, DeviceInfo, DeviceKind, Error, MemoryKind, Result};

/// The host as a device. It has pageable memory and no queues: operators run their CPU code.
pub struct HostBackend {
    info: DeviceInfo,
}

impl Default for HostBackend {
    fn default() -> Self {
        let description = format!("{}, {} cores", std::env::consts::ARCH, available_cores());
        Self { info: DeviceInfo::new(DeviceKind::Cpu, "cpu", description) }
    }
}

/// The cores that this process may use.
pub fn available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn no_gpu(what: &str) -> Error {
    Error::Device(format!("the CPU backend has no {what}"))
}

impl Backend for HostBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        match kind {
            MemoryKind::Pageable => Ok(HostAllocation::new(bytes).map(|block| Box::new(block) as _)),
            _ => Err(no_gpu(&format!("{kind} memory"))),
        }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Err(no_gpu("streams"))
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        Err(no_gpu("events"))
    }
}

/// Zeroed, aligned, pageable memory.
pub struct HostAllocation {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the allocation is owned, and only handed out as a raw pointer.
unsafe impl Send for HostAllocation {}
// SAFETY: as above.
unsafe impl Sync for HostAllocation {}

impl HostAllocation {
    /// Allocates `bytes`, or gives `None` when there is no room.
    pub fn new(bytes: usize) -> Option<Self> {
        // `host_ptr` aligns the pointer. If the layout asked for the alignment, the allocator would zero the
        // memory by writing to it, instead of mapping untouched zero pages.
        let layout = Layout::from_size_align(bytes.checked_add(ALIGNMENT)?, 1).ok()?;
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self { base, layout })
    }
}

// SAFETY: the pointer is aligned, stable, and followed by the zeroed bytes that were asked for.
unsafe impl Allocation for HostAllocation {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        let skip = self.base.addr().get().wrapping_neg() % ALIGNMENT;
        // SAFETY: `new` allocated ALIGNMENT spare bytes.
        Some(unsafe { self.base.add(skip) })
    }
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        // SAFETY: `base` was allocated with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) };
    }
}
