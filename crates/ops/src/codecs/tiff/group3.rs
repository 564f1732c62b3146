//! TIFF with the one-dimensional fax compression of Group 3, which the `tiff` crate lacks, through `fax`.

use std::convert::Infallible;

use fax::Color;
use fax::decoder::{Group3Decoder, pels};
use tiff::decoder::ChunkType;
use tiff::tags::Tag;

use super::prepare::{Decoder, chunk_ranges};
use crate::codecs::shared::{Colors, Decoded, Failure, FormatResult, gray_ramp, zeroed};

/// Its lowest two bits turn on two-dimensional coding and uncompressed runs.
const T4_OPTIONS: Tag = Tag::Unknown(292);
/// The library needs the code for an end of line after a strip's last row, which TIFF leaves out.
const END_OF_LINE: [u8; 2] = [0, 1];

/// `file` has the highest bit of each byte first.
pub(super) fn decode(mut decoder: Decoder<'_>, file: &[u8], is_white_zero: bool) -> FormatResult<Decoded> {
    let (width, height) = decoder.dimensions()?;
    let is_plain = decoder.find_tag_unsigned::<u32>(T4_OPTIONS)?.unwrap_or(0) & 3 == 0
        && decoder.get_chunk_type() == ChunkType::Strip;
    let Some(width) = u16::try_from(width).ok().filter(|_| is_plain) else {
        let what =
            "an unsupported kind of TIFF (Group 3 in two dimensions, in tiles or over 65,535 pixels wide)";
        return Err(Failure::Unsupported(what.into()));
    };
    let rows_per_strip = decoder.chunk_dimensions().1.clamp(1, height) as usize;
    let mut samples = zeroed(usize::from(width).checked_mul(height as usize))?;
    let mut ranges = chunk_ranges(&mut decoder, file)?.into_iter();
    let damaged = || Failure::Damaged("a row does not have the image's width".into());
    for strip in samples.chunks_mut(usize::from(width) * rows_per_strip) {
        let bytes = file[ranges.next().ok_or_else(damaged)?].iter().chain(&END_OF_LINE);
        let mut rows = Group3Decoder::new(bytes.copied().map(Ok::<_, Infallible>)).map_err(|_| damaged())?;
        for row in strip.chunks_mut(width.into()) {
            if rows.advance().is_err() || rows.transitions().last() != Some(&width) {
                return Err(damaged());
            }
            for (sample, color) in row.iter_mut().zip(pels(rows.transitions(), width)) {
                *sample = u8::from((color == Color::White) == is_white_zero);
            }
        }
    }
    Ok((Colors::palette(gray_ramp(1), &[]), samples))
}
