//! TIFF, through the `tiff` crate.

mod group3;
mod prepare;

use tiff::ColorType;
use tiff::decoder::ifd::Value;
use tiff::tags::{SampleFormat, Tag};

use self::prepare::{Decoder, JPEG_COMPRESSION, checked_and_reordered, open, to_failure, with_tag};
use super::jpeg::from_ycbcr;
use super::shared::{
    Colors, Decoded, Depth, Failure, FormatResult, Header, gray_ramp, orientation_by_tag, unpacked, zeroed,
};
use crate::pixels::unpremultiplied;

const WHITE_IS_ZERO: u16 = 0;
const BLACK_IS_ZERO: u32 = 1;
const PALETTE: u16 = 3;
const NO_COMPRESSION: u16 = 1;
const GROUP_3: u16 = 3;
const IN_PLANES: u16 = 2;
const XMP: Tag = Tag::Unknown(700);

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let mut decoder = open(file)?;
    let (width, height) = decoder.dimensions()?;
    let number = |tag: Value| {
        tag.clone().into_u32().map(f64::from).or_else(|_| tag.into_i32().map(f64::from)).unwrap_or(0.0)
    };
    let tag = decoder.find_tag(Tag::Orientation).ok().flatten().map(number);
    let orientation = orientation_by_tag(tag, decoder.get_tag_u8_vec(XMP).ok().as_deref());
    Ok(Header { orientation, ..Header::new(height, width) })
}

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let file = &checked_and_reordered(file)?[..];
    let mut decoder = open(file)?;
    let (_, height) = decoder.dimensions()?;
    let photometric = decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?;
    if decoder.find_tag_unsigned(Tag::Compression)? == Some(GROUP_3) {
        return group3::decode(decoder, file, photometric == Some(WHITE_IS_ZERO));
    }
    if photometric == Some(PALETTE) {
        let map = decoder.get_tag_u16_vec(Tag::ColorMap)?;
        let entry = |index| [0, 1, 2].map(|channel| (map[channel * (map.len() / 3) + index] >> 8) as u8);
        let palette = Colors::palette((0..map.len() / 3).map(entry), &[]);
        // The library refuses palette files, but reads the indices if the file is marked as gray.
        let copy = with_tag(file, Tag::PhotometricInterpretation, BLACK_IS_ZERO)?;
        return read(open(&copy)?, height, Some(palette), depth);
    }
    if decoder.find_tag_unsigned(Tag::PlanarConfiguration)? == Some(IN_PLANES)
        && let Some(tile) = decoder.find_tag_unsigned(Tag::TileLength)?
    {
        // The library clips the last row of tiles only in the first plane, so the image is made to fill it.
        let copy = with_tag(file, Tag::ImageLength, height.checked_next_multiple_of(tile).unwrap_or(height))?;
        return read(open(&copy)?, height, None, depth);
    }
    read(decoder, height, None, depth)
}

/// Whether YCbCr has JPEG's weights and uses all levels, which is the default.
fn has_usual_ycbcr(decoder: &mut Decoder<'_>) -> bool {
    let mut is_usual = |tag: u16, usual: &[f64]| {
        match decoder.find_tag(Tag::Unknown(tag)) {
        Ok(Some(Value::List(values))) => values.iter().zip(usual).all(|(value, usual)| {
            matches!(*value, Value::Rational(above, below) if (f64::from(above) / f64::from(below) - usual).abs() < 1e-6)
        }),
        found => matches!(found, Ok(None)),
    }
    };
    // These tags are YCbCrCoefficients and ReferenceBlackWhite.
    is_usual(529, &[0.299, 0.587, 0.114]) && is_usual(532, &[0.0, 255.0, 128.0, 255.0, 128.0, 255.0])
}

/// libtiff's conversion, which Pillow uses for compressed files. One weight differs from libjpeg's in its last bit.
fn from_libtiff_ycbcr(pixel @ [luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let offset = -22553 * (i32::from(blue) - 128) - 46802 * (i32::from(red) - 128);
    let [red, _, blue] = from_ycbcr(pixel);
    [red, (i32::from(luma) + ((offset + 32768) >> 16)).clamp(0, 255) as u8, blue]
}

/// Interleaves the first `channels` of the `planes` into pixels. A sample has `size` bytes.
fn interleaved(samples: &[u8], planes: usize, channels: usize, size: usize) -> Vec<u8> {
    let area = samples.len() / size / planes;
    let sample = |at: usize| &samples[(at % channels * area + at / channels) * size..][..size];
    (0..area * channels).flat_map(sample).copied().collect()
}

/// Reads the image's first `height` rows.
fn read(decoder: Decoder<'_>, height: u32, palette: Option<Colors>, depth: Depth) -> FormatResult<Decoded> {
    let mut limits = tiff::decoder::Limits::default();
    // The library's limits are lifted. `max_pixels` has bounded the size, and one strip may hold the whole
    // image.
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) =
        (isize::MAX as usize, isize::MAX as usize);
    let mut decoder = decoder.with_limits(limits);
    let (kind, layout) =
        (decoder.colortype().map_err(to_failure)?, decoder.image_buffer_layout().map_err(to_failure)?);
    let compression = decoder.find_tag_unsigned(Tag::Compression)?.unwrap_or(NO_COMPRESSION);
    let is_jpeg = compression == JPEG_COMPRESSION;
    let is_premultiplied =
        decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?.is_some_and(|extra| extra == [1]);
    let unsupported = || {
        Failure::Unsupported(format!("an unsupported TIFF of {:?} samples in {kind:?}", layout.sample_format))
    };
    let (colors, bits) = match (kind, palette) {
        _ if layout.sample_format != SampleFormat::Uint => return Err(unsupported()),
        (ColorType::Gray(bits @ (1 | 2 | 4 | 8)), Some(palette)) => (palette, bits),
        (ColorType::Gray(bits @ (1 | 2 | 4)), None) => (Colors::palette(gray_ramp(bits), &[]), bits),
        (ColorType::Gray(bits @ (8 | 16)), None) => (Colors::Gray, bits),
        (ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 }, None) => {
            (Colors::GrayAlpha, bits)
        }
        (ColorType::RGB(bits @ (8 | 16)), None) => (Colors::Rgb, bits),
        (ColorType::YCbCr(8), None) if compression == NO_COMPRESSION => (Colors::YCbCr, 8),
        (ColorType::YCbCr(8), None) if is_jpeg || has_usual_ycbcr(&mut decoder) => (Colors::Rgb, 8),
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
    samples.truncate(samples.len() / decoder.dimensions()?.1 as usize * height as usize);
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
            let to_rgb = if is_jpeg { from_ycbcr } else { from_libtiff_ycbcr };
            samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = to_rgb(*pixel));
        }
        Colors::Rgba if is_premultiplied => {
            samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = unpremultiplied(*pixel));
        }
        _ => {}
    }
    Ok((colors, samples))
}
