//! Decides where each step runs, from where its data inputs are. Arguments and shapes do not count.

use forebay_core::{Placement, Result, Side};

use super::{Plan, Target, Work};

pub(super) fn run(plan: &mut Plan, target: &Target) -> Result<()> {
    for step in &mut plan.steps {
        let data = || step.data().map(|edge| &plan.values[edge.value]);
        let (has_gpu_data, kept_on_host) =
            (data().any(|value| value.side == Side::Gpu), data().any(|value| value.kept_on_host));
        let on_gpu = match &step.work {
            Work::Apply(_, schema) if schema.placement == Placement::Host => false,
            Work::Apply(_, schema) if schema.placement == Placement::Gpu => true,
            Work::Apply(_, schema) => {
                has_gpu_data || (schema.placement == Placement::PreferGpu && !kept_on_host)
            }
            // Text and encoded files are parsed on the host, so `.gpu()` does not move them. It only undoes
            // an earlier `.cpu()`.
            Work::Move(side) => *side == Side::Gpu && data().all(|value| value.spec.is_numeric()),
            _ => has_gpu_data,
        };
        step.side = if on_gpu && target.gpu { Side::Gpu } else { Side::Cpu };

        for (port, &output) in step.outputs.iter().enumerate() {
            let value = &mut plan.values[output];
            (value.side, value.kept_on_host) = match &step.work {
                Work::Read(names) if target.gpu_fields.contains(&names[port]) => (Side::Gpu, false),
                Work::Move(side) => (step.side, *side == Side::Cpu),
                _ => (step.side, kept_on_host && step.side == Side::Cpu),
            };
        }
    }
    Ok(())
}
