//! Marking values as annotations, and moving them as a geometric step moves their image.

use std::sync::Arc;

use forebay_core::{DType, Error, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::points::Points;
use crate::arg::{self, Args};
use crate::effects::{self, Effect, Warps, Work};
use crate::general::General;
use crate::image::{Canvas, Kind, Step, only_step};
use crate::strided::On;

/// Says what a value is, so that geometric operators take it along and batches hold it as a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Annotate {
    layout: String,
}

impl Annotate {
    /// `float32` N x 4: the left, top, right and bottom of each, in pixels.
    pub fn boxes() -> Self {
        Self { layout: Spec::BOXES.into() }
    }

    /// `uint8` N x H x W. One mask may be H x W, or an image of one channel.
    pub fn masks() -> Self {
        Self { layout: Spec::MASKS.into() }
    }

    /// `float32` N x K x 3: x, y and a visibility, which may be left out.
    pub fn keypoints() -> Self {
        Self { layout: Spec::KEYPOINTS.into() }
    }
}

fn expected(layout: &str) -> Result<Spec, String> {
    match layout {
        Spec::BOXES | Spec::KEYPOINTS => Ok(Spec::new(DType::F32, layout.len()).with_layout(layout)),
        Spec::MASKS => Ok(Spec::new(DType::U8, 3).with_layout(layout)),
        _ => Err(format!("{layout:?} is not the layout of boxes, masks or keypoints")),
    }
}

impl General for Annotate {
    fn name(&self) -> &'static str {
        "annotate"
    }

    fn schema(&self) -> Schema {
        Schema::view([Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let (spec, given) = (expected(&self.layout)?, inputs[0]);
        let fits = Spec::new(spec.dtype, spec.ndim).accepts(given)
            || (spec.is(Spec::MASKS) && Spec::new(DType::U8, 2).accepts(given));
        if fits {
            Ok(spec)
        } else {
            Err(format!("it takes {} with {} axes, not {given}", spec.dtype, spec.ndim))
        }
    }

    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, is_masks) = (inputs[0].samples()?, self.layout == Spec::MASKS);
        let shapes = on.each(|row| match (&list.shapes()[row], is_masks && list.spec().is("HWC")) {
            (&[height, width], _) if is_masks => Ok(vec![1, height, width]),
            (&[height, width, 1], true) => Ok(vec![1, height, width]),
            (shape, true) => {
                Err(format!("a mask has one channel, but the shape is {shape:?}; decode it with mode P"))
            }
            (shape, false) => Ok(shape.to_vec()),
        })?;
        list.view(on.spec().clone(), Shapes::new(on.spec().ndim, shapes))
    }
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
        on.each(|row| match [0, 1].map(|at| &inputs[at].shapes()[row][..2]) {
            [own, other] if own == other => Ok(()),
            [own, other] => {
                Err(format!("one draw cannot fit images of {other:?} and {own:?} pixels; resize one first"))
            }
        })?;
        inputs[0].samples().cloned()
    }
}

/// A geometric step on an annotation. Its inputs are that, the image before the step, and the step's arguments.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) struct Along {
    step: Step,
    layout: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    op: String,
    attributes: serde_json::Value,
    layout: String,
}

impl From<Along> for Stored {
    fn from(Along { step, layout }: Along) -> Self {
        Self { op: step.name().into(), attributes: serde_json::to_value(step).unwrap_or_default(), layout }
    }
}

impl TryFrom<Stored> for Along {
    type Error = Error;

    fn try_from(Stored { op, attributes, layout }: Stored) -> Result<Self> {
        let operator = crate::operator(&op, &attributes.to_string())?;
        let step = only_step(&*operator).ok_or_else(|| Error::Graph(format!("{op} is not geometric")))?;
        Self::new(step, &expected(&layout).map_err(Error::Graph)?)
    }
}

impl Along {
    pub(super) fn new(step: &Step, spec: &Spec) -> Result<Self> {
        match step.kind() {
            Kind::Geometric(_) => {
                Ok(Self { step: step.clone(), layout: spec.layout.clone().unwrap_or_default() })
            }
            _ => Err(Error::Graph(format!("{} is not geometric", step.name()))),
        }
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
            [Role::Data, Role::Metadata].into_iter().chain(vec![Role::Argument; self.step.arguments()]),
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let spec = expected(&self.layout)?;
        arg::check_inputs(&inputs[2..])?;
        if spec.accepts(inputs[0]) && Spec::image().accepts(inputs[1]) {
            Ok(spec)
        } else {
            Err(format!("it takes {spec} with an image, not {}", inputs[0]))
        }
    }

    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments, context) = (inputs[0].samples()?, arg::read_inputs(&inputs[2..])?, on.context);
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
                    return Err(format!(
                        "the masks have {:?} pixels, but their image has {:?}",
                        &shape[1..],
                        size(row)
                    ));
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
        let moved = on.each(|row| {
            let (mut numbers, stride) = (
                bytemuck::pod_collect_to_vec::<u8, f32>(given.get(row)),
                list.shapes()[row][list.spec().ndim - 1],
            );
            match (are_boxes, stride) {
                _ if numbers.is_empty() => return Ok(numbers),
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
            Ok(numbers)
        })?;
        on.output(Shapes::clone(list.shapes()))?.fill(moved.into_iter().flatten())
    }
}
