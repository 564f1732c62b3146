//! Moving annotations as a geometric step moves their image.

use std::sync::Arc;

use forebay_core::{DType, Error, Input, Pixels, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::annotate::expected;
use super::pairs::{self, Pairs};
use super::points::Points;
use crate::arg::{self, Args};
use crate::effects::{self, Effect, Warps, Work};
use crate::general::General;
use crate::image::{Canvas, Kind, Step, only_step};
use crate::strided::On;

fn misfit(masks: &[usize], image: &[usize]) -> String {
    format!("the masks have {masks:?} pixels, but their image has {image:?} (height, width)")
}

/// Passes on an image if it is as large as its second input, so that one draw fits both.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SameSize {}

impl General for SameSize {
    fn name(&self) -> &'static str {
        "same_size"
    }

    fn schema(&self) -> Schema {
        Schema::view([Role::Data, Role::Metadata])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let other = inputs.iter().find(|spec| !Spec::image().accepts(spec));
        other.map_or_else(
            || Ok(inputs[0].clone()),
            |spec| Err(format!("it takes uint8 HWC images, not {spec}")),
        )
    }

    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
        let is_mask = on.spec().pixels == Pixels::Indices;
        on.each(|row| match [0, 1].map(|at| &inputs[at].shapes()[row][..2]) {
            [own, other] if own == other => Ok(()),
            [own, other] if is_mask => Err(misfit(own, other)),
            [own, other] => {
                Err(format!("one draw cannot fit images of {other:?} and {own:?} pixels; resize one first"))
            }
        })?;
        inputs[0].samples().cloned()
    }
}

/// A geometric step on an annotation. Its inputs are that, the image before the step, the step's arguments,
/// and the table of the pairs if they have one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) struct Along {
    step: Step,
    layout: String,
    pairs: Option<Pairs>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    op: String,
    attributes: serde_json::Value,
    layout: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pairs: Option<Pairs>,
}

impl From<Along> for Stored {
    fn from(Along { step, layout, pairs }: Along) -> Self {
        Self {
            op: step.name().into(),
            attributes: serde_json::to_value(step).unwrap_or_default(),
            layout,
            pairs,
        }
    }
}

impl TryFrom<Stored> for Along {
    type Error = Error;

    fn try_from(Stored { op, attributes, layout, pairs }: Stored) -> Result<Self> {
        let operator = crate::operator(&op, &attributes.to_string())?;
        let step = only_step(&*operator).ok_or_else(|| Error::Graph(format!("{op} is not geometric")))?;
        Self::new(step, &expected(&layout).map_err(Error::Graph)?, pairs)
    }
}

impl Along {
    pub(super) fn new(step: &Step, spec: &Spec, pairs: Option<Pairs>) -> Result<Self> {
        match step.kind() {
            Kind::Geometric(_) => {
                Ok(Self { step: step.clone(), layout: spec.layout.clone().unwrap_or_default(), pairs })
            }
            _ => Err(Error::Graph(format!("{} is not geometric", step.name()))),
        }
    }

    /// The number of inputs after the step's arguments.
    fn tables(&self) -> usize {
        self.pairs.as_ref().is_some_and(Pairs::has_table).into()
    }
}

impl General for Along {
    fn name(&self) -> &'static str {
        "along"
    }

    fn schema(&self) -> Schema {
        let placement = if self.layout == Spec::MASKS { Placement::PreferGpu } else { Placement::Host };
        Schema::new(
            placement,
            [Role::Data, Role::Metadata]
                .into_iter()
                .chain(vec![Role::Argument; self.step.arguments() + self.tables()]),
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let spec = expected(&self.layout)?;
        let (arguments, table) = inputs[2..].split_at(self.step.arguments());
        arg::check_inputs(arguments)?;
        match (&self.pairs, table) {
            (Some(_), _) if !spec.is(Spec::KEYPOINTS) => return Err("only keypoints have pairs".into()),
            (Some(Pairs::Listed(pairs)), _) => pairs::check(pairs)?,
            (_, [table]) if !Spec::new(DType::I64, 2).accepts(table) => {
                return Err(format!("keypoint_pairs must be int64 with 2 axes, not {table}"));
            }
            _ => {}
        }
        if spec.accepts(inputs[0]) && Spec::image().accepts(inputs[1]) {
            Ok(spec)
        } else {
            Err(format!("it takes {spec} with an image, not {}", inputs[0]))
        }
    }

    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (arguments, table) = inputs[2..].split_at(self.step.arguments());
        let (list, arguments, context) = (inputs[0].samples()?, arg::read_inputs(arguments)?, on.context);
        let size = |row: usize| [0, 1].map(|axis| inputs[1].shapes()[row][axis]);
        let draw = |row: usize, canvas: &mut dyn Canvas| match self.step.kind() {
            Kind::Geometric(step) => {
                step.bind(Args { inputs: &arguments, row })?(canvas, &mut context.rng(row))
            }
            _ => Ok(()),
        };
        if self.layout == Spec::MASKS {
            let fill = if let Kind::Geometric(step) = self.step.kind() { step.fill_of_masks() } else { 0 };
            let mut work = Vec::new();
            let shapes = on.each(|row| {
                let (shape, mut warps) = (&list.shapes()[row], Warps::new(size(row), Some(fill)));
                if shape[0] > 0 && shape[1..] != size(row) {
                    return Err(misfit(&shape[1..], &size(row)));
                }
                draw(row, &mut warps)?;
                let ([height, width], effects): (_, Arc<[Effect]>) = (warps.size(), warps.effects.into());
                let plane = |at: usize| Work {
                    row,
                    start: at * shape[1] * shape[2],
                    shape: [shape[1], shape[2], 1],
                    effects: effects.clone(),
                };
                work.extend((0..shape[0]).map(plane));
                Ok([shape[0], height, width])
            })?;
            let output = on.output(Shapes::new(3, shapes))?;
            return effects::run(on, list, &work, output);
        }
        let (given, are_boxes) = (list.host()?, self.layout == Spec::BOXES);
        let mut moved = on.each(|row| {
            let (mut numbers, stride) = (
                bytemuck::pod_collect_to_vec::<u8, f32>(given.get(row)),
                list.shapes()[row][list.spec().ndim - 1],
            );
            match (are_boxes, stride) {
                _ if numbers.is_empty() => return Ok((numbers, false)),
                (true, 4) | (false, 2 | 3) => {}
                _ => {
                    return Err(format!(
                        "a box has 4 numbers and a keypoint 2 or 3, but the shape is {:?}",
                        &list.shapes()[row]
                    ));
                }
            }
            let mut points = Points::new(size(row), &numbers, stride, are_boxes);
            draw(row, &mut points)?;
            points.write(&mut numbers, stride);
            Ok((numbers, points.is_mirrored))
        })?;
        if let Some(pairs) = &self.pairs {
            let rows = table.first().map(|table| table.samples()?.host()).transpose()?;
            for (row, (numbers, _)) in
                moved.iter_mut().enumerate().filter(|(_, (_, is_mirrored))| *is_mirrored)
            {
                let partners =
                    rows.as_ref().map_or(Vec::new(), |rows| bytemuck::pod_collect_to_vec(rows.get(row)));
                let columns = table.first().map_or(0, |table| table.shapes()[row][1]);
                // Not a bad sample: every one of its kind would be replaced.
                pairs.swap(numbers, &list.shapes()[row], (&partners, columns)).map_err(Error::Graph)?;
            }
        }
        on.output(Shapes::clone(list.shapes()))?.fill(moved.into_iter().flat_map(|(numbers, _)| numbers))
    }
}
