//! Lists of files.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{FileList, FileListOptions};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::files::Storage;
use crate::gil::detached;
use crate::graph::Spec;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Manifest {
    encoding: Option<String>,
    root: Option<PathBuf>,
    path_column: Option<String>,
    label_column: Option<String>,
    unlabelled: bool,
    classes: Option<Vec<OsString>>,
    types: Vec<(String, Spec)>,
    max_line_length: usize,
}

#[pyfunction]
pub(crate) fn file_list(
    py: Python<'_>,
    path: PathBuf,
    given: Manifest,
    storage: Storage,
) -> PyResult<Dataset> {
    let mut options =
        FileListOptions::default().storage(storage.into()).max_line_length(given.max_line_length);
    options = given.encoding.into_iter().fold(options, FileListOptions::encoding);
    options = given.root.into_iter().fold(options, FileListOptions::root);
    options = given.path_column.into_iter().fold(options, FileListOptions::path_column);
    options = given.classes.into_iter().fold(options, FileListOptions::classes);
    options = given.types.into_iter().fold(options, |options, (name, spec)| options.field_type(name, spec.0));
    if given.unlabelled || given.label_column.is_some() {
        options = options.label_column(given.label_column.as_deref());
    }
    detached(py, || Ok(Dataset(Arc::new(FileList::open_with(path, &options)?))))
}

#[pyfunction]
pub(crate) fn labelled_files(py: Python<'_>, files: Vec<(PathBuf, i64)>) -> PyResult<Dataset> {
    detached(py, || Ok(Dataset(Arc::new(FileList::new(files)?))))
}
