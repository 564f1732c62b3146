//! Crops, flips, Pillow's separable resize and a final lookup, in one pass over an image or two.
//!
//! A [`Geometry`] composes the steps for one image. It lowers to passes, which the CPU and the kernel run
//! with the same integer arithmetic and the same [`Weights`], built on the host.

mod cpu;
mod geometry;
mod gpu;
mod pass;
mod weights;

pub(crate) use self::cpu::resample_on_cpu;
pub(crate) use self::geometry::Geometry;
pub(crate) use self::gpu::{PlacedResampling, resample_on_gpu};
pub(crate) use self::pass::{OutputFormat, Resampling};
pub(crate) use self::weights::{Scaling, Weights, filter_radius};
