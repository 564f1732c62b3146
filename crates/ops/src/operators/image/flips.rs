//! Flips.

use forebay_core::Rng;

use super::step::{ImageOperator, Kind, Refusal, sometimes};
use crate::op::arg::Args;
use crate::op::declare::{Number, operator};
use crate::pixels::Axis;
use crate::program::{ImageOp, Program};

operator! {
    /// Mirrors left to right.
    HorizontalFlip = horizontal_flip() {}
}

impl ImageOperator for HorizontalFlip {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, _: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        Ok(program.push(ImageOp::Flip(Axis::Horizontal))?)
    }
}

operator! {
    /// Mirrors left to right, or leaves the image as it is, at random.
    #[python(key)]
    RandomHorizontalFlip = random_horizontal_flip() {
        /// The probability that a sample is mirrored.
        p: Number = 0.5,
    }
}

impl ImageOperator for RandomHorizontalFlip {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::Flip(Axis::Horizontal), rng, program)
    }
}

operator! {
    /// Mirrors top to bottom.
    VerticalFlip = vertical_flip() {}
}

impl ImageOperator for VerticalFlip {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, _: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        Ok(program.push(ImageOp::Flip(Axis::Vertical))?)
    }
}

operator! {
    /// Mirrors top to bottom, or leaves the image as it is, at random.
    #[python(key)]
    RandomVerticalFlip = random_vertical_flip() {
        /// The probability that a sample is mirrored.
        p: Number = 0.5,
    }
}

impl ImageOperator for RandomVerticalFlip {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        sometimes(args.probability("p", &self.p)?, ImageOp::Flip(Axis::Vertical), rng, program)
    }
}
