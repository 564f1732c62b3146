//! The traits that an operator implements.

use std::any::Any;
use std::sync::Arc;

use crate::{Context, Error, Result, Shapes, Spec, Stream, TensorList};

/// What an operator needs of one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The data to work on. The operator runs where its data is, and the planner brings all data inputs to
    /// that side.
    Data,
    /// Data that the operator parses on the host. When the operator runs on the GPU, it uploads the data
    /// itself.
    Encoded,
    /// A parameter. It is on the host wherever the operator runs, and never decides placement.
    Argument,
    /// Only the shapes are read. Such an input causes no wait and no copy, and keeps no buffer alive.
    Metadata,
}

/// Where an operator can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Only on the host. The planner downloads its data.
    Host,
    /// On the GPU when one of its data inputs is there, else on the host.
    WithData,
    /// On the GPU when there is one, unless the user kept the data on the host with `.cpu()`.
    PreferGpu,
    /// On the GPU whenever there is one.
    Gpu,
}

/// What the planner needs to know about an operator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// The role of each input.
    pub inputs: Vec<Role>,
    /// Where the operator can run.
    pub placement: Placement,
    /// Whether the operator is a view: its one output shares the memory of its data inputs, whose bytes it
    /// never reads. A view is run by [`Operator::run_host`] wherever the data is.
    pub passes_through: bool,
    /// Whether the operator itself may wait for the GPU, to read a status back. `explain()` shows this.
    pub waits: bool,
    /// Whether the results depend on nothing but the inputs and the random values. If not, a loader does not
    /// prefetch into the next epoch.
    pub pure: bool,
    /// Whether the first input is a file that the operator can read in parts, through a
    /// [handle](TensorList::handle).
    #[doc(hidden)]
    pub reads_in_parts: bool,
}

impl Schema {
    /// An operator that makes new values from inputs with these roles.
    pub fn new(placement: Placement, inputs: impl IntoIterator<Item = Role>) -> Self {
        Self {
            inputs: inputs.into_iter().collect(),
            placement,
            passes_through: false,
            waits: false,
            pure: true,
            reads_in_parts: false,
        }
    }

    /// Sets [`waits`](Self::waits).
    #[must_use]
    pub fn waiting(self, waits: bool) -> Self {
        Self { waits, ..self }
    }

    /// Sets [`reads_in_parts`](Self::reads_in_parts).
    #[must_use]
    #[doc(hidden)]
    pub fn reading_in_parts(self, reads_in_parts: bool) -> Self {
        Self { reads_in_parts, ..self }
    }

    /// Clears [`pure`](Self::pure).
    #[must_use]
    pub fn impure(self) -> Self {
        Self { pure: false, ..self }
    }

    /// An operator that gives a view of its data.
    pub fn view(inputs: impl IntoIterator<Item = Role>) -> Self {
        Self { passes_through: true, ..Self::new(Placement::WithData, inputs) }
    }
}

/// One input of a running operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// An input with any role but [`Role::Metadata`].
    Samples(TensorList),
    /// A [`Role::Metadata`] input.
    Shapes(Arc<Shapes>),
}

impl Input {
    /// The shape of each sample.
    pub fn shapes(&self) -> &Arc<Shapes> {
        match self {
            Self::Samples(list) => list.shapes(),
            Self::Shapes(shapes) => shapes,
        }
    }

    /// The samples; an error for a metadata-only input.
    pub fn samples(&self) -> Result<&TensorList> {
        match self {
            Self::Samples(list) => Ok(list),
            Self::Shapes(_) => Err(Error::Internal("it reads an input that it declares as metadata".into())),
        }
    }
}

/// A step of a graph. An operator holds no state between batches, and runs on several batches at the same
/// time.
pub trait Operator: Any + Send + Sync {
    /// The name in plans and errors. It also keys the operator's random values.
    fn name(&self) -> &str;

    /// The roles of the inputs, and where the operator can run.
    fn schema(&self) -> Schema;

    /// Gives the types of the outputs, or says what is wrong with the inputs or the attributes.
    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String>;

    /// The attributes as a JSON object, for an operator that can be stored and found again by name.
    #[doc(hidden)]
    fn attributes(&self) -> Option<String> {
        None
    }

    /// The operator to use instead of this one in a graph that has boxes, masks or keypoints, if it differs.
    /// The replacement has the same name, schema and types.
    #[doc(hidden)]
    fn beside_annotations(&self) -> Option<Arc<dyn Operator>> {
        None
    }

    /// Runs a batch on the CPU. Host inputs are finished, so reading them does not block.
    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>>;

    /// Queues a batch on the GPU. Needed unless the placement is [`Placement::Host`].
    fn run_gpu(
        &self,
        _context: &Context<'_>,
        _inputs: &[Input],
        _stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        Err(Error::Internal("its schema allows the GPU, but it has no GPU implementation".into()))
    }
}

/// A way to run two neighbouring operators as one. It must never change a result.
pub trait Rewrite: Send + Sync {
    /// Gives the operator that does the work of both, if there is one.
    ///
    /// The planner asks only when the one output of `first` is read by nothing but the first input
    /// of `second`. The new operator gets the inputs of `first`, then the other inputs of `second`.
    /// Its parts (see [`Context::rng_of`]) are those of `first`, then those of `second`.
    fn fuse(&self, first: &dyn Operator, second: &dyn Operator) -> Option<Arc<dyn Operator>>;
}
