//! Effects on the CPU. They are also the kernels' twins. mod.rs documents each kind.

use super::colour::Histogram;
use super::{
    BILINEAR, CONVOLVE, COPY, GREY, HUE, LOOKUP, NEAREST, NOISE, PREMULTIPLY, SATURATE, SHARPEN, Stroke,
    UNPREMULTIPLY,
};
use crate::alpha::{premultiplied, unpremultiplied};
use crate::decode::luminance;

type Pixel = [i32; 4];

pub(super) fn histogram(image: &[u8], channels: usize, of_grey: bool) -> Histogram {
    let mut histogram = [[0; 256]; 4];
    for pixel in image.chunks_exact(channels) {
        match *pixel {
            [red, green, blue, ..] if of_grey => {
                histogram[0][usize::from(luminance([red, green, blue]))] += 1
            }
            _ => histogram.iter_mut().zip(pixel).for_each(|(counts, &level)| counts[usize::from(level)] += 1),
        }
    }
    histogram
}

/// Runs one stroke. Each slice starts at the stroke's own part, so its offsets are not used here.
pub(super) fn run(stroke: &Stroke, table: &[u32], source: &[u8], output: &mut [u8]) {
    let output = &mut output[..stroke.pixels() * stroke.channels as usize];
    let mut each_rgba = |convert: fn([u8; 4]) -> [u8; 4]| {
        output
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(source.as_chunks().0)
            .for_each(|(to, &from)| *to = convert(from));
    };
    match stroke.from_channels {
        _ if stroke.kind == PREMULTIPLY => each_rgba(premultiplied),
        _ if stroke.kind == UNPREMULTIPLY => each_rgba(unpremultiplied),
        _ if stroke.kind == COPY => output.copy_from_slice(&source[..output.len()]),
        1 => Source::<1> { stroke, table, pixels: source.as_chunks().0 }.run(output),
        2 => Source::<2> { stroke, table, pixels: source.as_chunks().0 }.run(output),
        3 => Source::<3> { stroke, table, pixels: source.as_chunks().0 }.run(output),
        _ => Source::<4> { stroke, table, pixels: source.as_chunks().0 }.run(output),
    }
}

struct Source<'a, const CHANNELS: usize> {
    stroke: &'a Stroke,
    table: &'a [u32],
    pixels: &'a [[u8; CHANNELS]],
}

/// A hash of 32 bits in which every bit depends on all.
fn scrambled(value: u32) -> u32 {
    let value = (value ^ value >> 16).wrapping_mul(0x7FEB_352D);
    let value = (value ^ value >> 15).wrapping_mul(0x846C_A68B);
    value ^ value >> 16
}

/// 30 bits of a quotient from 0 to below 1, or else -1.
fn fraction(dividend: i32, divisor: i32) -> i32 {
    let (dividend, divisor) = if divisor < 0 { (-dividend, -divisor) } else { (dividend, divisor) };
    if (0..divisor).contains(&dividend) {
        ((i64::from(dividend) << 30) / i64::from(divisor)) as i32
    } else {
        -1
    }
}

/// Between the middle two of four values, at a fraction with 11 bits.
fn cubic([before, near, far, after]: [i32; 4], at: i32) -> i32 {
    let (third, second) = (near - before + after - far, 2 * (before - near) + far - after);
    near + ((at * (far - before + ((at * (second + ((at * third) >> 11))) >> 11))) >> 11)
}

impl<const CHANNELS: usize> Source<'_, CHANNELS> {
    #[inline(always)]
    fn at(&self, y: i32, x: i32) -> Pixel {
        let pixel = self.pixels[y as usize * self.stroke.from_width as usize + x as usize];
        std::array::from_fn(|channel| pixel.get(channel).copied().unwrap_or(0).into())
    }

    #[inline(always)]
    fn clamped(&self, y: i32, x: i32) -> Pixel {
        self.at(y.clamp(0, self.stroke.from_height as i32 - 1), x.clamp(0, self.stroke.from_width as i32 - 1))
    }

    #[inline(always)]
    fn grey(&self, [red, green, blue, _]: Pixel) -> i32 {
        if CHANNELS < 3 { red } else { luminance([red, green, blue].map(|level| level as u8)).into() }
    }

    /// Pillow's blend of the colour channels. Its sum is an `f32`, which rounds up from just below a level.
    #[inline(always)]
    fn blend(&self, base: Pixel, pixel: Pixel) -> Pixel {
        let level = |channel: usize| {
            let sum = ((base[channel] << 22)
                + self.table[(pixel[channel] - base[channel] + 255) as usize] as i32)
                .clamp(0, 255 << 22);
            (sum + ((1 << (32 - (sum >> 22).leading_zeros())) >> 3)) >> 22
        };
        [level(0), level(1), level(2), pixel[3]]
    }

    #[inline(always)]
    fn smoothed(&self, y: i32, x: i32) -> Pixel {
        let pixel = self.at(y, x);
        if y == 0 || x == 0 || y + 1 == self.stroke.height as i32 || x + 1 == self.stroke.width as i32 {
            return pixel;
        }
        let around: [Pixel; 9] =
            std::array::from_fn(|at| self.at(y + at as i32 / 3 - 1, x + at as i32 % 3 - 1));
        std::array::from_fn(|channel| {
            (around.iter().map(|other| other[channel]).sum::<i32>() + 4 * pixel[channel] + 6) / 13
        })
    }

    #[inline(always)]
    fn turned(&self, pixel @ [red, green, blue, alpha]: Pixel) -> Pixel {
        let (most, least) = (red.max(green).max(blue), red.min(green).min(blue));
        if CHANNELS < 3 || most == least {
            return pixel;
        }
        let byte = |plane: i32, gap: i32| {
            let at = ((plane * 256 + most - least) * 256 + gap) as usize;
            (self.table[at / 4] >> (at % 4 * 8) & 255) as i32
        };
        let (greatest, next) = if red == most {
            (0, green)
        } else if green == most {
            (1, blue)
        } else {
            (2, red)
        };
        let hue = byte(1 + 2 * greatest + i32::from(next == least), 2 * most + least - red - green - blue);
        let (sixths, saturation) = ((hue.wrapping_add(self.stroke.a as i32) & 255) * 6, byte(0, most));
        let dimmed = |share: i32| (most * (65025 - saturation * share) + 32512) / 65025;
        let (low, falling, rising) = (dimmed(255), dimmed(sixths % 255), dimmed(255 - sixths % 255));
        match sixths / 255 {
            1 => [falling, most, low, alpha],
            2 => [low, most, rising, alpha],
            3 => [low, falling, most, alpha],
            4 => [rising, low, most, alpha],
            5 => [most, low, falling, alpha],
            _ => [most, rising, low, alpha],
        }
    }

    #[inline(always)]
    fn convolved(&self, y: i32, x: i32) -> Pixel {
        let Stroke { a: taps, b: down, height, width, .. } = *self.stroke;
        let (centre, last) = if down == 1 { (y, height as i32 - 1) } else { (x, width as i32 - 1) };
        let mut sums = [1 << 15; 4];
        for (at, &weight) in (centre - taps as i32 / 2..).zip(&self.table[..taps as usize]) {
            let at = last - (last - at.abs()).abs();
            let pixel = if down == 1 { self.at(at, x) } else { self.at(y, at) };
            sums = std::array::from_fn(|channel| sums[channel] + pixel[channel] * weight as i32);
        }
        sums.map(|sum| sum >> 16)
    }

    #[inline(always)]
    fn noisy(&self, y: i32, x: i32) -> Pixel {
        let (Stroke { a: mean, b: sigma, c: key, fill: wraps, width, .. }, pixel) =
            (*self.stroke, self.at(y, x));
        let level = |channel: usize| {
            let hash = scrambled(
                scrambled((y as u32 * width + x as u32).wrapping_mul(4) + channel as u32).wrapping_add(key),
            );
            let level = pixel[channel]
                + (mean as i32 + sigma as i32 * self.table[hash as usize >> 18] as i32) / (1 << 18);
            if wraps == 1 { level & 255 } else { level }
        };
        [level(0), level(1), level(2), pixel[3]]
    }

    #[inline(always)]
    fn warped(&self, y: i32, x: i32) -> Pixel {
        let Stroke { a: bits, b: divides, kind, width, from_height, from_width, fill, .. } = *self.stroke;
        let (column, row) = (&self.table[3 * x as usize..], &self.table[3 * (width as usize + y as usize)..]);
        let [mut x, mut y, divisor] = [0, 1, 2].map(|term| column[term].wrapping_add(row[term]) as i32);
        if divides == 1 {
            (x, y) = (fraction(x, divisor), fraction(y, divisor));
        }
        if (x >> bits) as u32 >= from_width || (y >> bits) as u32 >= from_height {
            return fill.to_le_bytes().map(i32::from);
        }
        if kind == NEAREST {
            return self.at(y >> bits, x >> bits);
        }
        // From pixels' centres, with 11 fractional bits.
        let [y, x] = [y, x].map(
            |at| if bits > 11 { (at + (1 << (bits - 12))) >> (bits - 11) } else { at << (11 - bits) } - 1024,
        );
        let (top, left, down, across) = (y >> 11, x >> 11, y & 2047, x & 2047);
        if kind == BILINEAR {
            let rows = [0, 1].map(|row| [0, 1].map(|column| self.clamped(top + row, left + column)));
            return std::array::from_fn(|channel| {
                let [upper, lower] =
                    rows.map(|[near, far]| (near[channel] << 11) + (far[channel] - near[channel]) * across);
                ((upper << 11) + (lower - upper) * down) >> 22
            });
        }
        let rows =
            [-1, 0, 1, 2].map(|row| [-1, 0, 1, 2].map(|column| self.clamped(top + row, left + column)));
        std::array::from_fn(|channel| {
            cubic(rows.map(|row| cubic(row.map(|pixel| pixel[channel] << 8), across)), down) >> 8
        })
    }

    #[inline(always)]
    fn fill(&self, output: &mut [u8], make: impl Fn(i32, i32) -> Pixel) {
        let channels = self.stroke.channels as usize;
        for (y, row) in (0..).zip(output.chunks_exact_mut(self.stroke.width as usize * channels)) {
            let levels = |x| make(y, x).map(|level| level.clamp(0, 255) as u8);
            if channels == CHANNELS {
                (0..)
                    .zip(row.as_chunks_mut::<CHANNELS>().0)
                    .for_each(|(x, to)| to.copy_from_slice(&levels(x)[..CHANNELS]));
            } else {
                (0..)
                    .zip(row.chunks_exact_mut(channels))
                    .for_each(|(x, to)| to.copy_from_slice(&levels(x)[..channels]));
            }
        }
    }

    fn run(&self, output: &mut [u8]) {
        match self.stroke.kind {
            LOOKUP => self.fill(output, |y, x| {
                let pixel = self.at(y, x);
                std::array::from_fn(|channel| {
                    self.table[pixel[channel] as usize].to_le_bytes()[channel].into()
                })
            }),
            GREY => self.fill(output, |y, x| {
                let (pixel, grey) = (self.at(y, x), self.grey(self.at(y, x)));
                [grey, grey, grey, pixel[3]]
            }),
            SATURATE => self.fill(output, |y, x| self.blend([self.grey(self.at(y, x)); 4], self.at(y, x))),
            SHARPEN => self.fill(output, |y, x| self.blend(self.smoothed(y, x), self.at(y, x))),
            HUE => self.fill(output, |y, x| self.turned(self.at(y, x))),
            CONVOLVE => self.fill(output, |y, x| self.convolved(y, x)),
            NOISE => self.fill(output, |y, x| self.noisy(y, x)),
            _ => self.fill(output, |y, x| self.warped(y, x)),
        }
    }
}
