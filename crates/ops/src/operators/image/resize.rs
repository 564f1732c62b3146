//! `resize`.

use forebay_core::Rng;
use serde::{Deserialize, Serialize};

use super::sizes::TargetSize;
use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args};
use crate::op::declare::{Number, OptionalNumbers, operator};
use crate::pixels::{Interpolation, Library};
use crate::program::{self, ImageOp, Program, Unfit};

/// The library whose rounding a resize reproduces. Their results differ by a level in some pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResizeLike {
    /// Pillow 13.
    #[default]
    Pillow,
    /// Pillow 10 to 12, which always resize along the rows first.
    Pillow12,
    /// torchvision's `transforms.v2` on `uint8` tensors, on a CPU with AVX2.
    Torch,
}

impl ResizeLike {
    pub(super) fn resize(self, size: [usize; 2], filter: Interpolation) -> ImageOp {
        let like = if self == Self::Torch { Library::Torch } else { Library::Pillow };
        let rows_first = (self == Self::Pillow12).then_some(false);
        ImageOp::Resize(program::Resize { size, filter, region: None, reducing_gap: None, rows_first, like })
    }
}

operator! {
    /// Resizes to `(height, width)`, or the short side to one number, keeping the aspect ratio.
    #[python(antialias)]
    Resize = resize(size: OptionalNumbers) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The most that the long side may be. The image is shrunk further to fit.
        #[python(none)]
        max_size: Number = Arg::NONE,
        /// The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
        #[python(keyword)]
        like: ResizeLike = ResizeLike::Pillow,
    }
}

impl ImageOperator for Resize {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let target = TargetSize::read(args, self.size.given(), self.max_size.given())?;
        let size = target.of(program.size()).map_err(Unfit)?;
        Ok(program.push(self.like.resize(size, self.interpolation))?)
    }
}
