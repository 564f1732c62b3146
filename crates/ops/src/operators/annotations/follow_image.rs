//! The nodes that move an annotation as a geometric step moves its image.

use std::sync::Arc;

use forebay_core::{
    DType, Error, Input, Operator, Pixels, Placement, Result, Role, Schema, Shapes, Spec, TensorList,
};
use serde::{Deserialize, Serialize};

use super::annotate::expected;
use super::pairs::{self, Pairs};
use super::points::Points;
use crate::kernels::resample::OutputFormat;
use crate::op::arg::{self, Args};
use crate::op::{Exec, SimpleOperator};
use crate::operators::image::{FusedSteps, ImageStep};
use crate::pixels::frames_and_shape;
use crate::program::{self, Program, Task, TaskSource};

fn misfit(masks: &[usize], image: &[usize]) -> String {
    format!("the masks have {masks:?} pixels, but their image has {image:?} (height, width)")
}

/// Passes on an image if it is as large as its second input, so that one draw fits both.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SameSize {}

impl SimpleOperator for SameSize {
    const NAMES: &[&str] = &["same_size"];

    fn schema(&self) -> Schema {
        Schema::view([Role::Data, Role::Metadata])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let other = inputs.iter().find(|spec| !spec.is_image_or_clip());
        other.map_or_else(
            || Ok(inputs[0].clone()),
            |spec| Err(format!("it takes uint8 HWC images, not {spec}")),
        )
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let is_mask = exec.spec().pixels == Pixels::Indices;
        exec.each(|row| {
            match [0, 1]
                .map(|at| frames_and_shape(&inputs[at].shapes()[row]).1)
                .map(|[height, width, _]| [height, width])
            {
                [own, other] if own == other => Ok(()),
                [own, other] if is_mask => Err(misfit(&own, &other)),
                [own, other] => Err(format!(
                    "one draw cannot fit images of {other:?} and {own:?} pixels; resize one first"
                )),
            }
        })?;
        inputs[0].samples().cloned()
    }
}

/// A geometric step on an annotation. Its inputs are the annotation, the image before the step, the step's
/// arguments, and for keypoints perhaps the table of their pairs.
#[derive(Clone, Serialize)]
#[serde(into = "Stored")]
pub(crate) struct FollowImage {
    step: ImageStep,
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

impl From<FollowImage> for Stored {
    fn from(FollowImage { step, layout, pairs }: FollowImage) -> Self {
        Self { op: step.name.into(), attributes: step.attributes(), layout, pairs }
    }
}

impl FollowImage {
    pub(super) fn new(step: &ImageStep, spec: &Spec, pairs: Option<Pairs>) -> Result<Self> {
        if !step.kind.is_geometry() {
            return Err(Error::Graph(format!("{} is not geometric", step.name)));
        }
        Ok(Self { step: step.clone(), layout: spec.layout.clone().unwrap_or_default(), pairs })
    }

    /// Reads the stored form, which holds the step's name and attributes. `build` makes an operator of those.
    pub(crate) fn from_attributes(
        attributes: &str,
        build: fn(&str, &str) -> Result<Arc<dyn Operator>>,
    ) -> serde_json::Result<Self> {
        let Stored { op, attributes, layout, pairs } = serde_json::from_str(attributes)?;
        let node = build(&op, &attributes.to_string()).and_then(|operator| {
            let step = FusedSteps::only_step(&*operator)
                .ok_or_else(|| Error::Graph(format!("{op} is not geometric")))?;
            Self::new(step, &expected(&layout).map_err(Error::Graph)?, pairs)
        });
        node.map_err(serde::de::Error::custom)
    }

    /// The number of inputs after the step's arguments.
    fn tables(&self) -> usize {
        self.pairs.as_ref().is_some_and(Pairs::has_table).into()
    }
}

impl SimpleOperator for FollowImage {
    const NAMES: &[&str] = &["along"];

    fn schema(&self) -> Schema {
        let placement = if self.layout == Spec::MASKS { Placement::PreferGpu } else { Placement::Host };
        Schema::new(
            placement,
            [Role::Data, Role::Metadata]
                .into_iter()
                .chain(vec![Role::Argument; self.step.arguments + self.tables()]),
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let spec = expected(&self.layout)?;
        let (arguments, table) = inputs[2..].split_at(self.step.arguments);
        arg::check_inputs(arguments)?;
        match (&self.pairs, table) {
            (Some(_), _) if !spec.is(Spec::KEYPOINTS) => return Err("only keypoints have pairs".into()),
            (Some(Pairs::Listed(pairs)), _) => pairs::check(pairs)?,
            (_, [table]) if !Spec::new(DType::I64, 2).accepts(table) => {
                return Err(format!("keypoint_pairs must be int64 with 2 axes, not {table}"));
            }
            _ => {}
        }
        if spec.accepts(inputs[0]) && inputs[1].is_image_or_clip() {
            Ok(spec)
        } else {
            Err(format!("it takes {spec} with an image, not {}", inputs[0]))
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (arguments, table) = inputs[2..].split_at(self.step.arguments);
        let (list, arguments, context) = (inputs[0].samples()?, arg::read_inputs(arguments)?, exec.context);
        // The image's node has the same key, size and arguments, so it draws these very programs.
        let programs = exec.each(|row| {
            let (_, shape) = frames_and_shape(&inputs[1].shapes()[row]);
            if shape.contains(&0) {
                return Err(format!("the image has the shape {shape:?}, which is empty"));
            }
            let mut program = Program::new(shape, Pixels::Levels);
            self.step.append(Args { inputs: &arguments, row }, &mut context.rng(row), &mut program)?;
            Ok(program)
        })?;
        if self.layout == Spec::MASKS {
            self.move_masks(exec, list, &programs)
        } else {
            self.move_points(exec, list, &programs, table.first())
        }
    }
}

impl FollowImage {
    fn move_masks(&self, exec: &mut Exec<'_>, list: &TensorList, programs: &[Program]) -> Result<TensorList> {
        let (fill, mut tasks) = (self.step.mask_fill(), Vec::new());
        let shapes = exec.each(|row| {
            let (shape, program) = (&list.shapes()[row], programs[row].for_masks(fill));
            if shape[0] > 0 && shape[1..] != program.source_size() {
                return Err(misfit(&shape[1..], &program.source_size()));
            }
            let first = Task::new(row, TaskSource::Pixels { start: 0 }, &program, None);
            tasks.extend((0..shape[0]).map(|mask| first.on_frame(mask)));
            let [height, width] = program.size();
            Ok([shape[0], height, width])
        })?;
        let shapes = exec.within_limit(Shapes::new(3, shapes))?;
        program::run(exec, list, &tasks, OutputFormat::LEVELS, shapes)
    }

    fn move_points(
        &self,
        exec: &Exec<'_>,
        list: &TensorList,
        programs: &[Program],
        table: Option<&Input>,
    ) -> Result<TensorList> {
        let (given, are_boxes) = (list.host()?, self.layout == Spec::BOXES);
        let mut moved = exec.each(|row| {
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
            let mut points = Points::new(programs[row].source_size(), &numbers, stride, are_boxes);
            programs[row].ops().iter().try_for_each(|op| points.follow(op))?;
            points.write(&mut numbers, stride);
            Ok((numbers, points.is_mirrored))
        })?;
        if let Some(pairs) = &self.pairs {
            let rows = table.map(|table| table.samples()?.host()).transpose()?;
            for (row, (numbers, _)) in
                moved.iter_mut().enumerate().filter(|(_, (_, is_mirrored))| *is_mirrored)
            {
                let partners =
                    rows.as_ref().map_or(Vec::new(), |rows| bytemuck::pod_collect_to_vec(rows.get(row)));
                let columns = table.map_or(0, |table| table.shapes()[row][1]);
                // This is the graph's error, not the sample's: replacing samples would silently drop a whole category.
                pairs.swap(numbers, &list.shapes()[row], (&partners, columns)).map_err(Error::Graph)?;
            }
        }
        exec.output(Shapes::clone(list.shapes()))?.fill(moved.into_iter().flat_map(|(numbers, _)| numbers))
    }
}
