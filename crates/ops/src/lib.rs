//! Forebay's operators. Each family's folder holds its host logic and its kernels side by side.
//!
//! GPU host logic is written once, against [`forebay_core::Stream`]; this crate knows no backend.

mod alpha;
mod annotations;
mod arg;
mod decode;
mod define;
mod effects;
mod formats;
mod general;
mod gpu;
mod image;
mod jpeg;
mod registry;
mod resample;
mod strided;

pub use crate::annotations::{Annotate, RandomIouCrop, SanitizeBoundingBoxes, apply_together};
pub use crate::arg::Arg;
pub use crate::decode::{DECODED_ON_CPU, DECODED_ON_GPU, DecodeImage, ImageFormat, Mode};
pub use crate::general::{
    Binary, BinaryOp, Cast, Cat, Constant, Contiguous, CutMix, Index, MixUp, OneHot, PeekImageShape, Permute,
    Random, RandomErasing, Reduce, ReduceOp, Reshape, Shape, Squeeze, Stack, Subscript, Unary, UnaryOp,
    Unsqueeze, Where,
};
pub use crate::image::*;
#[doc(hidden)]
pub use crate::jpeg::regular_jpeg_size;
pub use crate::registry::{IntoOperator, operator, operator_names, rewrites};
pub use crate::resample::Interpolation;
pub use crate::strided::Scalar;
