//! Chooses each value's memory: pinned exactly where the GPU copies from or to it, and none for a file that may
//! stay in storage.

use forebay_core::{MemoryKind, Result, Role, Side};

use super::{Plan, Target, Work};

pub(super) fn run(plan: &mut Plan, _: &Target) -> Result<()> {
    let allocators = plan.allocators();
    let mut pinned = vec![false; plan.values.len()];
    for step in &plan.steps {
        let is_transfer = matches!(step.work, Work::Transfer);
        if is_transfer {
            pinned[step.outputs[0]] = true;
        }
        if is_transfer || (step.side == Side::Gpu && !step.passes_through()) {
            // A file that is read in parts is never uploaded as it is.
            let skipped = matches!(&step.work, Work::Apply(_, schema) if schema.reads_in_parts).into();
            let read = step.inputs.iter().skip(skipped).filter(|edge| edge.role != Role::Metadata);
            read.flat_map(|edge| &allocators[edge.value]).for_each(|&allocator| pinned[allocator] = true);
        }
    }
    let is_read_whole = read_whole(plan);
    for ((value, allocators), is_read_whole) in plan.values.iter_mut().zip(&allocators).zip(is_read_whole) {
        value.memory = match value.side {
            Side::Gpu => MemoryKind::Device,
            Side::Cpu if allocators.iter().all(|&allocator| pinned[allocator]) => MemoryKind::Pinned,
            Side::Cpu => MemoryKind::Pageable,
        };
        value.is_read_in_parts = value.memory == MemoryKind::Pageable && !is_read_whole;
    }
    Ok(())
}

/// For each value, whether it is delivered, or reaches a step that cannot read a file in parts.
fn read_whole(plan: &Plan) -> Vec<bool> {
    let mut whole = vec![false; plan.values.len()];
    plan.outputs.iter().for_each(|output| whole[output.value] = true);
    for step in plan.steps.iter().rev() {
        for (at, edge) in step.inputs.iter().enumerate() {
            whole[edge.value] |= match &step.work {
                Work::Apply(_, schema) => !schema.reads_in_parts || at > 0,
                Work::Move(_) | Work::Merge => whole[step.outputs[0]],
                Work::Read(_) | Work::Transfer | Work::Branch => true,
            };
        }
    }
    whole
}
