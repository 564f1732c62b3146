//! The operator that runs a chain of image steps, and the rule that joins chains.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use forebay_core::{
    Content, Context, Input, Operator, Pixels, Placement, Result, Rewrite, Role, Schema, Spec, Stream,
    TensorList,
};

use super::{Kind, Normalize, Step, run};
use crate::DecodeImage;
use crate::arg::{self, Args};
use crate::strided::On;

/// Keeps planning linear however long a run of crops and flips is.
const MAX_STEPS: usize = 32;

/// Perhaps a decode, then geometric steps that one resample job can do, then perhaps a normalize.
/// Its inputs are the image, then the arguments of each step in turn.
#[derive(Clone)]
pub(super) struct Chain {
    name: String,
    pub(super) steps: Vec<Step>,
}

impl Step {
    /// How many argument inputs the step takes.
    pub(crate) fn arguments(&self) -> usize {
        match self.kind() {
            Kind::Decode(_) => 0,
            Kind::Geometric(step) => arg::count_inputs(step.args()),
            Kind::Photometric(step) => arg::count_inputs(step.args()),
            Kind::Normalize(step) => arg::count_inputs(step.args()),
        }
    }

    fn check(&self, input: &Spec) -> Result<Spec, String> {
        let fixed = self.arguments() == 0;
        match self.kind() {
            Kind::Decode(step) if input.content == Content::Bytes => step.spec(),
            Kind::Decode(_) => Err(format!("it takes an encoded file, not {input}")),
            _ if !Spec::image().accepts(input) => {
                let advice = match (input.content, input.layout.as_deref()) {
                    (Content::Bytes, _) => "; call decode_image first",
                    (_, Some("CHW")) => "; normalize goes after the other image operators",
                    (_, Some(Spec::BOXES | Spec::MASKS | Spec::KEYPOINTS)) => {
                        "; pass it in a tuple with its image"
                    }
                    _ => "",
                };
                Err(format!("it takes a uint8 HWC image, not {input}{advice}"))
            }
            Kind::Geometric(step) => fixed.then(|| step.bind(Args::FIXED)).transpose().map(|_| Spec::image()),
            Kind::Photometric(step) => {
                fixed.then(|| step.bind(Args::FIXED)).transpose().map(|_| Spec::image())
            }
            Kind::Normalize(step) => fixed.then(|| step.bind(Args::FIXED)).transpose().and(step.spec()),
        }
    }

    /// Whether it runs as effects.
    fn is_effect(&self) -> bool {
        match self.kind() {
            Kind::Geometric(step) => !step.can_be_resampled(),
            kind => matches!(kind, Kind::Photometric(_)),
        }
    }

    /// Whether one job can do this step after `earlier`, with the result of doing them apart.
    fn may_follow(&self, earlier: &Self) -> bool {
        match (earlier.kind(), self.kind()) {
            _ if earlier.is_effect() || self.is_effect() => false,
            (Kind::Normalize(_), _) | (_, Kind::Decode(_)) => false,
            (Kind::Geometric(earlier), Kind::Geometric(later)) => earlier.only_crops() || !later.resizes(),
            _ => true,
        }
    }
}

impl Chain {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        Self { name: steps.iter().map(Step::name).collect::<Vec<_>>().join(" + "), steps }
    }

    /// The chain as it runs on this operator's kind of pixels.
    fn adapted(&self, context: &Context<'_>) -> Cow<'_, Self> {
        match context.output_spec(0).pixels {
            Pixels::Indices => {
                Cow::Owned(Self::new(self.steps.iter().map(Step::with_nearest_filter).collect()))
            }
            Pixels::Levels | Pixels::Rgba => Cow::Borrowed(self),
        }
    }

    pub(super) fn decode(&self) -> Option<&DecodeImage> {
        if let Kind::Decode(step) = self.steps.first()?.kind() { Some(step) } else { None }
    }

    pub(super) fn normalize(&self) -> Option<&Normalize> {
        if let Kind::Normalize(step) = self.steps.last()?.kind() { Some(step) } else { None }
    }
}

impl Operator for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> Schema {
        let image = if self.decode().is_some() { Role::Encoded } else { Role::Data };
        let arguments = std::iter::repeat_n(Role::Argument, self.steps.iter().map(Step::arguments).sum());
        Schema::new(Placement::PreferGpu, [image].into_iter().chain(arguments)).waiting(
            self.decode().is_some()
                || matches!(self.steps[0].kind(), Kind::Photometric(step) if step.measures()),
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        arg::check_inputs(&inputs[1..])?;
        Ok(vec![self.steps.iter().try_fold(inputs[0].clone(), |spec, step| step.check(&spec))?])
    }

    fn attributes(&self) -> Option<String> {
        let [step] = &self.steps[..] else { return None };
        serde_json::to_string(step).ok()
    }

    fn beside_annotations(&self) -> Option<Arc<dyn Operator>> {
        let mut steps = vec![Step::DecodeImage(self.decode()?.beside_annotations()?)];
        steps.extend_from_slice(&self.steps[1..]);
        Some(Arc::new(Self::new(steps)))
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        let chain = self.adapted(context);
        if chain.steps[0].is_effect() {
            return Ok(vec![run::as_effects(&chain.steps[0], &mut On { context, stream: None }, inputs)?]);
        }
        Ok(vec![run::on_host(&chain, context, inputs)?])
    }

    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        let chain = self.adapted(context);
        if chain.steps[0].is_effect() {
            return Ok(vec![run::as_effects(
                &chain.steps[0],
                &mut On { context, stream: Some(stream) },
                inputs,
            )?]);
        }
        Ok(vec![run::on_gpu(&chain, context, inputs, stream)?])
    }
}

/// The step that an operator is, if it is one.
pub(crate) fn only_step(operator: &dyn Operator) -> Option<&Step> {
    if let [step] = &(operator as &dyn Any).downcast_ref::<Chain>()?.steps[..] { Some(step) } else { None }
}

/// Moves crops into the decoder, and makes resize, flip and normalize one write.
pub(crate) struct FuseImageSteps;

impl Rewrite for FuseImageSteps {
    fn fuse(&self, first: &dyn Operator, second: &dyn Operator) -> Option<Arc<dyn Operator>> {
        let first = &(first as &dyn Any).downcast_ref::<Chain>()?.steps;
        let second = &(second as &dyn Any).downcast_ref::<Chain>()?.steps;
        let joins = first.len() < MAX_STEPS
            && second.iter().all(|later| first.iter().all(|earlier| later.may_follow(earlier)));
        joins.then(|| Arc::new(Chain::new([&first[..], second].concat())) as _)
    }
}
