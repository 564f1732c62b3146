//! Turns a graph's nodes into steps, all still on the host.

use forebay_core::{Action, Arm, Error, Graph, Result, Role, Side, ValueId};

use super::{Edge, Id, Plan, PlanOutput, Step, Value, Work};

pub(super) fn lower(graph: &Graph) -> Result<Plan> {
    if graph.outputs().is_empty() {
        return Err(Error::Graph(
            "the transform returns nothing; return the values that batches should hold".into(),
        ));
    }
    let mut values = Vec::new();
    let mut first_value: Vec<Id> = Vec::new();
    let step = |work, inputs, outputs, arm, parts| Step {
        work,
        inputs,
        outputs,
        arm,
        side: Side::Cpu,
        parts,
        frees: Vec::new(),
    };
    // All fields are read by one step, as a source may well get them from one record.
    let (mut names, mut fields) = (Vec::new(), Vec::new());
    let mut steps = Vec::new();

    for node in graph.nodes() {
        first_value.push(values.len());
        let id = |value: &ValueId| first_value[value.node] + value.port;
        let arm = node.arm.map(|arm| Arm { branch: first_value[arm.branch], ..arm });
        let outputs: Vec<Id> = (values.len()..).take(node.outputs.len()).collect();
        values.extend(node.outputs.iter().map(|spec| Value::new(spec.clone(), Side::Cpu, arm)));

        let (work, roles) = match &node.action {
            Action::Field(name) => {
                names.push(name.clone());
                fields.extend(outputs);
                continue;
            }
            Action::Apply(operator) => {
                (Work::Apply(operator.clone(), operator.schema()), operator.schema().inputs)
            }
            Action::Move(side) => (Work::Move(*side), vec![Role::Data]),
            Action::Branch => (Work::Branch, vec![Role::Argument]),
            Action::Merge => (Work::Merge, vec![Role::Metadata, Role::Data, Role::Data]),
            _ => return Err(Error::Internal(format!("{} cannot be planned", node.origin))),
        };
        let mut inputs: Vec<Edge> =
            node.inputs.iter().zip(roles).map(|(value, role)| Edge { value: id(value), role, arm }).collect();
        if let (Work::Merge, [branch, if_true, if_false]) = (&work, &mut inputs[..]) {
            if_true.arm = Some(Arm { branch: branch.value, when: true });
            if_false.arm = Some(Arm { branch: branch.value, when: false });
        }
        steps.push(step(work, inputs, outputs, arm, vec![node.origin.clone()]));
    }
    steps.insert(0, step(Work::Read(names), Vec::new(), fields, None, Vec::new()));

    let outputs = graph
        .outputs()
        .iter()
        .map(|out| PlanOutput { value: first_value[out.value.node] + out.value.port, ragged: out.ragged });
    let names = graph.outputs().iter().map(|output| output.name.clone()).collect();
    Ok(Plan { values, steps, outputs: outputs.collect(), names, labels: Default::default() })
}
