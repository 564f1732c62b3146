//! Folders and shards, and how their files are reached.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{ImageFolder, ImageFolderOptions, WebDataset, WebDatasetOptions};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::gil::detached;
use crate::graph::Spec;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Storage {
    options: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    max_file_size: u64,
}

impl From<Storage> for forebay::Storage {
    fn from(Storage { options, headers, max_file_size }: Storage) -> Self {
        let storage = Self::default().max_file_size(max_file_size);
        let storage = headers.into_iter().fold(storage, |storage, (name, value)| storage.header(name, value));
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
pub(crate) struct Shards {
    cache_dir: Option<PathBuf>,
    max_cache_size: u64,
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
    let mut options = WebDatasetOptions::default()
        .storage(storage.into())
        .max_cache_size(given.max_cache_size)
        .max_shard_size(given.max_shard_size);
    options = given.cache_dir.into_iter().fold(options, WebDatasetOptions::cache_dir);
    options =
        given.aliases.into_iter().fold(options, |options, (name, choices)| options.alias(name, choices));
    options = given.types.into_iter().fold(options, |options, (name, spec)| options.field_type(name, spec.0));
    detached(py, || Ok(Dataset(Arc::new(WebDataset::open_with(&patterns, &options)?))))
}
