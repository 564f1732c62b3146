//! The graph that a transform is traced into.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::random::key_of;
use crate::{DType, Error, Field, Operator, Pixels, Result, Role, Spec};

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
    /// The key of the node's random values: `key=...` if the user gave one, else the operator's name and an
    /// ordinal, such as `resize#0`.
    pub key: String,
}

impl Origin {
    /// The key that the user gave, if any.
    #[doc(hidden)]
    pub fn explicit_key(&self) -> Option<&str> {
        self.key.strip_prefix("key=")
    }

    /// The key as a number. An explicit key such as `resize#0` gives the same number as that default key.
    pub(crate) fn random_key(&self) -> u64 {
        key_of(self.explicit_key().filter(|key| key.contains('#')).unwrap_or(&self.key))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.operator)?;
        if self.location.is_empty() { Ok(()) } else { write!(f, " (at {})", self.location) }
    }
}

/// What the user's code says about a call that adds a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Call {
    /// The file and line of the call.
    pub location: String,
    /// A key for the node's random values. Nodes with the same key draw the same values. A key such as
    /// `resize#0` shares the draws of the node whose default key that is.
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
    /// Splits the samples into two [`Arm`]s by a boolean scalar, which is both the input and the output.
    Branch,
    /// Takes the output of a [`Branch`](Self::Branch) and a value from each of its arms, the true
    /// one first, and puts the samples back in order.
    Merge,
}

/// One side of a conditional: the samples for which its predicate is `when`. A node in an arm runs only on
/// those samples, and sees only their rows of the values that it reads from outside the arm.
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
    /// The innermost arm that the node is in.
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

/// A transform, written for one sample. Nodes are checked as they are added, and read only earlier nodes, so
/// a graph is always well typed and free of cycles.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    outputs: Vec<Output>,
    /// How many nodes each operator has so far, which numbers the default keys.
    ordinals: HashMap<String, usize>,
    /// The arm that new nodes go into.
    arm: Option<Arm>,
    /// Whether any operator or output uses boxes, masks or keypoints. A field that is declared but unused
    /// does not count.
    has_annotations: bool,
}

impl Node {
    fn adapt_to_annotations(&mut self) {
        if let Action::Apply(operator) = &mut self.action
            && let Some(adapted) = operator.beside_annotations()
        {
            *operator = adapted;
        }
    }
}

impl Graph {
    /// The most nodes that a graph may have, and the most outputs.
    pub const MAX_NODES: usize = 10_000;
    /// How deep conditionals may nest.
    pub const MAX_NESTING: usize = 64;

    /// The nodes. Each comes after the nodes that it reads.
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
            Error::Graph(format!("output {} of node {} does not exist yet; a node can only read earlier ones, so there are no cycles", value.port, value.node))
        })
    }

    /// `arm` and the arms around it, innermost first.
    fn nesting(&self, arm: Option<Arm>) -> impl Iterator<Item = Arm> {
        std::iter::successors(arm, |arm| self.nodes[arm.branch].arm)
    }

    /// The type of `value`, provided that it exists for all samples of `arm`.
    fn spec_in(&self, value: ValueId, arm: Option<Arm>) -> Result<&Spec> {
        let spec = self.spec(value)?;
        let node = &self.nodes[value.node];
        if node.arm.is_some_and(|own| !self.nesting(arm).any(|arm| arm == own)) {
            return Err(Error::Graph(format!(
                "the result of {} was made inside a branch of cond and is used outside it; return it from both branches",
                node.origin
            )));
        }
        Ok(spec)
    }

    /// Declares a field of the source. It exists for all samples, even when an arm is open.
    pub fn field(&mut self, field: &Field) -> Result<ValueId> {
        let Field { name, spec } = field;
        spec.validate().map_err(|why| Error::Graph(format!("field {name:?}: {why}")))?;
        if self.nodes.iter().any(|node| matches!(&node.action, Action::Field(other) if other == name)) {
            return Err(Error::Graph(format!(
                "the field {name:?} is declared twice; a loader adds \"index\" and \"valid\" itself"
            )));
        }
        let origin = self.origin("field", Call::default());
        let value = self.push(Action::Field(name.clone()), &[], vec![spec.clone()], origin)?[0];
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
            let specs =
                inputs.iter().map(|&input| self.spec_in(input, self.arm)).collect::<Result<Vec<_>>>()?;
            let roles = operator.schema().inputs;
            let expected = roles.len();
            if specs.len() != expected {
                return Err(Error::Graph(format!("it takes {expected} inputs, but got {}", specs.len())));
            }
            let mut outputs = operator.check(&specs).map_err(Error::Graph)?;
            if let Some(pixels) = shared_pixels(&specs, &roles) {
                outputs.iter_mut().filter(|spec| spec.ndim >= 2).for_each(|spec| spec.pixels = pixels);
            }
            outputs.iter().try_for_each(Spec::validate).map_err(Error::Graph)?;
            Ok(outputs)
        };
        let outputs = check().map_err(|error| error.during(&origin))?;
        let values = self.push(Action::Apply(operator), inputs, outputs, origin)?;
        if let Some(node) = self.nodes.last_mut().filter(|_| self.has_annotations) {
            node.adapt_to_annotations();
        }
        inputs.iter().chain(&values).for_each(|&value| self.note_use(value));
        Ok(values)
    }

    /// When `value` is the first annotation to be used, adapts the operators that were added before it; see
    /// [`Operator::beside_annotations`].
    fn note_use(&mut self, value: ValueId) {
        let spec = &self.nodes[value.node].outputs[value.port];
        let is_annotation = spec.pixels == Pixels::Indices
            || [Spec::BOXES, Spec::MASKS, Spec::KEYPOINTS].iter().any(|layout| spec.is(layout));
        if is_annotation && !self.has_annotations {
            self.has_annotations = true;
            self.nodes.iter_mut().for_each(Node::adapt_to_annotations);
        }
    }

    /// Gives `value` on `side`. Nothing is copied if it is there already. [`Side::Cpu`] also keeps
    /// the operators that follow on the host, until a move to [`Side::Gpu`].
    pub fn move_to(&mut self, value: ValueId, side: Side, call: Call) -> Result<ValueId> {
        let spec = self.spec_in(value, self.arm)?.clone();
        let origin = self.origin(if side == Side::Cpu { "cpu" } else { "gpu" }, call);
        Ok(self.push(Action::Move(side), &[value], vec![spec], origin)?[0])
    }

    /// Starts a conditional on a boolean scalar, and gives its true and its false arm.
    pub fn branch(&mut self, predicate: ValueId, call: Call) -> Result<[Arm; 2]> {
        let origin = self.origin("cond", call);
        let spec = self.spec_in(predicate, self.arm).map_err(|error| error.during(&origin))?.clone();
        if !Spec::new(DType::Bool, 0).accepts(&spec) {
            return Err(Error::Graph(format!(
                "{origin}: the predicate must be a bool scalar, not {spec}; compare it with something"
            )));
        }
        if self.nesting(self.arm).count() == Self::MAX_NESTING {
            return Err(Error::Graph(format!(
                "{origin}: conditionals may nest {} deep at most",
                Self::MAX_NESTING
            )));
        }
        let branch = self.push(Action::Branch, &[predicate], vec![spec], origin)?[0].node;
        Ok([true, false].map(|when| Arm { branch, when }))
    }

    /// Makes new nodes go into `arm`, and gives the previous arm.
    pub fn enter(&mut self, arm: Option<Arm>) -> Result<Option<Arm>> {
        arm.map(|arm| self.branch_node(arm.branch)).transpose()?;
        Ok(std::mem::replace(&mut self.arm, arm))
    }

    /// Joins a value from each arm of the conditional at node `branch`, the true one first.
    pub fn merge(&mut self, branch: usize, values: [ValueId; 2]) -> Result<ValueId> {
        let Node { origin, arm, .. } = self.branch_node(branch)?;
        if *arm != self.arm {
            return Err(Error::Graph(format!(
                "{origin}: its results are merged in another branch than it is in"
            )));
        }
        let spec_of = |value, when| {
            self.spec_in(value, Some(Arm { branch, when })).map_err(|error| error.during(origin))
        };
        let (a, b) = (spec_of(values[0], true)?, spec_of(values[1], false)?);
        if !a.accepts(b) {
            return Err(Error::Graph(format!(
                "{origin}: the branches must give the same type, but the true one gives {a} and the false one {b}"
            )));
        }
        // One arm often gives a placeholder, such as zeros for a missing mask, so the stricter meaning of the
        // pixels wins.
        let spec = Spec { pixels: a.pixels.max(b.pixels), ..if a.layout.is_some() { a } else { b }.clone() };
        let origin = self.origin("merge", Call::at(&origin.location));
        Ok(self.push(
            Action::Merge,
            &[ValueId { node: branch, port: 0 }, values[0], values[1]],
            vec![spec],
            origin,
        )?[0])
    }

    fn branch_node(&self, at: usize) -> Result<&Node> {
        let node = self.nodes.get(at).filter(|node| matches!(node.action, Action::Branch));
        node.ok_or_else(|| Error::Graph(format!("node {at} is not an earlier conditional")))
    }

    /// Delivers `value` under `name`. Its samples must have one shape, unless it is `ragged`, text,
    /// encoded files or an annotation.
    pub fn output(&mut self, name: impl Into<String>, value: ValueId, ragged: bool) -> Result<()> {
        let (name, ragged) = (name.into(), ragged | self.spec_in(value, None)?.is_always_ragged());
        if self.outputs.iter().any(|output| output.name == name) {
            return Err(Error::Graph(format!("two outputs are named {name:?}")));
        }
        check_size(self.outputs.len(), "outputs")?;
        self.outputs.push(Output { name, value, ragged });
        self.note_use(value);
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
    ) -> Result<Vec<ValueId>> {
        check_size(self.nodes.len(), "nodes")?;
        *self.ordinals.entry(origin.operator.clone()).or_default() += 1;
        let values = (0..outputs.len()).map(|port| ValueId { node: self.nodes.len(), port }).collect();
        self.nodes.push(Node { action, inputs: inputs.to_vec(), outputs, origin, arm: self.arm });
        Ok(values)
    }
}

/// The meaning of pixels that an operator's results inherit: the one that all its data inputs of two or more
/// axes share, else plain levels. So `mask - 1` is still indices, and `image * mask` is not. Boolean inputs
/// only select pixels, so they count only if there are no other inputs.
fn shared_pixels(inputs: &[&Spec], roles: &[Role]) -> Option<Pixels> {
    let planes = inputs.iter().zip(roles).filter(|(spec, role)| **role == Role::Data && spec.ndim >= 2);
    let (flags, values): (Vec<&Spec>, _) =
        planes.map(|(spec, _)| *spec).partition(|spec| spec.dtype == DType::Bool);
    let mut meanings = if values.is_empty() { flags } else { values }.into_iter().map(|spec| spec.pixels);
    let first = meanings.next()?;
    Some(if meanings.all(|other| other == first) { first } else { Pixels::Levels })
}

fn check_size(so_far: usize, what: &str) -> Result<()> {
    let too_many = || Error::Graph(format!("a graph may have {} {what} at most", Graph::MAX_NODES));
    (so_far < Graph::MAX_NODES).then_some(()).ok_or_else(too_many)
}
