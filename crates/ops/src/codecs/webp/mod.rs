//! WebP, through libwebp, which Pillow uses too.

mod libwebp;

use self::libwebp::Container;
use super::shared::{Colors, Failure, FormatResult, Header, Raster, orientation, zeroed};
use crate::pixels::{Mode, Rect};

fn open(file: &[u8]) -> FormatResult<Container<'_>> {
    // The file starts with "RIFF" and the number of bytes after that number.
    if let [_, _, _, _, a, b, c, d, ..] = *file {
        let stated = 8 + u64::from(u32::from_le_bytes([a, b, c, d]));
        if (file.len() as u64) < stated {
            return Err(Failure::Damaged(format!("it has {} of its {stated} bytes", file.len())));
        }
    }
    Container::read(file)
}

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    let Container { canvas, exif, xmp, .. } = open(file)?;
    Ok(Header { size: canvas, orientation: orientation(exif, xmp) })
}

/// The crop to ask libwebp for, so that `needed` has the same pixels as in the whole image.
///
/// A lossy file has one chroma sample for 2 x 2 pixels, and libwebp upsamples as if the image ended where the
/// crop does. So the crop gets a margin, and starts on a chroma sample. libwebp also stops reading below the
/// crop. So the crop reaches the last row, or else it would decide whether damage is noticed. With
/// alpha it starts at the first row too, as libwebp skips rows of alpha that later rows are predicted from.
fn crop_around(needed: Rect, [height, width]: [usize; 2], with_alpha: bool) -> Rect {
    let with_margin = |start: usize| start.saturating_sub(1) & !1;
    let (top, left) = (if with_alpha { 0 } else { with_margin(needed.top) }, with_margin(needed.left));
    let right = (needed.left + needed.width + 1).min(width);
    Rect { top, left, height: height - top, width: right - left }
}

/// Decodes a part of the image that includes `needed`.
pub(super) fn decode(file: &[u8], needed: Rect, mode: Mode) -> FormatResult<Raster> {
    let container = open(file)?;
    let (canvas, frame) = (Rect::whole(container.canvas), container.frame_place);
    let with_alpha = container.has_alpha && mode == Mode::Rgba;
    let colors = if with_alpha { Colors::Rgba } else { Colors::Rgb };
    let channels = colors.channels();
    let (part, crop) = if frame == canvas {
        let crop = crop_around(needed, container.canvas, with_alpha);
        (crop, crop)
    } else {
        // The rest of the canvas stays transparent black, whatever background the animation names.
        (canvas, Rect::whole([frame.height, frame.width]))
    };
    let pitch = part.width * channels;
    let mut samples = zeroed(pitch.checked_mul(part.height))?;
    container.decode_frame(
        crop,
        channels,
        pitch,
        &mut samples[frame.top * pitch + frame.left * channels..],
    )?;
    Raster::new(part, colors, samples)
}
