//! Checks a TIFF file before the library reads it, and edits a copy where the library would misread it.

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;

use tiff::TiffError;
use tiff::tags::Tag;

use crate::codecs::shared::{Failure, FormatResult};

pub(super) const JPEG_COMPRESSION: u16 = 7;
const LOWEST_BIT_FIRST: u16 = 2;
/// The type of a tag's value that has 32 bits.
const LONG: u16 = 4;
/// A TIFF tile may be this long on a side even if the image is smaller.
const LARGEST_USUAL_TILE: u32 = 4096;

pub(super) type Decoder<'a> = tiff::decoder::Decoder<Cursor<&'a [u8]>>;

pub(super) fn to_failure(error: TiffError) -> Failure {
    match error {
        TiffError::UnsupportedError(what) => {
            Failure::Unsupported(format!("an unsupported kind of TIFF ({what})"))
        }
        error => error.into(),
    }
}

pub(super) fn open(file: &[u8]) -> FormatResult<Decoder<'_>> {
    Decoder::new(Cursor::new(file)).map_err(to_failure)
}

/// Copies the file, with another value for one of the image's tags.
pub(super) fn with_tag(file: &[u8], tag: Tag, value: u32) -> FormatResult<Vec<u8>> {
    let (is_little, is_big_tiff) = (file[0] == b'I', file[2..4].contains(&43));
    let (count_len, entry_len, value_at) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let short = |value: u16| if is_little { value.to_le_bytes() } else { value.to_be_bytes() };
    let mut copy = file.to_vec();
    let entry = open(file)?
        .ifd_pointer()
        .and_then(|directory| copy.get_mut(usize::try_from(directory.0).ok()? + count_len..))
        .and_then(|entries| {
            entries.chunks_exact_mut(entry_len).find(|entry| entry[..2] == short(tag.to_u16()))
        })
        .ok_or(Failure::Damaged("its directory cannot be read".into()))?;
    entry[2..4].copy_from_slice(&short(LONG));
    entry[value_at..][..4].copy_from_slice(&if is_little {
        value.to_le_bytes()
    } else {
        value.to_be_bytes()
    });
    Ok(copy)
}

/// The bytes of each strip or tile, as far as the file has them.
pub(super) fn chunk_ranges(decoder: &mut Decoder<'_>, file: &[u8]) -> FormatResult<Vec<Range<usize>>> {
    let mut numbers = |tags: [Tag; 2]| -> FormatResult<Vec<u64>> {
        Ok(decoder
            .find_tag_unsigned_vec(tags[0])?
            .or(decoder.find_tag_unsigned_vec(tags[1])?)
            .unwrap_or_default())
    };
    let (starts, lens) = (
        numbers([Tag::TileOffsets, Tag::StripOffsets])?,
        numbers([Tag::TileByteCounts, Tag::StripByteCounts])?,
    );
    let within = |at: u64| at.min(file.len() as u64) as usize;
    Ok(starts
        .iter()
        .zip(lens)
        .map(|(&start, len)| within(start)..within(start.saturating_add(len)))
        .collect())
}

/// The height and the width that each frame header of a JPEG claims.
fn jpeg_frame_sizes(mut jpeg: &[u8]) -> impl Iterator<Item = [u32; 2]> {
    let number = |high: u8, low: u8| u16::from_be_bytes([high, low]);
    std::iter::from_fn(move || {
        loop {
            match *jpeg {
                [0xFF, 0xC0..=0xC3 | 0xC9..=0xCB, _, _, _, a, b, c, d, ..] => {
                    jpeg = &jpeg[9..];
                    return Some([number(a, b).into(), number(c, d).into()]);
                }
                [] | [0xFF, 0xDA, ..] => return None,
                [0xFF, 0xC4 | 0xDB | 0xE0..=0xFE, high, low, ..] => {
                    jpeg = jpeg.get(2 + usize::from(number(high, low))..)?
                }
                _ => jpeg = &jpeg[1..],
            }
        }
    })
}

/// Gives the file with the highest bit of each byte first, as the library assumes. Refuses strips and tiles
/// that are far larger than the image, since the library allocates whatever size they claim.
pub(super) fn checked_and_reordered(file: &[u8]) -> FormatResult<Cow<'_, [u8]>> {
    let mut decoder = open(file)?;
    let (width, height) = decoder.dimensions()?;
    let chunks = chunk_ranges(&mut decoder, file)?;
    let tile = [decoder.find_tag_unsigned(Tag::TileLength)?, decoder.find_tag_unsigned(Tag::TileWidth)?]
        .map(|side| side.unwrap_or(1));
    let is_jpeg = decoder.find_tag_unsigned(Tag::Compression)? == Some(JPEG_COMPRESSION);
    let frames = chunks.iter().filter(|_| is_jpeg).flat_map(|chunk| jpeg_frame_sizes(&file[chunk.clone()]));
    let largest_part = [height, width].map(|side| side.saturating_mul(2).max(LARGEST_USUAL_TILE));
    if let Some([rows, columns]) =
        frames.chain([tile]).find(|size| size[0] > largest_part[0] || size[1] > largest_part[1])
    {
        return Err(Failure::Damaged(format!(
            "it has {height} x {width} pixels, but a part of {rows} x {columns}"
        )));
    }
    if is_jpeg || decoder.find_tag_unsigned(Tag::FillOrder)? != Some(LOWEST_BIT_FIRST) {
        return Ok(file.into());
    }
    let mut copy = file.to_vec();
    for chunk in chunks {
        copy[chunk.clone()].iter_mut().zip(&file[chunk]).for_each(|(to, byte)| *to = byte.reverse_bits());
    }
    Ok(copy.into())
}
