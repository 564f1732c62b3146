//! How a video's samples stand for colors.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use forebay_core::video::Chroma;

/// What a stream or its container says of the colors.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ColorSpace {
    /// Its number in ITU-T H.273.
    pub(crate) matrix: Option<u8>,
    pub(crate) is_full_range: Option<bool>,
}

impl ColorSpace {
    /// The matrices 2 and 3 stand for none.
    pub(crate) fn new(matrix: u8, is_full_range: Option<bool>) -> Self {
        Self { matrix: Some(matrix).filter(|matrix| !matches!(matrix, 2 | 3)), is_full_range }
    }

    /// Fills in what is not stated from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            matrix: self.matrix.or(other.matrix),
            is_full_range: self.is_full_range.or(other.is_full_range),
        }
    }
}

impl fmt::Display for ColorSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.matrix {
            Some(0) => f.write_str("RGB")?,
            Some(1) => f.write_str("BT.709")?,
            Some(5 | 6) => f.write_str("BT.601")?,
            Some(8) => f.write_str("YCgCo")?,
            Some(9) => f.write_str("BT.2020")?,
            Some(10) => f.write_str("BT.2020 with constant luminance")?,
            Some(14) => f.write_str("ICtCp")?,
            Some(number) => write!(f, "matrix {number}")?,
            None => f.write_str("no matrix")?,
        }
        f.write_str(if self.is_full_range == Some(true) { " in full range" } else { "" })
    }
}

/// For each of red, green and blue: the weights of Y, U and V, and then a constant. The sum has
/// [`Self::PRECISION`] bits after the point.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct YuvToRgb(pub(crate) [[i32; 4]; 3]);

impl YuvToRgb {
    pub(crate) const PRECISION: u32 = 20;

    /// Unstated colors are BT.601 in the limited range, as in FFmpeg.
    pub(crate) fn new(color: ColorSpace, chroma: Chroma, depth: u32) -> Result<Self, String> {
        let (unit, most) = (f64::from(1 << (depth - 8)), f64::from((1 << depth) - 1));
        let is_rgb = color.matrix == Some(0) && chroma == Chroma::Yuv444;
        // The zero and the extent of luma, and of chroma.
        let (luma, color_difference) = match color.is_full_range.unwrap_or(is_rgb) {
            true => ([0.0, most], [128.0 * unit, most]),
            false => ([16.0 * unit, 219.0 * unit], [128.0 * unit, 224.0 * unit]),
        };
        let of_shares = |red: f64, blue: f64| {
            let (green, [u, v]) = (1.0 - red - blue, [2.0 - 2.0 * blue, 2.0 - 2.0 * red]);
            [[1.0, 0.0, v], [1.0, -u * blue / green, -v * red / green], [1.0, u, 0.0]]
        };
        let rows = match color.matrix {
            _ if chroma == Chroma::Gray => [[1.0, 0.0, 0.0]; 3],
            _ if is_rgb => [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],
            None | Some(0 | 5 | 6) => of_shares(0.299, 0.114),
            Some(1) => of_shares(0.2126, 0.0722),
            Some(4) => of_shares(0.30, 0.11),
            Some(7) => of_shares(0.212, 0.087),
            Some(9) => of_shares(0.2627, 0.0593),
            Some(_) => {
                return Err(format!(
                    "its colors are in {color}, which cannot be converted to RGB; convert it"
                ));
            }
        };
        let scales = if is_rgb { [luma; 3] } else { [luma, color_difference, color_difference] };
        Ok(Self(rows.map(|row| {
            let weight = |at: usize| {
                (row[at] * 255.0 / scales[at][1] * f64::from(1 << Self::PRECISION)).round() as i32
            };
            let zero: i32 = (0..3).map(|at| weight(at) * scales[at][0] as i32).sum();
            [weight(0), weight(1), weight(2), (1 << (Self::PRECISION - 1)) - zero]
        })))
    }
}
