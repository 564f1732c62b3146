//! The effects that compute in floating point, on the CPU.
//!
//! Pillow truncates its results, so the last bit of a sum can decide a level. Every formula here therefore
//! has Pillow's order of operations, as have those in effects.cu and float_effect.wgsl.
//!
//! A warp's loops over four channels become vector instructions. They are plain loops, because the compiler does
//! not reliably inline closures this deep, and then compiles them without AVX2.

use std::array::from_fn;

use multiversion::multiversion;

use super::effect::{Descriptor, FILTER, WARP_BILINEAR, WARP_NEAREST};
use super::source::{Pixel, Source};

/// The levels of one point. Those past the image's channels mean nothing.
type Levels = [f64; 4];

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn run_float<const CHANNELS: usize>(source: &Source<'_, CHANNELS>, output: &mut [u8]) {
    match source.effect.kind {
        FILTER => source.fill(output, |y, x| source.filtered(y, x)),
        WARP_NEAREST => source.warp::<1>(output),
        WARP_BILINEAR => source.warp::<2>(output),
        _ => source.warp::<4>(output),
    }
}

/// The value a share `t` of the way between the two middle taps. Two taps give a line, and four give Keys' cubic
/// with a = -1. With `t` of 0, either is exactly the first of the middle taps.
#[inline(always)]
fn curve<const TAPS: usize>(taps: &[Levels; TAPS], t: f64) -> Levels {
    let mut levels = [0.0; 4];
    for (channel, level) in levels.iter_mut().enumerate() {
        let (near, far) = (taps[TAPS / 2 - 1][channel], taps[TAPS / 2][channel]);
        *level = if TAPS == 2 {
            near + (far - near) * t
        } else {
            let (before, after) = (taps[0][channel], taps[TAPS - 1][channel]);
            let (second, third) = (2.0 * (before - near) + far - after, near - before - far + after);
            near + t * (far - before + t * (second + t * third))
        };
    }
    levels
}

/// The last pixel whose centre is not past a coordinate, which may be -1, and how far past it the coordinate is.
#[inline(always)]
fn split(coordinate: f64) -> (i32, f64) {
    let from_centre = coordinate - 0.5;
    let whole = from_centre.floor();
    (whole as i32, from_centre - whole)
}

impl<const CHANNELS: usize> Source<'_, CHANNELS> {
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

    /// Maps the centre of each output pixel into the source, and reads `TAPS` x `TAPS` pixels around that point.
    #[inline(always)]
    fn warp<const TAPS: usize>(&self, output: &mut [u8]) {
        let Descriptor { params: [is_perspective, ..], width, from_height, from_width, .. } = *self.effect;
        let [a, b, c, d, e, f, g, h] = from_fn(|at| {
            f64::from_bits(u64::from(self.table[2 * at]) | u64::from(self.table[2 * at + 1]) << 32)
        });
        let rows = output.as_chunks_mut::<CHANNELS>().0.chunks_exact_mut(width as usize);
        // With all four levels stored, the compiler keeps them in one vector.
        let mut words = vec![[0; 4]; width as usize];
        for (row, pixels) in (0..).zip(rows) {
            for (column, word) in (0..).zip(&mut words) {
                let (u, v) = (f64::from(column) + 0.5, f64::from(row) + 0.5);
                let (mut x, mut y) = (a * u + b * v + c, d * u + e * v + f);
                if is_perspective == 1 {
                    let divisor = g * u + h * v + 1.0;
                    (x, y) = (x / divisor, y / divisor);
                }
                let is_inside =
                    (0.0..f64::from(from_width)).contains(&x) && (0.0..f64::from(from_height)).contains(&y);
                *word = match TAPS {
                    _ if !is_inside => self.effect.color.to_le_bytes(),
                    1 => self.word(y as i32, x as i32),
                    _ => truncated(self.interpolated::<TAPS>(y, x)),
                };
            }
            for (pixel, word) in pixels.iter_mut().zip(&words) {
                pixel.copy_from_slice(&word[..CHANNELS]);
            }
        }
    }

    /// Applies the curve along each row around a point, and then across the rows. Shears and shifts often
    /// land on a row or a column of centres, which saves most of that.
    #[inline(always)]
    fn interpolated<const TAPS: usize>(&self, y: f64, x: f64) -> Levels {
        let ((near_row, down), (near_column, across)) = (split(y), split(x));
        if down == 0.0 {
            return self.along_row::<TAPS>(near_row, near_column, across);
        }
        let mut rows = [[0.0; 4]; TAPS];
        for (tap, row) in rows.iter_mut().enumerate() {
            *row = self.along_row::<TAPS>(near_row + 1 - TAPS as i32 / 2 + tap as i32, near_column, across);
        }
        curve(&rows, down)
    }

    #[inline(always)]
    fn along_row<const TAPS: usize>(&self, y: i32, near_column: i32, across: f64) -> Levels {
        let Descriptor { from_height, from_width, .. } = *self.effect;
        let (y, left) = (y.max(0).min(from_height as i32 - 1), near_column + 1 - TAPS as i32 / 2);
        if across == 0.0 {
            return widened(self.word(y, near_column));
        }
        let mut taps = [[0.0; 4]; TAPS];
        // Away from the edges, four bytes can be loaded for each tap without further checks.
        if left >= 0 && left as usize + TAPS + 3 / CHANNELS <= from_width as usize {
            let first = y as usize * from_width as usize + left as usize;
            let bytes = self.pixels[first..][..TAPS + 3 / CHANNELS].as_flattened();
            for (tap, levels) in taps.iter_mut().enumerate() {
                *levels = widened(*bytes[tap * CHANNELS..].first_chunk().unwrap_or(&[0; 4]));
            }
        } else {
            for (tap, levels) in taps.iter_mut().enumerate() {
                *levels = widened(self.word(y, (left + tap as i32).max(0).min(from_width as i32 - 1)));
            }
        }
        curve(&taps, across)
    }

    /// A pixel's levels, filled up with zeros.
    #[inline(always)]
    fn word(&self, y: i32, x: i32) -> [u8; 4] {
        let mut word = [0; 4];
        word[..CHANNELS]
            .copy_from_slice(&self.pixels[y as usize * self.effect.from_width as usize + x as usize]);
        word
    }
}

#[inline(always)]
fn widened([first, second, third, fourth]: [u8; 4]) -> Levels {
    [first.into(), second.into(), third.into(), fourth.into()]
}

/// The same as `as u8` on each level, which the compiler does not vectorize.
#[inline(always)]
fn truncated(levels: Levels) -> [u8; 4] {
    let mut bytes = [0; 4];
    for (byte, level) in bytes.iter_mut().zip(levels) {
        // Adding 2⁵² moves a whole number into the lowest bits.
        *byte = (level.clamp(0.0, 255.0).trunc() + (1_u64 << 52) as f64).to_bits() as u8;
    }
    bytes
}
