//! `random_erasing`.

use forebay_core::{
    DType, Input, MemoryKind, Placement, Result, Rng, Role, Schema, Shapes, Spec, TensorList, TensorListMut,
};

use super::convert::copy;
use super::{General, image_axes};
use crate::arg::{self, Arg, Args};
use crate::define::attributes;
use crate::effects::quantiles;
use crate::strided::{On, Strided, Sweep};

/// A rectangle of an image: its top and left, and its height and width.
pub(super) type Patch = ([usize; 2], [usize; 2]);

/// The shape of a patch of a sample, and its place in a sample that is stored as `whole`.
pub(super) fn window(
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

/// A copy of `list` as the operator's output, to be changed in places.
pub(super) fn copied(on: &mut On<'_>, list: &TensorList) -> Result<TensorListMut> {
    let mut output = on.output(Shapes::clone(list.shapes()))?;
    let sweeps = on.each(|row| {
        Ok(Sweep::new(
            &list.shapes()[row],
            &[Strided::of(list, row)],
            &Strided::dense(on.spec(), &list.shapes()[row]),
        ))
    })?;
    copy(on, list, &sweeps, &mut output).map(|()| output)
}

attributes! {
    /// Overwrites a random rectangle of an image, before or after it is normalized.
    RandomErasing() {
        /// Sets the probability; 0.5 by default.
        p: Arg = 0.5,
        /// Sets the bounds of the rectangle's share of the area; `[0.02, 0.33]` by default.
        scale: Arg = [0.02, 0.33],
        /// Sets the bounds of its height over its width; `[0.3, 3.3]` by default.
        ratio: Arg = [0.3, 3.3],
        /// Sets the value, or that of each channel; 0 by default.
        value: Arg = 0,
        /// Writes standard normal noise instead, into an image of floats.
        noise: bool = false,
    }
}

struct Bound {
    p: f64,
    scale: [f64; 2],
    ratio: [f64; 2],
    value: Vec<f64>,
}

impl RandomErasing {
    fn bind(&self, args: Args<'_>) -> Result<Bound, String> {
        Ok(Bound {
            p: args.probability("p", &self.p)?,
            scale: args.bounds("scale", &self.scale, 0.0..=1.0, |scale| [scale; 2])?,
            ratio: args.bounds("ratio", &self.ratio, 1e-9..=f64::MAX, |ratio| [ratio; 2])?,
            value: args.numbers("value", &self.value)?,
        })
    }
}

/// Ten tries for a rectangle that is smaller than the image.
fn draw(Bound { p, scale, ratio, .. }: &Bound, image: [usize; 2], rng: &mut Rng) -> Patch {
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

impl General for RandomErasing {
    fn name(&self) -> &'static str {
        "random_erasing"
    }

    fn schema(&self) -> Schema {
        Schema::new(
            Placement::WithData,
            arg::roles([Role::Data], [&self.p, &self.scale, &self.ratio, &self.value]),
        )
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        image_axes(inputs[0]).and(arg::check(&inputs[1..], |args| self.bind(args)))?;
        if self.noise && !inputs[0].dtype.is_float() {
            return Err("random values need an image of floats; erase after normalize".into());
        }
        Ok(inputs[0].clone())
    }

    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (images, arguments, context) =
            (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?, on.context);
        let [down, across, channel] = image_axes(on.spec()).map_err(forebay_core::Error::Graph)?;
        let (mut values, mut shapes, quantiles) = (Vec::<f32>::new(), Vec::new(), self.noise.then(quantiles));
        let windows = on.each(|row| {
            let (bound, shape, rng) =
                (self.bind(Args { inputs: &arguments, row })?, &images.shapes()[row], &mut context.rng(row));
            let patch = draw(&bound, [shape[down], shape[across]], rng);
            let window = window(on.spec(), shape, patch, Strided::dense(on.spec(), shape));
            if let Some(quantiles) = &quantiles {
                let indices = std::iter::repeat_with(|| rng.bits())
                    .flat_map(|bits| [0, 16, 32, 48].map(|shift| (bits >> shift) as usize % quantiles.len()));
                values.extend(
                    indices.take(window.0.iter().product()).map(|at| quantiles[at] as i32 as f32 / 4096.0),
                );
                shapes.push(window.0.clone());
            } else if [1, shape[channel]].contains(&bound.value.len()) {
                values.extend(bound.value.iter().map(|&value| value as f32));
                shapes.push(Vec::from_iter(
                    (0..3).map(|axis| if axis == channel { bound.value.len() } else { 1 }),
                ));
            } else {
                return Err(format!(
                    "value has {} numbers, but the image has {} channel(s)",
                    bound.value.len(),
                    shape[channel]
                ));
            }
            Ok(window)
        })?;

        let kind = if on.stream.is_some() { MemoryKind::Pinned } else { MemoryKind::Pageable };
        let mut values = TensorListMut::new(Spec::new(DType::F32, 3), Shapes::new(3, shapes), |len| {
            context.memory().allocate(kind, len)
        })?
        .fill(values)?;
        if let Some(stream) = &mut on.stream {
            values = values.copy_on(stream, MemoryKind::Device)?;
        }
        let mut output = copied(on, images)?;
        let sweeps = windows
            .iter()
            .enumerate()
            .map(|(row, (shape, to))| Sweep::new(shape, &[Strided::of(&values, row)], to));
        copy(on, &values, &Vec::from_iter(sweeps), &mut output)?;
        Ok(output.finish())
    }
}
