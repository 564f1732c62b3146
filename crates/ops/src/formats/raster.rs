//! A whole decoded image in its file's own colours, and Pillow's conversions of it.

use crate::Mode;
use crate::decode::{View, luminance};

/// What the bytes of one pixel mean.
pub(super) enum Colours {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Cmyk,
    /// The RGBA of each index.
    Indexed(Box<[[u8; 4]; 256]>),
}

impl Colours {
    /// A palette from RGB entries and the alpha of the first few. An index past its end is black.
    pub(super) fn palette(entries: impl IntoIterator<Item = [u8; 3]>, alphas: &[u8]) -> Self {
        let mut palette = Box::new([[0, 0, 0, 255]; 256]);
        palette.iter_mut().zip(entries).for_each(|(entry, rgb)| entry[..3].copy_from_slice(&rgb));
        palette.iter_mut().zip(alphas).for_each(|(entry, &alpha)| entry[3] = alpha);
        Self::Indexed(palette)
    }

    pub(super) fn channels(&self) -> usize {
        match self {
            Self::Grey | Self::Indexed(_) => 1,
            Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }
}

/// The alpha of each index.
pub(super) fn all_opaque_but(transparent: Option<u8>) -> [u8; 256] {
    std::array::from_fn(|index| if Some(index as u8) == transparent { 0 } else { 255 })
}

/// The colours, and one byte for each channel of each pixel.
pub(super) type Decoded = (Colours, Vec<u8>);

pub(crate) struct Raster {
    width: usize,
    colours: Colours,
    samples: Vec<u8>,
}

impl Raster {
    pub(super) fn new([height, width]: [usize; 2], colours: Colours, samples: Vec<u8>) -> Option<Self> {
        (samples.len() == height * width * colours.channels()).then_some(Self { width, colours, samples })
    }

    /// Writes a view of the image in `mode`.
    pub(crate) fn convert(&self, mode: Mode, view: View, pixels: &mut [u8]) -> Result<(), String> {
        let channels = self.colours.channels();
        if mode == Mode::P && channels > 1 {
            return Err(Mode::NO_INDICES.into());
        }
        view.write_rows(pixels, |y, to| {
            let from = &self.samples[(y * self.width + view.left as usize) * channels..]
                [..view.width as usize * channels];
            match (&self.colours, mode) {
                (_, Mode::P)
                | (Colours::Grey, Mode::L)
                | (Colours::Rgb, Mode::Rgb)
                | (Colours::Rgba, Mode::Rgba) => {
                    to.copy_from_slice(from);
                }
                (Colours::Grey, _) => convert_row(from, mode, to, |[level]| [level, level, level, 255]),
                (Colours::GreyAlpha, _) => {
                    convert_row(from, mode, to, |[level, alpha]| [level, level, level, alpha])
                }
                (Colours::Rgb, _) => {
                    convert_row(from, mode, to, |[red, green, blue]| [red, green, blue, 255])
                }
                (Colours::Rgba, _) => convert_row(from, mode, to, |rgba| rgba),
                (Colours::Cmyk, _) => convert_row(from, mode, to, from_cmyk),
                (Colours::Indexed(palette), _) => {
                    convert_row(from, mode, to, |[index]| palette[usize::from(index)])
                }
            }
        });
        Ok(())
    }
}

fn from_cmyk([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 4] {
    let white = u32::from(255 - black);
    let level = |ink: u8| (white - (u32::from(ink) * white + 127) / 255) as u8;
    [level(cyan), level(magenta), level(yellow), 255]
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
