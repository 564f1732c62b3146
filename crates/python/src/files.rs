//! Datasets of files, and how those are reached.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::{
    Files, ImageFolder, ImageFolderOptions, Parquet, ParquetOptions, VideoFolder, WebDataset,
    WebDatasetOptions, WithFile,
};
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

#[pyfunction]
pub(crate) fn class_folders(
    py: Python<'_>,
    root: PathBuf,
    classes: Option<Vec<OsString>>,
    storage: Storage,
    of_videos: bool,
) -> PyResult<Dataset> {
    let options = ImageFolderOptions::default().storage(storage.into());
    let options = classes.into_iter().fold(options, ImageFolderOptions::classes);
    detached(py, || match of_videos {
        true => Ok(Dataset(Arc::new(VideoFolder::open_with(root, &options)?))),
        false => Ok(Dataset(Arc::new(ImageFolder::open_with(root, &options)?))),
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Shards {
    cache_dir: Option<PathBuf>,
    max_cache_size: u64,
    max_shard_size: u64,
    aliases: Vec<(String, Vec<String>)>,
    types: Vec<(String, Spec)>,
    samples_per_shard: Option<Vec<u64>>,
    index: bool,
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
        .max_shard_size(given.max_shard_size)
        .index(given.index);
    options = given.samples_per_shard.into_iter().fold(options, WebDatasetOptions::samples_per_shard);
    options = given.cache_dir.into_iter().fold(options, WebDatasetOptions::cache_dir);
    options =
        given.aliases.into_iter().fold(options, |options, (name, choices)| options.alias(name, choices));
    options = given.types.into_iter().fold(options, |options, (name, spec)| options.field_type(name, spec.0));
    detached(py, || Ok(Dataset(Arc::new(WebDataset::open_with(&patterns, &options)?))))
}

#[pyfunction]
pub(crate) fn parquet(
    py: Python<'_>,
    patterns: Vec<PathBuf>,
    cache_dir: Option<PathBuf>,
    max_cache_size: u64,
    storage: Storage,
) -> PyResult<Dataset> {
    let options = ParquetOptions::default().storage(storage.into()).max_cache_size(max_cache_size);
    let options = cache_dir.into_iter().fold(options, ParquetOptions::cache_dir);
    detached(py, || Ok(Dataset(Arc::new(Parquet::open_with(&patterns, &options)?))))
}

#[pyfunction]
pub(crate) fn files_below(py: Python<'_>, source: PathBuf, storage: Storage) -> PyResult<Dataset> {
    detached(py, || Ok(Dataset(Arc::new(Files::open_with(source, &storage.into())?))))
}

#[pyfunction]
pub(crate) fn listed_files(py: Python<'_>, paths: Vec<PathBuf>, storage: Storage) -> PyResult<Dataset> {
    detached(py, || Ok(Dataset(Arc::new(Files::new(paths, &storage.into())?))))
}

#[pyfunction]
pub(crate) fn with_file(
    py: Python<'_>,
    dataset: &Dataset,
    name: String,
    root: PathBuf,
    paths: Vec<PathBuf>,
    storage: Storage,
) -> PyResult<Dataset> {
    detached(py, || {
        Ok(Dataset(Arc::new(WithFile::new(dataset.0.clone(), name, root, paths, &storage.into())?)))
    })
}
