//! A transform without a dataset, for serving and debugging.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use forebay_core::{
    DeviceInfo, Error, Field, Graph, Request, Result, SampleId, Source, Spec, TensorList, unknown_name,
};
use forebay_exec::{Batch, Job, Pending, Plan};

use crate::engine::{Engine, Options, common_setters};
use crate::trace::trace;
use crate::{Device, Sample, Stats, Value};

/// Makes a [`Pipeline`]; see [`Pipeline::builder`].
#[derive(Default)]
pub struct PipelineBuilder {
    inputs: Vec<Field>,
    options: Options,
}

impl PipelineBuilder {
    common_setters!();

    /// Declares an input, which the transform gets as a field.
    #[must_use]
    pub fn input(mut self, name: impl Into<String>, spec: Spec) -> Self {
        self.inputs.push(Field::new(name, spec));
        self
    }

    /// Traces `transform`, which gives the named outputs of one sample, and starts the pipeline.
    pub fn build<N, O>(self, transform: impl FnOnce(&Sample) -> Result<O>) -> Result<Pipeline>
    where
        N: Into<String>,
        O: IntoIterator<Item = (N, Value)>,
    {
        let graph = trace(&self.inputs, transform)?;
        self.build_graph(&graph)
    }

    /// Starts the pipeline on a graph that was built in another way. Its fields are the inputs.
    pub fn build_graph(self, graph: &Graph) -> Result<Pipeline> {
        let engine = Engine::start(&self.options, None, false)?;
        Ok(Pipeline {
            plan: engine.plan(graph)?,
            engine,
            inputs: graph.fields(),
            seed: self.options.seed,
            position: AtomicU64::new(0),
        })
    }
}

/// Runs a transform on batches that the caller supplies, from any number of threads.
///
/// Random values are keyed by the seed and by how many samples were run before.
pub struct Pipeline {
    engine: Engine,
    plan: Arc<Plan>,
    inputs: Vec<Field>,
    seed: u64,
    position: AtomicU64,
}

/// The inputs of one run.
struct Given(Vec<(String, TensorList)>);

impl Given {
    fn get(&self, name: &str) -> Result<&TensorList> {
        let found = self.0.iter().find(|(other, _)| other == name).map(|(_, list)| list);
        found.ok_or_else(|| Error::Argument(format!("the input {name:?} is missing")))
    }
}

impl Source for Given {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        request.fields.iter().map(|(name, _)| self.get(name).cloned()).collect()
    }
}

impl Pipeline {
    /// Starts describing a pipeline.
    pub fn builder() -> PipelineBuilder {
        PipelineBuilder::default()
    }

    /// The inputs that every run needs.
    pub fn inputs(&self) -> &[Field] {
        &self.inputs
    }

    /// The device that it runs on.
    pub fn device(&self) -> &DeviceInfo {
        self.engine.device()
    }

    /// Makes one batch from one list for each input, all of one length.
    pub fn run<N: Into<String>>(&self, inputs: impl IntoIterator<Item = (N, TensorList)>) -> Result<Batch> {
        self.start(inputs)?.wait()
    }

    /// As [`run`](Self::run), but returns at once, so that several batches can overlap.
    pub fn start<N: Into<String>>(
        &self,
        inputs: impl IntoIterator<Item = (N, TensorList)>,
    ) -> Result<Running<'_>> {
        self.engine.maintain()?;
        let given = Given(inputs.into_iter().map(|(name, list)| (name.into(), list)).collect());
        let rows = self.check(&given)? as u64;
        let first = self.position.fetch_add(rows, Ordering::Relaxed);
        let samples = (0..rows).map(|row| SampleId::new(row, first + row)).collect();
        let job =
            Job { plan: self.plan.clone(), source: Arc::new(given), samples, seed: self.seed, epoch: 0 };
        Ok(Running { engine: &self.engine, pending: self.engine.executor.submit(job)? })
    }

    /// Gives the number of samples.
    fn check(&self, given: &Given) -> Result<usize> {
        let names = || self.inputs.iter().map(|input| &input.name[..]);
        if let Some((name, _)) = given.0.iter().find(|(name, _)| !names().any(|known| known == name)) {
            return Err(Error::Argument(unknown_name("input", name, names())));
        }
        for Field { name, spec, .. } in &self.inputs {
            let (list, (first, other)) = (given.get(name)?, &given.0[0]);
            if list.len() != other.len() {
                let (len, other) = (list.len(), other.len());
                return Err(Error::Argument(format!(
                    "the input {name:?} has {len} samples, but {first:?} has {other}"
                )));
            }
            if !list.is_empty() && !spec.accepts(list.spec()) {
                return Err(Error::Argument(format!(
                    "the input {name:?} must be {spec}, not {}",
                    list.spec()
                )));
            }
            if !list.memory_kind().is_host() {
                return Err(Error::Argument(format!("the input {name:?} must be in host memory")));
            }
        }
        let rows = given.0.first().map(|(_, list)| list.len()).filter(|&rows| rows > 0);
        rows.ok_or_else(|| Error::Argument("a batch needs at least one sample".into()))
    }

    /// The plan: what runs where, in which memory, and what was fused.
    pub fn explain(&self) -> String {
        self.engine.explain(&self.plan)
    }

    /// Memory use, and counts over the batches delivered so far.
    pub fn stats(&self) -> Result<Stats> {
        self.engine.stats()
    }

    /// Ends the threads and frees all memory but that of batches still held. Dropping does too.
    pub fn close(&self) {
        self.engine.close();
    }
}

/// A batch that a [`Pipeline`] is making. Dropping it cancels the work.
pub struct Running<'a> {
    engine: &'a Engine,
    pending: Pending,
}

impl Running<'_> {
    /// Sleeps until the batch is finished or `timeout` has passed, and tells which.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        self.pending.wait_for(timeout)
    }

    /// Sleeps until the batch is finished.
    pub fn wait(self) -> Result<Batch> {
        self.pending.wait().map(|batch| self.engine.count(batch))
    }
}
