//! The graph that the package traces a transform into.

use std::sync::Arc;

use forebay::internal::{self, Action, Arm, Call, Node, Origin, StoredPipeline, ValueId};
use forebay::{Content, Field, Side};
use pyo3::prelude::*;

use crate::errors::guarded;
use crate::gil::detached;
use crate::operator::PythonOperator;

/// A value's node and port.
type Id = (usize, usize);

fn value((node, port): Id) -> ValueId {
    ValueId { node, port }
}

fn values(ids: Vec<Id>) -> Vec<ValueId> {
    ids.into_iter().map(value).collect()
}

fn id(value: ValueId) -> Id {
    (value.node, value.port)
}

#[pyclass(frozen, from_py_object, module = "forebay._native")]
#[derive(Clone)]
pub(crate) struct Spec(pub(crate) forebay::Spec);

#[pymethods]
impl Spec {
    /// `dtype` may also be "bytes" or "text".
    #[new]
    fn new(py: Python<'_>, dtype: &str, ndim: usize, layout: Option<String>) -> PyResult<Self> {
        let mut spec = guarded(py, || forebay::Spec::named(dtype, ndim))?;
        spec.layout = layout;
        Ok(Self(spec))
    }

    #[getter]
    pub(crate) fn dtype(&self) -> &'static str {
        match self.0.content {
            Content::Bytes => "bytes",
            Content::Text => "text",
            _ => self.0.dtype.name(),
        }
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.0.ndim
    }

    #[getter]
    fn layout(&self) -> Option<&str> {
        self.0.layout.as_deref()
    }

    #[getter]
    fn channels_last(&self) -> bool {
        self.0.channels_last
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

pub(crate) fn named_specs(fields: Vec<Field>) -> Vec<(String, Spec)> {
    fields.into_iter().map(|field| (field.name, Spec(field.spec))).collect()
}

#[pyclass(module = "forebay._native")]
#[derive(Default)]
pub(crate) struct Graph(pub(crate) internal::Graph);

#[pymethods]
impl Graph {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn spec(&self, py: Python<'_>, of: Id) -> PyResult<Spec> {
        guarded(py, || self.0.spec(value(of)).cloned().map(Spec))
    }

    fn field(&mut self, py: Python<'_>, name: String, spec: Spec) -> PyResult<Id> {
        guarded(py, || self.0.field(&Field::new(name, spec.0)).map(id))
    }

    fn apply(
        &mut self,
        py: Python<'_>,
        name: &str,
        attributes: &str,
        inputs: Vec<Id>,
        location: String,
        key: Option<String>,
    ) -> PyResult<Vec<Id>> {
        guarded(py, || {
            let outputs = self.0.apply(
                forebay::ops::operator(name, attributes)?,
                &values(inputs),
                Call::at(location).with_key(key),
            )?;
            Ok(outputs.into_iter().map(id).collect())
        })
    }

    /// As `apply`, for an image and its annotations. `inputs` holds two lists: the image with its
    /// annotations, and the per-sample arguments.
    fn together(
        &mut self,
        py: Python<'_>,
        name: &str,
        attributes: &str,
        inputs: (Vec<Id>, Vec<Id>),
        location: String,
        key: Option<String>,
    ) -> PyResult<Vec<Id>> {
        guarded(py, || {
            let (operator, call) =
                (forebay::ops::operator(name, attributes)?, Call::at(location).with_key(key));
            let outputs = forebay::ops::apply_jointly(
                &mut self.0,
                &operator,
                &values(inputs.0),
                &values(inputs.1),
                call,
            )?;
            Ok(outputs.into_iter().map(id).collect())
        })
    }

    fn move_to(&mut self, py: Python<'_>, input: Id, gpu: bool, location: String) -> PyResult<Id> {
        guarded(py, || {
            self.0.move_to(value(input), if gpu { Side::Gpu } else { Side::Cpu }, Call::at(location)).map(id)
        })
    }

    /// Adds an operator that calls `function`; see [`PythonOperator`].
    fn call(
        &mut self,
        py: Python<'_>,
        operator: PythonOperator,
        inputs: Vec<Id>,
        location: String,
    ) -> PyResult<Vec<Id>> {
        guarded(py, || {
            Ok(self
                .0
                .apply(Arc::new(operator), &values(inputs), Call::at(location))?
                .into_iter()
                .map(id)
                .collect())
        })
    }

    /// Starts a conditional, and gives the index of its node.
    fn branch(&mut self, py: Python<'_>, predicate: Id, location: String) -> PyResult<usize> {
        guarded(py, || Ok(self.0.branch(value(predicate), Call::at(location))?[0].branch))
    }

    fn enter(&mut self, py: Python<'_>, arm: Option<(usize, bool)>) -> PyResult<()> {
        guarded(py, || self.0.enter(arm.map(|(branch, when)| Arm { branch, when })).map(drop))
    }

    fn merge(&mut self, py: Python<'_>, branch: usize, if_true: Id, if_false: Id) -> PyResult<Id> {
        guarded(py, || self.0.merge(branch, [value(if_true), value(if_false)]).map(id))
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    /// Describes the first call in which the two graphs differ, if they do.
    fn first_difference(&self, other: &Self) -> Option<String> {
        let describe = |node: &Node| {
            let action = match &node.action {
                Action::Apply(operator) => operator.attributes(),
                _ => None,
            };
            let Origin { operator, key, .. } = &node.origin;
            (operator.clone(), key.clone(), action, node.inputs.clone(), node.outputs.clone(), node.arm)
        };
        let (ours, theirs) = (self.0.nodes(), other.0.nodes());
        let alike = ours.iter().zip(theirs).take_while(|(a, b)| describe(a) == describe(b)).count();
        let output = |output: &internal::Output| (output.name.clone(), output.value, output.ragged);
        let same_outputs = self.0.outputs().iter().map(output).eq(other.0.outputs().iter().map(output));
        let node = ours.get(alike).or(theirs.get(alike));
        node.map(|node| node.origin.to_string()).or((!same_outputs).then(|| "its result".into()))
    }

    /// The name, the type and the raggedness of each output.
    fn outputs(&self, py: Python<'_>) -> PyResult<Vec<(String, Spec, bool)>> {
        let described = |output: &internal::Output| {
            Ok((output.name.clone(), self.spec(py, id(output.value))?, output.ragged))
        };
        self.0.outputs().iter().map(described).collect()
    }

    fn serialize(&self, py: Python<'_>, seed: u64, nest: String) -> PyResult<String> {
        guarded(py, || StoredPipeline::new(self.0.clone(), seed, Some(nest)).to_text())
    }

    /// Gives the graph, the seed and the nest.
    #[staticmethod]
    fn deserialize(py: Python<'_>, text: &str) -> PyResult<(Self, u64, Option<String>)> {
        detached(py, || {
            StoredPipeline::from_text(text).map(|stored| (Self(stored.graph), stored.seed, stored.nest))
        })
    }

    fn output(&mut self, py: Python<'_>, name: String, of: Id, ragged: bool) -> PyResult<()> {
        guarded(py, || self.0.output(name, value(of), ragged))
    }
}

#[pyfunction]
pub(crate) fn unknown_name(what: &str, name: &str, known: Vec<String>) -> String {
    internal::unknown_name(what, name, known.iter().map(String::as_str))
}
