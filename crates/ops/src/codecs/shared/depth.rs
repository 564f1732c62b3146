//! Converts samples of 1, 2, 4 or 16 bits to bytes.

use super::failure::{Failure, FormatResult};
use super::raster::{Colors, Decoded};
use crate::pixels::Mode;

/// Scanners and cameras often store 12-bit data in 16-bit files. Read as 16-bit, such a file is nearly black.
const BRIGHTEST_OF_12_BITS: u16 = 4095;

/// What the samples of a 16-bit file stand for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// Indices, such as the classes of a mask, which are kept as they are.
    Indices,
    /// Levels of this many bits, from 8 to 16.
    Bits(u32),
    /// Levels of 16 bits. A file that seems to use 12 bits or fewer is refused.
    Unstated,
    /// As in Pillow, which keeps the high byte of colors, and clips plain gray at 255.
    AsPillow,
}

/// Each 16-bit sample, and whether it is alpha. `read` gives the value of two stored bytes.
fn wide_samples<'a>(
    colors: &Colors,
    wide: &'a [u8],
    read: fn([u8; 2]) -> u16,
) -> impl Iterator<Item = (u16, bool)> + use<'a> {
    let (channels, has_alpha) = (colors.channels(), matches!(colors, Colors::GrayAlpha | Colors::Rgba));
    let is_alpha = (1..=channels).map(move |channel| has_alpha && channel == channels).cycle();
    wide.as_chunks().0.iter().map(move |&bytes| read(bytes)).zip(is_alpha)
}

impl Depth {
    /// Converts 16-bit samples to bytes, unless [`bits_used`](Self::bits_used) refuses them.
    pub(crate) fn narrow_to_bytes(
        self,
        colors: Colors,
        wide: &[u8],
        read: fn([u8; 2]) -> u16,
    ) -> FormatResult<Decoded> {
        let bits = self.bits_used(&colors, wide, read)?;
        // Alpha spans all 16 bits, whatever the levels use.
        let byte =
            |(sample, is_alpha): (u16, bool)| (sample >> if is_alpha { 8 } else { bits - 8 }).min(255) as u8;
        let bytes = wide_samples(&colors, wide, read).map(byte).collect();
        Ok((colors, bytes))
    }

    /// How many of their 16 bits the levels use, or why they do not fit this depth. It takes the whole image,
    /// so that whether a file is refused does not depend on a crop.
    pub(crate) fn bits_used(
        self,
        colors: &Colors,
        wide: &[u8],
        read: fn([u8; 2]) -> u16,
    ) -> FormatResult<u32> {
        let channels = colors.channels();
        let levels = wide_samples(colors, wide, read).filter(|(_, is_alpha)| !is_alpha);
        let brightest = levels.map(|(level, _)| level).max().unwrap_or(0);
        let needed = u16::BITS - brightest.leading_zeros();
        let refused = |why: String| Err(Failure::Refused(why));
        match self {
            Self::Indices if channels > 1 => refused(Mode::NO_INDICES.into()),
            Self::Indices if needed > 8 => {
                refused("its 16-bit values go above 255, so they cannot be the indices of mode P".into())
            }
            Self::Bits(bits) if needed > bits => refused(format!(
                "its 16-bit levels reach {brightest}, which takes {needed} bits, but decode_image has bits={bits}"
            )),
            Self::Unstated if (1..=BRIGHTEST_OF_12_BITS).contains(&brightest) => refused(format!(
                "its 16-bit levels reach only {brightest}, so it would be nearly black; give decode_image the \
                     bits that the data use, such as bits=8 or bits=12, or bits=16 if it is that dark"
            )),
            Self::Indices => Ok(8),
            Self::AsPillow if channels == 1 => Ok(8),
            Self::Bits(bits) => Ok(bits),
            Self::AsPillow | Self::Unstated => Ok(16),
        }
    }
}

/// Unpacks samples of 1, 2, 4 or 8 bits into a byte each. A row has `len` samples, and is padded to whole
/// bytes.
pub(crate) fn unpacked(packed: Vec<u8>, bits: usize, len: usize) -> Vec<u8> {
    let sample = |row: &[u8], at: usize| row[at * bits / 8] >> (8 - bits - at * bits % 8) & ((1 << bits) - 1);
    match bits {
        8 => packed,
        _ => packed
            .chunks_exact((len * bits).div_ceil(8))
            .flat_map(|row| (0..len).map(move |at| sample(row, at)))
            .collect(),
    }
}

/// The gray level of each value of 1, 2, 4 or 8 bits. Treating such a file as a palette image lets mode P
/// keep the stored values.
pub(crate) fn gray_ramp(bits: u8) -> impl Iterator<Item = [u8; 3]> {
    let white = u8::MAX >> (8 - bits);
    (0..=white).map(move |value| [value * (255 / white); 3])
}
