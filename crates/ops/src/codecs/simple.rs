//! WebP, GIF, BMP and PNM, whose libraries need little help.

use std::io::Cursor;

use image::ImageDecoder;
use image::codecs::bmp::BmpDecoder;
use image::codecs::pnm::PnmDecoder;
use image_webp::WebPDecoder;

use super::depth::Depth;
use super::formats::{Failure, Header, Outcome, zeroed};
use super::orientation::orientation;
use super::raster::{Colors, Decoded, all_opaque_but};

fn webp_decoder(file: &[u8]) -> Outcome<WebPDecoder<Cursor<&[u8]>>> {
    let mut decoder = WebPDecoder::new(Cursor::new(file))?;
    // It bounds the chunks that are read, none of which can be longer than the file.
    decoder.set_memory_limit(file.len());
    Ok(decoder)
}

pub(super) fn webp_header(file: &[u8]) -> Outcome<Header> {
    let mut decoder = webp_decoder(file)?;
    let (exif, xmp) = (decoder.exif_metadata().ok().flatten(), decoder.xmp_metadata().ok().flatten());
    let (width, height) = decoder.dimensions();
    Ok(Header { orientation: orientation(exif.as_deref(), xmp.as_deref()), ..Header::new(height, width) })
}

pub(super) fn webp(file: &[u8]) -> Outcome<Decoded> {
    let mut decoder = WebPDecoder::new(Cursor::new(file))?;
    let mut samples = zeroed(decoder.output_buffer_size())?;
    decoder.read_image(&mut samples)?;
    Ok((if decoder.has_alpha() { Colors::Rgba } else { Colors::Rgb }, samples))
}

/// The decoder at the first frame's data, and that frame.
fn gif_decoder(file: &[u8]) -> Outcome<(gif::Decoder<&[u8]>, gif::Frame<'static>)> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::Indexed);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(file)?;
    let frame = decoder.next_frame_info()?.cloned().ok_or(Failure::Damaged("it has no frame".into()))?;
    Ok((decoder, frame))
}

/// As in Pillow, a frame that reaches outside the screen enlarges it.
pub(super) fn gif_header(file: &[u8]) -> Outcome<Header> {
    let (decoder, frame) = gif_decoder(file)?;
    let reach = |screen: u16, start: u16, len: u16| u32::from(screen).max(u32::from(start) + u32::from(len));
    Ok(Header::new(
        reach(decoder.height(), frame.top, frame.height),
        reach(decoder.width(), frame.left, frame.width),
    ))
}

pub(super) fn gif(file: &[u8], [height, width]: [usize; 2]) -> Outcome<Decoded> {
    let (mut decoder, frame) = gif_decoder(file)?;
    let colors =
        Colors::palette(decoder.palette()?.as_chunks().0.iter().copied(), &all_opaque_but(frame.transparent));
    let mut indices = zeroed(Some(decoder.buffer_size()))?;
    decoder.read_into_buffer(&mut indices)?;
    let mut screen = zeroed(height.checked_mul(width))?;
    screen.fill(frame.transparent.unwrap_or(0));
    let rows = screen.chunks_exact_mut(width).skip(frame.top.into());
    for (to, from) in rows.zip(indices.chunks_exact(frame.width.max(1).into())) {
        to[frame.left.into()..][..from.len()].copy_from_slice(from);
    }
    Ok((colors, screen))
}

fn header_of(decoder: &impl ImageDecoder) -> Header {
    let (width, height) = decoder.dimensions();
    Header::new(height, width)
}

/// The colors, and the samples in this machine's byte order.
fn samples_of(decoder: impl ImageDecoder) -> Outcome<(Colors, Vec<u8>)> {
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

pub(super) fn bmp_header(file: &[u8]) -> Outcome<Header> {
    Ok(header_of(&BmpDecoder::new(Cursor::new(file))?))
}

pub(super) fn bmp(file: &[u8]) -> Outcome<Decoded> {
    let mut decoder = BmpDecoder::new(Cursor::new(file))?;
    let Some(palette) = decoder.get_palette().map(<[_]>::to_vec) else { return samples_of(decoder) };
    // The library gives indices only for plain 8-bit rows. For the others it gets a copy in which each
    // color is its own index.
    let word = |at: usize| {
        file.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
    };
    let (entry, mut copy) = (if word(14) == 12 { 3 } else { 4 }, file.to_vec());
    let stored = copy.get_mut(14 + word(14)..word(10)).unwrap_or_default();
    stored.chunks_exact_mut(entry).zip(0..=255).for_each(|(color, index)| color.fill(index));
    decoder = BmpDecoder::new(Cursor::new(&copy[..]))?;
    let (colors, samples) = samples_of(decoder)?;
    Ok((Colors::palette(palette, &[]), samples.into_iter().step_by(colors.channels()).collect()))
}

pub(super) fn pnm_header(file: &[u8]) -> Outcome<Header> {
    Ok(header_of(&PnmDecoder::new(file)?))
}

pub(super) fn pnm(file: &[u8], depth: Depth) -> Outcome<Decoded> {
    let decoder = PnmDecoder::new(file)?;
    let white = decoder.header().maximal_sample();
    let (colors, mut samples) = samples_of(decoder)?;
    // The library stretches the header's range to 8 or 16 bits, which indices have to undo.
    let stored = |level: u32, full: u32| (level * white + full / 2) / full;
    if white <= 255 {
        if depth == Depth::Indices {
            samples.iter_mut().for_each(|level| *level = stored((*level).into(), 255) as u8);
        }
        return Ok((colors, samples));
    }
    let depth = match depth {
        Depth::Indices => {
            for level in samples.as_chunks_mut().0 {
                *level = (stored(u16::from_ne_bytes(*level).into(), 65535) as u16).to_ne_bytes();
            }
            depth
        }
        // The header has stated the range itself.
        Depth::Bits(_) | Depth::Unstated if white < 65535 => Depth::Bits(16),
        _ => depth,
    };
    depth.narrowed(colors, &samples, u16::from_ne_bytes)
}
