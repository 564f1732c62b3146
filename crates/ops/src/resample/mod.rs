//! Crops, flips, Pillow's separable resampling and a final lookup, in one pass or two.
//!
//! A [`Geometry`] composes the steps for one sample. It lowers to passes, which the CPU and the
//! kernel run with the same integer arithmetic and the same host-built weights.

mod cpu;
mod geometry;
mod gpu;
mod pass;
mod weights;

pub(crate) use self::cpu::resample_on_host;
pub(crate) use self::geometry::{Geometry, MAX_SIDE, Rect};
pub(crate) use self::gpu::{Placed, resample_on_gpu};
pub(crate) use self::pass::{Encoding, Job};
pub use self::weights::Interpolation;
