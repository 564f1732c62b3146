//! `resize`.

use forebay_core::Rng;

use super::sizes::TargetSize;
use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args};
use crate::op::declare::{Number, OptionalNumbers, operator};
use crate::pixels::Interpolation;
use crate::program::{ImageOp, Program, Unfit};

operator! {
    /// Resizes to `(height, width)`, or the short side to one number, keeping the aspect ratio.
    #[python(antialias)]
    Resize = resize(size: OptionalNumbers) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The most that the long side may be. The image is shrunk further to fit.
        #[python(none)]
        max_size: Number = Arg::NONE,
    }
}

impl ImageOperator for Resize {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let target = TargetSize::read(args, self.size.given(), self.max_size.given())?;
        let size = target.of(program.size()).map_err(Unfit)?;
        Ok(program.push(ImageOp::resize(size, self.interpolation))?)
    }
}
