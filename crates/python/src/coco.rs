//! COCO datasets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{Coco, CocoOptions};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::files::Storage;
use crate::gil::detached;

/// Gives the dataset and its categories.
#[pyfunction]
pub(crate) fn coco(
    py: Python<'_>,
    images: PathBuf,
    annotations: PathBuf,
    crowds: bool,
    storage: Storage,
) -> PyResult<(Dataset, BTreeMap<i64, String>)> {
    let options = CocoOptions::default().storage(storage.into()).crowds(crowds);
    let coco = detached(py, || Coco::open_with(images, annotations, &options))?;
    let categories = coco.categories().clone();
    Ok((Dataset(Arc::new(coco)), categories))
}
