//! Datasets.

use std::ffi::OsString;
use std::sync::Arc;

use forebay::extend::{Request, Source, TensorListMut};
use forebay::internal::Rejections;
use forebay::{Array, Arrays, Concat, Field, Loader, Lookup, Subset, TensorList};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::{guarded, sample_exception};
use crate::gil::{attached, detached};
use crate::graph::{Spec, named_specs};
use crate::import::HostSample;
use crate::tensor;

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Dataset(pub(crate) Arc<dyn forebay::Dataset>);

#[pymethods]
impl Dataset {
    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn fields(&self) -> Vec<(String, Spec)> {
        named_specs(self.0.fields())
    }

    /// The field whose numbers the classes name.
    fn label_field(&self) -> Option<&str> {
        self.0.class_names().map(|classes| &classes.field[..])
    }

    /// Whether it is drawn with replacement, as a mix is.
    fn is_weighted(&self) -> bool {
        !self.0.is_empty() && self.0.weight(0).is_some()
    }

    fn classes(&self) -> Option<Vec<OsString>> {
        self.0.class_names().map(|classes| classes.names.to_vec())
    }

    /// One list for each field of the samples whose indices are the `u64` in `indices`. If `is_lenient`, a bad sample
    /// raises nothing, and its index is returned with the others of that kind.
    fn read(
        &self,
        py: Python<'_>,
        indices: PyBackedBytes,
        fields: Vec<String>,
        is_lenient: bool,
    ) -> PyResult<(Vec<tensor::TensorList>, Vec<u64>)> {
        detached(py, || {
            let (indices, rejections) = (elements(&indices, u64::from_ne_bytes), Rejections::default());
            let fields = Vec::from_iter(fields.iter().map(String::as_str));
            let lists = self.0.read_rows(&indices, &fields, is_lenient.then_some(&rejections))?;
            let bad = rejections.take().iter().filter_map(forebay::Error::position).collect();
            Ok((lists.into_iter().map(tensor::TensorList).collect(), bad))
        })
    }

    /// The dataset's fields, and the fields that a loader adds.
    fn sample_fields(&self) -> Vec<(String, Spec)> {
        named_specs(Loader::builder(self.0.clone(), 1).fields())
    }
}

#[pyfunction]
pub(crate) fn subset(py: Python<'_>, dataset: &Dataset, indices: PyBackedBytes) -> PyResult<Dataset> {
    detached(py, || {
        Ok(Dataset(Arc::new(Subset::new(dataset.0.clone(), elements(&indices, u64::from_ne_bytes))?)))
    })
}

/// Concatenates the parts, or with `weights` mixes them in those proportions.
#[pyfunction]
pub(crate) fn concat(
    py: Python<'_>,
    parts: Vec<PyRef<'_, Dataset>>,
    weights: Option<Vec<f64>>,
) -> PyResult<Dataset> {
    let parts = Vec::from_iter(parts.iter().map(|part| part.0.clone()));
    let whole = detached(py, || match weights {
        Some(weights) => Concat::mix(parts, &weights),
        None => Concat::new(parts),
    })?;
    Ok(Dataset(Arc::new(whole)))
}

/// Reads a NumPy array's elements from its bytes, which is quicker than converting Python objects one by one.
pub(crate) fn elements<T>(bytes: &[u8], read: fn([u8; 8]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&element| read(element)).collect()
}

/// The memory of a NumPy array. `owner` keeps the array alive.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct NumpyBytes {
    #[allow(dead_code)]
    owner: Py<PyAny>,
    address: usize,
    len: usize,
}

impl AsRef<[u8]> for NumpyBytes {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the package takes the range from the array, and NumPy does not move the memory of
        // an array that has a view. A user who writes to it meanwhile races as with any NumPy call.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len) }
    }
}

/// The bytes, the dtype, the shape, the first element's offset and the strides of a NumPy array.
#[derive(FromPyObject)]
pub(crate) struct NumpyArray(NumpyBytes, String, Vec<usize>, usize, Vec<isize>);

impl NumpyArray {
    pub(crate) fn into_array(self) -> forebay::Result<Array> {
        let Self(bytes, dtype, shape, start, strides) = self;
        Array::strided(bytes, dtype.parse()?, &shape, start, &strides)
    }
}

#[pyfunction]
pub(crate) fn arrays(py: Python<'_>, columns: Vec<(String, NumpyArray)>) -> PyResult<Dataset> {
    let arrays = columns.into_iter().map(|(name, array)| Ok((name, array.into_array()?)));
    guarded(py, || Ok(Dataset(Arc::new(Arrays::new(arrays.collect::<forebay::Result<Vec<_>>>()?)?))))
}

/// A map-style Python dataset. `read(index, names)` gives a copy of each named field of one sample.
struct PythonDataset {
    read: Py<PyAny>,
    len: u64,
    fields: Vec<Field>,
    fingerprint: u64,
}

impl Source for PythonDataset {
    fn read(&self, request: &Request<'_>) -> forebay::Result<Vec<TensorList>> {
        let names: Vec<&str> = request.fields.iter().map(|(name, _)| *name).collect();
        let samples = request.read_each(|_, sample| {
            attached("from_python", |py| {
                let read = self.read.bind(py).call1((sample.index, &names));
                let fields = read.and_then(|fields| fields.extract::<Vec<HostSample>>());
                Ok(fields.map_err(|error| sample_exception(py, "from_python", error, sample)))
            })?
        })?;
        let field = |(at, &(name, kind)): (usize, &(&str, _))| {
            let spec = self.fields.iter().find(|field| field.name == name)?.spec.clone();
            // A rejected sample has no fields, so its row gets a single zero as a placeholder.
            let blank = (&[1; forebay::Spec::MAX_NDIM][..spec.ndim], &[0; 8][..spec.dtype.size()]);
            let samples =
                samples.iter().map(|sample| sample.get(at).map_or(blank, |(shape, bytes)| (shape, bytes)));
            Some(TensorListMut::from_samples(request.memory, kind, spec, &Vec::from_iter(samples)))
        };
        request.fields.iter().enumerate().filter_map(field).collect()
    }
}

impl forebay::Dataset for PythonDataset {
    fn len(&self) -> u64 {
        self.len
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn is_pure(&self) -> bool {
        false
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

#[pyfunction]
#[pyo3(signature = (read, len, fields, fingerprint = 0))]
pub(crate) fn from_python(
    read: Py<PyAny>,
    len: u64,
    fields: Vec<(String, Spec)>,
    fingerprint: u64,
) -> Dataset {
    let fields = fields.into_iter().map(|(name, spec)| Field::new(name, spec.0)).collect();
    Dataset(Arc::new(PythonDataset { read, len, fields, fingerprint }))
}
