//! Builds the effects that change colors, with tables that give Pillow's results.

use std::sync::{Arc, LazyLock};

use super::effect::{Effect, Table};

impl Effect {
    pub(crate) fn saturate(factor: f64) -> Self {
        Self::Saturate { products: blend_table(factor) }
    }

    pub(crate) fn sharpen(factor: f64) -> Self {
        Self::Sharpen { products: blend_table(factor) }
    }

    pub(crate) fn hue(shift: u8) -> Self {
        Self::Hue { shift, table: hue_table() }
    }

    /// `mean` and `sigma` are shares of the full range, and at most 2.
    pub(crate) fn noise(mean: f64, sigma: f64, wraps: bool, key: u32) -> Self {
        // The quantiles have 12 fractional bits, so with 6 in sigma their product has the mean's 18.
        let (mean, sigma) =
            ((mean * 255.0 * f64::from(1 << 18)) as i32, (sigma * 255.0 * 64.0).round() as u32);
        Self::Noise { mean, sigma, key, wraps, quantiles: quantiles() }
    }
}

/// Pillow blends as `base + factor * (level - base)` in `f32`. This is that product for each difference from
/// -255 to 255, with 22 fractional bits.
fn blend_table(factor: f64) -> Table {
    let product = |difference: i16| (factor as f32 * f32::from(difference)).clamp(-256.0, 256.0);
    (-255..=255).map(|difference| (product(difference) * (1 << 22) as f32).floor() as i32 as u32).collect()
}

/// Pillow's hue and saturation of every color, a byte each. Pillow computes them in floating point, and no
/// integer formula rounds all of them the same way.
///
/// A byte's index is `(plane * 256 + spread) * 256 + gap`, where `spread` is the greatest channel minus the
/// least. Plane 0 has the saturations, and there `gap` is the greatest channel. Planes 1 to 6 have the hues,
/// and there `gap` is the greatest channel minus the middle one. Each of red, green and blue has two planes for
/// when it is the greatest: the second is for colors in which the next channel is the least.
fn hue_table() -> Table {
    static TABLE: LazyLock<Arc<[u32]>> = LazyLock::new(|| {
        let byte = |at: usize| {
            let (plane, spread, gap) = (at >> 16, (at >> 8 & 255) as f32, (at & 255) as f32);
            let Some(sector) = plane.checked_sub(1) else { return (f64::from(spread / gap) * 255.0) as u8 };
            let [next, last] = if sector % 2 == 1 { [1.0, gap / spread] } else { [gap / spread, 1.0] };
            let sixths = if sector < 2 {
                last - next
            } else {
                ((sector / 2 * 2) as f64 + f64::from(last) - f64::from(next)) as f32
            };
            (f64::from(((f64::from(sixths) / 6.0 + 1.0) % 1.0) as f32) * 255.0) as u8
        };
        (0..7 << 14).map(|word| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * word + at)))).collect()
    });
    TABLE.clone()
}

/// 2¹⁴ evenly spaced quantiles of the standard normal distribution, with 12 fractional bits.
pub(crate) fn quantiles() -> Arc<[u32]> {
    static TABLE: LazyLock<Arc<[u32]>> = LazyLock::new(|| {
        let is_below = |z: i32, share: f64| {
            0.5 * libm::erfc(-(f64::from(z) + 0.5) / 4096.0 / std::f64::consts::SQRT_2) < share
        };
        let next = |z: &mut i32, at: u32| {
            while is_below(*z, (f64::from(at) + 0.5) / 16384.0) {
                *z += 1;
            }
            Some(*z as u32)
        };
        (0..1 << 14).scan(-5 << 12, next).collect()
    });
    TABLE.clone()
}
