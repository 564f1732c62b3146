//! Describing tensors in DLPack, for the Python and C front ends.
#![allow(unsafe_code)]

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase, TensorRef};
use forebay_core::{Buffer, DType, DeviceInfo, DeviceKind, Error, MemoryKind, Result, Tensor};

/// Whether other libraries can use the device's memory.
pub fn is_cuda(device: &DeviceInfo) -> bool {
    matches!(device.kind, DeviceKind::Cuda(_))
}

/// The DLPack device of a buffer. Pinned memory counts as the CPU's, because PyTorch refuses `kDLCUDAHost`.
pub fn device_of(buffer: &Buffer) -> Result<DLDevice> {
    match (buffer.kind(), buffer.memory().backend().info().kind) {
        (MemoryKind::Device, DeviceKind::Cuda(ordinal)) => Ok(DLDevice::cuda(ordinal as i32)),
        (MemoryKind::Device, _) => Err(Error::Device("DLPack cannot describe this device".into())),
        _ => Ok(DLDevice::CPU),
    }
}

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::U8 | DType::U16 | DType::U32 => DLDataTypeCode::UINT,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        _ if dtype.is_float() => DLDataTypeCode::FLOAT,
        _ => DLDataTypeCode::INT,
    };
    DLDataType::scalar(code, dtype.size() as u8 * 8)
}

/// The element type, if it is one of Forebay's.
pub fn dtype_of(tensor: &TensorRef<'_>) -> Option<DType> {
    DType::ALL.iter().copied().find(|&dtype| tensor.dtype().matches(data_type(dtype)))
}

/// Whether the elements are contiguous and in C order. Axes of length 1 are ignored, because libraries give
/// them arbitrary strides.
pub fn is_dense(tensor: &TensorRef<'_>) -> bool {
    let axes = tensor.shape().iter().zip(tensor.strides().unwrap_or_default()).rev();
    let mut dense = 1;
    let mut axes = axes.filter(|(len, _)| **len != 1);
    tensor.num_elements() == 0
        || axes.all(|(len, &stride)| std::mem::replace(&mut dense, stride.saturating_mul(*len)) == stride)
}

/// Hands over a finished tensor. The deleter only drops a reference: see [`Buffer::export`].
pub fn export<M: ManagedTensorBase>(tensor: Tensor, is_copy: bool) -> Result<Managed<M>> {
    let (address, device, dtype) =
        (tensor.export()?, device_of(tensor.storage().0)?, data_type(tensor.dtype()));
    let prepared = Dynamic::new(tensor.shape(), tensor.strides()).prepare_as::<M>();
    let prepared = prepared.map_err(|error| Error::Argument(error.to_string()))?;
    let mut managed = prepared.initialize(Box::new(tensor));
    managed
        .set_data(std::ptr::with_exposed_provenance_mut(address as usize))
        .set_device(device)
        .set_dtype(dtype);
    // SAFETY: the boxed tensor keeps the described memory alive, Rust only reads it while the user
    // asks for that, and a copy has no other owner.
    unsafe {
        managed.set_flags_unchecked(if is_copy { DlpackFlags::IS_COPIED } else { DlpackFlags::empty() });
        Ok(managed.finish())
    }
}
