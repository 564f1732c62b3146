//! A transform without a dataset, for serving and debugging.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use forebay_core::sync::Mutex;
use forebay_core::{
    DeviceInfo, Error, Field, Graph, Memory, Receipt, Request, Result, SampleId, Source, Spec, TensorList,
    unknown_name,
};
use forebay_exec::{BadSamples, Batch, Job, Plan};

use crate::engine::{Engine, Options, common_setters};
use crate::queue::{Consumer, Delivery};
use crate::stored::StoredPipeline;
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

    /// Starts the pipeline that [`Pipeline::serialize`] stored, with its seed unless one was set.
    pub fn deserialize(self, text: &str) -> Result<Pipeline> {
        self.build_stored(&StoredPipeline::from_text(text)?)
    }

    #[doc(hidden)]
    pub fn build_stored(mut self, stored: &StoredPipeline) -> Result<Pipeline> {
        self.options.seed.get_or_insert(stored.seed);
        self.build_graph(&stored.graph)
    }

    /// Starts the pipeline on a graph that was built in another way. Its fields are the inputs.
    #[doc(hidden)]
    pub fn build_graph(self, graph: &Graph) -> Result<Pipeline> {
        let engine = Engine::start(&self.options, None, false)?;
        Ok(Pipeline {
            plan: Mutex::new(engine.plan(graph, &[])?),
            plans: Mutex::default(),
            engine,
            inputs: graph.fields(),
            graph: graph.clone(),
            seed: self.options.seed.unwrap_or_default(),
            position: AtomicU64::new(0),
        })
    }
}

/// Runs a transform on batches that the caller supplies, from any number of threads.
///
/// Random values are keyed by the seed and by how many samples were run before.
pub struct Pipeline {
    engine: Engine,
    graph: Graph,
    /// The plan of the latest run.
    plan: Mutex<Arc<Plan>>,
    /// The plans so far, keyed by the names of the inputs that were given on the GPU.
    plans: Mutex<HashMap<Vec<String>, Arc<Plan>>>,
    inputs: Vec<Field>,
    seed: u64,
    /// The number of samples that have been run, which is the next sample's position.
    position: AtomicU64,
}

/// The inputs of one run, in the pipeline's order.
struct Inputs(Vec<(String, TensorList)>);

impl Source for Inputs {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let given = |name: &str| self.0.iter().find(|(other, _)| other == name).map(|(_, list)| list.clone());
        Ok(request.fields.iter().filter_map(|(name, _)| given(name)).collect())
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

    /// The pipeline's pools. Inputs that are allocated there need no further copy.
    pub fn memory(&self) -> &Memory {
        self.engine.memory()
    }

    /// Makes one batch from one list for each input, all of one length. A list may be on the host or
    /// on a GPU. It is never written, and no output shares its memory.
    pub fn run<N: Into<String>>(&self, inputs: impl IntoIterator<Item = (N, TensorList)>) -> Result<Batch> {
        self.start(inputs)?.wait()
    }

    /// As [`run`](Self::run), but returns at once, so that several batches can overlap.
    pub fn start<N: Into<String>>(
        &self,
        inputs: impl IntoIterator<Item = (N, TensorList)>,
    ) -> Result<Running> {
        let (given, rows) = self.check_inputs(inputs)?;
        let first = self.position.fetch_add(rows, Ordering::Relaxed);
        self.submit(given, 0, (0..rows).map(|row| SampleId::new(row, first + row)).collect())
    }

    /// As [`start`](Self::start), but the caller sets the positions: the samples have consecutive positions
    /// from `first` in `epoch`. Errors use a sample's position as its index.
    #[doc(hidden)]
    pub fn start_at<N: Into<String>>(
        &self,
        inputs: impl IntoIterator<Item = (N, TensorList)>,
        epoch: u64,
        first: u64,
    ) -> Result<Running> {
        let (given, rows) = self.check_inputs(inputs)?;
        self.submit(
            given,
            epoch,
            (0..rows).map(|row| first.wrapping_add(row)).map(|at| SampleId::new(at, at)).collect(),
        )
    }

    /// Checks the inputs, and gives them with their number of samples.
    fn check_inputs<N: Into<String>>(
        &self,
        inputs: impl IntoIterator<Item = (N, TensorList)>,
    ) -> Result<(Inputs, u64)> {
        self.engine.queue.maintain()?;
        let mut offered: HashMap<String, TensorList> =
            inputs.into_iter().map(|(name, list)| (name.into(), list)).collect();
        let names = || self.inputs.iter().map(|input| &input.name[..]);
        if let Some(name) = offered.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::Argument(unknown_name("input", name, names())));
        }
        let mut given: Vec<(String, TensorList)> = Vec::new();
        for Field { name, spec, .. } in &self.inputs {
            let refuse = |why: String| Error::Argument(format!("the input {name:?} {why}"));
            let list = offered.remove(name).ok_or_else(|| refuse("is missing".into()))?;
            if let Some((first, other)) = given.first().filter(|(_, other)| other.len() != list.len()) {
                return Err(refuse(format!("has {} samples, but {first:?} has {}", list.len(), other.len())));
            }
            if !list.is_empty() && !spec.accepts(list.spec()) {
                return Err(refuse(format!("must be {spec}, not {}", list.spec())));
            }
            let usable = spec.is_numeric() && list.is_on_device_of(self.memory());
            given.push((name.clone(), if usable { list } else { list.to_host()? }));
        }
        let rows = given.first().map(|(_, list)| list.len() as u64).filter(|&rows| rows > 0);
        Ok((Inputs(given), rows.ok_or_else(|| Error::Argument("a batch needs at least one sample".into()))?))
    }

    fn submit(&self, given: Inputs, epoch: u64, samples: Vec<SampleId>) -> Result<Running> {
        let on_gpu = given.0.iter().filter(|(_, list)| !list.memory_kind().is_host());
        let on_gpu: Vec<String> = on_gpu.map(|(name, _)| name.clone()).collect();
        let known = self.plans.lock().get(&on_gpu).cloned();
        let plan = known.map_or_else(|| self.engine.plan(&self.graph, &on_gpu), Ok)?;
        self.plans.lock().insert(on_gpu, plan.clone());
        *self.plan.lock() = plan.clone();
        let source = Arc::new(given);
        let job = Job { plan, source, samples, seed: self.seed, epoch, bad_samples: BadSamples::Fail };
        let consumer = Consumer::new(&self.engine.queue, false)?;
        consumer.push(Ok(job), Receipt::default())?;
        Ok(Running { consumer, finished: Mutex::new(None) })
    }

    /// The graph and the seed as versioned JSON, for [`PipelineBuilder::deserialize`] on any device.
    /// A custom operator is refused.
    pub fn serialize(&self) -> Result<String> {
        StoredPipeline::new(self.graph.clone(), self.seed, None).to_text()
    }

    /// The plan: what runs where, in which memory, and what was fused. The plan depends on which inputs are
    /// on the GPU. This is the plan of the latest run, or before any run the plan for inputs on the host.
    pub fn explain(&self) -> String {
        self.engine.explain(&self.plan.lock())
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

/// A batch that is being made. Dropping it cancels the work.
pub struct Running {
    consumer: Consumer,
    finished: Mutex<Option<Result<Batch>>>,
}

impl Running {
    fn poll(&self, timeout: Duration) -> Option<Result<Batch>> {
        match self.consumer.poll(timeout) {
            Ok(Poll::Pending) => None,
            Ok(Poll::Ready(Delivery::Next(outcome))) => Some(outcome.batch),
            Ok(Poll::Ready(Delivery::End)) => Some(Err(Error::Closed)),
            Ok(Poll::Ready(Delivery::TryAgain(error))) | Err(error) => {
                self.consumer.stop();
                Some(Err(error))
            }
        }
    }

    /// Sleeps until the batch is finished or `timeout` has passed. Gives `true` if the batch is finished.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        let (finished, start) = (&mut *self.finished.lock(), Instant::now());
        while finished.is_none() {
            *finished = self.poll(timeout.saturating_sub(start.elapsed()));
            if start.elapsed() >= timeout {
                break;
            }
        }
        finished.is_some()
    }

    /// Sleeps until the batch is finished.
    pub fn wait(mut self) -> Result<Batch> {
        loop {
            if let Some(batch) = self.finished.get_mut().take().or_else(|| self.poll(Duration::MAX)) {
                return batch;
            }
        }
    }
}
