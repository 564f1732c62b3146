//! Device allocations. On wgpu, pinned memory is ordinary host memory.

use std::any::Any;
use std::ptr::NonNull;

use forebay_core::backend::Allocation;
use forebay_core::{Access, Error, Result};
use wgpu::BufferUsages;

use crate::gpu::Gpu;

pub(crate) struct DeviceAllocation(wgpu::Buffer);

impl DeviceAllocation {
    pub(crate) fn new(gpu: &Gpu, bytes: usize) -> Result<Option<Self>> {
        let limit = gpu.limits.max_buffer_size;
        // Copies and bindings are widened to whole words, and kernels may load four at once.
        let Some(size) = bytes.checked_next_multiple_of(16).filter(|&size| size as u64 <= limit) else {
            return Err(Error::Device(format!(
                "a buffer of {bytes} bytes can never fit, as this device's max_buffer_size is {limit}; lower batch_size"
            )));
        };
        Ok(gpu
            .buffer(size, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)?
            .map(Self))
    }
}

// SAFETY: it gives no host pointer.
unsafe impl Allocation for DeviceAllocation {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        None
    }
}

/// The buffer of an allocation, if it is this backend's device memory.
pub fn buffer_of(allocation: &dyn Allocation) -> Option<&wgpu::Buffer> {
    (allocation as &dyn Any).downcast_ref::<DeviceAllocation>().map(|allocation| &allocation.0)
}
