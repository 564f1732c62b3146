//! PNG.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, Transformations};

use super::raster::{Colours, Decoded, all_opaque_but, narrowed, unpacked};
use super::{Header, Outcome, zeroed};
use crate::decode::orientation;

fn decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// Each chunk's type and data. The library would reach those behind the pixels only by decoding them.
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

pub(super) fn header(file: &[u8]) -> Outcome<Header> {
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

pub(super) fn decode(file: &[u8]) -> Outcome<Decoded> {
    let mut decoder = decoder(file);
    if decoder.read_header_info()?.color_type != ColorType::Indexed {
        decoder.set_transformations(Transformations::EXPAND);
    }
    let mut reader = decoder.read_info()?;
    let mut samples = zeroed(reader.output_buffer_size())?;
    let frame = reader.next_frame(&mut samples)?;
    let info = reader.info();
    if let (ColorType::Grayscale, depth @ 1..=8, Some(&[key, ..])) =
        (info.color_type, info.bit_depth as u8, info.trns.as_deref())
    {
        // As a palette, so that it can be a mask. Like Pillow, this does not scale a key of 2 or 4 bits.
        let key = if depth == 1 { key.min(1) * 255 } else { key };
        let levels = samples[..frame.buffer_size()].iter().step_by(2).copied().collect();
        return Ok((Colours::palette((0..=255).map(|level| [level; 3]), &all_opaque_but(Some(key))), levels));
    }
    let colours = match frame.color_type {
        ColorType::Grayscale => Colours::Grey,
        ColorType::GrayscaleAlpha => Colours::GreyAlpha,
        ColorType::Rgb => Colours::Rgb,
        ColorType::Rgba => Colours::Rgba,
        ColorType::Indexed => {
            let palette = reader
                .info()
                .palette
                .as_deref()
                .ok_or(super::Failure::Damaged("it has no palette".into()))?;
            Colours::palette(
                palette.as_chunks().0.iter().copied(),
                reader.info().trns.as_deref().unwrap_or_default(),
            )
        }
    };
    samples.truncate(frame.buffer_size());
    let samples = match frame.bit_depth {
        BitDepth::Sixteen if frame.color_type == ColorType::Grayscale => {
            return Ok((Colours::WideGrey, samples));
        }
        BitDepth::Sixteen => narrowed(&samples, u16::from_be_bytes),
        depth => unpacked(samples, depth as usize, frame.width as usize),
    };
    Ok((colours, samples))
}
