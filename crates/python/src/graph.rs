//! The graph that the package traces a transform into.

use forebay::extend::{self, Call, ValueId};
use forebay::{Content, Field, Side};
use pyo3::prelude::*;

use crate::errors::guarded;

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
        let mut spec = match dtype {
            "bytes" => forebay::Spec::bytes(),
            "text" => forebay::Spec::text(),
            _ => forebay::Spec::new(guarded(py, || dtype.parse())?, ndim),
        };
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

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

pub(crate) fn named_specs(fields: Vec<Field>) -> Vec<(String, Spec)> {
    fields.into_iter().map(|field| (field.name, Spec(field.spec))).collect()
}

#[pyclass(module = "forebay._native")]
#[derive(Default)]
pub(crate) struct Graph(pub(crate) extend::Graph);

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

    fn move_to(&mut self, py: Python<'_>, input: Id, gpu: bool, location: String) -> PyResult<Id> {
        guarded(py, || {
            self.0.move_to(value(input), if gpu { Side::Gpu } else { Side::Cpu }, Call::at(location)).map(id)
        })
    }

    fn output(&mut self, py: Python<'_>, name: String, of: Id, ragged: bool) -> PyResult<()> {
        guarded(py, || self.0.output(name, value(of), ragged))
    }
}

#[pyfunction]
pub(crate) fn unknown_name(what: &str, name: &str, known: Vec<String>) -> String {
    extend::unknown_name(what, name, known.iter().map(String::as_str))
}
