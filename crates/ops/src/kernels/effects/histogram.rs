//! The lookups that depend on an image's histogram, with Pillow's results.

use serde::Deserialize;

use super::lookup::Lookup;
use crate::pixels::luminance;

/// For each of four channels, how many pixels have each level.
pub(crate) type Histogram = [[u32; 256]; 4];

/// Counts the levels of each channel, or with `of_gray` those of the image in gray as channel 0.
pub(crate) fn histogram_on_cpu(image: &[u8], channels: usize, of_gray: bool) -> Histogram {
    let mut histogram = [[0; 256]; 4];
    for pixel in image.chunks_exact(channels) {
        match *pixel {
            [red, green, blue, ..] if of_gray => {
                histogram[0][usize::from(luminance([red, green, blue]))] += 1
            }
            _ => histogram.iter_mut().zip(pixel).for_each(|(counts, &level)| counts[usize::from(level)] += 1),
        }
    }
    histogram
}

/// The arguments of Pillow's `ImageOps.autocontrast`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Autocontrast {
    /// The percentages of the darkest and of the lightest pixels that are left out.
    cutoff: [f64; 2],
    /// Levels that are left out, such as a background's.
    ignore: Vec<u8>,
    /// Whether all channels are stretched alike, by the histogram of the image in gray.
    preserve_tone: bool,
}

/// A lookup that can only be built once the image's histogram is known.
#[derive(Clone)]
pub(crate) enum Adjustment {
    /// A blend with the image's mean gray, by this factor.
    Contrast(f64),
    Autocontrast(Autocontrast),
    Equalize,
}

impl Adjustment {
    /// Whether it needs the histogram of the image in gray, and not that of each channel.
    pub(crate) fn is_of_gray(&self) -> bool {
        matches!(self, Self::Contrast(_) | Self::Autocontrast(Autocontrast { preserve_tone: true, .. }))
    }

    pub(crate) fn lookup(&self, histogram: &Histogram) -> Lookup {
        let counts = &histogram[..if self.is_of_gray() { 1 } else { 3 }];
        let tables: Vec<_> = match self {
            Self::Contrast(factor) => return Lookup::blend(mean(&counts[0]), *factor),
            Self::Autocontrast(options) => counts.iter().map(|counts| options.table(*counts)).collect(),
            Self::Equalize => counts.iter().map(equalizing_table).collect(),
        };
        Lookup::per_color(|channel, level| {
            tables[channel % tables.len()].as_ref().map_or(level, |table| table[usize::from(level)])
        })
    }
}

fn total(counts: &[u32; 256]) -> u64 {
    counts.iter().copied().map(u64::from).sum()
}

fn mean(counts: &[u32; 256]) -> u8 {
    let sum: u64 = (0..).zip(counts).map(|(level, &count)| level * u64::from(count)).sum();
    (sum as f64 / total(counts) as f64 + 0.5) as u8
}

/// The table that spreads one channel's pixels evenly over the levels, or `None` if it stays as it is.
fn equalizing_table(counts: &[u32; 256]) -> Option<[u8; 256]> {
    let lightest = counts.iter().rfind(|&&count| count > 0)?;
    let pixels_per_level = Some((total(counts) - u64::from(*lightest)) / 255).filter(|&step| step > 0)?;
    let mut darker = pixels_per_level / 2;
    Some(counts.map(|count| {
        let level = (darker / pixels_per_level).min(255) as u8;
        darker += u64::from(count);
        level
    }))
}

impl Autocontrast {
    /// The table that stretches one channel to the full range, or `None` if it stays as it is.
    fn table(&self, mut counts: [u32; 256]) -> Option<[u8; 256]> {
        self.ignore.iter().for_each(|&level| counts[usize::from(level)] = 0);
        let [darkest, lightest] = self.cutoff.map(|percent| {
            // As Python's `//` rounds.
            let scaled = total(&counts) as f64 * percent;
            ((scaled - scaled % 100.0) / 100.0).round() as u64
        });
        let first_beyond = |cut: u64| {
            let mut seen = 0;
            move |&count: &u32| {
                seen += u64::from(count);
                seen > cut
            }
        };
        let low = counts.iter().position(first_beyond(darkest))?;
        let high = counts.iter().rposition(first_beyond(lightest)).filter(|&high| high > low)?;
        let scale = 255.0 / (high - low) as f64;
        Some(std::array::from_fn(|level| (level as f64 * scale - low as f64 * scale) as u8))
    }
}
