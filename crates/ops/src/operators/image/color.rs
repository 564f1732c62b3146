//! Changes of color, with the results of torchvision on Pillow.

use std::ops::RangeInclusive;

use forebay_core::Rng;

use super::step::{ImageOperator, Kind, Refusal, sometimes};
use crate::op::arg::Args;
use crate::op::declare::{Number, Numbers, operator};
use crate::pixels::Mode;
use crate::program::{Enhancement, ImageOp, Program};

const FACTORS: RangeInclusive<f64> = 0.0..=f64::MAX;
/// Shares of the circle of hues.
const TURNS: RangeInclusive<f64> = -0.5..=0.5;

fn turn_hue(turn: f64) -> ImageOp {
    // A turn backwards wraps around, as in torchvision.
    ImageOp::Hue((turn * 255.0) as i32 as u8)
}

operator! {
    /// Blends with black: 0 is black, and 1 changes nothing.
    #[python(key)]
    AdjustBrightness = adjust_brightness(brightness_factor: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for AdjustBrightness {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let factor = args.within("brightness_factor", &self.brightness_factor, FACTORS)?;
        let op = ImageOp::Enhance { what: Enhancement::Brightness, factor };
        sometimes(args.probability("p", &self.p)?, op, rng, program)
    }
}

operator! {
    /// Blends with the mean gray: 0 is that gray, and 1 changes nothing.
    #[python(key)]
    AdjustContrast = adjust_contrast(contrast_factor: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for AdjustContrast {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let factor = args.within("contrast_factor", &self.contrast_factor, FACTORS)?;
        let op = ImageOp::Enhance { what: Enhancement::Contrast, factor };
        sometimes(args.probability("p", &self.p)?, op, rng, program)
    }

    fn needs_histogram(&self) -> bool {
        true
    }
}

operator! {
    /// Blends with the image in gray: 0 is that image, and 1 changes nothing.
    #[python(key)]
    AdjustSaturation = adjust_saturation(saturation_factor: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for AdjustSaturation {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let factor = args.within("saturation_factor", &self.saturation_factor, FACTORS)?;
        let op = ImageOp::Enhance { what: Enhancement::Color, factor };
        sometimes(args.probability("p", &self.p)?, op, rng, program)
    }
}

operator! {
    /// Blends with a smoothed image: 0 is that image, 1 changes nothing, and 2 sharpens.
    #[python(key)]
    AdjustSharpness = adjust_sharpness(sharpness_factor: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for AdjustSharpness {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let factor = args.within("sharpness_factor", &self.sharpness_factor, FACTORS)?;
        let op = ImageOp::Enhance { what: Enhancement::Sharpness, factor };
        sometimes(args.probability("p", &self.p)?, op, rng, program)
    }
}

operator! {
    /// Turns the hue by a share of the circle, from -0.5 to 0.5.
    #[python(key)]
    AdjustHue = adjust_hue(hue_factor: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for AdjustHue {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let turn = args.within("hue_factor", &self.hue_factor, TURNS)?;
        sometimes(args.probability("p", &self.p)?, turn_hue(turn), rng, program)
    }
}

operator! {
    /// Keeps this many of each level's high bits.
    #[python(key)]
    Posterize = posterize(bits: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for Posterize {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let bits = args.integer("bits", &self.bits, 0..=8)?;
        sometimes(args.probability("p", &self.p)?, ImageOp::posterize(bits as u32), rng, program)
    }
}

operator! {
    /// Inverts the levels from `threshold` up.
    #[python(key)]
    Solarize = solarize(threshold: Number) {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for Solarize {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let [threshold] = args.exactly("threshold", &self.threshold)?;
        sometimes(args.probability("p", &self.p)?, ImageOp::solarize(threshold), rng, program)
    }
}

operator! {
    /// Inverts all levels.
    #[python(key)]
    Invert = invert() {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for Invert {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::solarize(0.0), rng, program)
    }
}

operator! {
    /// Stretches each channel to the full range.
    #[python(key)]
    Autocontrast = autocontrast() {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for Autocontrast {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::Autocontrast(Default::default()), rng, program)
    }

    fn needs_histogram(&self) -> bool {
        true
    }
}

operator! {
    /// Flattens each channel's histogram.
    #[python(key)]
    Equalize = equalize() {
        /// The probability that a sample is changed.
        #[python(keyword)]
        p: Number = 1.0,
    }
}

impl ImageOperator for Equalize {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::Equalize, rng, program)
    }

    fn needs_histogram(&self) -> bool {
        true
    }
}

operator! {
    /// Makes the image gray.
    Grayscale = grayscale() {
        /// The channels of the result, 1 or 3.
        num_output_channels: Number = 1,
    }
}

impl ImageOperator for Grayscale {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        match args.exactly("num_output_channels", &self.num_output_channels)? {
            [1.0] => program.push(ImageOp::Convert(Mode::L))?,
            [3.0] => program.push(ImageOp::Gray).and_then(|()| program.push(ImageOp::Convert(Mode::Rgb)))?,
            [channels] => return Err(format!("num_output_channels must be 1 or 3, not {channels}").into()),
        }
        Ok(())
    }
}

operator! {
    /// Makes the image gray at random. It keeps its channels.
    #[python(key)]
    RandomGrayscale = random_grayscale() {
        /// The probability that a sample is made gray.
        p: Number = 0.1,
    }
}

impl ImageOperator for RandomGrayscale {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::Gray, rng, program)
    }
}

operator! {
    /// Changes brightness, contrast, saturation and hue at random, in a random order.
    ///
    /// Each takes `(low, high)`, or one number for how far it may stray either way.
    #[python(key)]
    ColorJitter = color_jitter() {
        /// The factor of brightness.
        #[python(none)]
        brightness: Numbers = 0,
        /// The factor of contrast.
        #[python(none)]
        contrast: Numbers = 0,
        /// The factor of saturation.
        #[python(none)]
        saturation: Numbers = 0,
        /// The turn of the hue, at most 0.5.
        #[python(none)]
        hue: Numbers = 0,
    }
}

impl ImageOperator for ColorJitter {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let factors = |name, arg| args.bounds(name, arg, FACTORS, |by| [(1.0 - by).max(0.0), 1.0 + by]);
        // The bounds of each change, and what it enhances. The hue is no enhancement.
        let mut changes = [
            (factors("brightness", &self.brightness)?, Some(Enhancement::Brightness)),
            (factors("contrast", &self.contrast)?, Some(Enhancement::Contrast)),
            (factors("saturation", &self.saturation)?, Some(Enhancement::Color)),
            (args.bounds("hue", &self.hue, TURNS, |by| [-by, by])?, None),
        ];
        (1..4).for_each(|at| changes.swap(at, rng.below(at as u64 + 1) as usize));
        for change in changes {
            match change {
                ([1.0, 1.0], Some(_)) | ([0.0, 0.0], None) => {}
                ([low, high], Some(what)) => {
                    program.push(ImageOp::Enhance { what, factor: rng.uniform(low, high) })?
                }
                ([low, high], None) => program.push(turn_hue(rng.uniform(low, high)))?,
            }
        }
        Ok(())
    }

    fn needs_histogram(&self) -> bool {
        !self.contrast.is_zero()
    }
}
