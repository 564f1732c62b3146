//! Chooses each value's memory: pinned exactly where the GPU copies from or to it.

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
    for (value, allocators) in plan.values.iter_mut().zip(&allocators) {
        value.memory = match value.side {
            Side::Gpu => MemoryKind::Device,
            Side::Cpu if allocators.iter().all(|&allocator| pinned[allocator]) => MemoryKind::Pinned,
            Side::Cpu => MemoryKind::Pageable,
        };
    }
    Ok(())
}
