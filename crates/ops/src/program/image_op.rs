//! The operations that a program is made of. Each gives Pillow's result, unless it names another library.
//!
//! They deserialize from JSON, so that a program can come from another process. That form is never stored.
//! Only such programs, which are recorded from Pillow calls, have `Transpose`, `Reduce`, `Flatten`, `Kernel`,
//! `BoxBlur`, `GaussianBlur` and `Erase`.

use serde::Deserialize;

use crate::kernels::effects::{Autocontrast, Lookup};
use crate::pixels::{Axis, Border, Color, Interpolation, Library, Mode, Projection};

/// The most taps that a blur may have along one axis.
pub(crate) const MAX_TAPS: usize = 1023;

/// One thing that is done to an image, with all its parameters drawn. Pairs have the vertical axis first.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum ImageOp {
    /// Cuts out a rectangle, which may reach outside the image. So it also pads, and pastes onto a color.
    Crop {
        corner: [i64; 2],
        size: [usize; 2],
        #[serde(default)]
        border: Border,
    },
    Flip(Axis),
    /// Exchanges rows and columns. With a flip, that turns the image by a right angle.
    Transpose,
    Resize(Resize),
    /// Shrinks by whole factors, averaging the pixels of each cell.
    Reduce([usize; 2]),
    Warp(Projection),
    /// Converts among L, RGB and RGBA.
    Convert(Mode),
    /// Makes the colors gray, and keeps the channels.
    Gray,
    /// Lays RGBA over a plain color, which gives RGB.
    Flatten(Color),
    Lookup(Lookup),
    /// `ImageEnhance`: a factor of 0 takes all of something away, and 1 changes nothing.
    Enhance {
        what: Enhancement,
        factor: f64,
    },
    /// Adds to the hue of Pillow's HSV, modulo 256.
    Hue(u8),
    Autocontrast(Autocontrast),
    Equalize,
    /// `ImageFilter.Kernel`, with 9 or 25 weights.
    Kernel {
        weights: Vec<f64>,
        scale: f64,
        offset: f64,
    },
    /// `ImageFilter.BoxBlur` with these radii.
    BoxBlur([f64; 2]),
    /// `ImageFilter.GaussianBlur` with these standard deviations.
    GaussianBlur([f64; 2]),
    /// torchvision's `gaussian_blur`, within one level.
    ConvolveGaussian {
        taps: [usize; 2],
        sigma: [f64; 2],
    },
    /// Adds normal noise. `mean` and `sigma` are shares of the full range, and `key` seeds the noise.
    #[serde(skip)]
    Noise {
        mean: f64,
        sigma: f64,
        wraps: bool,
        key: u32,
    },
    /// Paints the part of a rectangle that lies on the image.
    Erase {
        corner: [i64; 2],
        size: [usize; 2],
        color: Color,
    },
}

/// The classes of Pillow's `ImageEnhance`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Enhancement {
    Brightness,
    /// The saturation.
    Color,
    Contrast,
    Sharpness,
}

/// The arguments of Pillow's `resize`, and whose rounding to follow.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resize {
    pub(crate) size: [usize; 2],
    pub(crate) filter: Interpolation,
    /// The left, top, right and bottom of the part that is resized. Unlike a crop's, they may be fractions, and
    /// the filter still reads the pixels around them.
    pub(crate) region: Option<[f64; 4]>,
    /// First reduces by whole factors, as far as leaves the filter at least this factor to shrink by.
    pub(crate) reducing_gap: Option<f64>,
    /// Whether the vertical pass comes first. By default the library's rule decides.
    pub(crate) rows_first: Option<bool>,
    #[serde(default)]
    pub(crate) like: Library,
}

impl ImageOp {
    /// A crop that is black outside the image.
    pub(crate) fn crop(corner: [i64; 2], size: [usize; 2]) -> Self {
        Self::Crop { corner, size, border: Border::BLACK }
    }

    /// Gives each level of the color channels a new one, and leaves alpha as it is.
    pub(crate) fn map_colors(new_level: impl Fn(u8) -> u8) -> Self {
        Self::map_channels(|_, level| new_level(level))
    }

    /// As [`Self::map_colors`], by `new_level(channel, level)` for red, green and blue.
    pub(crate) fn map_channels(new_level: impl Fn(usize, u8) -> u8) -> Self {
        Self::Lookup(Lookup::per_color(new_level))
    }

    /// Inverts the levels from `threshold` up.
    pub(crate) fn solarize(threshold: f64) -> Self {
        Self::map_colors(|level| if f64::from(level) < threshold { level } else { !level })
    }

    /// Keeps from 0 to 8 of each level's high bits.
    pub(crate) fn posterize(bits: u32) -> Self {
        Self::map_colors(|level| level & (0xFF00u16 >> bits) as u8)
    }

    /// The form of this operation for an image of indices, which may be moved but never mixed or recolored.
    /// `None` leaves such an image as it is.
    pub(super) fn for_indices(self) -> Option<Self> {
        let filter = Interpolation::Nearest;
        match self {
            Self::Resize(resize) => Some(Self::Resize(Resize { filter, ..resize })),
            Self::Warp(projection) => Some(Self::Warp(Projection { filter, ..projection })),
            Self::Crop { .. } | Self::Flip(_) | Self::Transpose | Self::Reduce(_) | Self::Erase { .. } => {
                Some(self)
            }
            _ => None,
        }
    }
}
