//! Drops the steps and fields that no output depends on.

use forebay_core::Result;

use super::{Plan, Target, Work};

pub(super) fn run(plan: &mut Plan, _: &Target) -> Result<()> {
    let mut live = vec![false; plan.values.len()];
    plan.outputs.iter().for_each(|output| live[output.value] = true);
    let mut kept = Vec::new();
    for mut step in plan.steps.drain(..).rev() {
        if let Work::Read(names) = &mut step.work {
            (*names, step.outputs) =
                names.drain(..).zip(step.outputs).filter(|(_, value)| live[*value]).unzip();
        }
        if step.outputs.iter().any(|&value| live[value]) {
            // A live step in an arm needs its branch too. The arm's merge, which is the only way out of the
            // arm, keeps the branch live.
            step.inputs.iter().for_each(|edge| live[edge.value] = true);
            kept.push(step);
        }
    }
    plan.steps.extend(kept.into_iter().rev());
    Ok(())
}
