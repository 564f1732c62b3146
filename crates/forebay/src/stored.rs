//! The text form of a pipeline: its unplanned graph as versioned JSON. docs/pipelines.md has the format.

use forebay_core::{Action, Arm, Call, Content, Error, Field, Graph, Node, Result, Side, Spec, ValueId};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const FORMAT: &str = "forebay.pipeline";
const VERSION: u64 = 1;
/// The longest text that is read.
const MAX_TEXT: usize = 64 << 20;

/// A node and one of its outputs.
type Id = (usize, usize);

/// A pipeline as it is stored. Front ends use it to store extra data with the graph.
#[non_exhaustive]
pub struct StoredPipeline {
    /// The transform.
    pub graph: Graph,
    /// The seed of its random values.
    pub seed: u64,
    /// JSON that only the front end interprets. The Python package stores here how the outputs nest in tuples
    /// and dicts.
    pub nest: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    format: Option<Json>,
    version: Option<Json>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    format: String,
    version: u64,
    seed: u64,
    nodes: Vec<StoredNode>,
    outputs: Vec<StoredOutput>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nest: Option<Json>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredNode {
    op: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attributes: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<Id>,
    /// The node of the innermost conditional, and the predicate's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arm: Option<(usize, bool)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    location: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredField {
    name: String,
    dtype: String,
    ndim: usize,
    layout: Option<String>,
    channels_last: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredOutput {
    name: String,
    value: Id,
    ragged: bool,
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Graph(why.to_string())
}

fn value((node, port): Id) -> ValueId {
    ValueId { node, port }
}

impl StoredNode {
    fn of(node: &Node) -> Result<Self> {
        let Node { action, inputs, outputs, origin, arm, .. } = node;
        let attributes = match action {
            Action::Field(name) => {
                let Spec { content, dtype, ndim, layout, channels_last, .. } = outputs[0].clone();
                let dtype =
                    if content == Content::Numbers { dtype.to_string() } else { outputs[0].to_string() };
                Some(serde_json::to_value(StoredField {
                    name: name.clone(),
                    dtype,
                    ndim,
                    layout,
                    channels_last,
                }))
            }
            Action::Apply(operator) => {
                let is_ours =
                    |attributes: &String| forebay_ops::operator(operator.name(), attributes).is_ok();
                let refusal = || invalid(format!("{origin} runs your own code, which cannot be serialized"));
                Some(serde_json::from_str(&operator.attributes().filter(is_ours).ok_or_else(refusal)?))
            }
            _ => None,
        };
        Ok(Self {
            op: origin.operator.clone(),
            attributes: attributes.transpose().map_err(invalid)?,
            inputs: inputs.iter().map(|input| (input.node, input.port)).collect(),
            arm: arm.map(|arm| (arm.branch, arm.when)),
            key: origin.explicit_key().map(str::to_owned),
            // Only the file's name is kept, because its folders say more about the machine than about the
            // pipeline.
            location: origin.location.rsplit(['/', '\\']).next().unwrap_or_default().to_owned(),
        })
    }

    /// Adds the node as a transform would, with all the same checks.
    fn add_to(self, graph: &mut Graph) -> Result<()> {
        let (inputs, call): (Vec<_>, _) =
            (self.inputs.into_iter().map(value).collect(), Call::at(self.location).with_key(self.key));
        let attributes = self.attributes.unwrap_or_else(|| Json::Object(Default::default()));
        graph.enter(self.arm.map(|(branch, when)| Arm { branch, when }))?;
        match (&self.op[..], &inputs[..]) {
            ("field", []) => {
                let StoredField { name, dtype, ndim, layout, channels_last } =
                    serde_json::from_value(attributes).map_err(invalid)?;
                let mut spec = Spec::named(&dtype, ndim).map_err(invalid)?;
                (spec.layout, spec.channels_last) = (layout, channels_last);
                graph.field(&Field::new(name, spec)).map(drop)
            }
            ("cpu", &[input]) => graph.move_to(input, Side::Cpu, call).map(drop),
            ("gpu", &[input]) => graph.move_to(input, Side::Gpu, call).map(drop),
            ("cond", &[predicate]) => graph.branch(predicate, call).map(drop),
            ("merge", &[branch, if_true, if_false]) => {
                graph.merge(branch.node, [if_true, if_false]).map(drop)
            }
            ("field" | "cpu" | "gpu" | "cond" | "merge", _) => {
                Err(invalid(format!("{} does not take {} inputs", self.op, inputs.len())))
            }
            (name, _) => {
                graph.apply(forebay_ops::operator(name, &attributes.to_string())?, &inputs, call).map(drop)
            }
        }
    }
}

impl StoredPipeline {
    /// Gathers what is stored.
    pub fn new(graph: Graph, seed: u64, nest: Option<String>) -> Self {
        Self { graph, seed, nest }
    }

    /// The text. A graph with a custom or a Python operator is refused.
    pub fn to_text(&self) -> Result<String> {
        let output = |output: &forebay_core::Output| StoredOutput {
            name: output.name.clone(),
            value: (output.value.node, output.value.port),
            ragged: output.ragged,
        };
        let document = Document {
            format: FORMAT.into(),
            version: VERSION,
            seed: self.seed,
            nodes: self.graph.nodes().iter().map(StoredNode::of).collect::<Result<_>>()?,
            outputs: self.graph.outputs().iter().map(output).collect(),
            nest: self.nest.as_deref().map(serde_json::from_str).transpose().map_err(invalid)?,
        };
        let text = serde_json::to_string(&document).map_err(invalid)?;
        check_length(&text).map(|()| text)
    }

    /// Reads and checks a text.
    pub fn from_text(text: &str) -> Result<Self> {
        Self::parse(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(format!("cannot open the pipeline: {error}")))
    }

    fn parse(text: &str) -> Result<Self> {
        check_length(text)?;
        check_version(text, FORMAT, VERSION, "from serialize()").map_err(invalid)?;
        let Document { seed, nodes, outputs, nest, .. } = serde_json::from_str(text).map_err(invalid)?;
        let mut graph = Graph::default();
        for (at, node) in nodes.into_iter().enumerate() {
            node.add_to(&mut graph).map_err(|error| invalid(format!("node {at}: {error}")))?;
        }
        graph.enter(None)?;
        outputs
            .into_iter()
            .try_for_each(|output| graph.output(output.name, value(output.value), output.ragged))?;
        Ok(Self { graph, seed, nest: nest.map(|nest| nest.to_string()) })
    }
}

/// Fails unless the text is a JSON object of this format, with `version` or an earlier version. `what`
/// describes the expected text, for the error.
pub(crate) fn check_version(text: &str, format: &str, version: u64, what: &str) -> Result<(), String> {
    let header: Header =
        serde_json::from_str(text).map_err(|error| format!("the text is not a JSON object: {error}"))?;
    if header.format.is_none_or(|found| found != format) {
        return Err(format!("the text is not {what}: it lacks \"format\": {format:?}"));
    }
    match header.version.unwrap_or_default() {
        found if found.as_u64().is_some_and(|found| (1..=version).contains(&found)) => Ok(()),
        found if !found.is_u64() => Err(format!("its version must be an integer, not {found}")),
        found => {
            Err(format!("it has version {found}, and this Forebay reads version {version}; upgrade Forebay"))
        }
    }
}

fn check_length(text: &str) -> Result<()> {
    let too_long = || {
        invalid(format!(
            "the text has {} bytes, and the limit is {MAX_TEXT}; pass large arrays as inputs",
            text.len()
        ))
    };
    (text.len() <= MAX_TEXT).then_some(()).ok_or_else(too_long)
}
