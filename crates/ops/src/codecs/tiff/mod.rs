//! TIFF, through the `tiff` crate.

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;

use tiff::decoder::Decoder;
use tiff::tags::{SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::jpeg::from_ycbcr;
use super::shared::{Colors, Decoded, Depth, Failure, FormatResult, Header, gray_ramp, unpacked, zeroed};
use crate::pixels::unpremultiplied;

const WHITE_IS_ZERO: u16 = 0;
const BLACK_IS_ZERO: u8 = 1;
const PALETTE: u16 = 3;
const JPEG_COMPRESSION: u16 = 7;
const LOWEST_BIT_FIRST: u16 = 2;
/// A TIFF tile may be this long on a side even if the image is smaller.
const LARGEST_USUAL_TILE: u32 = 4096;

fn to_failure(error: TiffError) -> Failure {
    match error {
        TiffError::UnsupportedError(what) => Failure::Unsupported(format!("an unusual TIFF ({what})")),
        error => error.into(),
    }
}

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let mut decoder = Decoder::new(Cursor::new(file)).map_err(to_failure)?;
    let (width, height) = decoder.dimensions()?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten().unwrap_or(1);
    Ok(Header { orientation, ..Header::new(height, width) })
}

/// Copies a palette file, and marks the copy as gray. The library refuses palette files, but reads the copy's
/// indices as gray levels. `directory` is the offset of the image's tags.
fn relabeled_as_gray(file: &[u8], directory: usize) -> Option<Vec<u8>> {
    let (is_little, is_big_tiff) = (file[0] == b'I', file[2..4].contains(&43));
    let (count_len, entry_len, value_at) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let short = |value: u16| if is_little { value.to_le_bytes() } else { value.to_be_bytes() };
    let mut copy = file.to_vec();
    let mut entries = copy.get_mut(directory + count_len..)?.chunks_exact_mut(entry_len);
    let entry = entries.find(|entry| entry[..2] == short(Tag::PhotometricInterpretation.to_u16()))?;
    *entry[value_at..].iter_mut().find(|byte| **byte != 0)? = BLACK_IS_ZERO;
    Some(copy)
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
fn checked_and_reordered(file: &[u8]) -> FormatResult<Cow<'_, [u8]>> {
    let mut decoder = Decoder::new(Cursor::new(file)).map_err(to_failure)?;
    let (width, height) = decoder.dimensions()?;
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
    let chunks: Vec<Range<usize>> = starts
        .iter()
        .zip(lens)
        .map(|(&start, len)| within(start)..within(start.saturating_add(len)))
        .collect();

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

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let file = &checked_and_reordered(file)?[..];
    let mut decoder = Decoder::new(Cursor::new(file)).map_err(to_failure)?;
    if decoder.find_tag_unsigned(Tag::PhotometricInterpretation)? != Some(PALETTE) {
        return read(decoder, None, depth);
    }
    let map = decoder.get_tag_u16_vec(Tag::ColorMap)?;
    let entry = |index| [0, 1, 2].map(|channel| (map[channel * (map.len() / 3) + index] >> 8) as u8);
    let palette = Colors::palette((0..map.len() / 3).map(entry), &[]);
    let copy = decoder.ifd_pointer().and_then(|at| relabeled_as_gray(file, at.0.try_into().ok()?));
    let copy = copy.ok_or(Failure::Damaged("its directory cannot be read".into()))?;
    read(Decoder::new(Cursor::new(&copy[..])).map_err(to_failure)?, Some(palette), depth)
}

/// Interleaves the first `channels` of the `planes` into pixels. A sample has `size` bytes.
fn interleaved(samples: &[u8], planes: usize, channels: usize, size: usize) -> Vec<u8> {
    let area = samples.len() / size / planes;
    let sample = |at: usize| &samples[(at % channels * area + at / channels) * size..][..size];
    (0..area * channels).flat_map(sample).copied().collect()
}

fn read(decoder: Decoder<Cursor<&[u8]>>, palette: Option<Colors>, depth: Depth) -> FormatResult<Decoded> {
    let mut limits = tiff::decoder::Limits::default();
    // The library's limits are lifted. `max_pixels` has bounded the size, and one strip may hold the whole
    // image.
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) =
        (isize::MAX as usize, isize::MAX as usize);
    let mut decoder = decoder.with_limits(limits);
    let (kind, layout) =
        (decoder.colortype().map_err(to_failure)?, decoder.image_buffer_layout().map_err(to_failure)?);
    let is_jpeg = decoder.find_tag_unsigned(Tag::Compression)? == Some(JPEG_COMPRESSION);
    let is_premultiplied =
        decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?.is_some_and(|extra| extra == [1]);
    let unsupported =
        || Failure::Unsupported(format!("a TIFF of {:?} samples in {kind:?}", layout.sample_format));
    let (colors, bits) = match (kind, palette) {
        _ if layout.sample_format != SampleFormat::Uint => return Err(unsupported()),
        (ColorType::Gray(bits @ (1 | 2 | 4 | 8)), Some(palette)) => (palette, bits),
        (ColorType::Gray(bits @ (1 | 2 | 4)), None) => (Colors::palette(gray_ramp(bits), &[]), bits),
        (ColorType::Gray(bits @ (8 | 16)), None) => (Colors::Gray, bits),
        (ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 }, None) => {
            (Colors::GrayAlpha, bits)
        }
        (ColorType::RGB(bits @ (8 | 16)), None) => (Colors::Rgb, bits),
        (ColorType::YCbCr(8), None) if is_jpeg => (Colors::Rgb, 8),
        (ColorType::RGBA(bits @ (8 | 16)), None) => (Colors::Rgba, bits),
        (ColorType::CMYK(bits @ (8 | 16)), None) => (Colors::Cmyk, bits),
        _ => return Err(unsupported()),
    };
    if layout.planes > 8 {
        return Err(unsupported());
    }

    let mut samples = zeroed(Some(layout.complete_len))?;
    decoder.read_image_bytes(&mut samples).map_err(to_failure)?;
    if layout.planes > 1 {
        samples = interleaved(&samples, layout.planes, colors.channels(), usize::from(bits / 8));
    }
    let is_inverted = decoder.find_tag_unsigned(Tag::PhotometricInterpretation)? == Some(WHITE_IS_ZERO);
    let (colors, mut samples) = match bits {
        // The library inverts a file in which white is zero. That is undone here, because the number of bits
        // in use is that of the stored values. Levels are inverted again after narrowing. Indices are not,
        // and neither is a file that is read as Pillow reads it.
        16 if is_inverted => {
            let (colors, mut stored) =
                depth.narrow_to_bytes(colors, &samples, |bytes| !u16::from_ne_bytes(bytes))?;
            if matches!(depth, Depth::Bits(_) | Depth::Unstated) {
                stored.iter_mut().for_each(|level| *level = !*level);
            }
            (colors, stored)
        }
        16 => depth.narrow_to_bytes(colors, &samples, u16::from_ne_bytes)?,
        _ => (colors, unpacked(samples, bits.into(), decoder.dimensions()?.0 as usize)),
    };
    match colors {
        Colors::Rgb if kind == ColorType::YCbCr(8) => {
            samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = from_ycbcr(*pixel));
        }
        Colors::Rgba if is_premultiplied => {
            samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = unpremultiplied(*pixel));
        }
        _ => {}
    }
    Ok((colors, samples))
}
