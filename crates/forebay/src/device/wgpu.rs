//! wgpu adapters, and sharing a device and its buffers with the user's own wgpu code.

use std::sync::Arc;

use forebay_core::{Error, Result, Tensor};
use forebay_wgpu::{Adapter, WgpuBackend, adapters, buffer_of, wgpu};

use super::{Device, Family, ListedDevice};

pub(super) const WGPU: Family = Family {
    name: "wgpu",
    list,
    open: |ordinal| Ok(WgpuBackend::shared(ordinal)?),
    is_present: || adapters().iter().any(|adapter| !adapter.is_software),
};

fn list() -> Result<Vec<ListedDevice>> {
    if adapters().is_empty() {
        return Err(Error::Device("no Vulkan, Metal or DirectX 12 driver with an adapter was found".into()));
    }
    let found = |adapter: &Adapter| ListedDevice {
        info: adapter
            .why_unusable
            .clone()
            .map_or_else(|| Ok(adapter.info.clone()), |why| Err(Error::Device(why))),
        is_software: adapter.is_software,
        is_nvidia: adapter.is_nvidia,
    };
    Ok(adapters().iter().map(found).collect())
}

impl Device {
    /// Your own wgpu device, which needs WebGPU's default limits or larger ones. Batches are then
    /// buffers of it: see [`wgpu_buffer`]. Clone the result to share compiled kernels among loaders.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let backend = WgpuBackend::with_device(device, queue).map_err(|error| match error {
            Error::Device(why) => Error::Device(format!("cannot use this wgpu device: {why}")),
            error => error,
        })?;
        Ok(Self::Custom(Arc::new(backend)))
    }
}

/// The buffer that holds a tensor of a wgpu loader, and the offset of its first byte there. Nothing is
/// copied. The buffer may be longer, and has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
///
/// Submit your commands before you drop the tensor and its batch, as the buffer is then reused. There
/// is no need to wait for them.
pub fn wgpu_buffer(tensor: &Tensor) -> Result<(&wgpu::Buffer, u64)> {
    let (storage, offset) = tensor.storage();
    let buffer = buffer_of(storage.allocation()).ok_or_else(|| {
        let (kind, device) = (storage.kind(), &storage.memory().backend().info().id);
        Error::Argument(format!("the tensor is in {kind} memory of {device}, and not on a wgpu device"))
    })?;
    storage.wait().map(|()| (buffer, offset as u64))
}
