//! Effects: changes of color, small filters and warps of `uint8` images with up to four channels.
//!
//! One launch applies a different [`Effect`] to each image of a batch, so the number of launches does not grow
//! with what the samples drew. There are two kernels. `effect` computes in integers, on tables that the host
//! builds. `float_effect` has the few effects whose Pillow results depend on floating-point rounding.

mod color;
mod cpu;
mod cpu_float;
mod effect;
mod filters;
mod gpu;
mod histogram;
mod lookup;
mod source;
mod warps;

pub(crate) use self::color::quantiles;
pub(crate) use self::cpu::apply_on_cpu;
pub(crate) use self::effect::{Effect, MAX_EFFECT_CHANNELS};
pub(crate) use self::gpu::{PlacedEffect, PlacedImage, apply_on_gpu, histogram_scratch, histograms_on_gpu};
pub(crate) use self::histogram::{Adjustment, Autocontrast, Histogram, histogram_on_cpu};
pub(crate) use self::lookup::Lookup;
