//! Pipelines.

use std::task::Poll;

use forebay::Device;
use pyo3::prelude::*;

use crate::gil::{DropDetached, detached, interruptibly};
use crate::graph::{Graph, Spec, named_specs};
use crate::loader::{Options, StatsDict, outputs};
use crate::tensor::TensorList;

#[pyclass(frozen, weakref, module = "forebay._native")]
pub(crate) struct Pipeline(DropDetached<forebay::Pipeline>);

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python<'_>, graph: &Graph, options: Options) -> PyResult<Self> {
        let pipeline = detached(py, || {
            let builder = forebay::Pipeline::builder().device(options.device.parse::<Device>()?);
            let builder = builder.seed(options.seed).deliver_on_host(options.deliver_on_host);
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

    fn run(&self, py: Python<'_>, inputs: Vec<(String, TensorList)>) -> PyResult<Vec<TensorList>> {
        let running = detached(py, || self.0.start(inputs.into_iter().map(|(name, list)| (name, list.0))))?;
        interruptibly(py, |timeout| {
            Ok(if running.wait_for(timeout) { Poll::Ready(()) } else { Poll::Pending })
        })?;
        detached(py, || running.wait().map(outputs))
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<StatsDict> {
        detached(py, || self.0.stats().map(StatsDict::from))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}
