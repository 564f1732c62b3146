//! Decodes the usual kind of PNG: 8-bit levels, not interlaced, and without any flaw.
//!
//! libdeflate inflates all the data in one call, and only the rows and columns that the crop depends on are
//! unfiltered. Every check covers the whole file, so the crop never decides which path a file takes.

use png::{BitDepth, ColorType, Info};

use super::chunks::data_chunks;
use super::filters::{FilteredRows, PADDING};
use crate::codecs::shared::{Colors, FormatResult, Raster, zeroed};
use crate::pixels::Rect;

/// Decodes `needed`. `None` leaves the file to the `png` crate, which also names any damage.
pub(super) fn decode(file: &[u8], header: &Info<'_>, needed: Rect) -> FormatResult<Option<Raster>> {
    let Some(colors) = usual_colors(header) else { return Ok(None) };
    let Some(deflated) = image_data(file) else { return Ok(None) };
    let (height, width, channels) = (header.height as usize, header.width as usize, colors.channels());
    let len = height * (1 + width * channels);
    let mut bytes = zeroed(Some(PADDING + len + PADDING))?;
    let is_inflated = inflate(&deflated, &mut bytes);
    let rows = FilteredRows { bytes: &bytes, height, width, channels };
    if !is_inflated || !rows.have_known_filters() {
        return Ok(None);
    }
    let mut samples = zeroed(Some(needed.height * needed.width * channels))?;
    rows.unfilter(needed, &mut samples);
    Raster::new(needed, colors, samples).map(Some)
}

/// Tells whether a zlib stream is sound, and exactly fills `padded` but for the [`PADDING`] on each side.
pub(super) fn inflate(deflated: &[u8], padded: &mut [u8]) -> bool {
    let len = padded.len() - 2 * PADDING;
    libdeflater::Decompressor::new().zlib_decompress(deflated, &mut padded[PADDING..][..len]) == Ok(len)
}

pub(super) fn usual_colors(header: &Info<'_>) -> Option<Colors> {
    let is_usual = header.bit_depth == BitDepth::Eight
        && !header.interlaced
        && header.trns.is_none()
        && header.frame_control.is_none();
    match header.color_type {
        _ if !is_usual => None,
        ColorType::Grayscale => Some(Colors::Gray),
        ColorType::GrayscaleAlpha => Some(Colors::GrayAlpha),
        ColorType::Rgb => Some(Colors::Rgb),
        ColorType::Rgba => Some(Colors::Rgba),
        // Encoders rarely filter indices, so there is little to gain.
        ColorType::Indexed => None,
    }
}

/// Joins the first run of `IDAT` chunks, if their checksums hold.
fn image_data(file: &[u8]) -> Option<Vec<u8>> {
    let parts: Option<Vec<_>> =
        data_chunks(file).map(|chunk| chunk.is_intact().then_some(chunk.data)).collect();
    Some(parts?.concat())
}
