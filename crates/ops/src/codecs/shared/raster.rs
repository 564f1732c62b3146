//! Decoded pixels in their file's own colors, and their conversion to a mode, with Pillow's results.

use super::failure::{Failure, FormatResult};
use crate::pixels::{Mode, Rect, View, luminance};

/// What the bytes of one pixel mean.
pub(crate) enum Colors {
    Gray,
    GrayAlpha,
    Rgb,
    Rgba,
    Cmyk,
    /// Luma and chroma that are still to be converted, as in Pillow's mode YCbCr.
    YCbCr,
    /// The RGBA of each index.
    Indexed(Box<[[u8; 4]; 256]>),
}

impl Colors {
    /// A palette from RGB entries and the alpha of the first few. An index past its end is black.
    pub(crate) fn palette(entries: impl IntoIterator<Item = [u8; 3]>, alphas: &[u8]) -> Self {
        let mut palette = Box::new([[0, 0, 0, 255]; 256]);
        palette.iter_mut().zip(entries).for_each(|(entry, rgb)| entry[..3].copy_from_slice(&rgb));
        palette.iter_mut().zip(alphas).for_each(|(entry, &alpha)| entry[3] = alpha);
        Self::Indexed(palette)
    }

    pub(crate) fn channels(&self) -> usize {
        match self {
            Self::Gray | Self::Indexed(_) => 1,
            Self::GrayAlpha => 2,
            Self::Rgb | Self::YCbCr => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }
}

/// What a format's decoder gives: the meaning of the bytes, and one byte for each channel of each pixel.
pub(crate) type Decoded = (Colors, Vec<u8>);

/// A rectangle of the stored image, with samples that are known to fill it.
pub(crate) struct Raster {
    part: Rect,
    colors: Colors,
    samples: Vec<u8>,
}

impl Raster {
    pub(crate) fn new(part: Rect, colors: Colors, samples: Vec<u8>) -> FormatResult<Self> {
        if samples.len() != part.height * part.width * colors.channels() {
            return Err(Failure::Damaged("its pixels do not fill its size".into()));
        }
        Ok(Self { part, colors, samples })
    }

    /// Writes a view in `mode`. The view must lie within the rectangle.
    pub(crate) fn convert(&self, mode: Mode, view: View, pixels: &mut [u8]) -> Result<(), String> {
        let channels = self.colors.channels();
        if mode == Mode::P && channels > 1 {
            return Err(Mode::NO_INDICES.into());
        }
        view.write_rows(pixels, |y, to| {
            let first = (y - self.part.top) * self.part.width + view.left as usize - self.part.left;
            let from = &self.samples[first * channels..][..view.width as usize * channels];
            match (&self.colors, mode) {
                (_, Mode::P)
                | (Colors::Gray, Mode::L)
                | (Colors::Rgb, Mode::Rgb)
                | (Colors::Rgba, Mode::Rgba) => {
                    to.copy_from_slice(from);
                }
                (Colors::Gray, _) => convert_row(from, mode, to, |[level]| [level, level, level, 255]),
                (Colors::GrayAlpha, _) => {
                    convert_row(from, mode, to, |[level, alpha]| [level, level, level, alpha])
                }
                (Colors::Rgb, _) => convert_row(from, mode, to, |[red, green, blue]| [red, green, blue, 255]),
                (Colors::Rgba, _) => convert_row(from, mode, to, |rgba| rgba),
                (Colors::Cmyk, _) => convert_row(from, mode, to, from_cmyk),
                (Colors::YCbCr, Mode::L) => convert_row(from, mode, to, |[luma, _, _]| [luma; 4]),
                (Colors::YCbCr, _) => convert_row(from, mode, to, from_pillow_ycbcr),
                (Colors::Indexed(palette), _) => {
                    convert_row(from, mode, to, |[index]| palette[usize::from(index)])
                }
            }
        });
        Ok(())
    }
}

pub(crate) fn from_cmyk([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 4] {
    let white = u32::from(255 - black);
    let level = |ink: u8| (white - (u32::from(ink) * white + 127) / 255) as u8;
    [level(cyan), level(magenta), level(yellow), 255]
}

/// Pillow works in 64ths of a level, and rounds down. That differs from libjpeg's conversion.
fn from_pillow_ycbcr([luma, blue, red]: [u8; 3]) -> [u8; 4] {
    let term = |weight: f64, chroma: u8| (weight * (f64::from(chroma) - 128.0) * 64.0 + 0.5) as i32;
    let level = |offset: i32| (i32::from(luma) + (offset >> 6)).clamp(0, 255) as u8;
    [
        level(term(1.402, red)),
        level(term(-0.34414, blue) + term(-0.71414, red)),
        level(term(1.772, blue)),
        255,
    ]
}

fn convert_row<const N: usize>(from: &[u8], mode: Mode, to: &mut [u8], rgba: impl Fn([u8; N]) -> [u8; 4]) {
    let pixels = from.as_chunks::<N>().0.iter().map(|&pixel| rgba(pixel));
    match mode {
        Mode::Rgba => to.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(to, rgba)| *to = rgba),
        Mode::Rgb => {
            to.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(to, [r, g, b, _])| *to = [r, g, b])
        }
        _ => to.iter_mut().zip(pixels).for_each(|(to, [r, g, b, _])| *to = luminance([r, g, b])),
    }
}
