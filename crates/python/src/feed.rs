//! Loaders for which Python chooses each batch. An iterable source pushes the samples themselves. The
//! drop-in DataLoader and a `batch_sampler` push their indices.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use forebay::extend::{Request, Source, TensorListMut};
use forebay::internal::{self, BatchRequest, DeferredMaintenance, Outcome, Receipt};
use forebay::{Error, Field, SampleId};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::dataset::{Dataset, NumpyBytes, elements};
use crate::errors::{external, raise};
use crate::gil::{DropDetached, Undelivered, detached, interruptibly, released};
use crate::graph::Graph;
use crate::import::HostSample;
use crate::loader::{BadSample, Options, Sampling, bad_samples, builder, delivered};
use crate::slices::{Plan, Slices};
use crate::tensor::TensorList;

/// Consecutive samples of an iterable source. They stay in Python's memory until their batch runs, so
/// reading ahead takes nothing from the pools, and a batch can be made again.
struct Rows {
    fields: Vec<Field>,
    /// The index of the first sample.
    first: u64,
    rows: Vec<Vec<HostSample>>,
}

impl Source for Rows {
    fn read(&self, request: &Request<'_>) -> forebay::Result<Vec<forebay::TensorList>> {
        let field = |&(name, kind): &(&str, _)| {
            let at = self.fields.iter().position(|field| field.name == name)?;
            let samples = request.samples.iter().map(|sample| {
                let (shape, bytes) = &self.rows[(sample.index - self.first) as usize][at];
                (&shape[..], &bytes[..])
            });
            let spec = self.fields[at].spec.clone();
            Some(TensorListMut::from_samples(request.memory, kind, spec, &Vec::from_iter(samples)))
        };
        request.fields.iter().filter_map(field).collect()
    }
}

impl forebay::Dataset for Rows {
    fn len(&self) -> u64 {
        self.first + self.rows.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn is_pure(&self) -> bool {
        false
    }
}

#[pyclass(frozen, weakref, module = "forebay._native")]
pub(crate) struct FedLoader {
    loader: DropDetached<internal::FedLoader>,
    dataset: Arc<dyn forebay::Dataset>,
}

#[pymethods]
impl FedLoader {
    /// Without a dataset, batches are pushed as rows that have the graph's fields.
    #[new]
    fn new(
        py: Python<'_>,
        dataset: Option<&Dataset>,
        graph: &Graph,
        sampling: Sampling,
        options: Options,
    ) -> PyResult<Self> {
        let dataset = dataset.map(|dataset| dataset.0.clone()).unwrap_or_else(|| {
            let mut fields = graph.0.fields();
            fields.retain(|field| !matches!(&field.name[..], "index" | "valid"));
            Arc::new(Rows { fields, first: 0, rows: Vec::new() })
        });
        let loader = detached(py, || builder(dataset.clone(), &sampling, &options)?.build_fed(&graph.0))?;
        Ok(Self { loader: DropDetached::new(loader), dataset })
    }

    fn feed(&self, py: Python<'_>, seed: u64, epoch: u64) -> PyResult<Feed> {
        let feed = DropDetached::new(detached(py, || self.loader.feed())?);
        Ok(Feed {
            feed,
            dataset: self.dataset.clone(),
            seed,
            epoch,
            maintenance: DeferredMaintenance::default(),
            undelivered: Undelivered::new(),
        })
    }

    fn plan(&self, py: Python<'_>, graph: &Graph) -> PyResult<Plan> {
        detached(py, || Ok(Plan { plan: self.loader.plan(&graph.0)?, fields: graph.0.fields() }))
    }

    /// Starts one batch, whose samples are [`Slices`] of `memory`. Bad ones are left out.
    fn start(
        &self,
        py: Python<'_>,
        plan: &Plan,
        memory: NumpyBytes,
        bounds: PyBackedBytes,
    ) -> PyResult<Feed> {
        detached(py, || {
            let dataset: Arc<dyn forebay::Dataset> = Arc::new(Slices::new(&plan.fields, memory, &bounds)?);
            let samples = (0..dataset.len()).map(|row| SampleId::new(row, row)).collect();
            let feed = DropDetached::new(self.loader.feed_with(plan.plan.clone())?);
            let feed = Feed {
                feed,
                dataset: self.dataset.clone(),
                seed: 0,
                epoch: 0,
                maintenance: DeferredMaintenance::default(),
                undelivered: Undelivered::new(),
            };
            feed.feed.push(Ok(feed.request(dataset, samples, true)), Receipt::default())?;
            feed.feed.finish().map(|()| feed)
        })
    }

    fn errors(&self, py: Python<'_>) -> PyResult<Vec<BadSample>> {
        detached(py, || self.loader.errors()).map(bad_samples)
    }

    fn reads(&self, field: &str) -> bool {
        self.loader.reads(field)
    }

    fn device(&self) -> &str {
        &self.loader.device().id
    }

    fn explain(&self) -> String {
        self.loader.explain()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.loader.stats().map(|stats| stats.to_json()))
    }

    fn close(&self, py: Python<'_>) {
        released(py, || self.loader.close());
    }
}

/// The outputs, whether all samples are valid, and the row and the exception of each sample that was left
/// out.
type Delivered = (Vec<TensorList>, bool, Vec<(usize, PyErr)>);

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Feed {
    feed: DropDetached<internal::Feed>,
    dataset: Arc<dyn forebay::Dataset>,
    seed: u64,
    epoch: u64,
    /// The maintenance that the pushing thread defers, and that `next` does on the consumer's thread.
    maintenance: DeferredMaintenance,
    undelivered: Undelivered<Option<Outcome>>,
}

impl Feed {
    fn request(
        &self,
        dataset: Arc<dyn forebay::Dataset>,
        samples: Vec<SampleId>,
        leave_out: bool,
    ) -> BatchRequest {
        BatchRequest {
            dataset,
            samples,
            seed: self.seed,
            epoch: self.epoch,
            leaves_out_bad_samples: leave_out,
        }
    }
}

#[pymethods]
impl Feed {
    /// Marks the calling thread as one that reads ahead for the consumer.
    fn adopt_thread(&self) {
        self.maintenance.adopt_thread();
        Receipt::defer_on_this_thread();
    }

    fn has_room(&self) -> bool {
        self.feed.wait_for_room(Duration::ZERO) == Poll::Ready(true)
    }

    /// Gives False if no more batches are wanted.
    fn wait_for_room(&self, py: Python<'_>) -> PyResult<bool> {
        interruptibly(py, |_| Ok(self.feed.wait_for_room(Duration::MAX)))
    }

    /// Pushes a batch of samples, whose indices count from `first`. If there are fewer than `pad_to`, repeats
    /// of them that are marked invalid fill the batch. The positions count from `first + offset`.
    fn push_rows(
        &self,
        py: Python<'_>,
        rows: Vec<Vec<HostSample>>,
        first: u64,
        offset: u64,
        pad_to: u64,
    ) -> PyResult<()> {
        detached(py, || {
            let count = rows.len() as u64;
            let sample = |row: u64| {
                let sample = SampleId::new(first + row % count, offset.wrapping_add(first + row));
                if row < count { sample } else { sample.invalid() }
            };
            let samples = (0..count.max(pad_to)).map(sample).collect();
            let rows = Arc::new(Rows { fields: self.dataset.fields(), first, rows });
            self.feed.push(Ok(self.request(rows, samples, false)), Receipt::collect())
        })
    }

    /// Pushes a batch of the dataset's samples. Both arguments are the bytes of `u64` arrays. With
    /// `leave_out`, the batch goes on without its bad samples.
    fn push_indices(
        &self,
        py: Python<'_>,
        indices: PyBackedBytes,
        positions: PyBackedBytes,
        leave_out: bool,
    ) -> PyResult<()> {
        detached(py, || {
            let [indices, positions] =
                [&indices, &positions].map(|bytes| elements(bytes, u64::from_ne_bytes));
            let samples = indices.into_iter().zip(positions).map(|(index, at)| SampleId::new(index, at));
            self.feed.push(
                Ok(self.request(self.dataset.clone(), samples.collect(), leave_out)),
                Receipt::default(),
            )
        })
    }

    /// Pushes an exception, which is raised in place of a batch.
    fn push_error(&self, py: Python<'_>, error: Bound<'_, PyAny>) -> PyResult<()> {
        let error = external("the source", PyErr::from_value(error));
        detached(py, || self.feed.push(Err(error), Receipt::default()))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.feed.finish())
    }

    fn stop(&self, py: Python<'_>) {
        released(py, || self.feed.stop());
    }

    /// The next batch, or None at the end.
    fn next(&self, py: Python<'_>) -> PyResult<Option<Delivered>> {
        let mut maintenance = Some(&self.maintenance);
        let outcome = self.undelivered.or_wait(py, |timeout| {
            maintenance.take().map_or(Ok(()), DeferredMaintenance::run)?;
            self.feed.poll(timeout)
        })?;
        let Some(Outcome { batch, failures }) = outcome else { return Ok(None) };
        let (lists, is_valid) = delivered(batch.map_err(|error| raise(py, error))?);
        let errors = failures.errors.into_iter().map(|error| raise(py, Error::Sample(error.into())));
        Ok(Some((lists, is_valid, failures.valid_rows.into_iter().zip(errors).collect())))
    }
}
