//! The decoders of image and video files.
//!
//! An image file becomes pixels in three steps:
//!
//! 1. [`DecodeOptions::parse`] tells the format by the file's first bytes, reads the header, and gives an
//!    [`Encoded`]. That knows the image's size and orientation, and holds no pixels.
//! 2. The caller works out which window of the upright image it needs.
//! 3. [`Encoded::decode`] decodes that window on the CPU. Or [`decode_on_gpu`] decodes the windows of a whole
//!    batch into GPU memory: the usual JPEG and PNG files with kernels, and all other files on the CPU, followed by a
//!    copy.
//!
//! | Module | Holds |
//! |---|---|
//! | `decoder` | Steps 1 and 3. It is the only module that knows every format |
//! | `jpeg` | Our own decoder, for the CPU and the GPU. It skips most of the work outside the window |
//! | `webp` | A `header` and a `decode` function around libwebp, which converts little more than the window to RGB |
//! | `png` | The same two functions. For the usual kind of file, it unfilters only what the window depends on, and has kernels |
//! | `bmp`, `gif`, `pnm`, `tiff` | A `header` and a `decode` function around a library, which decodes the whole image on the CPU |
//! | `video` | Clips of videos, which have steps of their own |
//! | `shared` | What the formats use: errors, orientation, bit depths and color conversions |
//!
//! Whether a file is accepted depends neither on the backend nor on the window.

mod decoder;
mod shared;

mod bmp;
mod gif;
mod jpeg;
mod png;
mod pnm;
mod tiff;
pub(crate) mod video;
mod webp;

pub use self::decoder::{DECODED_ON_CPU, DECODED_ON_GPU, ImageFormat};
pub(crate) use self::decoder::{DecodeOptions, Encoded, Permit, Wanted, decode_on_gpu};
pub use self::jpeg::regular_jpeg_size;
