//! Loaders and their iterators.

use std::sync::Arc;
use std::task::Poll;

use forebay::extend::sync::Mutex;
use forebay::{Batch, Device, LastBatch};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::dlpack::is_cuda;
use crate::errors::raise;
use crate::gil::{DropDetached, detached, interruptibly};
use crate::graph::Graph;
use crate::tensor::TensorList;

/// The options of both loaders and pipelines, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    device: String,
    pub(crate) seed: u64,
    pub(crate) threads: Option<usize>,
    deliver_on_host: bool,
}

impl Options {
    /// The device, and whether batches go to the host: DLPack can describe no GPU but CUDA's.
    pub(crate) fn open(&self) -> forebay::Result<(Device, bool)> {
        let backend = self.device.parse::<Device>()?.open()?;
        let on_host = self.deliver_on_host || !is_cuda(backend.info());
        Ok((Device::Custom(backend), on_host))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Sampling {
    batch_size: usize,
    shuffle: bool,
    drop_last: bool,
    prefetch: Option<usize>,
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
        let loader = detached(py, || {
            let (device, on_host) = options.open()?;
            let mut builder = forebay::Loader::builder(dataset.0.clone(), sampling.batch_size)
                .shuffle(sampling.shuffle)
                .last_batch(if sampling.drop_last { LastBatch::Drop } else { LastBatch::Partial })
                .device(device)
                .seed(options.seed)
                .deliver_on_host(on_host);
            if let Some(threads) = options.threads {
                builder = builder.threads(threads);
            }
            if let Some(prefetch) = sampling.prefetch {
                builder = builder.prefetch(prefetch);
            }
            builder.build_graph(&graph.0)
        })?;
        Ok(Self(DropDetached::new(Arc::new(loader))))
    }

    fn steps(&self) -> u64 {
        self.0.steps()
    }

    fn device(&self) -> &str {
        &self.0.device().id
    }

    fn epoch(&self, py: Python<'_>) -> PyResult<Epoch> {
        let epoch = detached(py, || Ok(forebay::Epoch::new(self.0.clone())))?;
        Ok(Epoch { epoch: DropDetached::new(Mutex::new(epoch)), process: std::process::id() })
    }

    fn set_epoch(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        detached(py, || self.0.set_epoch(epoch))
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.stats().map(|stats| stats.to_json()))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Epoch {
    epoch: DropDetached<Mutex<forebay::Epoch<Arc<forebay::Loader>>>>,
    process: u32,
}

#[pymethods]
impl Epoch {
    /// The outputs of the next batch, or None at the end.
    fn next(&self, py: Python<'_>) -> PyResult<Option<Vec<TensorList>>> {
        // Before the lock, which a fork may have left locked.
        if self.process != std::process::id() {
            return Err(raise(py, forebay::Error::Forked));
        }
        interruptibly(py, |timeout| match self.epoch.lock().next_within(timeout) {
            Poll::Ready(batch) => Ok(Poll::Ready(batch.transpose()?.map(outputs))),
            Poll::Pending => Ok(Poll::Pending),
        })
    }
}

/// The id and the description of each usable device.
#[pyfunction]
pub(crate) fn devices(py: Python<'_>) -> PyResult<Vec<(String, String)>> {
    detached(py, || {
        Ok(forebay::devices().usable.into_iter().map(|info| (info.id, info.description)).collect())
    })
}

/// Why "auto" passed over a GPU, if it did.
#[pyfunction]
pub(crate) fn device_warning(py: Python<'_>) -> PyResult<Option<String>> {
    detached(py, || Ok(forebay::devices().warning))
}
