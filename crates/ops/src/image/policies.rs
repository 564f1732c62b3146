//! RandAugment, TrivialAugment and AutoAugment, with torchvision's operations and magnitudes.

use forebay_core::Rng;

use super::projections::{Motion, Sampling};
use super::{AutoAugmentPolicy, Canvas, Draw, Photometric};
use crate::Interpolation;
use crate::arg::{Arg, Args};
use crate::define::attributes;
use crate::effects::{Effect, Statistic, Warps};

#[derive(Clone, Copy)]
pub(super) enum Operation {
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
    Invert,
}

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
    /// Pixels, and a share of the side.
    translate: (f64, f64),
    degrees: f64,
    factor: f64,
    dropped_bits: f64,
}

const USUAL: Limits =
    Limits { shear: 0.3, translate: (0.0, 150.0 / 331.0), degrees: 30.0, factor: 0.9, dropped_bits: 4.0 };
const WIDE: Limits =
    Limits { shear: 0.99, translate: (32.0, 0.0), degrees: 135.0, factor: 0.99, dropped_bits: 6.0 };

#[derive(Clone, Copy)]
struct Space {
    limits: Limits,
    bins: u64,
    sampling: Sampling,
}

impl Space {
    /// As `torch.linspace`, which works in `f32` from the nearer end.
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

    fn effect(
        &self,
        operation: Operation,
        bin: u64,
        [height, width, _]: [usize; 3],
        rng: &mut Rng,
    ) -> Option<Effect> {
        let (Limits { shear, translate, degrees, factor, dropped_bits }, size) =
            (self.limits, [height, width]);
        let sign = if rng.coin_flip(0.5) { -1.0 } else { 1.0 };
        let signed = |limit: f64| sign * self.between(0.0, limit, bin);
        let (angle, shift) = (
            || libm::atan(signed(shear)).to_degrees(),
            |side: usize| signed(translate.0 + translate.1 * side as f64).trunc(),
        );
        let project = |projection| {
            let mut warps = Warps::new(size, None);
            warps.project(projection);
            warps.effects.pop()
        };
        let sheared = |shear| {
            project(self.sampling.affine(size, Motion { shear, center: Some([0.0; 2]), ..Motion::NONE }))
        };
        let moved = |translate| project(self.sampling.affine(size, Motion { translate, ..Motion::NONE }));
        match operation {
            Operation::Identity => None,
            Operation::ShearX => sheared([angle(), 0.0]),
            Operation::ShearY => sheared([0.0, angle()]),
            Operation::TranslateX => moved([shift(width), 0.0]),
            Operation::TranslateY => moved([0.0, shift(height)]),
            Operation::Rotate => project(self.sampling.rotation(size, signed(degrees), None, false).ok()?),
            Operation::Brightness => Some(Effect::brightness(1.0 + signed(factor))),
            Operation::Saturation => Some(Effect::saturation(1.0 + signed(factor))),
            Operation::Contrast => Some(Effect::contrast(1.0 + signed(factor))),
            Operation::Sharpness => Some(Effect::sharpness(1.0 + signed(factor))),
            Operation::Posterize => Some(Effect::posterize(
                (8.0 - bin as f32 / ((self.bins - 1) as f64 / dropped_bits) as f32).round_ties_even() as u32,
            )),
            Operation::Solarize => Some(Effect::solarize(255.0 * self.between(1.0, 0.0, bin))),
            Operation::Autocontrast => Some(Effect::Measured(Statistic::Autocontrast)),
            Operation::Equalize => Some(Effect::Measured(Statistic::Equalize)),
            Operation::Invert => Some(Effect::solarize(0.0)),
        }
    }

    fn any_effect(&self, bin: u64, shape: [usize; 3], rng: &mut Rng) -> Option<Effect> {
        self.effect(CHOICES[rng.below(CHOICES.len() as u64) as usize], bin, shape, rng)
    }
}

fn bins(args: Args<'_>, arg: &Arg) -> Result<u64, String> {
    Ok(args.integer("num_magnitude_bins", arg, 2..=1 << 20)? as u64)
}

attributes! {
    /// Applies a few random operations of one magnitude.
    RandAugment() {
        /// Sets how many; 2 by default.
        num_ops: Arg = 2,
        /// Sets the magnitude, below the number of bins; 9 by default.
        magnitude: Arg = 9,
        /// Sets how many magnitudes there are; 31 by default.
        num_magnitude_bins: Arg = 31,
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
}

impl Photometric for RandAugment {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.num_ops, &self.magnitude, &self.num_magnitude_bins, &self.fill]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill)?;
        let space = Space { limits: USUAL, bins: bins(args, &self.num_magnitude_bins)?, sampling };
        let count = args.integer("num_ops", &self.num_ops, 0..=100)?;
        let bin = args.integer("magnitude", &self.magnitude, 0..=space.bins as i64 - 1)? as u64;
        Ok(Box::new(move |shape, rng| {
            Ok((0..count).filter_map(|_| space.any_effect(bin, shape, rng)).collect())
        }))
    }

    fn is_policy(&self) -> bool {
        true
    }
}

attributes! {
    /// Applies one random operation, of a random magnitude from a wide range.
    TrivialAugmentWide() {
        /// Sets how many magnitudes there are; 31 by default.
        num_magnitude_bins: Arg = 31,
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
}

impl Photometric for TrivialAugmentWide {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.num_magnitude_bins, &self.fill]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill)?;
        let space = Space { limits: WIDE, bins: bins(args, &self.num_magnitude_bins)?, sampling };
        Ok(Box::new(move |shape, rng| {
            Ok(Vec::from_iter(space.any_effect(rng.below(space.bins), shape, rng)))
        }))
    }

    fn is_policy(&self) -> bool {
        true
    }
}

attributes! {
    /// Applies a random pair of operations from a learned policy.
    AutoAugment() {
        /// Sets the policy; ImageNet's by default.
        policy: AutoAugmentPolicy = AutoAugmentPolicy::ImageNet,
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
}

impl Photometric for AutoAugment {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.fill]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let space = Space {
            limits: USUAL,
            bins: 10,
            sampling: Sampling::read(args, self.interpolation, &self.fill)?,
        };
        let pairs = self.policy.pairs();
        Ok(Box::new(move |shape, rng| {
            let pair = pairs[rng.below(pairs.len() as u64) as usize];
            let effect = |(operation, tenths, bin): (Operation, u8, u8)| {
                rng.coin_flip(f64::from(tenths) / 10.0)
                    .then(|| space.effect(operation, bin.into(), shape, rng))?
            };
            Ok(pair.into_iter().filter_map(effect).collect())
        }))
    }

    fn is_policy(&self) -> bool {
        true
    }
}
