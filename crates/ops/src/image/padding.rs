//! Crops at a given or a random place, and padding.

use serde::{Deserialize, Serialize};

use super::resize::{checked_size, size_or_square};
use super::{Apply, Border, Canvas, Geometric};
use crate::arg::{Arg, Args, whole};
use crate::define::attributes;
use crate::resample::MAX_SIDE;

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
    fn border(self, args: Args<'_>, fill: &Arg) -> Result<Border, String> {
        Ok(match self {
            Self::Constant => Border::Constant(args.colour("fill", fill)?),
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

/// Cuts off what negative margins say, as torchvision does first, and gives the other margins.
fn trim(canvas: &mut dyn Canvas, margins: Margins) -> Result<Margins, String> {
    if margins.as_flattened().iter().any(|&margin| margin < 0) {
        let cut = margins.map(|pair| pair.map(|margin| margin.min(0)));
        let size = checked_size(padded(canvas.size(), cut))?;
        canvas.crop(cut.map(|[before, _]| -before), size);
    }
    Ok(margins.map(|pair| pair.map(|margin| margin.max(0))))
}

fn padded(size: [usize; 2], margins: Margins) -> [usize; 2] {
    [0, 1].map(|axis| (size[axis] as i64 + margins[axis][0] + margins[axis][1]).max(0) as usize)
}

attributes! {
    /// Cuts out a rectangle, which is black outside the image.
    Crop(top: Arg, left: Arg, height: Arg, width: Arg) {}
}

impl Geometric for Crop {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.top, &self.left, &self.height, &self.width]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let (corner, size) =
            super::crops::rectangle(args, [&self.top, &self.left, &self.height, &self.width])?;
        Ok(Box::new(move |canvas, _| {
            canvas.crop(corner, size);
            Ok(())
        }))
    }

    fn only_crops(&self) -> bool {
        true
    }
}

attributes! {
    /// Pads by one number, by `[across, down]`, or by `[left, top, right, bottom]`.
    Pad(padding: Arg) {
        /// Sets the level, or that of each channel, of constant padding; black by default.
        fill: Arg = 0,
        /// Sets what the padding is made of; the fill by default.
        padding_mode: PaddingMode = PaddingMode::Constant,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

impl Geometric for Pad {
    fn fill_of_masks(&self) -> u8 {
        self.mask_fill
    }

    fn args(&self) -> Vec<&Arg> {
        vec![&self.padding, &self.fill]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let (margins, border) = (margins(args, &self.padding)?, self.padding_mode.border(args, &self.fill)?);
        Ok(Box::new(move |canvas, _| {
            let margins = trim(canvas, margins)?;
            canvas.pad(
                margins.map(|[before, _]| -before),
                checked_size(padded(canvas.size(), margins))?,
                border,
            );
            Ok(())
        }))
    }

    fn only_crops(&self) -> bool {
        true
    }

    fn can_be_resampled(&self) -> bool {
        self.padding_mode == PaddingMode::Constant && self.fill.is_zero()
    }
}

attributes! {
    /// Cuts out `[height, width]`, or a square, at a random place.
    RandomCrop(size: Arg) {
        /// Pads first, as [`Pad`] does.
        padding: Arg = Arg::NONE,
        /// Pads an image that is too small, on both sides; by default that is an error.
        pad_if_needed: bool = false,
        /// Sets the level, or that of each channel, of constant padding; black by default.
        fill: Arg = 0,
        /// Sets what the padding is made of; the fill by default.
        padding_mode: PaddingMode = PaddingMode::Constant,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

impl Geometric for RandomCrop {
    fn fill_of_masks(&self) -> u8 {
        self.mask_fill
    }

    fn draws_by_size(&self) -> bool {
        true
    }

    fn args(&self) -> Vec<&Arg> {
        vec![&self.size, &self.padding, &self.fill]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let (size, margins) = (size_or_square(args, "size", &self.size)?, margins(args, &self.padding)?);
        let (border, pad_if_needed) = (self.padding_mode.border(args, &self.fill)?, self.pad_if_needed);
        Ok(Box::new(move |canvas, rng| {
            let margins = trim(canvas, margins)?;
            let whole = padded(canvas.size(), margins);
            if !pad_if_needed && (whole[0] < size[0] || whole[1] < size[1]) {
                return Err(format!(
                    "the image has {whole:?} pixels, too few for a crop of {size:?}; resize it, or set pad_if_needed"
                ));
            }
            let start = |axis: usize| {
                let spare = whole[axis] as i64 - size[axis] as i64;
                rng.below(spare.unsigned_abs() + 1) as i64 + spare.min(0) - margins[axis][0]
            };
            canvas.pad([0, 1].map(start), size, border);
            Ok(())
        }))
    }

    fn only_crops(&self) -> bool {
        true
    }

    fn can_be_resampled(&self) -> bool {
        self.padding_mode == PaddingMode::Constant && self.fill.is_zero()
    }
}
