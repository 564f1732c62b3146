//! Joins neighbouring operators wherever a [`Rewrite`](forebay_core::Rewrite) can run both as one.

use forebay_core::{Error, Result, Role};

use super::{Plan, Step, Target, Work};

pub(super) fn run(plan: &mut Plan, target: &Target) -> Result<()> {
    let mut readers = vec![0; plan.values.len()];
    let read = plan.steps.iter().flat_map(|step| &step.inputs).map(|edge| edge.value);
    read.chain(plan.outputs.iter().map(|output| output.value)).for_each(|value| readers[value] += 1);

    // A fused step takes the place of the later of its two steps, because only there do the arguments of both
    // exist.
    let mut steps: Vec<Option<Step>> = Vec::new();
    let mut producers = vec![0; plan.values.len()];
    for mut step in plan.steps.drain(..) {
        let only_read_here =
            step.inputs.first().filter(|edge| edge.role == Role::Data && readers[edge.value] == 1);
        if let Some(earlier) = only_read_here.map(|edge| &mut steps[producers[edge.value]])
            && let Some(first) =
                earlier.as_ref().filter(|first| first.arm == step.arm && first.outputs.len() == 1)
            && let (Work::Apply(a, _), Work::Apply(b, _)) = (&first.work, &step.work)
            && let Some(fused) = target.rewrites.iter().find_map(|rewrite| rewrite.fuse(&**a, &**b))
        {
            let schema = fused.schema();
            step.inputs.splice(..1, first.inputs.iter().copied());
            step.parts.splice(..0, first.parts.iter().cloned());
            if schema.inputs.len() != step.inputs.len() {
                return Err(Error::Internal(format!(
                    "{} does not take the inputs of its parts",
                    fused.name()
                )));
            }
            step.inputs.iter_mut().zip(&schema.inputs).for_each(|(edge, role)| edge.role = *role);
            step.work = Work::Apply(fused, schema);
            *earlier = None;
        }
        step.outputs.iter().for_each(|&value| producers[value] = steps.len());
        steps.push(Some(step));
    }
    plan.steps.extend(steps.into_iter().flatten());
    Ok(())
}
