//! Small types that describe images, which all other modules share.
//!
//! A size is `[height, width]`, a corner is `[top, left]`, and a shape is `[height, width, channels]`.

mod color;
mod geometry;
mod mode;
mod sampling;
mod view;
mod yuv;

pub(crate) use self::color::{Color, luminance, premultiplied, unpremultiplied};
pub(crate) use self::geometry::{Axis, MAX_SIDE, Rect, Shape, checked_size, frames_and_shape, volume};
pub use self::mode::Mode;
pub use self::sampling::Interpolation;
pub(crate) use self::sampling::{Border, Coefficients, Library, Projection};
pub(crate) use self::view::{View, upright_size};
pub(crate) use self::yuv::{ColorSpace, YuvToRgb};
