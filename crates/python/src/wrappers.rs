//! What the package's `prefetch`, `pin_memory` and `to_device` need from Rust.

use forebay::extend::TensorListMut;
use forebay::internal;
use forebay::{DType, Device, MemoryKind, Shapes, Spec};
use pyo3::prelude::*;

use crate::gil::{detached, released};
use crate::import::Importer;
use crate::tensor::{Tensor, TensorList};
use forebay::dlpack::is_cuda;

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct DeferredMaintenance(internal::DeferredMaintenance);

#[pymethods]
impl DeferredMaintenance {
    #[new]
    fn new() -> Self {
        Self(internal::DeferredMaintenance::default())
    }

    fn adopt_thread(&self) {
        self.0.adopt_thread();
    }

    fn run(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.run())
    }
}

#[pyclass(module = "forebay._native")]
pub(crate) struct Receipt(internal::Receipt);

#[pymethods]
impl Receipt {
    #[staticmethod]
    fn defer_on_this_thread() {
        internal::Receipt::defer_on_this_thread();
    }

    /// None if this thread has deferred nothing.
    #[staticmethod]
    fn collect() -> Option<Self> {
        Some(Self(internal::Receipt::collect())).filter(|receipt| !receipt.0.is_empty())
    }

    fn confirm(&mut self, py: Python<'_>) {
        let receipt = std::mem::take(&mut self.0);
        released(py, || receipt.confirm());
    }
}

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Transfer(internal::Transfer);

#[pymethods]
impl Transfer {
    /// Python's tensors are on CUDA or on the host, so any other device is treated as the CPU.
    #[new]
    fn new(py: Python<'_>, device: &str) -> PyResult<Self> {
        detached(py, || {
            let backend = device.parse::<Device>()?.open()?;
            Ok(Self(internal::Transfer::new(if is_cuda(backend.info()) {
                backend
            } else {
                Device::Cpu.open()?
            })))
        })
    }

    fn device(&self) -> &str {
        &self.0.memory().backend().info().id
    }

    /// Keeps the driver calls that other libraries make on this thread from breaking a graph capture.
    fn adopt_thread(&self) {
        self.0.memory().backend().adopt_thread();
    }

    /// An importer that makes batches in pinned memory. The package asks for one before each item, so this
    /// also does the pools' maintenance.
    fn importer(&self, py: Python<'_>) -> PyResult<Importer> {
        detached(py, || self.0.memory().maintain())?;
        Ok(Importer::for_upload(self.0.memory()))
    }

    /// Bytes on the GPU for another library to fill.
    fn allocate(&self, py: Python<'_>, len: usize) -> PyResult<Tensor> {
        let allocate = |len| self.0.memory().allocate(MemoryKind::Device, len);
        detached(py, || {
            Ok(Tensor(
                TensorListMut::new(Spec::new(DType::U8, 1), Shapes::uniform(1, &[len]), allocate)?.finish(),
            ))
        })
    }

    fn pin(&self, py: Python<'_>, list: TensorList) -> PyResult<TensorList> {
        detached(py, || self.0.pin(list.0).map(TensorList))
    }

    fn to_device(&self, py: Python<'_>, list: TensorList) -> PyResult<TensorList> {
        detached(py, || self.0.to_device(list.0).map(TensorList))
    }
}
