//! A loader's options.

use std::sync::Arc;

use forebay_core::{Dataset, Error, Field, Graph, Result, unknown_name};
use forebay_data::{LastBatch, Sampler};

use super::Loader;
use super::source::WithIndex;
use crate::engine::{Engine, Options, common_setters};
use crate::trace::trace;
use crate::{Device, Sample, Value};

/// Makes a [`Loader`]; see [`Loader::builder`].
pub struct LoaderBuilder {
    dataset: Arc<WithIndex>,
    batch_size: usize,
    shuffle: bool,
    last_batch: LastBatch,
    prefetch: Option<usize>,
    options: Options,
}

impl LoaderBuilder {
    pub(super) fn new(dataset: impl Dataset, batch_size: usize) -> Self {
        let dataset = Arc::new(WithIndex(Box::new(dataset)));
        Self {
            dataset,
            batch_size,
            shuffle: false,
            last_batch: LastBatch::default(),
            prefetch: None,
            options: Options::default(),
        }
    }

    common_setters!();

    /// Sets whether each epoch has a random order of its own; by default it is the dataset's.
    #[must_use]
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Sets what becomes of an epoch's remainder; by default it is a smaller batch.
    #[must_use]
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { last_batch, ..self }
    }

    /// Sets how many batches are made ahead; by default 4 on a GPU and 2 on the CPU.
    #[must_use]
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: Some(batches), ..self }
    }

    /// The fields that a transform can use: the dataset's, `index` and `valid`.
    pub fn fields(&self) -> Vec<Field> {
        self.dataset.fields()
    }

    /// Traces `transform`, which gives the named outputs of one sample, and starts the loader.
    pub fn build<N, O>(self, transform: impl FnOnce(&Sample) -> Result<O>) -> Result<Loader>
    where
        N: Into<String>,
        O: IntoIterator<Item = (N, Value)>,
    {
        let graph = trace(&self.fields(), transform)?;
        self.build_graph(&graph)
    }

    /// Starts the loader on a graph that was built in another way.
    pub fn build_graph(self, graph: &Graph) -> Result<Loader> {
        let offered = self.fields();
        for Field { name, spec, .. } in graph.fields() {
            let Some(field) = offered.iter().find(|field| field.name == name) else {
                return Err(Error::Graph(unknown_name(
                    "field",
                    &name,
                    offered.iter().map(|field| &field.name[..]),
                )));
            };
            if !spec.accepts(&field.spec) {
                return Err(Error::Graph(format!(
                    "the graph takes {name:?} as {spec}, but the dataset has {}",
                    field.spec
                )));
            }
        }
        let seed = self.options.seed.unwrap_or_default();
        let sampler =
            Sampler::new(self.dataset.len(), self.batch_size, self.last_batch, self.shuffle.then_some(seed))?;
        let engine = Engine::start(&self.options, self.prefetch, true)?;
        Ok(Loader {
            plan: engine.plan(graph, &[])?,
            engine,
            dataset: self.dataset,
            sampler,
            seed,
            state: Default::default(),
        })
    }
}
