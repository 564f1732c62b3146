//! What a value's type does not say, but the nodes that made it do: which of its keypoints are pairs, and
//! whether it is one mask of a whole image.

use forebay_core::{Action, Call, Graph, Node, Operator, Result, Spec, ValueId};
use serde_json::Value as Json;

use super::annotate::Annotate;
use super::follow_image::FollowImage;
use super::select::Take;
use crate::op::{as_simple, simple};
use crate::operators::array::{Binary, Cast, Index, Unary, Where};

/// What is known of a value.
#[derive(Clone, PartialEq)]
pub(super) enum Lineage {
    Plain,
    /// Keypoints with the pairs that they were marked with.
    Listed(Vec<[usize; 2]>),
    /// Keypoints whose pairs are in this value, which has a row for each object.
    Table(ValueId),
    /// A semantic mask, which has no row for each box.
    Semantic,
    /// Something was known, but the value then went through `node`, which may have rearranged it.
    /// `is_table` says whether what was known is a `Table`.
    Lost {
        node: usize,
        is_table: bool,
    },
}

/// Whether the operator leaves each element at its place in the first two axes.
fn keeps_places(operator: &dyn Operator) -> bool {
    let slices_last_axis = |index: &Index| {
        let stored = serde_json::to_value(index).unwrap_or_default();
        let is_whole = |subscript: &Json| {
            subscript["slice"].as_object().is_some_and(|bounds| bounds.values().all(Json::is_null))
        };
        match stored["subscripts"].as_array().map(Vec::as_slice) {
            Some([rest, last]) => rest == "rest" && last["slice"].is_object(),
            Some([first, second, last]) => is_whole(first) && is_whole(second) && last["slice"].is_object(),
            _ => false,
        }
    };
    as_simple::<Binary>(operator).is_some()
        || as_simple::<Unary>(operator).is_some()
        || as_simple::<Cast>(operator).is_some()
        || as_simple::<Where>(operator).is_some()
        || as_simple::<Index>(operator).is_some_and(slices_last_axis)
}

/// The dataset's field with the pairs of its field `keypoints`.
pub(super) fn table_field(graph: &Graph) -> Option<ValueId> {
    let is_table = |node: &Node| matches!(&node.action, Action::Field(name) if name == "keypoint_pairs");
    graph.nodes().iter().position(is_table).map(|node| ValueId { node, port: 0 })
}

/// The lineage of the output of node `at`, given those of its inputs and whether it leaves elements in place.
fn joined(at: usize, inputs: &[&Lineage], keeps_places: bool) -> Lineage {
    let mut known = inputs.iter().filter(|input| ***input != Lineage::Plain);
    match known.next() {
        None => Lineage::Plain,
        Some(&lost @ Lineage::Lost { .. }) => lost.clone(),
        Some(&first) if keeps_places && known.all(|other| *other == first) => first.clone(),
        Some(first) => Lineage::Lost { node: at, is_table: matches!(first, Lineage::Table(_)) },
    }
}

/// Finds the lineage of `value` by walking the graph from its start. Where keypoints were filtered or merged,
/// this adds nodes that do the same to their table of pairs.
pub(super) fn lineage(graph: &mut Graph, value: ValueId) -> Result<Lineage> {
    let mut known: Vec<Lineage> = Vec::new();
    for at in 0..=value.node {
        let node = graph.nodes()[at].clone();
        let outer = graph.enter(node.arm)?;
        let next =
            of_node(graph, at, &node, &Vec::from_iter(node.inputs.iter().map(|input| &known[input.node])));
        graph.enter(outer)?;
        known.push(next?);
    }
    Ok(known.swap_remove(value.node))
}

fn of_node(graph: &mut Graph, at: usize, node: &Node, inputs: &[&Lineage]) -> Result<Lineage> {
    let operator = match (&node.action, inputs) {
        (Action::Apply(operator), _) => &**operator,
        (Action::Field(name), _) if name == "keypoints" => {
            return Ok(table_field(graph).map_or(Lineage::Plain, Lineage::Table));
        }
        (Action::Merge, [_, Lineage::Table(a), Lineage::Table(b)]) if a != b => {
            return graph.merge(node.inputs[0].node, [*a, *b]).map(Lineage::Table);
        }
        (Action::Merge, [_, a, b]) => return Ok(joined(at, &[a, b], a == b)),
        _ => return Ok(joined(at, inputs, true)),
    };
    if let Some(annotate) = as_simple::<Annotate>(operator) {
        let given = graph.spec(node.inputs[0])?;
        return Ok(match (&annotate.pairs, inputs[0]) {
            (Some(pairs), _) if pairs.is_empty() => Lineage::Plain,
            (Some(pairs), _) => Lineage::Listed(pairs.clone()),
            _ if !node.outputs[0].is(Spec::MASKS) => inputs[0].clone(),
            _ if given.ndim == 2 || given.is("HWC") || *inputs[0] == Lineage::Semantic => Lineage::Semantic,
            _ => Lineage::Plain,
        });
    }
    Ok(match (as_simple::<Take>(operator), inputs) {
        (Some(_), [Lineage::Table(table), _]) => {
            let take = simple(Take { masks: false });
            Lineage::Table(graph.apply(take, &[*table, node.inputs[1]], Call::at(&node.origin.location))?[0])
        }
        (take, [first, ..]) if take.is_some() || as_simple::<FollowImage>(operator).is_some() => {
            (*first).clone()
        }
        _ if keeps_places(operator) => {
            // An operand with fewer axes, such as a scale, has no rows of its own.
            let is_whole =
                |input: ValueId| graph.spec(input).is_ok_and(|spec| spec.ndim == node.outputs[0].ndim);
            let whole = inputs.iter().zip(&node.inputs).filter(|(_, input)| is_whole(**input));
            joined(at, &Vec::from_iter(whole.map(|(known, _)| *known)), true)
        }
        _ => joined(at, inputs, false),
    })
}
