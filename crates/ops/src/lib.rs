//! Forebay's operators. Each family's folder holds its host logic and its kernels side by side.
//!
//! GPU host logic is written once, against [`forebay_core::Stream`]; this crate knows no backend.

mod arg;
mod decode;
mod formats;
mod general;
mod gpu;
mod image;
mod jpeg;
mod registry;
mod resample;
mod strided;

pub use crate::arg::Arg;
pub use crate::decode::{DECODED_ON_CPU, DECODED_ON_GPU, DecodeImage, ImageFormat, Mode};
pub use crate::general::{
    Binary, BinaryOp, Cast, Cat, Constant, Contiguous, Index, OneHot, PeekImageShape, Permute, Random,
    Reduce, ReduceOp, Reshape, Shape, Squeeze, Stack, Subscript, Unary, UnaryOp, Unsqueeze, Where,
};
pub use crate::image::{
    CenterCrop, HorizontalFlip, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize, ResizedCrop,
};
pub use crate::registry::{IntoOperator, operator, rewrites};
pub use crate::resample::Interpolation;
pub use crate::strided::Scalar;
