//! Forebay's operators and their kernels. GPU host code is written once, against
//! [`forebay_core::Stream`], so this crate knows no backend.
//!
//! Each module may use only those below it, which `cargo xtask ci` checks:
//!
//! | Module | Holds |
//! |---|---|
//! | `registry` | The list of all operators, to find one by its name |
//! | `operators` | What users call. An operator checks its arguments, draws, and hands the work down |
//! | `program` | An image's work as a value, and the runner that executes a batch of programs |
//! | `codecs` | The decoders of image and video files |
//! | `kernels` | The code that touches pixels and array elements, in Rust, CUDA and WGSL |
//! | `op` | What every operator is built from: its declaration, its arguments, where it runs |
//! | `pixels` | Small types that describe images |

mod codecs;
mod kernels;
mod op;
mod operators;
mod pixels;
mod program;
mod registry;

#[doc(hidden)]
pub use crate::codecs::regular_jpeg_size;
#[doc(hidden)]
pub use crate::codecs::video::{is_video, look_for_libavcodec_in};
pub use crate::codecs::{DECODED_ON_CPU, DECODED_ON_GPU, ImageFormat};
pub use crate::kernels::strided::Scalar;
pub use crate::op::IntoOperator;
pub use crate::op::arg::Arg;
pub use crate::operators::annotations::*;
pub use crate::operators::array::*;
pub use crate::operators::image::*;
pub use crate::operators::video::*;
pub use crate::pixels::{Interpolation, Mode};
pub use crate::registry::{operator, operator_names, rewrites};
