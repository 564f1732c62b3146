//! `random_erasing`.

use forebay_core::{
    DType, Input, MemoryKind, Placement, Result, Rng, Role, Schema, Shapes, Spec, TensorList, TensorListMut,
};

use super::axes::image_axes;
use super::convert::copy;
use crate::kernels::effects::quantiles;
use crate::kernels::strided::{Strided, Sweep};
use crate::op::arg::{self, Args};
use crate::op::declare::{Declared, Number, Numbers, operator};
use crate::op::{Exec, SimpleOperator};

/// A rectangle of an image: its top and left, and its height and width.
pub(super) type Patch = ([usize; 2], [usize; 2]);

/// The shape and the strides of a patch, in a sample of `shape` that is stored as `whole`.
pub(super) fn patch_window(
    spec: &Spec,
    shape: &[usize],
    (corner, size): Patch,
    mut whole: Strided,
) -> (Vec<usize>, Strided) {
    let mut shape = shape.to_vec();
    for (at, axis) in image_axes(spec).into_iter().flatten().take(2).enumerate() {
        shape[axis] = size[at];
        whole.start += corner[at] as isize * whole.strides[axis];
    }
    (shape, whole)
}

/// Copies `list` to the operator's output, so that the caller can overwrite patches.
pub(super) fn copy_to_output(exec: &mut Exec<'_>, list: &TensorList) -> Result<TensorListMut> {
    let mut output = exec.output(Shapes::clone(list.shapes()))?;
    let sweeps = exec.each(|row| {
        Ok(Sweep::new(
            &list.shapes()[row],
            &[Strided::of(list, row)],
            &Strided::dense(exec.spec(), &list.shapes()[row]),
        ))
    })?;
    copy(exec, list, &sweeps, &mut output).map(|()| output)
}

operator! {
    /// Overwrites a random rectangle of an image, before or after it is normalized.
    #[python(by_hand)]
    RandomErasing = random_erasing() {
        /// The probability.
        p: Number = 0.5,
        /// The bounds of the rectangle's share of the area.
        scale: Numbers = [0.02, 0.33],
        /// The bounds of its height over its width.
        ratio: Numbers = [0.3, 3.3],
        /// The value, or that of each channel.
        value: Numbers = 0,
        /// Writes standard normal noise instead, into an image of floats.
        noise: bool = false,
    }
}

/// One sample's validated arguments.
struct Parameters {
    p: f64,
    scale: [f64; 2],
    ratio: [f64; 2],
    value: Vec<f64>,
}

impl RandomErasing {
    fn parameters(&self, args: Args<'_>) -> Result<Parameters, String> {
        Ok(Parameters {
            p: args.probability("p", &self.p)?,
            scale: args.bounds("scale", &self.scale, 0.0..=1.0, |scale| [scale; 2])?,
            ratio: args.bounds("ratio", &self.ratio, 1e-9..=f64::MAX, |ratio| [ratio; 2])?,
            value: args.numbers("value", &self.value)?,
        })
    }
}

/// Draws the patch to erase. As in torchvision, it is empty if none of ten tries is smaller than the image.
fn draw(Parameters { p, scale, ratio, .. }: &Parameters, image: [usize; 2], rng: &mut Rng) -> Patch {
    for _ in 0..if rng.coin_flip(*p) { 10 } else { 0 } {
        let area = (image[0] * image[1]) as f64 * rng.uniform(scale[0], scale[1]);
        let aspect = libm::exp(rng.uniform(libm::log(ratio[0]), libm::log(ratio[1])));
        let size = [area * aspect, area / aspect].map(|square| square.sqrt().round_ties_even() as usize);
        if size[0] < image[0] && size[1] < image[1] {
            return ([0, 1].map(|axis| rng.below((image[axis] - size[axis]) as u64 + 1) as usize), size);
        }
    }
    Patch::default()
}

impl SimpleOperator for RandomErasing {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        Schema::new(Placement::WithData, arg::roles([Role::Data], self.args()))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        image_axes(inputs[0]).and(arg::check(&inputs[1..], |args| self.parameters(args)))?;
        if self.noise && !inputs[0].dtype.is_float() {
            return Err("random values need an image of floats; erase after normalize".into());
        }
        Ok(inputs[0].clone())
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (images, arguments, context) =
            (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?, exec.context);
        let [down, across, channel] = image_axes(exec.spec()).map_err(forebay_core::Error::Graph)?;
        let (mut values, mut shapes, quantiles) = (Vec::<f32>::new(), Vec::new(), self.noise.then(quantiles));
        let windows = exec.each(|row| {
            let (parameters, shape, rng) = (
                self.parameters(Args { inputs: &arguments, row })?,
                &images.shapes()[row],
                &mut context.rng(row),
            );
            let patch = draw(&parameters, [shape[down], shape[across]], rng);
            let window = patch_window(exec.spec(), shape, patch, Strided::dense(exec.spec(), shape));
            if let Some(quantiles) = &quantiles {
                let indices = std::iter::repeat_with(|| rng.bits())
                    .flat_map(|bits| [0, 16, 32, 48].map(|shift| (bits >> shift) as usize % quantiles.len()));
                values.extend(
                    indices.take(window.0.iter().product()).map(|at| quantiles[at] as i32 as f32 / 4096.0),
                );
                shapes.push(window.0.clone());
            } else if [1, shape[channel]].contains(&parameters.value.len()) {
                values.extend(parameters.value.iter().map(|&value| value as f32));
                shapes.push(Vec::from_iter(
                    (0..shape.len()).map(|axis| if axis == channel { parameters.value.len() } else { 1 }),
                ));
            } else {
                return Err(format!(
                    "value has {} numbers, but the image has {} channel(s)",
                    parameters.value.len(),
                    shape[channel]
                ));
            }
            Ok(window)
        })?;

        let kind = if exec.stream.is_some() { MemoryKind::Pinned } else { MemoryKind::Pageable };
        let ndim = exec.spec().ndim;
        let mut values = TensorListMut::new(Spec::new(DType::F32, ndim), Shapes::new(ndim, shapes), |len| {
            context.memory().allocate(kind, len)
        })?
        .fill(values)?;
        if let Some(stream) = &mut exec.stream {
            values = values.copy_on(stream, MemoryKind::Device)?;
        }
        let mut output = copy_to_output(exec, images)?;
        let sweeps = windows
            .iter()
            .enumerate()
            .map(|(row, (shape, to))| Sweep::new(shape, &[Strided::of(&values, row)], to));
        copy(exec, &values, &Vec::from_iter(sweeps), &mut output)?;
        Ok(output.finish())
    }
}
