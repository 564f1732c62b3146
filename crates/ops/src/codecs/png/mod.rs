//! PNG. The `png` crate reads the header and can decode any file. The usual kind takes a [`quick`] path,
//! or goes to the [`gpu`].

mod chunks;
mod filters;
mod gpu;
mod quick;

use std::borrow::Cow;
use std::io::{Cursor, Read};

use flate2::read::ZlibDecoder;
use png::{BitDepth, ColorType, Decoder, Transformations};

use self::chunks::{Chunk, chunks, cut_chunk, data_chunks, is_orderly, mended};
pub(super) use self::gpu::{GpuFile, GpuImage, start};
use super::shared::{
    Colors, Depth, Failure, FormatResult, Header, Raster, gray_ramp, orientation, unpacked, zeroed,
};
use crate::pixels::Rect;

/// The bytes of a compressed text that are read, which is also Pillow's limit.
const MAX_TEXT: u64 = 1 << 20;

fn decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    // By default the library skips the checksum of the inflated data.
    decoder.ignore_checksums(false);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// The text of a `tEXt`, `zTXt` or `iTXt` chunk, from the chunk's data after its keyword.
fn text<'a>((kind, data): (&[u8; 4], &'a [u8])) -> Option<Cow<'a, [u8]>> {
    let (is_compressed, stored) = match (kind, data) {
        (b"zTXt", [_method, stored @ ..]) => (true, stored),
        // A language and a translated keyword come first.
        (b"iTXt", [flag, _method, rest @ ..]) => (*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2)?),
        _ => (false, data),
    };
    if !is_compressed {
        return Some(stored.into());
    }
    let mut text = Vec::new();
    ZlibDecoder::new(stored).take(MAX_TEXT).read_to_end(&mut text).ok()?;
    Some(text.into())
}

/// ImageMagick stores EXIF as text: three lines of heading, then lines of hexadecimal digits.
fn raw_profile(text: Cow<'_, [u8]>) -> Option<Vec<u8>> {
    let digits =
        text.splitn(4, |&byte| byte == b'\n').nth(3)?.iter().filter(|byte| !byte.is_ascii_whitespace());
    hex::decode(Vec::from_iter(digits.copied())).ok()
}

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let (width, height) = decoder(file).read_header_info()?.size();
    if let Some(b"eXIf" | b"tEXt" | b"zTXt" | b"iTXt" | b"tRNS") = cut_chunk(file) {
        return Err(Failure::Damaged(
            "it ends within a chunk that may hold its orientation or its transparency".into(),
        ));
    }
    let (mut exif, mut profile, mut xmp) = (None, None, None);
    for Chunk { kind, data, .. } in chunks(file).take_while(|chunk| chunk.kind != b"IEND") {
        let after = |keyword: &[u8]| data.strip_prefix(keyword).map(|rest| (kind, rest));
        match kind {
            b"eXIf" => exif = Some(data),
            b"tEXt" if data.starts_with(b"exif\0") => exif = data.get(5..),
            b"tEXt" | b"zTXt" | b"iTXt" => {
                profile = after(b"Raw profile type exif\0").or(profile);
                xmp = after(b"XML:com.adobe.xmp\0").or(xmp);
            }
            _ => {}
        }
    }
    let (profile, xmp) = (profile.and_then(text).and_then(raw_profile), xmp.and_then(text));
    let orientation = orientation(exif.or(profile.as_deref()), xmp.as_deref());
    Ok(Header { orientation, ..Header::new(height, width) })
}

/// The file as the kernels need it, if it is of the usual kind.
pub(super) fn for_gpu(file: &[u8]) -> FormatResult<Option<GpuFile<'_>>> {
    if !is_orderly(file) {
        return Ok(None);
    }
    let reader = decoder(file).read_info()?;
    Ok(quick::usual_colors(reader.info())
        .and_then(|colors| GpuFile::new(file, reader.info(), colors.channels())))
}

/// Decodes a part of the image that includes `needed`.
pub(super) fn decode(file: &[u8], size: [usize; 2], needed: Rect, depth: Depth) -> FormatResult<Raster> {
    let file = mended(file).map_or(Cow::Borrowed(file), Cow::Owned);
    let mut decoder = decoder(&file);
    let header = decoder.read_header_info()?;
    let (is_gray, bits) = (header.color_type == ColorType::Grayscale, header.bit_depth as u8);
    // `EXPAND` turns a transparent color into an alpha channel. Gray stays as it is stored if it may be a
    // mask of indices, or is to be clipped as Pillow does.
    let stays_gray = is_gray && (bits <= 8 || matches!(depth, Depth::Indices | Depth::AsPillow));
    if header.color_type != ColorType::Indexed && !stays_gray {
        decoder.set_transformations(Transformations::EXPAND);
    }
    let mut reader = decoder.read_info()?;
    if let Some(raster) = quick::decode(&file, reader.info(), needed)? {
        return Ok(raster);
    }
    let mut samples = zeroed(reader.output_buffer_size())?;
    let frame = reader.next_frame(&mut samples).map_err(|error| {
        match data_chunks(&file).all(|chunk| chunk.is_intact()) {
            true => error.into(),
            false => Failure::Damaged("its pixel data fails its CRC check".into()),
        }
    })?;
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
    let (colors, samples) = match frame.bit_depth {
        BitDepth::Sixteen => depth.narrow_to_bytes(colors, &samples, u16::from_be_bytes)?,
        bits => (colors, unpacked(samples, bits as usize, frame.width as usize)),
    };
    Raster::new(Rect::whole(size), colors, samples)
}
