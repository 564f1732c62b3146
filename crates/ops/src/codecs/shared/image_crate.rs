//! Reading through the `image` crate's decoders.

use image::ImageDecoder;

use super::failure::{FormatResult, zeroed};
use super::header::Header;
use super::raster::Colors;

pub(crate) fn header_of(decoder: &impl ImageDecoder) -> Header {
    let (width, height) = decoder.dimensions();
    Header::new(height, width)
}

/// Decodes the image. Samples of 16 bits are in this machine's byte order.
pub(crate) fn samples_of(decoder: impl ImageDecoder) -> FormatResult<(Colors, Vec<u8>)> {
    let colors = match decoder.color_type().channel_count() {
        1 => Colors::Gray,
        2 => Colors::GrayAlpha,
        3 => Colors::Rgb,
        _ => Colors::Rgba,
    };
    let mut samples = zeroed(decoder.total_bytes().try_into().ok())?;
    decoder.read_image(&mut samples)?;
    Ok((colors, samples))
}
