//! Finds the step after which each value's data can be freed. Reading only the shapes does not keep the data
//! alive.
//!
//! Views need no special care: a view holds a reference to its buffers, which are freed with the last value
//! that shares them.

use forebay_core::{Result, Role};

use super::{Plan, Target};

pub(super) fn run(plan: &mut Plan, _: &Target) -> Result<()> {
    let mut used_later = vec![false; plan.values.len()];
    plan.outputs.iter().for_each(|output| used_later[output.value] = true);
    for step in plan.steps.iter_mut().rev() {
        let read = step.inputs.iter().filter(|edge| edge.role != Role::Metadata).map(|edge| edge.value);
        let touched = read.chain(step.outputs.iter().copied());
        step.frees = touched.filter(|&value| !std::mem::replace(&mut used_later[value], true)).collect();
    }
    Ok(())
}
