//! Adds the nodes for one call of an operator on an image and what goes with it.

use std::sync::Arc;

use forebay_core::{Action, Call, DType, Error, Graph, Node, Operator, Pixels, Result, Spec, ValueId};

use super::follow_image::{FollowImage, SameSize};
use super::lineage::{Lineage, lineage, table_field};
use super::pairs::{self, Pairs};
use super::select::{KeepBoxes, RandomIouCrop, SanitizeBoundingBoxes, Take};
use crate::op::arg::Arg;
use crate::op::{as_simple, simple};
use crate::operators::array::{CutMix, Index, Mix, MixUp, Mixing, Subscript};
use crate::operators::image::{Crop, FusedSteps, ImageStep, Kind};

/// A clip counts as an image.
fn is_image(spec: &Spec) -> bool {
    spec.is_image_or_clip()
        || spec.is("TCHW")
        || (spec.ndim == 3 && matches!(spec.layout.as_deref(), None | Some("HWC" | "CHW")))
}

/// One call of an operator on several values.
struct JointCall<'a> {
    graph: &'a mut Graph,
    values: Vec<(ValueId, Spec)>,
    /// After the first node, this has that node's key, so that all nodes of the call draw alike.
    call: Call,
}

impl JointCall<'_> {
    fn add(
        &mut self,
        operator: Arc<dyn Operator>,
        inputs: &[ValueId],
        arguments: &[ValueId],
    ) -> Result<ValueId> {
        let outputs = self.graph.apply(operator, &[inputs, arguments].concat(), self.call.clone())?;
        let output = *outputs.first().ok_or(Error::Graph("the operator has no output".into()))?;
        self.call.key.get_or_insert_with(|| self.graph.nodes()[output.node].origin.key.clone());
        Ok(output)
    }

    fn find(&self, wanted: impl Fn(&Spec) -> bool) -> Option<ValueId> {
        self.values.iter().find(|(_, spec)| wanted(spec)).map(|(value, _)| *value)
    }

    fn refuse(&self, operator: &str, why: &str) -> Error {
        Error::Graph(format!("{operator} (at {}): {why}", self.call.location))
    }

    fn image(&self, operator: &dyn Operator) -> Result<ValueId> {
        self.find(is_image)
            .ok_or_else(|| self.refuse(operator.name(), "it needs a decoded image among its values"))
    }

    fn only_boxes(&self, operator: &dyn Operator) -> Result<ValueId> {
        match Vec::from_iter(self.values.iter().filter(|(_, spec)| spec.is(Spec::BOXES)))[..] {
            [(boxes, _)] => Ok(*boxes),
            _ => Err(self
                .refuse(operator.name(), "it needs exactly one value of boxes; mark your own with as_boxes")),
        }
    }

    /// If `step` may mirror these keypoints: where their left and right pairs come from, and any table of them.
    fn pairs(
        &mut self,
        step: &ImageStep,
        value: ValueId,
        spec: &Spec,
    ) -> Result<(Option<Pairs>, Option<ValueId>)> {
        let may_mirror = step.name.ends_with("_flip") || step.name == "perspective";
        if !may_mirror || !spec.is(Spec::KEYPOINTS) {
            return Ok((None, None));
        }
        Ok(match lineage(self.graph, value)? {
            Lineage::Plain | Lineage::Semantic => (None, None),
            Lineage::Listed(pairs) => (Some(Pairs::Listed(pairs)), None),
            Lineage::Table(table) => (Some(Pairs::Table), Some(table)),
            Lineage::Lost { node, is_table: true } => {
                (Some(Pairs::Lost(self.graph.nodes()[node].origin.operator.clone())), table_field(self.graph))
            }
            Lineage::Lost { node, .. } => {
                let why = pairs::lost(&self.graph.nodes()[node].origin.to_string());
                return Err(self.refuse(step.name, &why));
            }
        })
    }

    /// Each image gets the operator. What lies on the images follows them, if the operator is geometric.
    fn transform(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let image = self.image(&**operator)?;
        let mut results = Vec::from_iter(self.values.iter().map(|(value, _)| *value));
        // Images first, so that their draws are those of a call on one image alone.
        let mut order = Vec::from_iter(self.values.clone().into_iter().enumerate());
        order.sort_by_key(|(_, (_, spec))| !is_image(spec));
        for (at, (value, spec)) in order {
            results[at] = if is_image(&spec) {
                self.transform_image(operator, arguments, (value, &spec), image)?
            } else if let Some(step) = FusedSteps::only_step(&**operator) {
                self.follow(step, arguments, (value, &spec), image)?
            } else {
                value
            };
        }
        Ok(results)
    }

    /// Applies the operator to one of the images, of which `first` is the first.
    fn transform_image(
        &mut self,
        operator: &Arc<dyn Operator>,
        arguments: &[ValueId],
        (value, spec): (ValueId, &Spec),
        first: ValueId,
    ) -> Result<ValueId> {
        let step = FusedSteps::only_step(&**operator);
        // Beside a photo, an image of indices is that photo's mask.
        let photo = self.find(|spec| is_image(spec) && spec.pixels != Pixels::Indices);
        let Some(photo) = photo.filter(|_| spec.pixels == Pixels::Indices) else {
            let shares_draw =
                value != first && step.is_some_and(|step| step.kind == Kind::GeometryDrawnBySize);
            let value = if shares_draw { self.as_large_as(value, first)? } else { value };
            return self.add(operator.clone(), &[value], arguments);
        };
        let Some(step) = step.and_then(ImageStep::for_indices_beside_photo) else { return Ok(value) };
        let value = if step.kind.is_geometry() { self.as_large_as(value, photo)? } else { value };
        // Without the photo's fill, the step may need fewer arguments.
        let arguments = arguments.get(..step.arguments).unwrap_or(arguments);
        self.add(FusedSteps::of(step), &[value], arguments)
    }

    /// `image`, after a check that it has the size of `other`.
    fn as_large_as(&mut self, image: ValueId, other: ValueId) -> Result<ValueId> {
        Ok(self.graph.apply(simple(SameSize {}), &[image, other], self.call.clone())?[0])
    }

    /// What `step` on `image` makes of a value that is no image.
    fn follow(
        &mut self,
        step: &ImageStep,
        arguments: &[ValueId],
        (value, spec): (ValueId, &Spec),
        image: ValueId,
    ) -> Result<ValueId> {
        let lies_on_image = [Spec::BOXES, Spec::MASKS, Spec::KEYPOINTS].iter().any(|layout| spec.is(layout));
        let is_label = spec.ndim < 2 || !spec.is_numeric() || spec.is_labels();
        match step.kind {
            kind if kind.is_geometry() && lies_on_image => {
                let (pairs, table) = self.pairs(step, value, spec)?;
                let arguments = [arguments, table.as_slice()].concat();
                self.add(simple(FollowImage::new(step, spec, pairs)?), &[value, image], &arguments)
            }
            kind if kind.is_geometry() && !is_label => Err(self.refuse(
                step.name,
                &format!("it cannot tell what the {spec} is; mark it with as_boxes, as_masks, as_keypoints or as_labels"),
            )),
            Kind::Policy if lies_on_image => {
                Err(self.refuse(step.name, "it moves pixels, and cannot take boxes, masks or keypoints along"))
            }
            _ => Ok(value),
        }
    }

    fn mix(&mut self, operator: &Arc<dyn Operator>, mix: Mix) -> Result<Vec<ValueId>> {
        let [(image, spec), (label, _)] = self
            .values
            .clone()
            .try_into()
            .map_err(|_| self.refuse(operator.name(), "it takes an image and its label"))?;
        // The labels come first. A sample with a wrong label then leaves the batch before its image is mixed in.
        let label = self.add(simple(mix.labels(&spec)), &[label, image], &[])?;
        Ok(vec![self.add(operator.clone(), &[image], &[])?, label])
    }

    fn iou_crop(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let (boxes, image) = (self.only_boxes(&**operator)?, self.image(&**operator)?);
        let drawn = self.add(operator.clone(), &[boxes, image], arguments)?;
        let kept = self.add(simple(KeepBoxes {}), &[boxes, drawn], &[])?;
        self.values.iter_mut().filter(|(value, _)| *value == boxes).for_each(|(value, _)| *value = kept);
        let part = |at: i32| simple(Index::new([Subscript::At(at.into())]));
        let parts = (0..4).map(|at| self.add(part(at), &[drawn], &[])).collect::<Result<Vec<_>>>()?;
        self.transform(
            &FusedSteps::of(ImageStep::new(Crop::new(
                Arg::input(0),
                Arg::input(1),
                Arg::input(2),
                Arg::input(3),
            ))),
            &parts,
        )
    }

    /// Whether a value of the nest has a row for each box.
    fn is_per_box(&mut self, operator: &dyn Operator, value: ValueId, spec: &Spec) -> Result<bool> {
        let answer = match spec.layout.as_deref() {
            _ if !spec.is_numeric() || spec.ndim == 0 => Ok(false),
            Some(Spec::MASKS) => match lineage(self.graph, value)? {
                Lineage::Lost { node, is_table: false } => Err(format!(
                    "it cannot tell whether the masks are semantic after {}; mark them again with as_masks, \
                     as H x W if they are and as N x H x W if there is one for each box",
                    self.graph.nodes()[node].origin
                )),
                known => Ok(known != Lineage::Semantic),
            },
            Some(layout) if layout.starts_with('N') => Ok(true),
            layout if is_image(spec) && (layout.is_some() || spec.dtype == DType::U8) => Ok(false),
            _ => Err(format!(
                "it cannot tell whether {}, which is {spec}, has a row for each box. If it has, mark it with \
                 as_labels, as_masks or as_keypoints; if not, leave it out of this call",
                match &self.graph.nodes()[value.node] {
                    Node { action: Action::Field(name), .. } => format!("the field {name:?}"),
                    Node { origin, .. } => format!("the result of {origin}"),
                }
            )),
        };
        answer.map_err(|why| self.refuse(operator.name(), &why))
    }

    fn sanitize(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let boxes = self.only_boxes(&**operator)?;
        let mut images = self.values.iter().filter(|(_, spec)| is_image(spec));
        if images.clone().count() > 1 && images.any(|(_, spec)| spec.layout.is_none()) {
            return Err(self.refuse(
                operator.name(),
                "it cannot tell which value is the image; mark the others with as_masks or as_keypoints",
            ));
        }
        let keep = self.add(operator.clone(), &[boxes, self.find(is_image).unwrap_or(boxes)], arguments)?;
        let values = self.values.clone();
        let take = |(value, spec): (ValueId, Spec)| {
            if self.is_per_box(&**operator, value, &spec)? {
                self.add(simple(Take { masks: spec.is(Spec::MASKS) }), &[value, keep], &[])
            } else {
                Ok(value)
            }
        };
        values.into_iter().map(take).collect()
    }
}

/// Adds an operator on an image and what goes with it, and gives the result for each of `values`.
/// `arguments` are the operator's per-sample arguments.
#[doc(hidden)]
pub fn apply_jointly(
    graph: &mut Graph,
    operator: &Arc<dyn Operator>,
    values: &[ValueId],
    arguments: &[ValueId],
    call: Call,
) -> Result<Vec<ValueId>> {
    let values =
        values.iter().map(|&value| Ok((value, graph.spec(value)?.clone()))).collect::<Result<_>>()?;
    let mut joint = JointCall { graph, values, call };
    if let Some(mix) =
        as_simple::<MixUp>(&**operator).map(MixUp::mix).or(as_simple::<CutMix>(&**operator).map(CutMix::mix))
    {
        joint.mix(operator, mix)
    } else if as_simple::<RandomIouCrop>(&**operator).is_some() {
        joint.iou_crop(operator, arguments)
    } else if as_simple::<SanitizeBoundingBoxes>(&**operator).is_some() {
        joint.sanitize(operator, arguments)
    } else {
        joint.transform(operator, arguments)
    }
}
