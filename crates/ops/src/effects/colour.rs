//! The effects that keep pixels in place, with tables that give Pillow's results.

use std::sync::{Arc, LazyLock};

use super::{CONVOLVE, Effect, Fixed, GREY, HUE, LOOKUP, NOISE, SATURATE, SHARPEN};

/// For each of four channels, how many pixels have each level.
pub(super) type Histogram = [[u32; 256]; 4];

/// What is worked out from a histogram.
#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Contrast(f32),
    Autocontrast,
    Equalize,
}

fn lookup(channels: usize, result: impl Fn(usize, u8) -> u8) -> Fixed {
    let word = |level| {
        u32::from_le_bytes(
            [0, 1, 2, 3]
                .map(|channel| if channel < channels.min(3) { result(channel, level) } else { level }),
        )
    };
    Fixed { kind: LOOKUP, table: Some((0..=255).map(word).collect()), ..Fixed::default() }
}

/// Pillow's `blend`, which computes in `f32` and truncates.
fn blend(base: u8, level: u8, factor: f32) -> u8 {
    (f32::from(base) + factor * (f32::from(level) - f32::from(base))) as u8
}

/// The product in [`blend`] for each difference from -255 to 255, with 22 fractional bits.
fn blend_table(factor: f64) -> Option<Arc<[u32]>> {
    let product = |difference: i16| (factor as f32 * f32::from(difference)).clamp(-256.0, 256.0);
    Some(
        (-255..=255)
            .map(|difference| (product(difference) * (1 << 22) as f32).floor() as i32 as u32)
            .collect(),
    )
}

/// Pillow's hue and saturation, a byte each, since integers would round some of them otherwise.
///
/// A byte's index is `(plane * 256 + spread) * 256 + gap`. The spread is from the least channel to the
/// greatest. Plane 0 has saturations, and its gap is the greatest channel. Planes 1 to 6 have hues: two for
/// each greatest channel, by whether the channel after it is the least. Their gap is that of the middle
/// channel below the greatest.
fn hue_table() -> Arc<[u32]> {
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

impl Statistic {
    /// Whether the histogram's first channel has to be that of the image in grey.
    pub(super) fn is_of_grey(self) -> bool {
        matches!(self, Self::Contrast(_))
    }

    pub(super) fn effect(self, histogram: &Histogram, channels: usize) -> Fixed {
        let table = |counts: &[u32; 256]| {
            let pixels: u64 = counts.iter().copied().map(u64::from).sum();
            let low = counts.iter().position(|&count| count > 0).unwrap_or(0);
            let high = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
            match (self, (pixels - u64::from(counts[high])) / 255) {
                (Self::Contrast(factor), _) => {
                    let sum: u64 = (0..).zip(counts).map(|(level, &count)| level * u64::from(count)).sum();
                    let mean = (sum as f64 / pixels as f64 + 0.5) as u8;
                    std::array::from_fn(|level| blend(mean, level as u8, factor))
                }
                (Self::Autocontrast, _) if low < high => {
                    let scale = 255.0 / (high - low) as f64;
                    std::array::from_fn(|level| (level as f64 * scale - low as f64 * scale) as u8)
                }
                (Self::Equalize, step @ 1..) => {
                    let mut below = step / 2;
                    counts.map(|count| {
                        let level = (below / step).min(255) as u8;
                        below += u64::from(count);
                        level
                    })
                }
                _ => std::array::from_fn(|level| level as u8),
            }
        };
        let tables =
            Vec::from_iter(histogram[..if self.is_of_grey() { 1 } else { channels }].iter().map(table));
        lookup(channels, |channel, level| tables[channel % tables.len()][usize::from(level)])
    }
}

impl Effect {
    fn each_level(result: impl Fn(u8) -> u8) -> Self {
        Self::Fixed(lookup(3, |_, level| result(level)))
    }

    pub(crate) fn brightness(factor: f64) -> Self {
        Self::each_level(|level| blend(0, level, factor as f32))
    }

    pub(crate) fn contrast(factor: f64) -> Self {
        Self::Measured(Statistic::Contrast(factor as f32))
    }

    pub(crate) fn saturation(factor: f64) -> Self {
        Self::Fixed(Fixed { kind: SATURATE, table: blend_table(factor), ..Fixed::default() })
    }

    pub(crate) fn sharpness(factor: f64) -> Self {
        Self::Fixed(Fixed { kind: SHARPEN, table: blend_table(factor), ..Fixed::default() })
    }

    /// Turns the hue by a share of the circle.
    pub(crate) fn hue(turn: f64) -> Self {
        Self::Fixed(Fixed {
            kind: HUE,
            table: Some(hue_table()),
            values: [(turn * 255.0) as i32 as u32, 0, 0],
            ..Fixed::default()
        })
    }

    pub(crate) fn grey(channels: usize) -> Self {
        Self::Fixed(Fixed { kind: GREY, channels: Some(channels), ..Fixed::default() })
    }

    pub(crate) fn posterize(bits: u32) -> Self {
        Self::each_level(|level| level & (0xFF00u16 >> bits) as u8)
    }

    pub(crate) fn solarize(threshold: f64) -> Self {
        Self::each_level(|level| if f64::from(level) < threshold { level } else { !level })
    }

    /// A Gaussian of an odd number of `taps` along one axis, over reflected edges.
    pub(crate) fn blur(axis: usize, taps: usize, sigma: f64) -> Self {
        let real = Vec::from_iter(
            (0..taps).map(|tap| libm::exp(-0.5 * ((tap as f64 - (taps / 2) as f64) / sigma).powi(2))),
        );
        let sum: f64 = real.iter().sum();
        let mut weights = Vec::from_iter(real.iter().map(|weight| (weight / sum * 65536.0).round() as u32));
        weights[taps / 2] = (weights[taps / 2] + 65536).wrapping_sub(weights.iter().sum());
        Self::Fixed(Fixed {
            kind: CONVOLVE,
            table: Some(weights.into()),
            values: [taps as u32, (axis == 0).into(), 0],
            ..Fixed::default()
        })
    }

    /// `mean` and `sigma` are shares of the full range, and at most 2.
    pub(crate) fn noise(mean: f64, sigma: f64, clip: bool, key: u32) -> Self {
        let values = [(mean * 255.0 * 262144.0) as i32 as u32, (sigma * 255.0 * 64.0).round() as u32, key];
        Self::Fixed(Fixed {
            kind: NOISE,
            table: Some(quantiles()),
            values,
            fill: (!clip).into(),
            ..Fixed::default()
        })
    }
}
