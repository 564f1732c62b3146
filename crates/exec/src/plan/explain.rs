//! Prints a plan.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use forebay_core::{Role, Side};

use super::{Edge, Id, Plan, Step, Work};
use crate::profile::Label;

fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Values are renumbered in the order of the steps, because the passes leave gaps among their ids.
        let mut numbers = vec![0; self.values.len()];
        for (number, &value) in self.steps.iter().flat_map(|step| &step.outputs).enumerate() {
            numbers[value] = number;
        }
        let name = |value: Id| format!("%{}", numbers[value]);
        let allocators = self.allocators();
        let is_download = |step: &&Step| matches!(step.work, Work::Transfer) && step.side == Side::Gpu;
        let mut downloads: HashSet<Id> =
            self.steps.iter().filter(is_download).map(|step| step.outputs[0]).collect();

        for step in &self.steps {
            let input = |edge: &Edge| match (edge.role, &step.work) {
                (Role::Metadata, Work::Apply(..)) => format!("shape of {}", name(edge.value)),
                (Role::Argument, Work::Apply(..)) => format!("argument {}", name(edge.value)),
                _ => name(edge.value),
            };
            let arguments = match &step.work {
                Work::Read(fields) => list(fields, |field| format!("{field:?}")),
                _ => list(&step.inputs, input),
            };
            let (label, side) = label(step);
            write!(f, "{side}  {} = {label}({arguments})", list(&step.outputs, |&value| name(value)))?;
            write!(
                f,
                " -> {}",
                list(&step.outputs, |&value| format!(
                    "{} [{}]",
                    self.values[value].spec, self.values[value].memory
                ))
            )?;
            if step.passes_through() {
                write!(f, "; a view of {}", list(&allocators[step.outputs[0]], |&value| name(value)))?;
            }
            let read = step.inputs.iter().filter(|edge| step.reads_on_host(edge));
            let awaited: Vec<Id> = read
                .flat_map(|edge| &allocators[edge.value])
                .copied()
                .filter(|value| downloads.remove(value))
                .collect();
            if !awaited.is_empty() {
                write!(f, "; waits for {}", list(awaited, name))?;
            }
            if matches!(&step.work, Work::Apply(_, schema) if schema.waits && step.side == Side::Gpu) {
                write!(f, "; reads its status back")?;
            }
            if let Some(arm) = step.arm {
                write!(f, "; where {} is {}", name(arm.branch), arm.when)?;
            }
            if !step.frees.is_empty() {
                write!(f, "; last use of {}", list(&step.frees, |&value| name(value)))?;
            }
            writeln!(f)?;
        }
        for (output, label) in self.outputs.iter().zip(&*self.names) {
            writeln!(
                f,
                "out  {label} = {}{}",
                name(output.value),
                if output.ragged { ", as a list" } else { "" }
            )?;
        }
        Ok(())
    }
}

pub(super) fn labels(plan: &Plan) -> Arc<[Label]> {
    let of_step = |step: &Step| {
        let (name, place) = label(step);
        Label {
            name: name.into(),
            place,
            location: step.parts.first().map(|part| part.location.clone()).unwrap_or_default(),
        }
    };
    plan.steps
        .iter()
        .map(of_step)
        .chain([Label { name: "deliver".into(), place: "cpu", location: String::new() }])
        .collect()
}

fn label(step: &Step) -> (&str, &'static str) {
    let side = if step.side == Side::Gpu { "gpu" } else { "cpu" };
    match &step.work {
        Work::Read(_) => ("read", side),
        Work::Apply(operator, _) => (operator.name(), side),
        Work::Move(Side::Cpu) => ("cpu", side),
        Work::Move(Side::Gpu) => ("gpu", side),
        Work::Transfer => (if step.side == Side::Cpu { "upload" } else { "download" }, "bus"),
        Work::Branch => ("cond", side),
        Work::Merge => ("merge", side),
    }
}
