//! Effects on the CPU. The kernels' twins run the same code. effect.rs says what each effect does.

use super::cpu_float::run_float;
use super::effect::{
    CONVERT, CONVOLVE, Descriptor, ERASE, Effect, FLATTEN, GATHER, HUE, LOOKUP, NOISE, PREMULTIPLY, REDUCE,
    SATURATE, SHARPEN, UNPREMULTIPLY,
};
use super::source::{Pixel, Source};
use crate::pixels::{Color, Shape, luminance, premultiplied, unpremultiplied};

/// Applies `effect` to `source`, an image of this shape.
pub(crate) fn apply_on_cpu(effect: &Effect, shape: Shape, source: &[u8], output: &mut [u8]) {
    run(&effect.descriptor(shape), effect.table(), source, output);
}

/// The caller has applied the descriptor's offsets, so each slice starts at this image's data.
pub(super) fn run(effect: &Descriptor, table: &[u32], source: &[u8], output: &mut [u8]) {
    let output = &mut output[..effect.pixels() * effect.channels as usize];
    match effect.from_channels {
        1 => Source::<1> { effect, table, pixels: source.as_chunks().0 }.run(output),
        2 => Source::<2> { effect, table, pixels: source.as_chunks().0 }.run(output),
        3 => Source::<3> { effect, table, pixels: source.as_chunks().0 }.run(output),
        _ => Source::<4> { effect, table, pixels: source.as_chunks().0 }.run(output),
    }
}

/// A hash of 32 bits in which every bit of the result depends on every bit of `value`.
fn scrambled(value: u32) -> u32 {
    let value = (value ^ value >> 16).wrapping_mul(0x7FEB_352D);
    let value = (value ^ value >> 15).wrapping_mul(0x846C_A68B);
    value ^ value >> 16
}

impl<const CHANNELS: usize> Source<'_, CHANNELS> {
    fn run(&self, output: &mut [u8]) {
        let as_bytes = |y, x| -> Color { self.at(y, x).map(|level| level as u8) };
        match self.effect.kind {
            LOOKUP => self.look_up(output),
            CONVERT => self.fill(output, |y, x| self.converted(self.at(y, x))),
            SATURATE => self.fill(output, |y, x| self.saturated(self.at(y, x))),
            SHARPEN => self.sharpen(output),
            HUE => self.fill(output, |y, x| self.hue_shifted(self.at(y, x))),
            CONVOLVE => self.fill(output, |y, x| self.convolved(y, x)),
            NOISE => self.fill(output, |y, x| self.noisy(y, x)),
            PREMULTIPLY => self.fill(output, |y, x| premultiplied(as_bytes(y, x)).map(i32::from)),
            UNPREMULTIPLY => self.fill(output, |y, x| unpremultiplied(as_bytes(y, x)).map(i32::from)),
            FLATTEN => self.fill(output, |y, x| self.flattened(self.at(y, x))),
            ERASE => self.fill(output, |y, x| self.erased(y, x)),
            REDUCE => self.fill(output, |y, x| self.reduced(y, x)),
            GATHER => self.fill(output, |y, x| self.gathered(y, x)),
            _ => run_float(self, output),
        }
    }

    fn look_up(&self, output: &mut [u8]) {
        let table = &self.table[..256];
        for (to, from) in output.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(self.pixels) {
            for channel in 0..CHANNELS {
                to[channel] = table[usize::from(from[channel])].to_le_bytes()[channel];
            }
        }
    }

    #[inline(always)]
    fn gray(&self, [red, green, blue, _]: Pixel) -> i32 {
        if CHANNELS < 3 { red } else { luminance([red, green, blue].map(|level| level as u8)).into() }
    }

    /// Pillow's blend from `base` towards `level`. Pillow adds in `f32`, so a sum that is less than half a last
    /// place below a level rounds up to that level before it is truncated.
    #[inline(always)]
    fn blended(&self, base: i32, level: i32) -> i32 {
        let sum = ((base << 22) + self.table[(level - base + 255) as usize] as i32).clamp(0, 255 << 22);
        (sum + ((1 << (32 - (sum >> 22).leading_zeros())) >> 3)) >> 22
    }

    #[inline(always)]
    fn saturated(&self, pixel @ [red, green, blue, alpha]: Pixel) -> Pixel {
        let gray = self.gray(pixel);
        [self.blended(gray, red), self.blended(gray, green), self.blended(gray, blue), alpha]
    }

    /// Blends from Pillow's filter `SMOOTH`, which leaves the outermost pixels as they are, towards the image.
    fn sharpen(&self, output: &mut [u8]) {
        let pitch = self.effect.width as usize * CHANNELS;
        let source = &self.pixels.as_flattened()[..output.len()];
        output.copy_from_slice(source);
        let Some(inner) = pitch.checked_sub(2 * CHANNELS) else { return };
        let (mut columns, mut smoothed) = (vec![0; pitch], vec![0; inner]);
        for (y, to) in
            output.chunks_exact_mut(pitch).enumerate().take(self.effect.height as usize - 1).skip(1)
        {
            let [above, row, below] = [y - 1, y, y + 1].map(|y| &source[y * pitch..][..pitch]);
            for at in 0..pitch {
                columns[at] = u16::from(above[at]) + u16::from(row[at]) + u16::from(below[at]);
            }
            let [left, middle, right] = [0, 1, 2].map(|x| &columns[x * CHANNELS..][..inner]);
            let to = &mut to[CHANNELS..][..inner];
            for at in 0..inner {
                smoothed[at] = ((left[at] + middle[at] + right[at] + 4 * u16::from(to[at]) + 6) / 13) as u8;
            }
            for (pixel, base) in
                to.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(smoothed.as_chunks::<CHANNELS>().0)
            {
                for channel in 0..CHANNELS.min(3) {
                    pixel[channel] = self.blended(base[channel].into(), pixel[channel].into()) as u8;
                }
            }
        }
    }

    /// Converts to Pillow's HSV by the table of `color::hue_table`, shifts the hue, and converts back.
    #[inline(always)]
    fn hue_shifted(&self, pixel @ [red, green, blue, alpha]: Pixel) -> Pixel {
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
        let (sixths, saturation) =
            ((hue.wrapping_add(self.effect.params[0] as i32) & 255) * 6, byte(0, most));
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
    fn converted(&self, pixel @ [red, green, blue, alpha]: Pixel) -> Pixel {
        let (to_gray, alpha) = (self.effect.params[0] == 1, if CHANNELS == 4 { alpha } else { 255 });
        let gray = self.gray(pixel);
        if to_gray { [gray, gray, gray, alpha] } else { [red, green, blue, alpha] }
    }

    #[inline(always)]
    fn flattened(&self, pixel @ [.., alpha]: Pixel) -> Pixel {
        let background = self.color();
        std::array::from_fn(|channel| {
            (background[channel] * (255 - alpha) + pixel[channel] * alpha + 127) / 255
        })
    }

    #[inline(always)]
    fn erased(&self, y: i32, x: i32) -> Pixel {
        let [top, left, bottom, right] = self.effect.params.map(|edge| edge as i32);
        if (top..bottom).contains(&y) && (left..right).contains(&x) { self.color() } else { self.at(y, x) }
    }

    #[inline(always)]
    fn convolved(&self, y: i32, x: i32) -> Pixel {
        let Descriptor { params: [taps, is_vertical, reflects, _], height, width, .. } = *self.effect;
        let (centre, last) = if is_vertical == 1 { (y, height as i32 - 1) } else { (x, width as i32 - 1) };
        let mut sums = [1u32 << 23; 4];
        for (at, &weight) in (centre - taps as i32 / 2..).zip(&self.table[..taps as usize]) {
            let at = if reflects == 1 { last - (last - at.abs()).abs() } else { at.clamp(0, last) };
            let pixel = if is_vertical == 1 { self.at(at, x) } else { self.at(y, at) };
            sums = std::array::from_fn(|channel| {
                sums[channel].wrapping_add((pixel[channel] as u32).wrapping_mul(weight))
            });
        }
        sums.map(|sum| (sum >> 24) as i32)
    }

    #[inline(always)]
    fn noisy(&self, y: i32, x: i32) -> Pixel {
        let Descriptor { params: [mean, sigma, key, wraps], width, .. } = *self.effect;
        let pixel = self.at(y, x);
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
    fn reduced(&self, y: i32, x: i32) -> Pixel {
        let Descriptor { params: [rows, columns, ..], height, width, from_height, from_width, .. } =
            *self.effect;
        let cell = |at: i32, len: u32, end: u32| at as u32 * len..(at as u32 * len + len).min(end);
        let (rows, columns) = (cell(y, rows, from_height), cell(x, columns, from_width));
        let mut sums = [(rows.len() * columns.len() / 2) as u32; 4];
        for row in rows {
            for column in columns.clone() {
                let pixel = self.at(row as i32, column as i32);
                sums = std::array::from_fn(|channel| sums[channel] + pixel[channel] as u32);
            }
        }
        let reciprocal =
            self.table[2 * usize::from(y + 1 == height as i32) + usize::from(x + 1 == width as i32)];
        sums.map(|sum| (sum.wrapping_mul(reciprocal) >> 24) as i32)
    }

    #[inline(always)]
    fn gathered(&self, y: i32, x: i32) -> Pixel {
        let Descriptor { params: [fraction_bits, ..], width, from_height, from_width, .. } = *self.effect;
        let (column, row) = (&self.table[2 * x as usize..], &self.table[2 * (width as usize + y as usize)..]);
        let [x, y] = [0, 1].map(|term| column[term].wrapping_add(row[term]) as i32 >> fraction_bits);
        if (x as u32) < from_width && (y as u32) < from_height { self.at(y, x) } else { self.color() }
    }
}
