//! Builds the effects that mix a pixel with its neighbours.

use super::effect::Effect;
use crate::pixels::{Axis, Shape};

/// The sum of the weights of [`Effect::Convolve`].
const ONE: u32 = 1 << 24;

impl Effect {
    /// One axis of torchvision's `gaussian_blur`, with an odd number of `taps`. Weights are rounded to 16 bits.
    pub(crate) fn sampled_gaussian(axis: Axis, taps: usize, sigma: f64) -> Self {
        let real = Vec::from_iter(
            (0..taps).map(|tap| libm::exp(-0.5 * ((tap as f64 - (taps / 2) as f64) / sigma).powi(2))),
        );
        let sum: f64 = real.iter().sum();
        let mut weights =
            Vec::from_iter(real.iter().map(|weight| ((weight / sum * 65536.0).round() as u32) << 8));
        // The middle weight takes up the rounding errors, so that a plain color stays as it is.
        weights[taps / 2] = (weights[taps / 2] + ONE).wrapping_sub(weights.iter().sum());
        Self::Convolve { weights: weights.into(), axis, reflects: true }
    }

    /// One axis of Pillow's `BoxBlur`. The two outermost taps have the weight of the radius's fraction.
    pub(crate) fn box_blur(axis: Axis, radius: f32) -> Self {
        let (inner_taps, weight) = (2 * radius as u32 + 1, (ONE as f32 / (radius * 2.0 + 1.0)) as u32);
        let outer = [ONE.wrapping_sub(inner_taps * weight) / 2];
        let weights = [&outer[..], &vec![weight; inner_taps as usize], &outer].concat();
        Self::Convolve { weights: weights.into(), axis, reflects: false }
    }

    /// One axis of Pillow's `GaussianBlur`: three box blurs that together have the variance of the Gaussian
    /// (Gwosdek et al., "Theoretical foundations of Gaussian convolution by extended box filtering").
    pub(crate) fn gaussian_blur(axis: Axis, sigma: f32) -> [Self; 3] {
        let variance = sigma * sigma / 3.0;
        let length = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
        let whole = ((f64::from(length) - 1.0) / 2.0).floor() as f32;
        let fraction = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance)
            / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)));
        let pass = Self::box_blur(axis, whole + fraction);
        [pass.clone(), pass.clone(), pass]
    }

    /// Pillow's `ImageFilter.Kernel`, with 9 or 25 weights.
    pub(crate) fn square_filter(weights: &[f32], scale: f32, offset: f32) -> Self {
        // The half makes the final truncation round to the nearest level.
        let table = [offset + 0.5].into_iter().chain(weights.iter().map(|weight| weight / scale));
        Self::Filter { side: weights.len().isqrt() as u32, weights: table.map(f32::to_bits).collect() }
    }

    /// Pillow's `reduce` of an image of this shape. A cell must have fewer than 2²⁴ pixels.
    pub(crate) fn reduce([height, width, _]: Shape, factors @ [rows, columns]: [usize; 2]) -> Self {
        let [last_rows, last_columns] = [(height - 1) % rows + 1, (width - 1) % columns + 1];
        let areas = [rows * columns, rows * last_columns, last_rows * columns, last_rows * last_columns];
        Self::Reduce { factors, reciprocals: areas.map(|area| (ONE as f32 / area as f32) as u32).into() }
    }
}
