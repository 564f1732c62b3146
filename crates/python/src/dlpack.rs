//! Export by DLPack.
#![allow(unsafe_code)]

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::{ExportAbi, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use forebay::{DType, DeviceInfo, DeviceKind, MemoryKind, Tensor, TensorList};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::gil::detached;

fn refuse(why: impl ToString) -> PyErr {
    PyBufferError::new_err(why.to_string())
}

/// Whether other libraries can use the device's memory.
pub(crate) fn is_cuda(device: &DeviceInfo) -> bool {
    matches!(device.kind, DeviceKind::Cuda(_))
}

/// Pinned memory counts as the CPU's, because PyTorch refuses `kDLCUDAHost`.
pub(crate) fn device_of(list: &TensorList) -> PyResult<DLDevice> {
    match (list.memory_kind(), list.buffers()[0].memory().backend().info().kind) {
        (MemoryKind::Device, DeviceKind::Cuda(ordinal)) => Ok(DLDevice::cuda(ordinal as i32)),
        (MemoryKind::Device, _) => Err(refuse("DLPack cannot describe this device")),
        _ => Ok(DLDevice::CPU),
    }
}

pub(crate) fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::U8 | DType::U16 | DType::U32 => DLDataTypeCode::UINT,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        _ if dtype.is_float() => DLDataTypeCode::FLOAT,
        _ => DLDataTypeCode::INT,
    };
    DLDataType::scalar(code, dtype.size() as u8 * 8)
}

/// Answers a `__dlpack__` call for the tensor that `view` takes from `list`.
///
/// A batch is finished before it is delivered, so the consumer's stream has nothing to wait for. The
/// capsule's deleter only drops a reference: see [`forebay::extend::Buffer::export`].
pub(crate) fn export(
    py: Python<'_>,
    list: &TensorList,
    view: fn(&TensorList) -> forebay::Result<Tensor>,
    request: &ExportRequest<'_>,
) -> PyResult<Py<PyAny>> {
    let own = device_of(list)?;
    let wanted = request.device().unwrap_or(own);
    if wanted != own && wanted != DLDevice::CPU {
        return Err(refuse(format!(
            "the tensor is on {own:?}, and can only be exported there or to the CPU"
        )));
    }
    if wanted != own && request.copy() == Some(false) {
        return Err(refuse("the tensor is on the GPU, so exporting it to the CPU needs a copy"));
    }
    if own != DLDevice::CPU {
        request.cuda_stream().map_err(|error| refuse(error.value(py)))?;
    } else if request
        .stream()
        .is_some_and(|stream| !stream.is_none() && stream.extract::<i64>().ok() != Some(-1))
    {
        return Err(refuse("the tensor is on the CPU, so stream must be None"));
    }

    let mut tensor = view(list).map_err(refuse)?;
    let copied = wanted != own || request.copy() == Some(true);
    if copied {
        let kind = if wanted == DLDevice::CPU { MemoryKind::Pageable } else { MemoryKind::Device };
        tensor = detached(py, || view(&list.duplicate(kind)?))?;
    }
    match request.abi() {
        ExportAbi::Legacy => describe::<DLManagedTensor>(py, tensor, wanted, copied)?.into_py_any(py),
        ExportAbi::Versioned => {
            describe::<DLManagedTensorVersioned>(py, tensor, wanted, copied)?.into_py_any(py)
        }
    }
}

fn describe<M: ManagedTensorBase>(
    py: Python<'_>,
    tensor: Tensor,
    device: DLDevice,
    copied: bool,
) -> PyResult<Managed<M>> {
    let (address, dtype) = (crate::errors::guarded(py, || tensor.export())?, data_type(tensor.dtype()));
    let prepared = Dynamic::new(tensor.shape(), tensor.strides()).prepare_as::<M>().map_err(refuse)?;
    let mut managed = prepared.initialize(Box::new(tensor));
    managed
        .set_data(std::ptr::with_exposed_provenance_mut(address as usize))
        .set_device(device)
        .set_dtype(dtype);
    // SAFETY: the boxed tensor keeps the described memory alive, Rust only reads it while Python
    // asks for that, and a copy has no other owner.
    unsafe {
        managed.set_flags_unchecked(if copied { DlpackFlags::IS_COPIED } else { DlpackFlags::empty() });
        Ok(managed.finish())
    }
}
