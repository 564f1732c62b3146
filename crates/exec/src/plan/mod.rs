//! From a graph to a list of steps for one device.

mod explain;
mod fuse;
mod lifetimes;
mod lower;
mod pin;
mod place;
mod prune;
mod transfers;
mod validate;

use std::sync::Arc;

use forebay_core::{Arm, Graph, MemoryKind, Operator, Origin, Result, Rewrite, Role, Schema, Side, Spec};

use crate::profile::Label;

/// What a graph is planned for.
#[derive(Clone, Default)]
pub struct Target {
    /// Whether there is a GPU.
    pub gpu: bool,
    /// Whether all outputs go to the host. Otherwise numeric outputs go to the GPU, unless `.cpu()` keeps
    /// them on the host.
    pub deliver_on_host: bool,
    /// The fields that the source gives on the GPU.
    pub gpu_fields: Vec<String>,
    /// The ways to fuse operators.
    pub rewrites: Vec<Arc<dyn Rewrite>>,
}

type Pass = fn(&mut Plan, &Target) -> Result<()>;

/// The passes, in order. Each needs the one before it.
const PASSES: &[(&str, Pass)] = &[
    // First, because an unused step that reads a value would prevent a fusion.
    ("drop dead nodes", prune::run),
    // Before placing, so that a fused operator is placed as a whole and no transfer comes between its parts.
    ("fuse", fuse::run),
    ("place", place::run),
    ("insert transfers", transfers::run),
    // After the transfers, because uploads decide what is pinned, and count as uses in the lifetimes.
    ("pin", pin::run),
    ("lifetimes", lifetimes::run),
    ("validate", validate::run),
];

/// The index of a [`Value`].
pub(crate) type Id = usize;

pub(crate) struct Value {
    pub(crate) spec: Spec,
    pub(crate) side: Side,
    /// Whether the user's `.cpu()` keeps this value, and the values made from it, on the host.
    pub(crate) kept_on_host: bool,
    /// The kind of memory that the value's step allocates. For a view, the kind of the memory that it shares.
    pub(crate) memory: MemoryKind,
    /// Whether all that read the value can read a file in parts, so that it may stay in storage.
    pub(crate) is_read_in_parts: bool,
    /// The samples that the value exists for. In a plan, [`Arm::branch`] is the [`Id`] of the branch step's
    /// output, not a node's index.
    pub(crate) arm: Option<Arm>,
}

impl Value {
    /// A value that no pass has yet decided anything about.
    fn new(spec: Spec, side: Side, arm: Option<Arm>) -> Self {
        Self { spec, side, kept_on_host: false, memory: MemoryKind::Pageable, is_read_in_parts: false, arm }
    }
}

/// What a step does.
#[derive(Clone)]
pub(crate) enum Work {
    /// Reads these fields from the source.
    Read(Vec<String>),
    Apply(Arc<dyn Operator>, Schema),
    /// The user's `.cpu()` or `.gpu()`. It is only a view of its input, because a separate `Transfer` step
    /// does any copying.
    Move(Side),
    /// Copies its input to the other side.
    Transfer,
    Branch,
    Merge,
}

/// One input of a step.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) value: Id,
    pub(crate) role: Role,
    /// The samples that are read: the step's own, or for a merge the samples of one of its two arms.
    pub(crate) arm: Option<Arm>,
}

pub(crate) struct Step {
    pub(crate) work: Work,
    pub(crate) inputs: Vec<Edge>,
    pub(crate) outputs: Vec<Id>,
    pub(crate) arm: Option<Arm>,
    pub(crate) side: Side,
    /// The user's calls that the step stands for. A fused step has several.
    pub(crate) parts: Vec<Origin>,
    /// The values whose data no later step reads.
    pub(crate) frees: Vec<Id>,
}

/// A value that batches deliver.
pub(crate) struct PlanOutput {
    pub(crate) value: Id,
    pub(crate) ragged: bool,
}

/// A graph made ready to run. It prints as the text of `explain()`.
pub struct Plan {
    pub(crate) values: Vec<Value>,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<PlanOutput>,
    pub(crate) names: Arc<[String]>,
    pub(crate) labels: Arc<[Label]>,
}

impl Plan {
    /// Plans `graph`, whose schemas were checked as it was built.
    pub fn new(graph: &Graph, target: &Target) -> Result<Self> {
        let mut plan = lower::lower(graph)?;
        for (name, pass) in PASSES {
            pass(&mut plan, target).map_err(|error| match error {
                forebay_core::Error::Internal(why) => {
                    forebay_core::Error::Internal(format!("the pass \"{name}\": {why}"))
                }
                error => error,
            })?;
        }
        plan.labels = explain::labels(&plan);
        Ok(plan)
    }

    /// Whether batches depend on nothing but their samples and their random values.
    pub fn is_pure(&self) -> bool {
        self.steps.iter().all(|step| !matches!(&step.work, Work::Apply(_, schema) if !schema.pure))
    }

    /// Whether any output depends on the source's field called `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.fields().any(|field| field == name)
    }

    /// The source's fields that the outputs depend on.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let names = self.steps.iter().flat_map(|step| match &step.work {
            Work::Read(names) => &names[..],
            _ => &[],
        });
        names.map(String::as_str)
    }

    /// The source's field that a step's first input was made from.
    pub(crate) fn field_behind(&self, step: &Step) -> Option<&str> {
        let mut value = step.inputs.first()?.value;
        for maker in self.steps.iter().rev() {
            match (maker.outputs.iter().position(|&output| output == value), &maker.work) {
                (Some(at), Work::Read(names)) => return names.get(at).map(String::as_str),
                (Some(_), _) => value = maker.inputs.first()?.value,
                (None, _) => {}
            }
        }
        None
    }

    /// The arm that encloses `arm`, if its conditional is nested in another.
    pub(crate) fn parent(&self, arm: Arm) -> Option<Arm> {
        self.values[arm.branch].arm
    }

    /// Whether every sample of `inner` is also in `outer`.
    pub(crate) fn encloses(&self, outer: Option<Arm>, inner: Option<Arm>) -> bool {
        outer.is_none() || std::iter::successors(inner, |&arm| self.parent(arm)).any(|arm| Some(arm) == outer)
    }

    /// For each value, the values that allocated the buffers it may use. That is the value itself, unless it
    /// is a view or a merge. Pinning and `explain()` both rely on this one analysis.
    pub(crate) fn allocators(&self) -> Vec<Vec<Id>> {
        let mut allocators: Vec<Vec<Id>> = (0..self.values.len()).map(|value| vec![value]).collect();
        for step in &self.steps {
            let viewed: Vec<&Edge> = match step.work {
                // A branch's output is its predicate, although the predicate is not a data input.
                Work::Branch => step.inputs.iter().collect(),
                _ if step.passes_through() => step.data().collect(),
                _ => continue,
            };
            let mut shared: Vec<Id> = viewed.iter().flat_map(|edge| allocators[edge.value].clone()).collect();
            shared.sort_unstable();
            shared.dedup();
            allocators[step.outputs[0]] = shared;
        }
        allocators
    }
}

impl Step {
    pub(crate) fn passes_through(&self) -> bool {
        match &self.work {
            Work::Apply(_, schema) => schema.passes_through,
            Work::Move(_) | Work::Merge => true,
            Work::Read(_) | Work::Transfer | Work::Branch => false,
        }
    }

    /// The inputs that decide placement.
    pub(crate) fn data(&self) -> impl Iterator<Item = &Edge> {
        self.inputs.iter().filter(|edge| matches!(edge.role, Role::Data | Role::Encoded))
    }

    /// Whether the step reads the input's bytes on the host, and so has to wait for a download that is
    /// writing them.
    pub(crate) fn reads_on_host(&self, edge: &Edge) -> bool {
        let only_moves = self.passes_through() || matches!(self.work, Work::Transfer);
        self.side_for(edge) == Some(Side::Cpu) && !(only_moves && edge.role == Role::Data)
    }

    /// Where an input has to be; `None` if only its shapes are read.
    pub(crate) fn side_for(&self, edge: &Edge) -> Option<Side> {
        match edge.role {
            Role::Metadata => None,
            Role::Data => Some(self.side),
            _ => Some(Side::Cpu),
        }
    }
}
