//! PNG, through the `png` crate.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, Transformations};

use super::shared::{
    Colors, Decoded, Depth, Failure, FormatResult, Header, gray_ramp, orientation, unpacked, zeroed,
};

fn decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// Each chunk's type and data. The library reaches a chunk after the pixels only by decoding the pixels.
fn chunks(file: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut rest = file.get(8..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (data, after) = after.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        rest = after.get(4..)?;
        Some((kind, data))
    })
}

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let (width, height) = decoder(file).read_header_info()?.size();
    let (mut exif, mut xmp) = (None, None);
    for (kind, data) in chunks(file) {
        match kind {
            b"eXIf" => exif = Some(data),
            b"iTXt" if data.starts_with(b"XML:com.adobe.xmp\0") => xmp = Some(data),
            _ => {}
        }
    }
    Ok(Header { orientation: orientation(exif, xmp), ..Header::new(height, width) })
}

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let mut decoder = decoder(file);
    let header = decoder.read_header_info()?;
    let (is_gray, bits) = (header.color_type == ColorType::Grayscale, header.bit_depth as u8);
    // `EXPAND` turns a transparent color into an alpha channel. Gray stays as it is stored if it may be a
    // mask of indices, or is to be clipped as Pillow does.
    let stays_gray = is_gray && (bits <= 8 || matches!(depth, Depth::Indices | Depth::AsPillow));
    if header.color_type != ColorType::Indexed && !stays_gray {
        decoder.set_transformations(Transformations::EXPAND);
    }
    let mut reader = decoder.read_info()?;
    let mut samples = zeroed(reader.output_buffer_size())?;
    let frame = reader.next_frame(&mut samples)?;
    let key = reader.info().trns.as_deref().and_then(<[u8]>::first).copied();
    let colors = match frame.color_type {
        ColorType::Grayscale if bits < 8 || (bits == 8 && key.is_some()) => {
            // The key is the transparent level. Like Pillow, this does not scale a key of 2 or 4 bits.
            let key = key.map(|key| if bits == 1 { key.min(1) * 255 } else { key });
            let alphas = gray_ramp(bits).map(|[level, ..]| if Some(level) == key { 0 } else { 255 });
            Colors::palette(gray_ramp(bits), &Vec::from_iter(alphas))
        }
        ColorType::Grayscale => Colors::Gray,
        ColorType::GrayscaleAlpha => Colors::GrayAlpha,
        ColorType::Rgb => Colors::Rgb,
        ColorType::Rgba => Colors::Rgba,
        ColorType::Indexed => {
            let palette =
                reader.info().palette.as_deref().ok_or(Failure::Damaged("it has no palette".into()))?;
            Colors::palette(
                palette.as_chunks().0.iter().copied(),
                reader.info().trns.as_deref().unwrap_or_default(),
            )
        }
    };
    samples.truncate(frame.buffer_size());
    match frame.bit_depth {
        BitDepth::Sixteen => depth.narrow_to_bytes(colors, &samples, u16::from_be_bytes),
        bits => Ok((colors, unpacked(samples, bits as usize, frame.width as usize))),
    }
}
