//! Boxes, masks, keypoints and labels that go through an operator together with their image.
//!
//! Each gets a node of its own, with the key of the image's node and so with the same draws. That lets
//! images and masks be on the GPU while boxes stay on the host.

mod along;
mod annotate;
mod lineage;
mod pairs;
mod points;
mod select;

use std::sync::Arc;

use forebay_core::{Action, Call, DType, Error, Graph, Node, Operator, Pixels, Result, Spec, ValueId};

pub(crate) use self::along::{Along, SameSize};
pub use self::annotate::Annotate;
use self::lineage::{Lineage, lineage, table_field};
use self::pairs::Pairs;
pub(crate) use self::select::{KeepBoxes, Take};
pub use self::select::{RandomIouCrop, SanitizeBoundingBoxes};
use crate::general::{CutMix, MixUp};
use crate::image::{Crop, Kind, Step, for_indices_beside_image, only_step};
use crate::registry::general;
use crate::{Arg, IntoOperator};

fn is_image(spec: &Spec) -> bool {
    spec.ndim == 3 && matches!(spec.layout.as_deref(), None | Some("HWC" | "CHW"))
}

/// One call of an operator on several values.
struct Together<'a> {
    graph: &'a mut Graph,
    values: Vec<(ValueId, Spec)>,
    /// Once a node was added, it has that node's key.
    call: Call,
}

impl Together<'_> {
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

    fn refuse(&self, operator: &dyn Operator, why: &str) -> Error {
        Error::Graph(format!("{} (at {}): {why}", operator.name(), self.call.location))
    }

    fn image(&self, operator: &dyn Operator) -> Result<ValueId> {
        self.find(is_image).ok_or_else(|| self.refuse(operator, "it needs a decoded image among its values"))
    }

    fn only_boxes(&self, operator: &dyn Operator) -> Result<ValueId> {
        match Vec::from_iter(self.values.iter().filter(|(_, spec)| spec.is(Spec::BOXES)))[..] {
            [(boxes, _)] => Ok(*boxes),
            _ => {
                Err(self.refuse(operator, "it needs exactly one value of boxes; mark your own with as_boxes"))
            }
        }
    }

    /// The pairs of keypoints that `step` may mirror, and their table if they have one.
    fn pairs(
        &mut self,
        step: &Step,
        value: ValueId,
        spec: &Spec,
    ) -> Result<(Option<Pairs>, Option<ValueId>)> {
        let may_mirror = step.name().ends_with("_flip") || step.name() == "perspective";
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
                return Err(Error::Graph(format!("{} (at {}): {why}", step.name(), self.call.location)));
            }
        })
    }

    /// The images get the operator, and what lies on them follows if it is geometric.
    fn transform(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let image = self.image(&**operator)?;
        let (step, mut results) =
            (only_step(&**operator), Vec::from_iter(self.values.iter().map(|(value, _)| *value)));
        // Images first, so that their draws are those of a call on one image alone.
        let mut order = Vec::from_iter(self.values.clone().into_iter().enumerate());
        order.sort_by_key(|(_, (_, spec))| !is_image(spec));
        let photo = self.find(|spec| is_image(spec) && spec.pixels != Pixels::Indices);
        let for_indices = for_indices_beside_image(&**operator);
        for (at, (value, spec)) in order {
            let mask_of = photo.filter(|_| is_image(&spec) && spec.pixels == Pixels::Indices);
            let (operator, arguments) = if mask_of.is_some() {
                let Some((own, count)) = &for_indices else { continue };
                (own, arguments.get(..*count).unwrap_or(arguments))
            } else {
                (operator, arguments)
            };
            let lies_on_image =
                [Spec::BOXES, Spec::MASKS, Spec::KEYPOINTS].iter().any(|layout| spec.is(layout));
            let is_label = spec.ndim < 2 || !spec.is_numeric() || spec.is_labels();
            results[at] = match step.map(|step| (step, step.kind())) {
                Some((_, Kind::Geometric(step)))
                    if mask_of.is_some() || (is_image(&spec) && value != image && step.draws_by_size()) =>
                {
                    let inputs = [value, mask_of.unwrap_or(image)];
                    let checked =
                        self.graph.apply(SameSize {}.into_operator(), &inputs, self.call.clone())?;
                    self.add(operator.clone(), &checked, arguments)?
                }
                _ if is_image(&spec) => self.add(operator.clone(), &[value], arguments)?,
                Some((step, Kind::Geometric(_))) if lies_on_image => {
                    let (pairs, table) = self.pairs(step, value, &spec)?;
                    let arguments = [arguments, table.as_slice()].concat();
                    self.add(Along::new(step, &spec, pairs)?.into_operator(), &[value, image], &arguments)?
                }
                Some((_, Kind::Geometric(_))) if !is_label => {
                    return Err(self.refuse(&**operator, &format!("it cannot tell what the {spec} is; mark it with as_boxes, as_masks, as_keypoints or as_labels")));
                }
                Some((_, Kind::Photometric(step))) if step.is_policy() && lies_on_image => {
                    return Err(self.refuse(
                        &**operator,
                        "it moves pixels, and cannot take boxes, masks or keypoints along",
                    ));
                }
                _ => value,
            };
        }
        Ok(results)
    }

    fn mix(&mut self, operator: &Arc<dyn Operator>, mix: crate::general::Mix) -> Result<Vec<ValueId>> {
        let [(image, spec), (label, _)] = self
            .values
            .clone()
            .try_into()
            .map_err(|_| self.refuse(&**operator, "it takes an image and its label"))?;
        // The labels first: one that is wrong then leaves the batch before any image is mixed with its own.
        let label = self.add(mix.labels(&spec).into_operator(), &[label, image], &[])?;
        Ok(vec![self.add(operator.clone(), &[image], &[])?, label])
    }

    fn iou_crop(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let (boxes, image) = (self.only_boxes(&**operator)?, self.image(&**operator)?);
        let drawn = self.add(operator.clone(), &[boxes, image], arguments)?;
        let kept = self.add(KeepBoxes {}.into_operator(), &[boxes, drawn], &[])?;
        self.values.iter_mut().filter(|(value, _)| *value == boxes).for_each(|(value, _)| *value = kept);
        let part = |at: i32| crate::Index::new([crate::Subscript::At(at.into())]).into_operator();
        let parts = (0..4).map(|at| self.add(part(at), &[drawn], &[])).collect::<Result<Vec<_>>>()?;
        self.transform(
            &Crop::new(Arg::input(0), Arg::input(1), Arg::input(2), Arg::input(3)).into_operator(),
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
        answer.map_err(|why| self.refuse(operator, &why))
    }

    fn sanitize(&mut self, operator: &Arc<dyn Operator>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let boxes = self.only_boxes(&**operator)?;
        let mut images = self.values.iter().filter(|(_, spec)| is_image(spec));
        if images.clone().count() > 1 && images.any(|(_, spec)| spec.layout.is_none()) {
            return Err(self.refuse(
                &**operator,
                "it cannot tell which value is the image; mark the others with as_masks or as_keypoints",
            ));
        }
        let keep = self.add(operator.clone(), &[boxes, self.find(is_image).unwrap_or(boxes)], arguments)?;
        let values = self.values.clone();
        let take = |(value, spec): (ValueId, Spec)| {
            if self.is_per_box(&**operator, value, &spec)? {
                self.add(Take { masks: spec.is(Spec::MASKS) }.into_operator(), &[value, keep], &[])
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
pub fn apply_together(
    graph: &mut Graph,
    operator: &Arc<dyn Operator>,
    values: &[ValueId],
    arguments: &[ValueId],
    call: Call,
) -> Result<Vec<ValueId>> {
    let values =
        values.iter().map(|&value| Ok((value, graph.spec(value)?.clone()))).collect::<Result<_>>()?;
    let mut together = Together { graph, values, call };
    if let Some(mix) =
        general::<MixUp>(&**operator).map(MixUp::mix).or(general::<CutMix>(&**operator).map(CutMix::mix))
    {
        together.mix(operator, mix)
    } else if general::<RandomIouCrop>(&**operator).is_some() {
        together.iou_crop(operator, arguments)
    } else if general::<SanitizeBoundingBoxes>(&**operator).is_some() {
        together.sanitize(operator, arguments)
    } else {
        together.transform(operator, arguments)
    }
}
