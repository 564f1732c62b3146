//! PNG, through the `png` crate.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use flate2::read::ZlibDecoder;
use png::{BitDepth, ColorType, Decoder, Transformations};

use super::shared::{
    Colors, Decoded, Depth, Failure, FormatResult, Header, gray_ramp, orientation, unpacked, zeroed,
};

/// The bytes of a compressed text that are read, which is also Pillow's limit.
const MAX_TEXT: u64 = 1 << 20;
const SIGNATURE_LEN: usize = 8;
/// The whole chunk that ends a file.
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xAE\x42\x60\x82";

fn decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// The type and data of each whole chunk. The library reaches a chunk after the pixels only by decoding them.
fn chunks(file: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut rest = file.get(SIGNATURE_LEN..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (data, after) = after.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        rest = after.get(4..)?;
        Some((kind, data))
    })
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
    let (mut exif, mut profile, mut xmp) = (None, None, None);
    for (kind, data) in chunks(file).take_while(|(kind, _)| *kind != b"IEND") {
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

/// The library knows that the pixels have ended only by the next chunk, so a file that stops with them
/// gets its last chunk back. If pixels are missing too, the library still notices.
fn with_end_chunk(file: &[u8]) -> Cow<'_, [u8]> {
    if chunks(file).any(|(kind, _)| kind == b"IEND") {
        return file.into();
    }
    let whole = SIGNATURE_LEN + chunks(file).map(|(_, data)| END_CHUNK.len() + data.len()).sum::<usize>();
    [&file[..whole], END_CHUNK].concat().into()
}

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let file = with_end_chunk(file);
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
