//! Listing and choosing devices.

use forebay::Device;
use pyo3::prelude::*;

use crate::gil::detached;

/// The id and the description of each usable device.
#[pyfunction]
pub(crate) fn devices(py: Python<'_>) -> PyResult<Vec<(String, String)>> {
    detached(py, || {
        Ok(forebay::devices().usable.into_iter().map(|info| (info.id, info.description)).collect())
    })
}

/// Why "auto" passed over a GPU, if it did.
#[pyfunction]
pub(crate) fn device_warning(py: Python<'_>) -> PyResult<Option<String>> {
    detached(py, || Ok(forebay::devices().warning))
}

/// The id of the device that a name stands for. `preferred` is the CUDA GPU to take if it names none.
#[pyfunction]
pub(crate) fn choose_device(py: Python<'_>, name: &str, preferred: Option<usize>) -> PyResult<String> {
    detached(py, || Ok(format!("{:?}", name.parse::<Device>()?.choose(preferred)?)))
}

#[pyfunction]
pub(crate) fn local_rank() -> usize {
    forebay::internal::local_rank()
}
