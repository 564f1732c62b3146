//! Every format but JPEG. Libraries decode these on the CPU, whole, and the first frame only.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::depth::Depth;
use super::raster::Raster;
use super::sniff::ImageFormat;
use super::{png, simple, tiff};

/// What a file says before its pixels.
pub(crate) struct Header {
    /// The stored height and width.
    pub(crate) size: [usize; 2],
    /// As EXIF numbers it; any other value counts as 1.
    pub(crate) orientation: u32,
}

impl Header {
    pub(super) fn new(height: u32, width: u32) -> Self {
        Self { size: [height as usize, width as usize], orientation: 1 }
    }
}

pub(super) enum Failure {
    /// What the library reported.
    Damaged(String),
    /// What the file is, such as "a TIFF of floats".
    Unsupported(String),
    NoRoom(usize),
    /// Why a sound file does not fit what was asked for.
    Refused(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(super) type Outcome<T> = Result<T, Failure>;

/// Zeroed bytes. Unlike `vec!`, it does not end the process when there is no room.
pub(super) fn zeroed(len: Option<usize>) -> Outcome<Vec<u8>> {
    let len = len.unwrap_or(usize::MAX);
    bytemuck::try_zeroed_vec(len).map_err(|()| Failure::NoRoom(len))
}

/// A library's panic counts as its verdict that the file is damaged.
fn explained<T>(format: ImageFormat, read: impl FnOnce() -> Outcome<T>) -> Result<T, String> {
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
pub(crate) fn header(format: ImageFormat, file: &[u8]) -> Result<Header, String> {
    let header = explained(format, || match format {
        ImageFormat::Png => png::header(file),
        ImageFormat::Tiff => tiff::header(file),
        ImageFormat::WebP => simple::webp_header(file),
        ImageFormat::Gif => simple::gif_header(file),
        ImageFormat::Bmp => simple::bmp_header(file),
        _ => simple::pnm_header(file),
    })?;
    match header.size {
        [height @ 0, width] | [height, width @ 0] => {
            Err(format!("the {format}'s header gives its size as {height} x {width} pixels"))
        }
        _ => Ok(header),
    }
}

/// Decodes a file whose header gave `size`.
pub(crate) fn decode(
    format: ImageFormat,
    file: &[u8],
    size: [usize; 2],
    depth: Depth,
) -> Result<Raster, String> {
    explained(format, || {
        let (colors, samples) = match format {
            ImageFormat::Png => png::decode(file, depth),
            ImageFormat::Tiff => tiff::decode(file, depth),
            ImageFormat::WebP => simple::webp(file),
            ImageFormat::Gif => simple::gif(file, size),
            ImageFormat::Bmp => simple::bmp(file),
            _ => simple::pnm(file, depth),
        }?;
        Raster::new(size, colors, samples).ok_or(Failure::Damaged("its pixels do not fill its size".into()))
    })
}
