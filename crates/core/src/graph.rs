//! The graph that a transform is traced into.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::random::key_of;
use crate::{DType, Error, Field, Operator, Result, Spec};

/// One output of one node of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId {
    /// The node's index in [`Graph::nodes`].
    pub node: usize,
    /// Which of its outputs.
    pub port: usize,
}

/// Which call in the user's code made a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The operator's name.
    pub operator: String,
    /// The file and line of the call; empty when unknown.
    pub location: String,
    /// What keys the node's random values: `key=...`, or the name and an ordinal such as `resize#0`.
    pub key: String,
}

impl Origin {
    pub(crate) fn random_key(&self) -> u64 {
        key_of(&self.key)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.operator)?;
        if self.location.is_empty() { Ok(()) } else { write!(f, " (at {})", self.location) }
    }
}

/// The user's side of a call that adds a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Call {
    /// The file and line of the call.
    pub location: String,
    /// A key for the node's random values. Nodes with the same key draw the same values.
    pub key: Option<String>,
}

impl Call {
    /// A call at `location`.
    pub fn at(location: impl Into<String>) -> Self {
        Self { location: location.into(), key: None }
    }

    /// A call at the caller's own file and line.
    #[track_caller]
    pub fn here() -> Self {
        let caller = std::panic::Location::caller();
        Self::at(format!("{}:{}", caller.file(), caller.line()))
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(self, key: Option<String>) -> Self {
        Self { key, ..self }
    }
}

/// The host or the loader's GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The host.
    Cpu,
    /// The loader's GPU; the host if it has none.
    Gpu,
}

/// What a node does.
#[derive(Clone)]
#[non_exhaustive]
pub enum Action {
    /// Gives the source's field with this name.
    Field(String),
    /// Runs an operator.
    Apply(Arc<dyn Operator>),
    /// Gives its input on this side.
    Move(Side),
    /// Sorts the samples into two [`Arm`]s by its input, a boolean scalar, which it passes on.
    Branch,
    /// Takes the output of a [`Branch`](Self::Branch) and a value from each of its arms, the true
    /// one first, and puts the samples back in order.
    Merge,
}

/// The samples for which a conditional's predicate is `when`. A node in an arm runs on those alone,
/// and sees only them in the values that it reads from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arm {
    /// The index of the [`Action::Branch`] node.
    pub branch: usize,
    /// The predicate's value.
    pub when: bool,
}

/// One step of a [`Graph`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Node {
    /// What it does.
    pub action: Action,
    /// Outputs of earlier nodes.
    pub inputs: Vec<ValueId>,
    /// The type of each output.
    pub outputs: Vec<Spec>,
    /// The call that made it.
    pub origin: Origin,
    /// The innermost arm that it is in.
    pub arm: Option<Arm>,
}

/// A value that batches deliver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its name in the batch and in errors.
    pub name: String,
    /// The value.
    pub value: ValueId,
    /// Whether the samples may differ in shape.
    pub ragged: bool,
}

/// A transform, written for one sample. Nodes are checked as they are added, and only read earlier
/// ones, so a graph is always well typed and free of cycles.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    outputs: Vec<Output>,
    ordinals: HashMap<String, usize>,
    /// The arms that new nodes go into, outermost first, each with its conditional's true results.
    open: Vec<(Arm, Vec<ValueId>)>,
}

impl Graph {
    /// How deep conditionals may nest.
    pub const MAX_NESTING: usize = 64;

    /// The nodes, each after those that it reads.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What batches deliver, in order.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The fields that the graph declares, used or not.
    pub fn fields(&self) -> Vec<Field> {
        let field = |node: &Node| match &node.action {
            Action::Field(name) => Some(Field::new(name, node.outputs[0].clone())),
            _ => None,
        };
        self.nodes.iter().filter_map(field).collect()
    }

    /// The type of `value`.
    pub fn spec(&self, value: ValueId) -> Result<&Spec> {
        let spec = self.nodes.get(value.node).and_then(|node| node.outputs.get(value.port));
        spec.ok_or_else(|| {
            Error::Graph(format!("output {} of node {} is not in this graph", value.port, value.node))
        })
    }

    /// The type of `value`, provided that it exists for all samples of the open arm.
    fn visible_spec(&self, value: ValueId) -> Result<&Spec> {
        let spec = self.spec(value)?;
        let Node { arm, origin, .. } = &self.nodes[value.node];
        if arm.is_some_and(|arm| !self.open.iter().any(|(open, _)| *open == arm)) {
            return Err(Error::Graph(format!(
                "the result of {origin} was made inside a branch of cond and is used outside it; return it from both branches"
            )));
        }
        Ok(spec)
    }

    /// Declares a field of the source. It exists for all samples, even when an arm is open.
    pub fn field(&mut self, field: &Field) -> Result<ValueId> {
        let Field { name, spec } = field;
        spec.validate().map_err(|why| Error::Graph(format!("field {name:?}: {why}")))?;
        if self.nodes.iter().any(|node| matches!(&node.action, Action::Field(other) if other == name)) {
            return Err(Error::Graph(format!("the field {name:?} is declared twice")));
        }
        let origin = self.origin("field", Call::default());
        let value = self.push(Action::Field(name.clone()), &[], vec![spec.clone()], origin)[0];
        self.nodes[value.node].arm = None;
        Ok(value)
    }

    /// Adds an operator, and gives its outputs.
    pub fn apply(
        &mut self,
        operator: Arc<dyn Operator>,
        inputs: &[ValueId],
        call: Call,
    ) -> Result<Vec<ValueId>> {
        let origin = self.origin(operator.name(), call);
        let check = || {
            let specs = inputs.iter().map(|&input| self.visible_spec(input)).collect::<Result<Vec<_>>>()?;
            let expected = operator.schema().inputs.len();
            if specs.len() != expected {
                return Err(Error::Graph(format!("it takes {expected} inputs, but got {}", specs.len())));
            }
            let outputs = operator.check(&specs).map_err(Error::Graph)?;
            outputs.iter().try_for_each(Spec::validate).map_err(Error::Graph)?;
            Ok(outputs)
        };
        let outputs = check().map_err(|error| error.during(&origin))?;
        Ok(self.push(Action::Apply(operator), inputs, outputs, origin))
    }

    /// Gives `value` on `side`. Nothing is copied if it is there already. [`Side::Cpu`] also keeps
    /// the operators that follow on the host, until a move to [`Side::Gpu`].
    pub fn move_to(&mut self, value: ValueId, side: Side, call: Call) -> Result<ValueId> {
        let spec = self.visible_spec(value)?.clone();
        let origin = self.origin(if side == Side::Cpu { "cpu" } else { "gpu" }, call);
        Ok(self.push(Action::Move(side), &[value], vec![spec], origin)[0])
    }

    /// Opens the true arm of a conditional. [`otherwise`](Self::otherwise) and
    /// [`end_cond`](Self::end_cond) follow.
    pub fn begin_cond(&mut self, predicate: ValueId, call: Call) -> Result<()> {
        let origin = self.origin("cond", call);
        let spec = self.visible_spec(predicate).map_err(|error| error.during(&origin))?.clone();
        if !Spec::new(DType::Bool, 0).accepts(&spec) {
            return Err(Error::Graph(format!(
                "{origin}: the predicate must be a bool scalar, not {spec}; compare it with something"
            )));
        }
        if self.open.len() == Self::MAX_NESTING {
            return Err(Error::Graph(format!(
                "{origin}: conditionals may nest {} deep at most",
                Self::MAX_NESTING
            )));
        }
        let branch = self.push(Action::Branch, &[predicate], vec![spec], origin)[0].node;
        self.open.push((Arm { branch, when: true }, Vec::new()));
        Ok(())
    }

    /// Closes the true arm, which gave `results`, and opens the false one.
    pub fn otherwise(&mut self, results: &[ValueId]) -> Result<()> {
        let (arm, _) = self.close_arm(true, results)?;
        self.open.push((Arm { when: false, ..arm }, results.to_vec()));
        Ok(())
    }

    /// Closes the false arm, which gave `results`, and gives the merged values.
    pub fn end_cond(&mut self, results: &[ValueId]) -> Result<Vec<ValueId>> {
        let (Arm { branch, .. }, if_true) = self.close_arm(false, results)?;
        let origin = self.nodes[branch].origin.clone();
        let mismatch = |what: String| {
            Err(Error::Graph(format!("{origin}: the branches must give alike results, but {what}")))
        };
        if if_true.len() != results.len() {
            return mismatch(format!(
                "the true one gives {} and the false one {}",
                if_true.len(),
                results.len()
            ));
        }
        let mut merged = Vec::new();
        for (at, (&a, &b)) in if_true.iter().zip(results).enumerate() {
            let (spec, other) = (self.spec(a)?, self.spec(b)?);
            if !spec.accepts(other) {
                return mismatch(format!(
                    "result {at} is {spec} in the true one and {other} in the false one"
                ));
            }
            let spec = if spec.layout.is_some() { spec } else { other }.clone();
            let origin = self.origin("merge", Call::at(&origin.location));
            merged.extend(self.push(
                Action::Merge,
                &[ValueId { node: branch, port: 0 }, a, b],
                vec![spec],
                origin,
            ));
        }
        Ok(merged)
    }

    /// Leaves the innermost conditional without results, after an error in one of its arms.
    pub fn abandon_cond(&mut self) {
        self.open.pop();
    }

    fn close_arm(&mut self, when: bool, results: &[ValueId]) -> Result<(Arm, Vec<ValueId>)> {
        let visible = results.iter().try_for_each(|&value| self.visible_spec(value).map(drop));
        let closed = self.open.pop_if(|(arm, _)| arm.when == when);
        visible.and(closed.ok_or_else(|| Error::Graph(format!("no {when} branch of a conditional is open"))))
    }

    /// Delivers `value` under `name`. Its samples must have one shape, unless it is `ragged`, text
    /// or encoded files.
    pub fn output(&mut self, name: impl Into<String>, value: ValueId, ragged: bool) -> Result<()> {
        let (name, ragged) = (name.into(), ragged | !self.visible_spec(value)?.is_numeric());
        if !self.open.is_empty() {
            return Err(Error::Graph(format!("the output {name:?} is declared inside a conditional")));
        }
        if self.outputs.iter().any(|output| output.name == name) {
            return Err(Error::Graph(format!("two outputs are named {name:?}")));
        }
        self.outputs.push(Output { name, value, ragged });
        Ok(())
    }

    fn origin(&self, operator: &str, call: Call) -> Origin {
        let key = match call.key {
            Some(key) => format!("key={key}"),
            None => format!("{operator}#{}", self.ordinals.get(operator).unwrap_or(&0)),
        };
        Origin { operator: operator.to_owned(), location: call.location, key }
    }

    fn push(
        &mut self,
        action: Action,
        inputs: &[ValueId],
        outputs: Vec<Spec>,
        origin: Origin,
    ) -> Vec<ValueId> {
        *self.ordinals.entry(origin.operator.clone()).or_default() += 1;
        let values = (0..outputs.len()).map(|port| ValueId { node: self.nodes.len(), port }).collect();
        let arm = self.open.last().map(|(arm, _)| *arm);
        self.nodes.push(Node { action, inputs: inputs.to_vec(), outputs, origin, arm });
        values
    }
}
