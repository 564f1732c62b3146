//! The first frame of a GIF, through the `gif` crate.

use super::shared::{Colors, Decoded, Failure, FormatResult, Header, zeroed};

/// Gives the first frame's description, and a decoder that is about to read that frame's pixels.
fn open(file: &[u8]) -> FormatResult<(gif::Decoder<&[u8]>, gif::Frame<'static>)> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::Indexed);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(file)?;
    let frame = decoder.next_frame_info()?.cloned().ok_or(Failure::Damaged("it has no frame".into()))?;
    Ok((decoder, frame))
}

/// The size is that of the file's logical screen. As in Pillow, a frame that reaches outside enlarges the
/// screen.
pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let (decoder, frame) = open(file)?;
    let reach = |screen: u16, start: u16, len: u16| u32::from(screen).max(u32::from(start) + u32::from(len));
    Ok(Header::new(
        reach(decoder.height(), frame.top, frame.height),
        reach(decoder.width(), frame.left, frame.width),
    ))
}

/// Draws the first frame on a screen of the size that [`header`] gave.
pub(super) fn decode(file: &[u8], [height, width]: [usize; 2]) -> FormatResult<Decoded> {
    let (mut decoder, frame) = open(file)?;
    let colors =
        Colors::palette(decoder.palette()?.as_chunks().0.iter().copied(), &palette_alphas(frame.transparent));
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

/// The alpha of each palette index: opaque, except for the `transparent` one.
fn palette_alphas(transparent: Option<u8>) -> [u8; 256] {
    std::array::from_fn(|index| if Some(index as u8) == transparent { 0 } else { 255 })
}
