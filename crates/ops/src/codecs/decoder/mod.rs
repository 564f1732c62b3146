//! Finds a file's format, and hands the file to that format's decoder.

mod batch;
mod encoded;
mod other_formats;
mod permit;
mod sharing;
mod sniff;

pub(crate) use self::batch::{Wanted, decode_on_gpu};
pub use self::encoded::{DECODED_ON_CPU, DECODED_ON_GPU};
pub(crate) use self::encoded::{DecodeOptions, Encoded};
pub(crate) use self::permit::Permit;
pub use self::sniff::ImageFormat;
pub(super) use self::sniff::other_content;
