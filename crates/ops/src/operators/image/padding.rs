//! Padding, and the random crop that may pad first.

use forebay_core::Rng;
use serde::{Deserialize, Serialize};

use super::sizes::size_or_square;
use super::step::{ImageOperator, Kind, Refusal, fill_color};
use crate::op::arg::{Arg, Args, whole};
use crate::op::declare::{Fill, Numbers, operator};
use crate::pixels::{Border, MAX_SIDE};
use crate::program::{ImageOp, Program, Unfit};

/// What padding is made of, named as in NumPy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The fill.
    #[default]
    Constant,
    /// The outermost pixel.
    Edge,
    /// The image mirrored about its outermost pixel.
    Reflect,
    /// The image mirrored about its edge.
    Symmetric,
}

impl PaddingMode {
    fn border(self, args: Args<'_>, fill: &Arg, program: &Program) -> Result<Border, Refusal> {
        Ok(match self {
            Self::Constant => Border::Constant(fill_color(args, fill, program)?),
            Self::Edge => Border::Edge,
            Self::Reflect => Border::Reflect,
            Self::Symmetric => Border::Symmetric,
        })
    }
}

/// For each axis, the pixels before and after the image.
type Margins = [[i64; 2]; 2];

fn margins(args: Args<'_>, padding: &Arg) -> Result<Margins, String> {
    let numbers = args
        .numbers("padding", padding)?
        .into_iter()
        .map(|number| whole("padding", number, -MAX_SIDE..=MAX_SIDE));
    match numbers.collect::<Result<Vec<_>, _>>()?[..] {
        [] => Ok([[0; 2]; 2]),
        [all] => Ok([[all; 2]; 2]),
        [across, down] => Ok([[down; 2], [across; 2]]),
        [left, top, right, bottom] => Ok([[top, bottom], [left, right]]),
        ref numbers => {
            Err(format!("padding must be 1, 2 or 4 numbers (left, top, right, bottom), not {numbers:?}"))
        }
    }
}

/// Crops away what the negative margins say, as torchvision does before it pads. Gives the margins that remain.
fn trim(program: &mut Program, margins: Margins) -> Result<Margins, Unfit> {
    if margins.as_flattened().iter().any(|&margin| margin < 0) {
        let cut = margins.map(|pair| pair.map(|margin| margin.min(0)));
        program.push(ImageOp::crop(cut.map(|[before, _]| -before), padded(program.size(), cut)))?;
    }
    Ok(margins.map(|pair| pair.map(|margin| margin.max(0))))
}

fn padded(size: [usize; 2], margins: Margins) -> [usize; 2] {
    [0, 1].map(|axis| (size[axis] as i64 + margins[axis][0] + margins[axis][1]).max(0) as usize)
}

operator! {
    /// Pads by one number, by `(across, down)`, or by `(left, top, right, bottom)`.
    Pad = pad(padding: Numbers) {
        /// The level, or that of each channel, of constant padding.
        fill: Fill = 0,
        /// What the padding is made of: the fill, the edge, or the image reflected or symmetric.
        padding_mode: PaddingMode = PaddingMode::Constant,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for Pad {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let (margins, border) =
            (margins(args, &self.padding)?, self.padding_mode.border(args, &self.fill, program)?);
        let margins = trim(program, margins)?;
        let (corner, size) = (margins.map(|[before, _]| -before), padded(program.size(), margins));
        Ok(program.push(ImageOp::Crop { corner, size, border })?)
    }
}

operator! {
    /// Cuts out `(height, width)`, or a square, at a random place.
    #[python(key)]
    RandomCrop = random_crop(size: Numbers) {
        /// Pads first, as `pad` does.
        #[python(none)]
        padding: Numbers = Arg::NONE,
        /// Whether an image that is too small is padded on both sides. Otherwise it is a bad sample.
        pad_if_needed: bool = false,
        /// The level, or that of each channel, of constant padding.
        fill: Fill = 0,
        /// What the padding is made of: the fill, the edge, or the image reflected or symmetric.
        padding_mode: PaddingMode = PaddingMode::Constant,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for RandomCrop {
    const KIND: Kind = Kind::GeometryDrawnBySize;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let (size, margins) = (size_or_square(args, "size", &self.size)?, margins(args, &self.padding)?);
        let border = self.padding_mode.border(args, &self.fill, program)?;
        let margins = trim(program, margins)?;
        let whole = padded(program.size(), margins);
        if !self.pad_if_needed && (whole[0] < size[0] || whole[1] < size[1]) {
            return Err(Refusal::Image(format!(
                "the image has {whole:?} pixels, too few for a crop of {size:?}; resize it, or set pad_if_needed"
            )));
        }
        // Padding and cropping are one operation, so the corner is measured from the image before padding.
        let corner = [0, 1].map(|axis| {
            let spare = whole[axis] as i64 - size[axis] as i64;
            rng.below(spare.unsigned_abs() + 1) as i64 + spare.min(0) - margins[axis][0]
        });
        Ok(program.push(ImageOp::Crop { corner, size, border })?)
    }
}
