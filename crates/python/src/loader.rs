//! Loaders and their iterators.

use std::ffi::OsString;
use std::sync::Arc;

use forebay::internal::sync::Mutex;
use forebay::{Batch, Device, LastBatch, LoaderBuilder, OnError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::dataset::{Dataset, elements};
use crate::errors::{guarded, raise};
use crate::gil::{DropDetached, Undelivered, detached, released};
use crate::graph::Graph;
use crate::tensor::TensorList;
use forebay::dlpack::is_cuda;

/// The options of both loaders and pipelines, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    device: String,
    pub(crate) seed: u64,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_limit: Option<usize>,
    deliver_on_host: bool,
}

impl Options {
    /// Opens the device, and tells whether batches are delivered on the host. They are on every GPU but
    /// CUDA's, whose memory is the only kind that we can export by DLPack.
    pub(crate) fn open(&self) -> forebay::Result<(Device, bool)> {
        let backend = self.device.parse::<Device>()?.open()?;
        let on_host = self.deliver_on_host || !is_cuda(backend.info());
        Ok((Device::Custom(backend), on_host))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Sampling {
    batch_size: usize,
    shuffle: bool,
    last_batch: String,
    /// The bytes of an array of `f64`.
    weights: Option<PyBackedBytes>,
    /// The bytes of an array of `i64`.
    groups: Option<PyBackedBytes>,
    replace: bool,
    max_error_rate: f64,
    prefetch: Option<usize>,
}

pub(crate) fn builder(
    dataset: Arc<dyn forebay::Dataset>,
    sampling: &Sampling,
    options: &Options,
) -> forebay::Result<LoaderBuilder> {
    let (device, on_host) = options.open()?;
    let mut builder = forebay::Loader::builder(dataset, sampling.batch_size)
        .shuffle(sampling.shuffle)
        .last_batch(match &sampling.last_batch[..] {
            "drop" => LastBatch::Drop,
            "pad" => LastBatch::Pad,
            _ => LastBatch::Partial,
        })
        .on_error(if sampling.replace { OnError::Replace } else { OnError::Raise })
        .max_error_rate(sampling.max_error_rate)
        .device(device)
        .seed(options.seed)
        .deliver_on_host(on_host);
    builder = options.threads.into_iter().fold(builder, LoaderBuilder::threads);
    builder = options.memory_limit.into_iter().fold(builder, LoaderBuilder::memory_limit);
    builder = sampling.prefetch.into_iter().fold(builder, LoaderBuilder::prefetch);
    if let Some(weights) = &sampling.weights {
        builder = builder.weights(elements(weights, f64::from_ne_bytes));
    }
    if let Some(groups) = &sampling.groups {
        builder = builder.groups(elements(groups, i64::from_ne_bytes));
    }
    Ok(builder)
}

/// The index, the path and the reason of a bad sample.
pub(crate) type BadSample = (u64, Option<OsString>, String);

pub(crate) fn bad_samples(errors: Vec<forebay::SampleError>) -> Vec<BadSample> {
    errors.into_iter().map(|error| (error.index, error.path.map(Into::into), error.reason)).collect()
}

/// A batch's outputs, and whether all of its samples are valid.
pub(crate) fn delivered(batch: Batch) -> (Vec<TensorList>, bool) {
    let is_valid = batch.samples().iter().all(|sample| sample.valid);
    (outputs(batch), is_valid)
}

pub(crate) fn outputs(batch: Batch) -> Vec<TensorList> {
    batch.into_outputs().into_iter().map(TensorList).collect()
}

#[pyclass(frozen, weakref, module = "forebay._native")]
pub(crate) struct Loader(DropDetached<Arc<forebay::Loader>>);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        graph: &Graph,
        sampling: Sampling,
        options: Options,
    ) -> PyResult<Self> {
        let loader = detached(py, || builder(dataset.0.clone(), &sampling, &options)?.build_graph(&graph.0))?;
        Ok(Self(DropDetached::new(Arc::new(loader))))
    }

    fn steps(&self, py: Python<'_>, world_size: usize) -> PyResult<u64> {
        detached(py, || self.0.steps_on(world_size))
    }

    fn device(&self) -> &str {
        &self.0.device().id
    }

    fn epoch(&self) -> Epoch {
        let epoch = DropDetached::new(Mutex::new(forebay::Epoch::new(self.0.clone())));
        Epoch { epoch, undelivered: Undelivered::new(), process: std::process::id() }
    }

    fn set_rank(&self, py: Python<'_>, rank: usize, world_size: usize) -> PyResult<()> {
        detached(py, || self.0.set_rank(rank, world_size))
    }

    fn set_epoch(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        detached(py, || self.0.set_epoch(epoch))
    }

    fn save_state(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.save_state())
    }

    fn load_state(&self, py: Python<'_>, text: &str, strict: bool) -> PyResult<()> {
        detached(py, || self.0.load_state_with(text, strict))
    }

    fn errors(&self, py: Python<'_>) -> PyResult<Vec<BadSample>> {
        guarded(py, || self.0.errors()).map(bad_samples)
    }

    fn reads(&self, field: &str) -> bool {
        self.0.reads(field)
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.stats().map(|stats| stats.to_json()))
    }

    fn close(&self, py: Python<'_>) {
        released(py, || self.0.close());
    }
}

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Epoch {
    epoch: DropDetached<Mutex<forebay::Epoch<Arc<forebay::Loader>>>>,
    undelivered: Undelivered<Option<forebay::Result<forebay::Batch>>>,
    process: u32,
}

#[pymethods]
impl Epoch {
    /// The outputs of the next batch and whether all of its samples are valid, or None at the end.
    fn next(&self, py: Python<'_>) -> PyResult<Option<(Vec<TensorList>, bool)>> {
        // Check for a fork before taking the lock, which the fork may have left locked.
        if self.process != std::process::id() {
            return Err(raise(py, forebay::Error::Forked));
        }
        let batch = self.undelivered.or_wait(py, |timeout| Ok(self.epoch.lock().next_within(timeout)))?;
        Ok(batch.transpose().map_err(|error| raise(py, error))?.map(delivered))
    }
}
