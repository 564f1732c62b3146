//! Device and pinned allocations.

use std::ptr::NonNull;
use std::sync::Arc;

use forebay_core::backend::Allocation;
use forebay_core::{Access, Result};

use crate::context::{Context, Handle};
use crate::driver::Check;
use crate::sys::{self, CUresult};

/// Whether an allocation succeeded. Running out of memory is no error at this level.
fn found_room(outcome: CUresult) -> Result<bool> {
    match outcome {
        sys::CUDA_ERROR_OUT_OF_MEMORY => Ok(false),
        outcome => outcome.check("allocate memory").map(|()| true),
    }
}

pub(crate) struct DeviceAllocation {
    address: sys::CUdeviceptr,
    context: Arc<Context>,
}

impl DeviceAllocation {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Option<Self>> {
        let _current = context.enter()?;
        let mut address = 0;
        // SAFETY: the context is current.
        let found = found_room(unsafe { sys::cuMemAlloc_v2(&mut address, bytes) })?;
        Ok(found.then(|| Self { address, context: context.clone() }))
    }
}

// SAFETY: it gives no host pointer.
unsafe impl Allocation for DeviceAllocation {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        None
    }

    fn device_address(&self) -> Option<u64> {
        Some(self.address)
    }
}

impl Drop for DeviceAllocation {
    fn drop(&mut self) {
        // Freeing fails only when the context is broken, which its next use reports.
        if let Ok(_current) = self.context.enter() {
            // SAFETY: the address came from cuMemAlloc, and all work on it has passed.
            unsafe { sys::cuMemFree_v2(self.address) };
        }
    }
}

pub(crate) struct PinnedAllocation {
    start: Handle<*mut std::ffi::c_void>,
    context: Arc<Context>,
}

impl PinnedAllocation {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Option<Self>> {
        let _current = context.enter()?;
        let mut start = std::ptr::null_mut();
        // Not write-combined: the host reads headers and downloads from this memory.
        // SAFETY: the context is current.
        if !found_room(unsafe { sys::cuMemHostAlloc(&mut start, bytes, sys::CU_MEMHOSTALLOC_PORTABLE) })? {
            return Ok(None);
        }
        Ok(Some(Self { start: Handle(start), context: context.clone() }))
    }
}

// SAFETY: the driver aligns pinned allocations to at least 256 bytes, and never moves them. It takes them
// from mapped pages, whose content is always initialised.
unsafe impl Allocation for PinnedAllocation {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        NonNull::new(self.start.0.cast())
    }
}

impl Drop for PinnedAllocation {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: the pointer came from cuMemHostAlloc, and all work on it has passed.
            unsafe { sys::cuMemFreeHost(self.start.0) };
        }
    }
}

/// Device memory that another library owns.
pub(crate) struct ForeignAllocation(pub(crate) sys::CUdeviceptr);

// SAFETY: it gives no host pointer.
unsafe impl Allocation for ForeignAllocation {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        None
    }

    fn device_address(&self) -> Option<u64> {
        Some(self.0)
    }
}
