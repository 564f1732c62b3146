//! WebP, through the `image-webp` crate.

use std::io::Cursor;

use image_webp::WebPDecoder;

use super::shared::{Colors, Decoded, FormatResult, Header, orientation, zeroed};

fn open(file: &[u8]) -> FormatResult<WebPDecoder<Cursor<&[u8]>>> {
    let mut decoder = WebPDecoder::new(Cursor::new(file))?;
    // The limit applies to each chunk that is read, and no honest chunk is longer than the file.
    decoder.set_memory_limit(file.len());
    Ok(decoder)
}

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let mut decoder = open(file)?;
    let (exif, xmp) = (decoder.exif_metadata().ok().flatten(), decoder.xmp_metadata().ok().flatten());
    let (width, height) = decoder.dimensions();
    Ok(Header { orientation: orientation(exif.as_deref(), xmp.as_deref()), ..Header::new(height, width) })
}

pub(super) fn decode(file: &[u8]) -> FormatResult<Decoded> {
    let mut decoder = WebPDecoder::new(Cursor::new(file))?;
    let mut samples = zeroed(decoder.output_buffer_size())?;
    decoder.read_image(&mut samples)?;
    Ok((if decoder.has_alpha() { Colors::Rgba } else { Colors::Rgb }, samples))
}
