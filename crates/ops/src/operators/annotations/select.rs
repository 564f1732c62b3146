//! Operators that choose among boxes.

use forebay_core::{
    DType, HostSamples, Input, Pixels, Placement, Result, Rng, Role, Schema, Shapes, Spec, TensorList,
};
use serde::{Deserialize, Serialize};

use crate::kernels::resample::OutputFormat;
use crate::op::arg::{self, Arg, Args};
use crate::op::declare::{Declared, Number, Numbers, operator};
use crate::op::{Exec, SimpleOperator};
use crate::pixels::frames_and_shape;
use crate::program::{self, Program, Task, TaskSource};

/// The overlaps that are tried before an image is left whole. torchvision would try for ever.
const MAX_ROUNDS: usize = 100;

fn check_boxes(spec: &Spec) -> Result<(), String> {
    let boxes = Spec::new(DType::F32, 2).with_layout(Spec::BOXES);
    if boxes.accepts(spec) { Ok(()) } else { Err(format!("it takes boxes, which are {boxes}, not {spec}")) }
}

fn boxes_of(list: &TensorList, samples: &HostSamples<'_>, row: usize) -> Result<Vec<[f32; 4]>, String> {
    match list.shapes()[row] {
        [0, _] | [_, 4] => Ok(bytemuck::pod_collect_to_vec(samples.get(row))),
        ref shape => Err(format!("a box has 4 numbers, but the shape is {shape:?}")),
    }
}

/// A window is a top, a left, a height and a width.
fn has_centre_in([left, top, right, bottom]: [f32; 4], window: [f32; 4]) -> bool {
    let is_within =
        |centre: f32, axis: usize| window[axis] < centre && centre < window[axis] + window[axis + 2];
    is_within(0.5 * (top + bottom), 0) && is_within(0.5 * (left + right), 1)
}

fn overlap([left, top, right, bottom]: [f32; 4], [y, x, height, width]: [f32; 4]) -> f32 {
    let common =
        (right.min(x + width) - left.max(x)).max(0.0) * (bottom.min(y + height) - top.max(y)).max(0.0);
    common / ((right - left) * (bottom - top) + height * width - common)
}

operator! {
    /// SSD's crop, which keeps a random overlap with some box. Boxes whose centres it cuts off become
    /// empty, for [`SanitizeBoundingBoxes`] to drop. It is applied to an image together with its boxes.
    #[python(by_hand)]
    RandomIouCrop = random_iou_crop() {
        /// The bounds of each side's share.
        scale: Numbers = [0.3, 1.0],
        /// The bounds of the width over the height.
        ratio: Numbers = [0.5, 2.0],
        /// The least overlaps to choose from, of which 1 leaves the image whole.
        sampler_options: Numbers = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0],
        /// The windows that are tried for each overlap.
        trials: Number = 40,
    }
}

impl RandomIouCrop {
    fn draw(
        &self,
        args: Args<'_>,
        image: [usize; 2],
        boxes: &[[f32; 4]],
        rng: &mut Rng,
    ) -> Result<Option<[f32; 4]>, String> {
        let scale = args.bounds("scale", &self.scale, 0.0..=1.0, |scale| [scale; 2])?;
        let ratio = args.bounds("ratio", &self.ratio, 0.0..=f64::MAX, |ratio| [ratio; 2])?;
        let (options, trials) = (
            args.numbers("sampler_options", &self.sampler_options)?,
            args.integer("trials", &self.trials, 1..=10_000)?,
        );
        if options.is_empty() {
            return Err("sampler_options is empty".into());
        }
        for _ in 0..if boxes.is_empty() { 0 } else { MAX_ROUNDS } {
            let least = options[rng.below(options.len() as u64) as usize];
            if least >= 1.0 {
                break;
            }
            for _ in 0..trials {
                let size = image.map(|side| (side as f64 * rng.uniform(scale[0], scale[1])).trunc());
                let corner = [0, 1].map(|axis| ((image[axis] as f64 - size[axis]) * rng.unit()).trunc());
                let window = [corner[0], corner[1], size[0], size[1]].map(|value| value as f32);
                let is_enough = |&each: &[f32; 4]| {
                    has_centre_in(each, window) && f64::from(overlap(each, window)) >= least
                };
                if (ratio[0]..=ratio[1]).contains(&(size[1] / size[0])) && boxes.iter().any(is_enough) {
                    return Ok(Some(window));
                }
            }
        }
        Ok(None)
    }
}

/// As a node, it takes the boxes and the image, and gives the window and then 1 if it crops.
impl SimpleOperator for RandomIouCrop {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, arg::roles([Role::Data, Role::Metadata], self.args()))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        check_boxes(inputs[0])
            .and(arg::check(&inputs[2..], |args| self.draw(args, [1; 2], &[], &mut Rng::new(0, 0, 0, 0))))?;
        if inputs[1].is_image_or_clip() {
            Ok(Spec::new(DType::F32, 1))
        } else {
            Err(format!("it takes a uint8 HWC image, not {}", inputs[1]))
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments) = (inputs[0].samples()?, arg::read_inputs(&inputs[2..])?);
        let samples = list.host()?;
        let windows = exec.each(|row| {
            let (image, boxes) = (
                [0, 1].map(|axis| frames_and_shape(&inputs[1].shapes()[row]).1[axis]),
                boxes_of(list, &samples, row)?,
            );
            Ok(
                match self.draw(
                    Args { inputs: &arguments, row },
                    image,
                    &boxes,
                    &mut exec.context.rng(row),
                )? {
                    Some([top, left, height, width]) => [top, left, height, width, 1.0],
                    None => [0.0, 0.0, image[0] as f32, image[1] as f32, 0.0],
                },
            )
        })?;
        exec.output(Shapes::uniform(list.len(), &[5]))?.fill(windows.into_iter().flatten())
    }
}

/// Empties the boxes whose centres are outside what [`RandomIouCrop`] gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeepBoxes {}

impl SimpleOperator for KeepBoxes {
    const NAMES: &[&str] = &["keep_boxes"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [Role::Data, Role::Argument])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        check_boxes(inputs[0]).and(arg::check_inputs(&inputs[1..])).map(|()| inputs[0].clone())
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments) = (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?);
        let samples = list.host()?;
        let kept = exec.each(|row| {
            let [window @ .., crops] = Args { inputs: &arguments, row }
                .exactly::<5>("the window", &Arg::input(0))?
                .map(|value| value as f32);
            let keep = move |each| if crops == 0.0 || has_centre_in(each, window) { each } else { [0.0; 4] };
            Ok(boxes_of(list, &samples, row)?.into_iter().flat_map(keep))
        })?;
        exec.output(Shapes::clone(list.shapes()))?.fill(kept.into_iter().flatten())
    }
}

operator! {
    /// Drops the boxes that are too small or reach outside their image, with their labels, masks and
    /// keypoints. It is applied to those together, and leaves images, semantic masks and scalars as they are.
    #[python(by_hand)]
    SanitizeBoundingBoxes = sanitize_bounding_boxes() {
        /// The least width and height.
        min_size: Number = 1,
        /// The least area.
        min_area: Number = 1,
    }
}

impl SanitizeBoundingBoxes {
    fn bind(&self, args: Args<'_>) -> Result<[f32; 2], String> {
        Ok([
            args.within("min_size", &self.min_size, 0.0..=f64::MAX)? as f32,
            args.within("min_area", &self.min_area, 0.0..=f64::MAX)? as f32,
        ])
    }
}

/// As a node, it takes the boxes and an HWC image, or the boxes again, and tells which to keep.
impl SimpleOperator for SanitizeBoundingBoxes {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, arg::roles([Role::Data, Role::Metadata], self.args()))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        check_boxes(inputs[0]).and(arg::check(&inputs[2..], |args| self.bind(args)))?;
        if inputs[1].is("CHW") || inputs[1].is("TCHW") {
            Err("it goes before normalize".into())
        } else {
            Ok(Spec::new(DType::Bool, 1))
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments) = (inputs[0].samples()?, arg::read_inputs(&inputs[2..])?);
        let samples = list.host()?;
        let kept = exec.each(|row| {
            let [size, area] = self.bind(Args { inputs: &arguments, row })?;
            let [height, width] = if let [.., height, width, _] = inputs[1].shapes()[row] {
                [height as f32, width as f32]
            } else {
                [f32::MAX; 2]
            };
            let keep = |[left, top, right, bottom]: [f32; 4]| {
                let is_inside = left >= 0.0 && top >= 0.0 && right <= width && bottom <= height;
                u8::from(
                    is_inside
                        && right - left >= size
                        && bottom - top >= size
                        && (right - left) * (bottom - top) >= area,
                )
            };
            Ok(Vec::from_iter(boxes_of(list, &samples, row)?.into_iter().map(keep)))
        })?;
        exec.output(Shapes::new(1, kept.iter().map(|kept| [kept.len()])))?.fill(kept.into_iter().flatten())
    }
}

/// Keeps the rows of its first input for which its second is true. Masks stay where they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Take {
    pub(super) masks: bool,
}

impl SimpleOperator for Take {
    const NAMES: &[&str] = &["take"];

    fn schema(&self) -> Schema {
        Schema::new(
            if self.masks { Placement::WithData } else { Placement::Host },
            [Role::Data, Role::Argument],
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let spec = inputs[0];
        if !spec.is_numeric()
            || spec.ndim == 0
            || spec.channels_last
            || !Spec::new(DType::Bool, 1).accepts(inputs[1])
        {
            return Err(format!("it takes rows and a bool for each, not {spec} and {}", inputs[1]));
        }
        Ok(if spec.ndim == 1 { spec.clone().with_layout(Spec::LABELS) } else { spec.clone() })
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, keep, mut tasks) = (inputs[0].samples()?, inputs[1].samples()?.host()?, Vec::new());
        let shapes = exec.each(|row| {
            let (mut shape, keep) = (list.shapes()[row].to_vec(), keep.get(row));
            if shape[0] != keep.len() {
                return Err(format!(
                    "there are {} boxes, but a value that goes with them has the shape {shape:?}",
                    keep.len()
                ));
            }
            // Each kept row is copied as an image of one row of bytes, by a program that does nothing.
            let len = shape[1..].iter().product::<usize>() * list.spec().dtype.size();
            let kept = (0..keep.len()).filter(|&at| keep[at] != 0);
            shape[0] = kept.clone().count();
            let copy = Program::new([1, len, 1], Pixels::Levels);
            tasks.extend(
                kept.filter(|_| len > 0)
                    .map(|at| Task::new(row, TaskSource::Pixels { start: at * len }, &copy, None)),
            );
            Ok(shape)
        })?;
        let shapes = exec.within_limit(Shapes::new(exec.spec().ndim, shapes))?;
        program::run(exec, list, &tasks, OutputFormat::LEVELS, shapes)
    }
}
