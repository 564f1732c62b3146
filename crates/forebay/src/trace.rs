//! Tracing a Rust closure, written for one sample, into a graph.

use std::cell::RefCell;
use std::rc::Rc;

use forebay_core::{Arm, Call, Error, Field, Graph, Result, Side, Spec, ValueId, unknown_name};
use forebay_ops::IntoOperator;

/// The sample that a transform is written for. It stands for every sample of every batch.
pub struct Sample {
    tracer: Tracer,
    fields: Vec<(String, ValueId)>,
}

/// A field of the [`Sample`], or something made from fields.
#[derive(Clone)]
pub struct Value {
    tracer: Tracer,
    id: ValueId,
    ragged: bool,
}

#[derive(Clone, Default)]
struct Tracer(Rc<RefCell<Graph>>);

impl Tracer {
    fn value(&self, id: ValueId) -> Value {
        Value { tracer: self.clone(), id, ragged: false }
    }

    fn ids<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Result<Vec<ValueId>> {
        let id = |value: &Value| Rc::ptr_eq(&value.tracer.0, &self.0).then_some(value.id);
        let ids: Option<_> = values.into_iter().map(id).collect();
        ids.ok_or_else(|| Error::Graph("a value from another transform was used in this one".into()))
    }

    /// Traces one arm of a conditional.
    fn within<const N: usize>(
        &self,
        arm: Arm,
        body: impl FnOnce() -> Result<[Value; N]>,
    ) -> Result<Vec<ValueId>> {
        let outer = self.0.borrow_mut().enter(Some(arm))?;
        let results = body();
        self.0.borrow_mut().enter(outer)?;
        self.ids(&results?)
    }

    fn apply(&self, operator: impl IntoOperator, inputs: &[&Value], call: Call) -> Result<Vec<Value>> {
        let inputs = self.ids(inputs.iter().copied())?;
        let outputs = self.0.borrow_mut().apply(operator.into_operator(), &inputs, call)?;
        Ok(outputs.into_iter().map(|id| self.value(id)).collect())
    }

    fn apply_one(&self, operator: impl IntoOperator, inputs: &[&Value], call: Call) -> Result<Value> {
        let several = |outputs: Vec<Value>| {
            Error::Graph(format!("the operator has {} outputs; add it with Sample::call", outputs.len()))
        };
        <[Value; 1]>::try_from(self.apply(operator, inputs, call)?).map(|[value]| value).map_err(several)
    }
}

/// Runs `transform` once, and gives the graph that it describes.
pub(crate) fn trace<N, O>(fields: &[Field], transform: impl FnOnce(&Sample) -> Result<O>) -> Result<Graph>
where
    N: Into<String>,
    O: IntoIterator<Item = (N, Value)>,
{
    let tracer = Tracer::default();
    let declare = |field: &Field| Ok((field.name.clone(), tracer.0.borrow_mut().field(field)?));
    let sample =
        Sample { fields: fields.iter().map(declare).collect::<Result<_>>()?, tracer: tracer.clone() };
    for (name, value) in transform(&sample)? {
        let id = tracer.ids([&value])?[0];
        tracer.0.borrow_mut().output(name, id, value.ragged)?;
    }
    Ok(tracer.0.borrow().clone())
}

impl Sample {
    /// The field called `name`.
    pub fn field(&self, name: &str) -> Result<Value> {
        let found = self.fields.iter().find(|(other, _)| other == name).map(|(_, id)| self.tracer.value(*id));
        found.ok_or_else(|| {
            Error::Graph(unknown_name("field", name, self.fields.iter().map(|(name, _)| &name[..])))
        })
    }

    /// Adds an operator with one output and any inputs, or none.
    #[track_caller]
    pub fn apply(&self, operator: impl IntoOperator, inputs: &[&Value]) -> Result<Value> {
        self.tracer.apply_one(operator, inputs, Call::here())
    }

    /// Adds any operator, and gives all of its outputs. Operators with the same `key` draw the same
    /// random values; without one, the key is the operator's name and its ordinal in the transform.
    #[track_caller]
    pub fn call(
        &self,
        operator: impl IntoOperator,
        inputs: &[&Value],
        key: Option<&str>,
    ) -> Result<Vec<Value>> {
        self.tracer.apply(operator, inputs, Call::here().with_key(key.map(str::to_owned)))
    }

    /// Applies an operator to an image and its boxes, masks, keypoints and labels, with one draw for all.
    /// `arguments` are those that [`Arg::input`](crate::ops::Arg::input) refers to.
    #[track_caller]
    pub fn together<const N: usize>(
        &self,
        operator: impl IntoOperator,
        values: [&Value; N],
        arguments: &[&Value],
    ) -> Result<[Value; N]> {
        let (values, arguments) = (self.tracer.ids(values)?, self.tracer.ids(arguments.iter().copied())?);
        let graph = &mut self.tracer.0.borrow_mut();
        let results =
            forebay_ops::apply_jointly(graph, &operator.into_operator(), &values, &arguments, Call::here())?;
        Ok(std::array::from_fn(|at| self.tracer.value(results[at])))
    }

    /// Sends each sample through one of two closures, by its `predicate`, a boolean scalar. Each closure is
    /// traced once, may use any value from outside, and runs only on its own samples.
    #[track_caller]
    pub fn cond<const N: usize>(
        &self,
        predicate: &Value,
        if_true: impl FnOnce() -> Result<[Value; N]>,
        if_false: impl FnOnce() -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        let graph = &self.tracer.0;
        let arms = graph.borrow_mut().branch(self.tracer.ids([predicate])?[0], Call::here())?;
        let (if_true, if_false) =
            (self.tracer.within(arms[0], if_true)?, self.tracer.within(arms[1], if_false)?);
        let merge = |pair: (&ValueId, &ValueId)| graph.borrow_mut().merge(arms[0].branch, [*pair.0, *pair.1]);
        let merged = if_true.iter().zip(&if_false).map(merge).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|at| self.tracer.value(merged[at])))
    }
}

impl Value {
    /// The value's type.
    pub fn spec(&self) -> Spec {
        self.tracer.0.borrow().nodes()[self.id.node].outputs[self.id.port].clone()
    }

    /// Gives the result of `operator` on this value.
    #[track_caller]
    pub fn apply(&self, operator: impl IntoOperator) -> Result<Self> {
        self.apply_with(operator, &[])
    }

    /// As [`apply`](Self::apply), with further inputs: other operands, or the per-sample arguments
    /// that [`Arg::input`](crate::ops::Arg::input) refers to.
    #[track_caller]
    pub fn apply_with(&self, operator: impl IntoOperator, others: &[&Self]) -> Result<Self> {
        self.tracer.apply_one(operator, &[&[self], others].concat(), Call::here())
    }

    /// This value on `side`. Nothing is copied if it is there already, or if there is no GPU.
    #[track_caller]
    pub fn to(&self, side: Side) -> Result<Self> {
        let id = self.tracer.0.borrow_mut().move_to(self.id, side, Call::here())?;
        Ok(Self { id, ..self.clone() })
    }

    /// This value on the host. Values that are made from it stay on the host too, until a [`gpu`](Self::gpu).
    #[track_caller]
    pub fn cpu(&self) -> Result<Self> {
        self.to(Side::Cpu)
    }

    /// This value on the loader's GPU.
    #[track_caller]
    pub fn gpu(&self) -> Result<Self> {
        self.to(Side::Gpu)
    }

    /// Lets the samples of this value differ in shape when it is an output.
    #[must_use]
    pub fn ragged(&self) -> Self {
        Self { ragged: true, ..self.clone() }
    }
}
