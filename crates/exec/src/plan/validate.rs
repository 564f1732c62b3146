//! Checks what the other passes promise. It changes nothing.

use forebay_core::{Error, MemoryKind, Result, Side};

use super::{Plan, Target, Work};

#[derive(Clone, Copy, PartialEq)]
enum ValueState {
    NotMade,
    Live,
    Freed,
}

pub(super) fn run(plan: &mut Plan, target: &Target) -> Result<()> {
    let mut states = vec![ValueState::NotMade; plan.values.len()];
    let require = |holds: bool, at: usize, what: &str| {
        holds.then_some(()).ok_or_else(|| Error::Internal(format!("step {at} {what}")))
    };
    for (at, step) in plan.steps.iter().enumerate() {
        require(target.gpu || step.side == Side::Cpu, at, "needs a GPU")?;
        require(
            step.arm.is_none_or(|arm| states[arm.branch] != ValueState::NotMade),
            at,
            "comes before its branch",
        )?;
        require(
            !step.passes_through() || (step.outputs.len() == 1 && step.data().next().is_some()),
            at,
            "is a view of nothing",
        )?;
        for edge in &step.inputs {
            let value = &plan.values[edge.value];
            require(states[edge.value] != ValueState::NotMade, at, "comes before its input")?;
            require(plan.encloses(value.arm, edge.arm), at, "reads samples that its input lacks")?;
            if let Some(side) = step.side_for(edge) {
                require(
                    states[edge.value] == ValueState::Live && value.side == side,
                    at,
                    "reads a freed or misplaced value",
                )?;
            }
            require(
                !matches!(step.work, Work::Transfer) || value.memory != MemoryKind::Pageable,
                at,
                "uploads pageable memory",
            )?;
        }
        for &output in &step.outputs {
            require(
                target.gpu || plan.values[output].memory == MemoryKind::Pageable,
                at,
                "pins without a GPU",
            )?;
            states[output] = ValueState::Live;
        }
        step.frees.iter().for_each(|&value| states[value] = ValueState::Freed);
    }
    require(
        plan.outputs.iter().all(|output| states[output.value] == ValueState::Live),
        plan.steps.len(),
        "lacks an output",
    )
}
