//! The effects that compute in floating point, on the CPU.
//!
//! Pillow truncates its results, so the last bit of a sum can decide a level. Every formula here therefore
//! has Pillow's order of operations, as have those in effects.cu and float_effect.wgsl.

use std::array::from_fn;

use super::effect::{Descriptor, FILTER, WARP_BILINEAR, WARP_NEAREST};
use super::source::{Pixel, Source};

/// The value a share `t` of the way from `near` to `far`.
#[inline(always)]
fn linear([near, far]: [f64; 2], t: f64) -> f64 {
    near + (far - near) * t
}

/// The same on Keys' cubic with a = -1, which also takes the two outer neighbours.
#[inline(always)]
fn cubic([before, near, far, after]: [f64; 4], t: f64) -> f64 {
    let (second, third) = (2.0 * (before - near) + far - after, near - before - far + after);
    near + t * (far - before + t * (second + t * third))
}

impl<const CHANNELS: usize> Source<'_, CHANNELS> {
    pub(super) fn run_float(&self, output: &mut [u8]) {
        match self.effect.kind {
            FILTER => self.fill(output, |y, x| self.filtered(y, x)),
            WARP_NEAREST => self.warp(output, |y, x| self.at(y as i32, x as i32)),
            WARP_BILINEAR => self.warp(output, |y, x| self.interpolated(y, x, linear)),
            _ => self.warp(output, |y, x| self.interpolated(y, x, cubic)),
        }
    }

    /// The weights' first row lies on the lowest row of pixels. Pixels near the edge stay as they are.
    #[inline(always)]
    fn filtered(&self, y: i32, x: i32) -> Pixel {
        let Descriptor { params: [side, ..], height, width, .. } = *self.effect;
        let (side, radius) = (side as i32, side as i32 / 2);
        if y.min(x) < radius || y + radius >= height as i32 || x + radius >= width as i32 {
            return self.at(y, x);
        }
        let mut sums = [f32::from_bits(self.table[0]); 4];
        for row in 0..side {
            let mut row_sums = [0.0; 4];
            for column in 0..side {
                let weight = f32::from_bits(self.table[(1 + row * side + column) as usize]);
                let pixel = self.at(y + radius - row, x - radius + column);
                row_sums = from_fn(|channel| row_sums[channel] + pixel[channel] as f32 * weight);
            }
            sums = from_fn(|channel| sums[channel] + row_sums[channel]);
        }
        sums.map(|sum| sum as i32)
    }

    /// Maps the centre of each output pixel into the source, and writes `sample(y, x)` of that point.
    #[inline(always)]
    fn warp(&self, output: &mut [u8], sample: impl Fn(f64, f64) -> Pixel) {
        let Descriptor { params: [is_perspective, ..], from_height, from_width, .. } = *self.effect;
        let [a, b, c, d, e, f, g, h] = from_fn(|at| {
            f64::from_bits(u64::from(self.table[2 * at]) | u64::from(self.table[2 * at + 1]) << 32)
        });
        self.fill(output, |row, column| {
            let (u, v) = (f64::from(column) + 0.5, f64::from(row) + 0.5);
            let (mut x, mut y) = (a * u + b * v + c, d * u + e * v + f);
            if is_perspective == 1 {
                let divisor = g * u + h * v + 1.0;
                (x, y) = (x / divisor, y / divisor);
            }
            let is_inside =
                (0.0..f64::from(from_width)).contains(&x) && (0.0..f64::from(from_height)).contains(&y);
            if is_inside { sample(y, x) } else { self.color() }
        });
    }

    /// Applies `curve` along each of the `TAPS` rows around a point inside the image, and then across the rows.
    #[inline(always)]
    fn interpolated<const TAPS: usize>(
        &self,
        y: f64,
        x: f64,
        curve: impl Fn([f64; TAPS], f64) -> f64,
    ) -> Pixel {
        // Measured from pixels' centres, a coordinate is at least -0.5.
        let [(top, down), (left, across)] = [y - 0.5, x - 0.5].map(|at| {
            let whole = if at < 0.0 { -1 } else { at as i32 };
            (whole + 1 - TAPS as i32 / 2, at - f64::from(whole))
        });
        let mut rows = [[0.0; TAPS]; CHANNELS];
        for row in 0..TAPS {
            let taps: [Pixel; TAPS] = from_fn(|column| self.clamped(top + row as i32, left + column as i32));
            for (channel, rows) in rows.iter_mut().enumerate() {
                rows[row] = curve(from_fn(|column| taps[column][channel].into()), across);
            }
        }
        from_fn(|channel| rows.get(channel).map_or(0, |&rows| curve(rows, down) as i32))
    }
}
