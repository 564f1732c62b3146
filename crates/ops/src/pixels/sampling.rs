//! How an output pixel is found in a source image.

use serde::{Deserialize, Serialize};

use super::color::Color;

/// How a pixel is made from its neighbours. Shrinking always antialiases, as in Pillow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest pixel.
    Nearest,
    /// A triangle filter.
    #[default]
    Bilinear,
    /// Keys' cubic filter.
    Bicubic,
    /// The mean of the pixels that the new one covers. Only for resizing.
    Box,
    /// A sinc with three lobes. Only for resizing.
    Lanczos,
    /// A sinc with one lobe, in a Hamming window. Only for resizing.
    Hamming,
    /// Costella's Magic Kernel Sharp of 2013. Only for resizing.
    Mks2013,
    /// Costella's Magic Kernel Sharp of 2021. Only for resizing.
    Mks2021,
}

impl Interpolation {
    /// Refuses the filters that are only for resizing.
    pub(crate) fn for_warp(self) -> Result<Self, String> {
        match self {
            Self::Nearest | Self::Bilinear | Self::Bicubic => Ok(self),
            _ => {
                Err("interpolation must be nearest, bilinear or bicubic; the others are only for resizing"
                    .into())
            }
        }
    }
}

/// The library whose rounding a resize reproduces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Library {
    #[default]
    Pillow,
    /// PyTorch on `uint8` CPU tensors, with antialiasing. Its nearest filter goes by a pixel's corner.
    Torch,
    /// The same with PyTorch's "nearest-exact", which goes by a pixel's centre.
    TorchNearestExact,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Border {
    Constant(Color),
    /// The outermost pixel.
    Edge,
    /// The image mirrored about its outermost pixel.
    Reflect,
    /// The image mirrored about its edge.
    Symmetric,
}

impl Border {
    pub(crate) const BLACK: Self = Self::Constant([0; 4]);
}

impl Default for Border {
    fn default() -> Self {
        Self::BLACK
    }
}

/// The map from a point (x, y) of a warp's result to the point of the source that it shows.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(crate) enum Coefficients {
    /// `(a x + b y + c, d x + e y + f)`.
    Affine([f64; 6]),
    /// The same, divided by `g x + h y + 1`.
    Perspective([f64; 8]),
}

impl Coefficients {
    /// `a` to `h`.
    pub(crate) fn all(self) -> [f64; 8] {
        match self {
            Self::Affine([a, b, c, d, e, f]) => [a, b, c, d, e, f, 0.0, 0.0],
            Self::Perspective(all) => all,
        }
    }
}

/// The arguments of Pillow's `transform`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Projection {
    pub(crate) coefficients: Coefficients,
    /// The size of the result.
    pub(crate) size: [usize; 2],
    pub(crate) filter: Interpolation,
    /// The color of the pixels that fall outside the source.
    #[serde(default)]
    pub(crate) fill: Color,
}
