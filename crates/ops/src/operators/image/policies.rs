//! RandAugment, TrivialAugment and AutoAugment, with torchvision's operations and magnitudes.

use forebay_core::Rng;

use super::auto_augment_tables::{AutoAugmentPolicy, Operation};
use super::projections::{Motion, Sampling};
use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args};
use crate::op::declare::{Number, Numbers, operator};
use crate::pixels::Interpolation;
use crate::program::{Enhancement, ImageOp, Program, Unfit};

/// What RandAugment and TrivialAugment choose from.
const CHOICES: [Operation; 14] = {
    use Operation::*;
    [
        Identity,
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
        Rotate,
        Brightness,
        Saturation,
        Contrast,
        Sharpness,
        Posterize,
        Solarize,
        Autocontrast,
        Equalize,
    ]
};

/// The strongest form of each operation.
#[derive(Clone, Copy)]
struct Limits {
    shear: f64,
    /// The sum of a number of pixels and a share of the side.
    translate: (f64, f64),
    degrees: f64,
    factor: f64,
    dropped_bits: f64,
}

const USUAL: Limits =
    Limits { shear: 0.3, translate: (0.0, 150.0 / 331.0), degrees: 30.0, factor: 0.9, dropped_bits: 4.0 };
const WIDE: Limits =
    Limits { shear: 0.99, translate: (32.0, 0.0), degrees: 135.0, factor: 0.99, dropped_bits: 6.0 };

/// How a policy turns an operation and a magnitude, the index of one of `bins`, into work on an image.
#[derive(Clone, Copy)]
struct Magnitudes {
    limits: Limits,
    bins: u64,
    sampling: Sampling,
}

impl Magnitudes {
    /// Element `bin` of `torch.linspace(start, end, bins)`, which works in `f32` from the nearer end.
    fn between(&self, start: f64, end: f64, bin: u64) -> f64 {
        let (start, end) = (start as f32, end as f32);
        let step = (end - start) / (self.bins - 1) as f32;
        if bin < self.bins / 2 {
            step.mul_add(bin as f32, start)
        } else {
            step.mul_add(-((self.bins - 1 - bin) as f32), end)
        }
        .into()
    }

    /// Appends one operation, in a random direction if it has two.
    fn append(
        &self,
        operation: Operation,
        bin: u64,
        rng: &mut Rng,
        program: &mut Program,
    ) -> Result<(), Unfit> {
        let Limits { shear, translate, degrees, factor, dropped_bits } = self.limits;
        let size @ [height, width] = program.size();
        let sign = if rng.coin_flip(0.5) { -1.0 } else { 1.0 };
        let signed = |limit: f64| sign * self.between(0.0, limit, bin);
        let angle = || libm::atan(signed(shear)).to_degrees();
        let shift = |side: usize| signed(translate.0 + translate.1 * side as f64).trunc();
        let sheared =
            |shear| self.sampling.affine(size, Motion { shear, center: Some([0.0; 2]), ..Motion::NONE });
        let moved = |translate| self.sampling.affine(size, Motion { translate, ..Motion::NONE });
        let enhanced = |what| ImageOp::Enhance { what, factor: 1.0 + signed(factor) };
        program.push(match operation {
            Operation::Identity => return Ok(()),
            Operation::ShearX => sheared([angle(), 0.0]),
            Operation::ShearY => sheared([0.0, angle()]),
            Operation::TranslateX => moved([shift(width), 0.0]),
            Operation::TranslateY => moved([0.0, shift(height)]),
            Operation::Rotate => self.sampling.rotation(size, signed(degrees), None, false),
            Operation::Brightness => enhanced(Enhancement::Brightness),
            Operation::Saturation => enhanced(Enhancement::Color),
            Operation::Contrast => enhanced(Enhancement::Contrast),
            Operation::Sharpness => enhanced(Enhancement::Sharpness),
            Operation::Posterize => {
                let bins_per_bit = ((self.bins - 1) as f64 / dropped_bits) as f32;
                ImageOp::posterize((8.0 - bin as f32 / bins_per_bit).round_ties_even() as u32)
            }
            Operation::Solarize => ImageOp::solarize(255.0 * self.between(1.0, 0.0, bin)),
            Operation::Autocontrast => ImageOp::Autocontrast(Default::default()),
            Operation::Equalize => ImageOp::Equalize,
            Operation::Invert => ImageOp::solarize(0.0),
        })
    }

    /// Appends one of [`CHOICES`], drawn at random.
    fn append_any(&self, bin: u64, rng: &mut Rng, program: &mut Program) -> Result<(), Unfit> {
        self.append(CHOICES[rng.below(CHOICES.len() as u64) as usize], bin, rng, program)
    }
}

fn bins(args: Args<'_>, arg: &Arg) -> Result<u64, String> {
    Ok(args.integer("num_magnitude_bins", arg, 2..=1 << 20)? as u64)
}

operator! {
    /// RandAugment: applies a few random operations of one magnitude.
    #[python(key)]
    RandAugment = rand_augment() {
        /// How many operations are applied.
        num_ops: Number = 2,
        /// The magnitude, below the number of bins.
        magnitude: Number = 9,
        /// How many magnitudes there are.
        num_magnitude_bins: Number = 31,
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Numbers = 0,
    }
}

impl ImageOperator for RandAugment {
    const KIND: Kind = Kind::Policy;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let magnitudes = Magnitudes { limits: USUAL, bins: bins(args, &self.num_magnitude_bins)?, sampling };
        let count = args.integer("num_ops", &self.num_ops, 0..=100)?;
        let bin = args.integer("magnitude", &self.magnitude, 0..=magnitudes.bins as i64 - 1)? as u64;
        Ok((0..count).try_for_each(|_| magnitudes.append_any(bin, rng, program))?)
    }
}

operator! {
    /// TrivialAugment: applies one random operation, of a random magnitude from a wide range.
    #[python(key)]
    TrivialAugmentWide = trivial_augment_wide() {
        /// How many magnitudes there are.
        num_magnitude_bins: Number = 31,
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Numbers = 0,
    }
}

impl ImageOperator for TrivialAugmentWide {
    const KIND: Kind = Kind::Policy;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let magnitudes = Magnitudes { limits: WIDE, bins: bins(args, &self.num_magnitude_bins)?, sampling };
        Ok(magnitudes.append_any(rng.below(magnitudes.bins), rng, program)?)
    }
}

operator! {
    /// AutoAugment: applies a random pair of operations from a learned policy.
    #[python(key)]
    AutoAugment = auto_augment() {
        /// The dataset that the policy was learned on: ImageNet, CIFAR-10 or SVHN.
        policy: AutoAugmentPolicy = AutoAugmentPolicy::ImageNet,
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Numbers = 0,
    }
}

impl ImageOperator for AutoAugment {
    const KIND: Kind = Kind::Policy;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let (magnitudes, pairs) = (Magnitudes { limits: USUAL, bins: 10, sampling }, self.policy.pairs());
        for (operation, tenths, bin) in pairs[rng.below(pairs.len() as u64) as usize] {
            if rng.coin_flip(f64::from(tenths) / 10.0) {
                magnitudes.append(operation, bin.into(), rng, program)?;
            }
        }
        Ok(())
    }
}
