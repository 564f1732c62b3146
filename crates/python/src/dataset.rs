//! Datasets.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{ImageFolder, Loader};
use pyo3::prelude::*;

use crate::gil::detached;
use crate::graph::{Spec, named_specs};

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

    /// With those that a loader adds.
    fn sample_fields(&self) -> Vec<(String, Spec)> {
        named_specs(Loader::builder(self.0.clone(), 1).fields())
    }
}

/// Gives the dataset and its classes.
#[pyfunction]
pub(crate) fn image_folder(
    py: Python<'_>,
    root: PathBuf,
    classes: Option<Vec<OsString>>,
) -> PyResult<(Dataset, Vec<OsString>)> {
    let folder = detached(py, || match classes {
        Some(classes) => ImageFolder::with_classes(root, classes),
        None => ImageFolder::open(root),
    })?;
    let classes = folder.classes().to_vec();
    Ok((Dataset(Arc::new(folder)), classes))
}
