//! Datasets of files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{
    Coco, CocoOptions, FileList, FileListOptions, ImageFolder, ImageFolderOptions, WebDataset,
    WebDatasetOptions,
};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::gil::detached;
use crate::graph::Spec;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Storage {
    options: Vec<(String, String)>,
    max_file_size: u64,
}

impl From<Storage> for forebay::Storage {
    fn from(Storage { options, max_file_size }: Storage) -> Self {
        let storage = Self::default().max_file_size(max_file_size);
        options.into_iter().fold(storage, |storage, (name, value)| storage.option(name, value))
    }
}

/// Gives the dataset and its classes.
#[pyfunction]
pub(crate) fn image_folder(
    py: Python<'_>,
    root: PathBuf,
    classes: Option<Vec<OsString>>,
    storage: Storage,
) -> PyResult<(Dataset, Vec<OsString>)> {
    let options = ImageFolderOptions::default().storage(storage.into());
    let options = classes.into_iter().fold(options, ImageFolderOptions::classes);
    let folder = detached(py, || ImageFolder::open_with(root, &options))?;
    let classes = folder.classes().to_vec();
    Ok((Dataset(Arc::new(folder)), classes))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Manifest {
    root: Option<PathBuf>,
    path_column: Option<String>,
    label_column: Option<String>,
    unlabelled: bool,
    classes: Option<Vec<OsString>>,
    types: Vec<(String, Spec)>,
    max_line_length: usize,
}

/// Gives the dataset, and its classes if labels have names.
#[pyfunction]
pub(crate) fn file_list(
    py: Python<'_>,
    path: PathBuf,
    given: Manifest,
    storage: Storage,
) -> PyResult<(Dataset, Option<Vec<OsString>>)> {
    let mut options =
        FileListOptions::default().storage(storage.into()).max_line_length(given.max_line_length);
    options = given.root.into_iter().fold(options, FileListOptions::root);
    options = given.path_column.into_iter().fold(options, FileListOptions::path_column);
    options = given.classes.into_iter().fold(options, FileListOptions::classes);
    options = given.types.into_iter().fold(options, |options, (name, spec)| options.field_type(name, spec.0));
    if given.unlabelled || given.label_column.is_some() {
        options = options.label_column(given.label_column.as_deref());
    }
    let list = detached(py, || FileList::open_with(path, &options))?;
    let classes = list.classes().map(<[_]>::to_vec);
    Ok((Dataset(Arc::new(list)), classes))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Shards {
    cache_dir: Option<PathBuf>,
    max_shard_size: u64,
    aliases: Vec<(String, Vec<String>)>,
    types: Vec<(String, Spec)>,
}

#[pyfunction]
pub(crate) fn webdataset(
    py: Python<'_>,
    patterns: Vec<PathBuf>,
    given: Shards,
    storage: Storage,
) -> PyResult<Dataset> {
    let mut options =
        WebDatasetOptions::default().storage(storage.into()).max_shard_size(given.max_shard_size);
    options = given.cache_dir.into_iter().fold(options, WebDatasetOptions::cache_dir);
    options =
        given.aliases.into_iter().fold(options, |options, (name, choices)| options.alias(name, choices));
    options = given.types.into_iter().fold(options, |options, (name, spec)| options.field_type(name, spec.0));
    detached(py, || Ok(Dataset(Arc::new(WebDataset::open_with(&patterns, &options)?))))
}

#[pyfunction]
pub(crate) fn files(py: Python<'_>, files: Vec<(PathBuf, i64)>) -> PyResult<Dataset> {
    detached(py, || Ok(Dataset(Arc::new(FileList::new(files)?))))
}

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
