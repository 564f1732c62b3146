//! Export by DLPack.

use dlpark::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::python::{ExportAbi, ExportRequest};
use forebay::{MemoryKind, Tensor, TensorList, dlpack};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::errors::guarded;
use crate::gil::detached;

fn refuse(why: impl ToString) -> PyErr {
    PyBufferError::new_err(why.to_string())
}

pub(crate) fn device_of(list: &TensorList) -> PyResult<DLDevice> {
    dlpack::device_of(&list.buffers()[0]).map_err(refuse)
}

/// Answers a `__dlpack__` call for the tensor that `view` takes from `list`.
///
/// A batch is finished before it is delivered, so the consumer's stream has nothing to wait for.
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
        ExportAbi::Legacy => {
            guarded(py, || dlpack::export::<DLManagedTensor>(tensor, copied))?.into_py_any(py)
        }
        ExportAbi::Versioned => {
            guarded(py, || dlpack::export::<DLManagedTensorVersioned>(tensor, copied))?.into_py_any(py)
        }
    }
}
