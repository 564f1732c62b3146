//! Pipelines.

use std::task::Poll;

use pyo3::prelude::*;

use crate::errors::raise;
use crate::gil::{DropDetached, detached, interruptibly, released};
use crate::graph::{Graph, Spec, named_specs};
use crate::import::Importer;
use crate::loader::{Options, outputs};
use crate::tensor::TensorList;

#[pyclass(frozen, weakref, module = "forebay._native")]
pub(crate) struct Pipeline(DropDetached<forebay::Pipeline>);

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python<'_>, graph: &Graph, options: Options) -> PyResult<Self> {
        let pipeline = detached(py, || {
            let (device, on_host) = options.open()?;
            let builder =
                forebay::Pipeline::builder().device(device).seed(options.seed).deliver_on_host(on_host);
            let builder =
                options.memory_limit.into_iter().fold(builder, forebay::PipelineBuilder::memory_limit);
            options.threads.into_iter().fold(builder, forebay::PipelineBuilder::threads).build_graph(&graph.0)
        })?;
        Ok(Self(DropDetached::new(pipeline)))
    }

    fn inputs(&self) -> Vec<(String, Spec)> {
        named_specs(self.0.inputs().to_vec())
    }

    fn device(&self) -> &str {
        &self.0.device().id
    }

    /// Makes inputs in this pipeline's memory.
    fn importer(&self, py: Python<'_>) -> PyResult<Importer> {
        if self.0.memory().is_inherited() {
            return Err(raise(py, forebay::Error::Forked));
        }
        Ok(Importer::for_upload(self.0.memory()))
    }

    /// `at` sets the epoch and the first sample's position. Without it, the pipeline counts positions itself.
    fn start(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, TensorList)>,
        at: Option<(u64, u64)>,
    ) -> PyResult<Running> {
        let inputs = inputs.into_iter().map(|(name, list)| (name, list.0));
        let running = detached(py, || match at {
            Some((epoch, first)) => self.0.start_at(inputs, epoch, first),
            None => self.0.start(inputs),
        })?;
        Ok(Running(Some(running)))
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

#[pyclass(module = "forebay._native")]
pub(crate) struct Running(Option<forebay::Running>);

#[pymethods]
impl Running {
    /// Waits for the outputs. It can be called again only if an interrupt ended the previous call.
    fn wait(&mut self, py: Python<'_>) -> PyResult<Vec<TensorList>> {
        interruptibly(py, |timeout| match self.0.take().ok_or(forebay::Error::Closed)? {
            running if running.wait_for(timeout) => running.wait().map(outputs).map(Poll::Ready),
            running => {
                self.0 = Some(running);
                Ok(Poll::Pending)
            }
        })
    }
}
