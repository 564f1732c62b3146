//! The decoders of image files.
//!
//! [`DecodeOptions::parse`] reads a file's header and gives an [`Encoded`]. A window of that is then decoded
//! on the CPU by [`Encoded::decode`], or with the rest of its batch by [`decode_on_gpu`].

mod batch;
mod decoder;
mod depth;
mod formats;
mod jpeg;
mod orientation;
mod png;
mod raster;
mod simple;
mod sniff;
mod tiff;

pub(crate) use self::batch::{Wanted, decode_on_gpu};
pub use self::decoder::{DECODED_ON_CPU, DECODED_ON_GPU};
pub(crate) use self::decoder::{DecodeOptions, Encoded};
pub use self::jpeg::regular_jpeg_size;
pub use self::sniff::ImageFormat;
