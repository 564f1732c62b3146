//! MixUp and CutMix. As in torchvision, a batch has one draw, and each sample mixes with the one before it.

use forebay_core::{
    Context, DType, Error, Input, Placement, Result, Rng, Role, Schema, Shapes, Spec, TensorList,
};
use serde::{Deserialize, Serialize};

use super::arithmetic::broadcast;
use super::axes::image_axes;
use super::convert::copy;
use super::erasing::{Patch, copy_to_output, patch_window};
use crate::kernels::elementwise::{Elementwise, Operand};
use crate::kernels::strided::{Function, Strided, Sweep};
use crate::op::declare::{Declared, operator};
use crate::op::{Exec, SimpleOperator};

operator! {
    /// Blends each image of floats with another of its batch. With labels, it blends those too.
    #[python(by_hand)]
    MixUp = mixup() {
        /// The parameter of the Beta distribution of the share.
        alpha: f64 = 1.0,
        /// The number of classes, which labels that are integers need.
        num_classes: Option<u32> = None::<u32>,
    }
}

operator! {
    /// Pastes a rectangle of another image of its batch into each. With labels, it blends those.
    #[python(by_hand)]
    CutMix = cutmix() {
        /// The parameter of the Beta distribution of the share.
        alpha: f64 = 1.0,
        /// The number of classes, which labels that are integers need.
        num_classes: Option<u32> = None::<u32>,
    }
}

/// The attributes of a `MixUp` or a `CutMix`, from which the images and the labels make the same draw.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mix {
    cut: bool,
    alpha: f64,
    num_classes: Option<u32>,
}

/// `MixUp` or `CutMix`, which differ only in how they combine two images.
pub(crate) trait Mixing: Declared + Send + Sync + 'static {
    fn mix(&self) -> Mix;
    fn combine(&self, exec: &mut Exec<'_>, images: &TensorList) -> Result<TensorList>;
}

impl<T: Mixing> SimpleOperator for T {
    const NAMES: &[&str] = &[T::NAME];

    fn schema(&self) -> Schema {
        Schema::new(Placement::WithData, [Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        self.mix().check_images(inputs[0]).map(|()| inputs[0].clone())
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        self.combine(exec, inputs[0].samples()?)
    }
}

/// The logarithm of a draw from the Gamma distribution, by Marsaglia and Tsang's method.
fn draw_log_gamma(shape: f64, rng: &mut Rng) -> f64 {
    let d = shape + 1.0 - 1.0 / 3.0;
    loop {
        let x = rng.normal();
        let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
        if v > 0.0 && libm::log(1.0 - rng.unit()) < 0.5 * x * x + d * (1.0 - v + libm::log(v)) {
            return libm::log(d * v) + libm::log(1.0 - rng.unit()) / shape;
        }
    }
}

/// The one draw of a batch.
struct BatchDraw {
    /// The share that a sample keeps of itself.
    kept: f64,
    /// The rectangle that CutMix pastes.
    patch: Patch,
    /// The row that each sample is mixed with. An invalid sample is mixed with itself, and into no other.
    partners: Vec<usize>,
}

impl Mix {
    fn check_images(&self, images: &Spec) -> Result<(), String> {
        if !(1e-6..=1e6).contains(&self.alpha) {
            return Err(format!("alpha must be from 0.000001 to 1000000, not {}", self.alpha));
        }
        if !self.cut && !images.dtype.is_float() {
            return Err(format!("it takes images of floats, not {images}; normalize them first"));
        }
        if self.cut { image_axes(images).map(drop) } else { Ok(()) }
    }

    /// Draws the share from a Beta distribution, and for CutMix the patch. `axes` are the images' height and
    /// width.
    fn draw(&self, context: &Context<'_>, shapes: &Shapes, axes: [usize; 2]) -> Result<BatchDraw> {
        if let Some(row) = shapes.first_different() {
            return Err(Error::Graph(format!(
                "it mixes images of one shape, but there are {:?} and {:?}; resize them first",
                &shapes[0], &shapes[row]
            )));
        }
        let valid = Vec::from_iter((0..context.rows()).filter(|&row| context.samples()[row].valid));
        let mut partners = Vec::from_iter(0..context.rows());
        valid.iter().zip(valid.iter().cycle().skip(1)).for_each(|(&before, &row)| partners[row] = before);
        let rng = &mut context.rng(valid.first().copied().unwrap_or(0));
        let kept = 1.0 / (1.0 + libm::exp(draw_log_gamma(self.alpha, rng) - draw_log_gamma(self.alpha, rng)));
        if !self.cut || shapes.volume(0) == 0 {
            return Ok(BatchDraw { kept, patch: Patch::default(), partners });
        }
        let sides = axes.map(|axis| shapes[0][axis]);
        let spans = sides.map(|side| {
            let (middle, half) =
                (rng.below(side as u64) as usize, (0.5 * (1.0 - kept).sqrt() * side as f64) as usize);
            middle.saturating_sub(half)..side.min(middle + half)
        });
        let patch @ (_, size) = (spans.clone().map(|span| span.start), spans.map(|span| span.len()));
        Ok(BatchDraw {
            kept: 1.0 - (size[0] * size[1]) as f64 / (sides[0] * sides[1]) as f64,
            patch,
            partners,
        })
    }
}

impl Mixing for MixUp {
    fn mix(&self) -> Mix {
        Mix { cut: false, alpha: self.alpha, num_classes: self.num_classes }
    }

    fn combine(&self, exec: &mut Exec<'_>, images: &TensorList) -> Result<TensorList> {
        let common = exec.spec().dtype;
        let BatchDraw { kept, partners, .. } = self.mix().draw(exec.context, images.shapes(), [0; 2])?;
        let others = images.select(&partners);
        let operands = &[Operand::Scaled(&others, 1.0 - kept), Operand::Scaled(images, kept)];
        broadcast(exec, &Elementwise { function: Function::Add, operands, common })
    }
}

fn height_and_width_axes(images: &Spec) -> Result<[usize; 2]> {
    image_axes(images).map(|[down, across, _]| [down, across]).map_err(Error::Graph)
}

impl Mixing for CutMix {
    fn mix(&self) -> Mix {
        Mix { cut: true, alpha: self.alpha, num_classes: self.num_classes }
    }

    fn combine(&self, exec: &mut Exec<'_>, images: &TensorList) -> Result<TensorList> {
        let spec = exec.spec().clone();
        let BatchDraw { patch, partners, .. } =
            self.mix().draw(exec.context, images.shapes(), height_and_width_axes(&spec)?)?;
        let (mut output, others, shape) =
            (copy_to_output(exec, images)?, images.select(&partners), &images.shapes()[0]);
        let sweeps = exec.each(|row| {
            let ((size, from), (_, to)) = (
                patch_window(&spec, shape, patch, Strided::of(&others, row)),
                patch_window(&spec, shape, patch, Strided::dense(&spec, shape)),
            );
            Ok(Sweep::new(&size, &[from], &to))
        })?;
        copy(exec, &others, &sweeps, &mut output)?;
        Ok(output.finish())
    }
}

/// Mixes the labels of a `MixUp` or a `CutMix`. Its inputs are the labels and the images.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MixLabels {
    mix: Mix,
    /// The axes of the images' height and width.
    axes: [usize; 2],
}

impl Mix {
    pub(crate) fn labels(self, images: &Spec) -> MixLabels {
        MixLabels { mix: self, axes: height_and_width_axes(images).unwrap_or_default() }
    }
}

impl SimpleOperator for MixLabels {
    const NAMES: &[&str] = &["mix_labels"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [Role::Data, Role::Metadata])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        self.mix.check_images(inputs[1])?;
        match (inputs[0].ndim, self.mix.num_classes) {
            _ if self.mix.cut && self.axes != height_and_width_axes(inputs[1]).unwrap_or_default() => {
                Err("its axes are not those of the images".into())
            }
            _ if !inputs[0].is_numeric() => Err(format!("labels must be numbers, not {}", inputs[0])),
            (0, None | Some(0)) => Err("labels that are class numbers need num_classes".into()),
            (0, _) if !inputs[0].dtype.is_float() => Ok(Spec::new(DType::F32, 1)),
            (1, _) => Ok(Spec::new(DType::F32, 1)),
            _ => Err(format!(
                "a label must be a class number, or a vector with a share for each class, not {}",
                inputs[0]
            )),
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, BatchDraw { kept, partners, .. }) =
            (inputs[0].samples()?, self.mix.draw(exec.context, inputs[1].shapes(), self.axes)?);
        let (labels, is_number) = (list.host()?, list.spec().ndim == 0);
        let classes =
            self.mix.num_classes.map_or_else(|| list.shapes().volume(0), |classes| classes as usize);
        let mut output = exec.output(Shapes::uniform(list.len(), &[classes]))?;
        let shares: &mut [f32] = bytemuck::cast_slice_mut(output.buffer_mut().bytes_mut()?);
        shares.fill(0.0);
        exec.each(|row| match labels.numbers(row).next() {
            Some(class) if is_number && !(0.0..classes as f64).contains(&class) => {
                Err(format!("the class {class} is not from 0 to {}", classes - 1))
            }
            _ if !is_number && labels.numbers(row).len() != classes => {
                Err(format!("the label does not have {classes} shares"))
            }
            _ => Ok(()),
        })?;
        for (row, shares) in shares.chunks_exact_mut(classes.max(1)).enumerate() {
            for (from, weight) in [(partners[row], (1.0 - kept) as f32), (row, kept as f32)] {
                for (at, value) in labels.numbers(from).enumerate() {
                    let (at, share) = if is_number { (value as usize, 1.0) } else { (at, value as f32) };
                    shares[at] += share * weight;
                }
            }
        }
        Ok(output.finish())
    }
}
