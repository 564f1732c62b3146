//! What the formats share. Nothing here knows any one format.

mod depth;
mod failure;
mod header;
mod image_crate;
mod orientation;
mod raster;

pub(super) use self::depth::{Depth, gray_ramp, unpacked};
pub(super) use self::failure::{Failure, FormatResult, zeroed};
pub(super) use self::header::Header;
pub(super) use self::image_crate::{header_of, samples_of};
pub(super) use self::orientation::{orientation, orientation_by_tag, orientation_for_annotations};
pub(super) use self::raster::{Colors, Decoded, Raster, from_cmyk};

/// `byte_of` and `loops_are_cut`.
pub(super) static DECODING_WGSL: &str = include_str!("decoding.wgsl");
