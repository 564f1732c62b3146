//! The operator behind `fb.python`.

use forebay::extend::{Context, Input, Operator, Placement, Role, Schema, Stream};
use forebay::{MemoryKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::sample_exception;
use crate::gil::attached;
use crate::graph::Spec;
use crate::import::Importer;
use crate::tensor::TensorList;
use forebay::dlpack::is_cuda;

/// Calls `run(inputs, importers, indices, failures)` for each batch, on the batch's lane. `run` gives a
/// `TensorList` for each output, made by that output's importer. The inputs are copies, which `run` may
/// change and keep. If bad samples are replaced, `failures` is a list to which `run` appends the row and the
/// exception of each.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct PythonOperator {
    name: String,
    run: Py<PyAny>,
    inputs: usize,
    outputs: Vec<Spec>,
    gpu: bool,
}

impl PythonOperator {
    fn call(
        &self,
        context: &Context<'_>,
        inputs: Vec<forebay::TensorList>,
    ) -> Result<Vec<forebay::TensorList>> {
        let host_kind = |port| {
            Some(context.output_kind(port)).filter(|kind| kind.is_host()).unwrap_or(MemoryKind::Pinned)
        };
        let importers: Vec<_> = (0..self.outputs.len())
            .map(|port| Importer::new(context.memory().clone(), host_kind(port)))
            .collect();
        let indices: Vec<u64> = context.samples().iter().map(|sample| sample.index).collect();
        let inputs: Vec<_> = inputs.into_iter().map(TensorList).collect();
        let outputs: Vec<TensorList> = attached(context.origin(), |py| {
            let failures = context.replaces().then(|| PyList::empty(py));
            let outputs =
                self.run.bind(py).call1((inputs, importers, indices, &failures))?.extract::<Option<_>>()?;
            let failures: Vec<(usize, Bound<'_, PyAny>)> =
                failures.map_or(Ok(Vec::new()), |list| list.extract())?;
            let mut errors = failures.into_iter().map(|(row, error)| {
                sample_exception(py, context.origin(), PyErr::from_value(error), context.samples()[row])
            });
            // `run` fills failed rows with a good sample's result. If every sample failed, it has none, and
            // gives no outputs.
            let outputs = outputs.ok_or_else(|| errors.next().unwrap_or(forebay::Error::Closed));
            Ok(errors.try_for_each(|error| context.reject(error)).and(outputs))
        })??;
        Ok(outputs.into_iter().map(|list| list.0).collect())
    }
}

impl Operator for PythonOperator {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> Schema {
        Schema::new(if self.gpu { Placement::Gpu } else { Placement::Host }, vec![Role::Data; self.inputs])
            .impure()
            .waiting(true)
    }

    fn check(&self, inputs: &[&forebay::Spec]) -> Result<Vec<forebay::Spec>, String> {
        let mut specs = inputs.iter().copied().chain(self.outputs.iter().map(|spec| &spec.0));
        match specs.find(|spec| self.gpu && !spec.is_numeric()) {
            Some(spec) => Err(format!("on the GPU it works on numbers, not {spec}")),
            None => Ok(self.outputs.iter().map(|spec| spec.0.clone()).collect()),
        }
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<forebay::TensorList>> {
        let copies =
            inputs.iter().map(|input| input.samples()?.copy_on_host(context.memory(), MemoryKind::Pageable));
        self.call(context, copies.collect::<Result<_>>()?)
    }

    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<forebay::TensorList>> {
        let kind =
            if is_cuda(context.memory().backend().info()) { MemoryKind::Device } else { MemoryKind::Pinned };
        let copies =
            inputs.iter().map(|input| input.samples()?.copy_on(stream, kind)).collect::<Result<_>>()?;
        stream.synchronize()?;
        // A function may also answer with host arrays.
        let upload = |list: forebay::TensorList| {
            if list.memory_kind().is_host() { list.copy_on(stream, MemoryKind::Device) } else { Ok(list) }
        };
        self.call(context, copies)?.into_iter().map(upload).collect()
    }
}
