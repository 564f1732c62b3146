//! Dispatches to the formats other than JPEG. Libraries decode the first frame of these on the CPU.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::sniff::ImageFormat;
use crate::codecs::shared::{Depth, Failure, FormatResult, Header, Raster};
use crate::codecs::{bmp, gif, png, pnm, tiff, webp};
use crate::pixels::{Mode, Rect};

/// Runs `read`, and words its failure for the user. If a library panics, the file counts as damaged.
fn with_error_message<T>(format: ImageFormat, read: impl FnOnce() -> FormatResult<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Failure::Damaged(why))) => Err(format!("the {format} is truncated or damaged: {why}")),
        Ok(Err(Failure::Unsupported(what))) => {
            Err(format!("the file is {what}, which cannot be decoded; convert it"))
        }
        Ok(Err(Failure::NoRoom(len))) => {
            Err(format!("there is no room for the {len} bytes of the decoded {format}"))
        }
        Ok(Err(Failure::Refused(why))) => Err(why),
        Err(_) => Err(format!("the {format} is damaged")),
    }
}

/// Reads the header. Nothing is allocated for the pixels.
pub(super) fn header(format: ImageFormat, file: &[u8]) -> Result<Header, String> {
    let header = with_error_message(format, || match format {
        ImageFormat::Png => png::header(file),
        ImageFormat::Tiff => tiff::header(file),
        ImageFormat::WebP => webp::header(file),
        ImageFormat::Gif => gif::header(file),
        ImageFormat::Bmp => bmp::header(file),
        _ => pnm::header(file),
    })?;
    match header.size {
        [height @ 0, width] | [height, width @ 0] => {
            Err(format!("the {format}'s header gives its size as {height} x {width} pixels"))
        }
        _ => Ok(header),
    }
}

/// `None` leaves the file to [`decode`], which also names any damage.
pub(super) fn png_for_gpu(file: &[u8]) -> Option<png::GpuFile<'_>> {
    with_error_message(ImageFormat::Png, || png::for_gpu(file)).ok().flatten()
}

/// Decodes at least the part `needed` of a file whose header gave `size`.
pub(super) fn decode(
    format: ImageFormat,
    file: &[u8],
    size: [usize; 2],
    needed: Rect,
    mode: Mode,
    depth: Depth,
) -> Result<Raster, String> {
    let whole = |(colors, samples)| Raster::new(Rect::whole(size), colors, samples);
    with_error_message(format, || match format {
        ImageFormat::Png => png::decode(file, size, needed, depth),
        ImageFormat::Tiff => whole(tiff::decode(file, depth)?),
        ImageFormat::WebP => webp::decode(file, needed, mode),
        ImageFormat::Gif => whole(gif::decode(file, size)?),
        ImageFormat::Bmp => whole(bmp::decode(file)?),
        _ => whole(pnm::decode(file, depth)?),
    })
}
