//! Batches and samples, as `framework=None` delivers them.

use dlpark::python::ExportRequest;
use forebay::MemoryKind;
use pyo3::exceptions::{PyAttributeError, PyIndexError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyTuple};

use crate::dlpack;
use crate::errors::guarded;
use crate::gil::detached;

/// Defines the methods that `TensorList` and `Tensor` share. `$view` turns the class's list into one tensor,
/// and `$own` are the class's other methods.
macro_rules! tensor_methods {
    ($class:ident, $view:expr, $($own:tt)*) => {
        #[pymethods]
        impl $class {
            /// The length of each axis.
            #[getter]
            fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
                PyTuple::new(py, guarded(py, || $view(&self.0))?.shape())
            }

            /// The element type's name, such as "float32".
            #[getter]
            fn dtype(&self) -> &'static str {
                self.0.spec().dtype.name()
            }

            /// The names of a sample's axes, such as "CHW", if they have any.
            #[getter]
            fn layout(&self) -> Option<&str> {
                self.0.spec().layout.as_deref()
            }

            /// Where the elements are: "cpu", or a GPU such as "cuda:0".
            #[getter]
            fn device(&self) -> &str {
                let on_gpu = self.0.memory_kind() == MemoryKind::Device;
                if on_gpu { &self.0.buffers()[0].memory().backend().info().id } else { "cpu" }
            }

            /// The kind of memory that holds them: "pageable", "pinned" or "device".
            #[getter]
            fn memory(&self) -> String {
                self.0.memory_kind().to_string()
            }

            /// The address of the first element.
            fn data_ptr(&self, py: Python<'_>) -> PyResult<u64> {
                guarded(py, || $view(&self.0)?.export())
            }

            /// Without this NumPy would make an array of objects.
            #[pyo3(signature = (dtype = None, copy = None))]
            fn __array__<'py>(&self, py: Python<'py>, dtype: Option<Bound<'py, PyAny>>, copy: Option<bool>) -> PyResult<Bound<'py, PyAny>> {
                let (numpy, on_host) = (py.import("numpy")?, Self(detached(py, || self.0.to_host())?));
                let convert = if copy == Some(true) { "array" } else { "asarray" };
                numpy.call_method1(convert, (numpy.call_method1("from_dlpack", (on_host,))?, dtype))
            }

            /// A copy of the elements in memory order, and the strides in elements.
            fn _raw<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>, Vec<usize>)> {
                let tensor = detached(py, || $view(&self.0.to_host()?))?;
                guarded(py, || Ok((PyBytes::new(py, tensor.bytes()?), tensor.strides().to_vec())))
            }

            fn _is_channels_last(&self) -> bool {
                self.0.spec().channels_last
            }

            fn __dlpack_device__(&self) -> PyResult<(u32, i32)> {
                dlpack::device_of(&self.0).map(|device| (device.device_type.0, device.device_id))
            }

            #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
            fn __dlpack__(
                &self,
                py: Python<'_>,
                stream: Option<&Bound<'_, PyAny>>,
                max_version: Option<(u32, u32)>,
                dl_device: Option<(u32, i32)>,
                copy: Option<bool>,
            ) -> PyResult<Py<PyAny>> {
                dlpack::export(py, &self.0, $view, &ExportRequest::parse(stream, max_version, dl_device, copy)?)
            }

            fn __getattr__(&self, name: &str) -> PyResult<()> {
                Err(PyAttributeError::new_err(format!(
                    "forebay.{} has no attribute {name:?}; pass framework=\"torch\", \"jax\" or \"numpy\" to get their tensors",
                    stringify!($class)
                )))
            }

            fn __repr__(&self) -> String {
                let shape = $view(&self.0).map_or("ragged".into(), |tensor| format!("{:?}", tensor.shape()));
                format!("<forebay.{} {shape} {} on {}>", stringify!($class), self.0.spec(), self.device())
            }

            $($own)*
        }
    };
}

/// A batch of samples. Any library that takes DLPack can use it without a copy.
#[pyclass(frozen, sequence, from_py_object, module = "forebay")]
#[derive(Clone)]
pub(crate) struct TensorList(pub(crate) forebay::TensorList);

tensor_methods! {
    TensorList,
    forebay::TensorList::stacked,

    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// A sample whose address is not aligned is copied.
    fn __getitem__(&self, py: Python<'_>, index: isize) -> PyResult<Tensor> {
        let row = if index < 0 { self.0.len().checked_add_signed(index) } else { Some(index as usize) };
        let row = row.filter(|&row| row < self.0.len());
        let row = row.ok_or_else(|| PyIndexError::new_err(format!("there is no sample {index} among {}", self.0.len())))?;
        detached(py, || self.0.select(&[row]).aligned()).map(Tensor)
    }

    /// As indexing, but if the samples need aligning, one copy serves all of them.
    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        let list = detached(py, || self.0.aligned())?;
        PyTuple::new(py, (0..list.len()).map(|row| Tensor(list.select(&[row]))))?.try_iter()
    }

    /// Whether the samples have one shape.
    fn _is_uniform(&self) -> bool {
        self.0.shapes().first_different().is_none()
    }

    /// The bytes of each sample of text or encoded files.
    fn _strings<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        guarded(py, || Ok(self.0.host()?.iter().map(|bytes| PyBytes::new(py, bytes)).collect()))
    }
}

/// One sample. Any library that takes DLPack can use it without a copy.
#[pyclass(frozen, module = "forebay")]
pub(crate) struct Tensor(pub(crate) forebay::TensorList);

fn only_sample(list: &forebay::TensorList) -> forebay::Result<forebay::Tensor> {
    Ok(list.sample(0))
}

tensor_methods! { Tensor, only_sample,

    /// This sample as a batch of one.
    fn _list(&self) -> TensorList {
        TensorList(self.0.clone())
    }
}
