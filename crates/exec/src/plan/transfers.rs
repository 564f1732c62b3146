//! Inserts a copy wherever a value is read on the side that it is not on.

use std::collections::HashMap;

use forebay_core::{Arm, Result, Role, Side};

use super::{Edge, Id, Plan, Step, Target, Value, Work};

#[derive(Default)]
struct Transfers {
    /// Each step, with the downloads that run right after it.
    steps: Vec<(Step, Vec<Step>)>,
    /// For each value, the index in `steps` of the step that makes it.
    producers: HashMap<Id, usize>,
    /// The copies of each value so far. A copy is reused by every later step whose samples it holds.
    copies: HashMap<Id, Vec<Id>>,
}

impl Transfers {
    fn push(&mut self, step: Step) {
        self.producers.extend(step.outputs.iter().map(|&value| (value, self.steps.len())));
        self.steps.push((step, Vec::new()));
    }

    /// Gives a value that holds the samples of `value` in `arm`, on `side`. Adds a transfer if there is none
    /// yet.
    fn value_on_side(&mut self, plan: &mut Plan, value: Id, arm: Option<Arm>, side: Side) -> Id {
        if plan.values[value].side == side {
            return value;
        }
        let copies = self.copies.entry(value).or_default();
        if let Some(&copy) = copies.iter().find(|&&copy| plan.encloses(plan.values[copy].arm, arm)) {
            return copy;
        }
        let copy = plan.values.len();
        copies.push(copy);
        let spec = plan.values[value].spec.clone();
        plan.values.push(Value::new(spec, side, arm));

        let inputs = vec![Edge { value, role: Role::Data, arm }];
        let from = plan.values[value].side;
        let step = Step {
            work: Work::Transfer,
            inputs,
            outputs: vec![copy],
            arm,
            side: from,
            parts: Vec::new(),
            frees: Vec::new(),
        };
        // A download is queued as early as it can be, so that later GPU work does not delay it.
        if side == Side::Cpu && arm == plan.values[value].arm {
            self.steps[self.producers[&value]].1.push(step);
        } else {
            self.push(step);
        }
        copy
    }
}

pub(super) fn run(plan: &mut Plan, target: &Target) -> Result<()> {
    let mut transfers = Transfers::default();
    for mut step in std::mem::take(&mut plan.steps) {
        for at in 0..step.inputs.len() {
            let edge = step.inputs[at];
            if let Some(side) = step.side_for(&edge) {
                step.inputs[at].value = transfers.value_on_side(plan, edge.value, edge.arm, side);
            }
        }
        transfers.push(step);
    }
    for at in 0..plan.outputs.len() {
        let id = plan.outputs[at].value;
        let value = &plan.values[id];
        let to_gpu = target.gpu && !target.deliver_on_host && value.spec.is_numeric() && !value.kept_on_host;
        plan.outputs[at].value =
            transfers.value_on_side(plan, id, None, if to_gpu { Side::Gpu } else { Side::Cpu });
    }
    plan.steps = transfers
        .steps
        .into_iter()
        .flat_map(|(step, downloads)| [step].into_iter().chain(downloads))
        .collect();
    Ok(())
}
