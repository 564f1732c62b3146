//! Resampling on the CPU. The kernel's twin runs the same code.

use std::ops::Range;

use multiversion::multiversion;

use super::pass::{FILTER_COLUMNS, FILTER_ROWS, Lowered, OutputFormat, Pass, Resampling};
use super::weights::PRECISION;

const HALF: i32 = 1 << (PRECISION - 1);

/// Runs `resampling` on `source`, which holds the pixels of `resampling.source`.
pub(crate) fn resample_on_cpu(
    resampling: &Resampling,
    format: OutputFormat,
    source: &[u8],
    output: &mut [u8],
) {
    fn weights(lowered: &Lowered) -> &[i32] {
        lowered.weights.as_ref().map_or(&[], |weights| &weights.words)
    }
    let (first, last) = resampling.lower();
    let between = first.map(|first| {
        let mut between = vec![0; first.pass.elements()];
        run(&first.pass, OutputFormat::LEVELS, weights(&first), &[], source, &mut between);
        between
    });
    let lookup = resampling.lookup.as_deref().unwrap_or_default();
    run(&last.pass, format, weights(&last), lookup, between.as_deref().unwrap_or(source), output);
}

/// Runs one pass. The caller has applied the descriptor's offsets, so each slice starts at this image's data.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn run(
    pass: &Pass,
    format: OutputFormat,
    weights: &[i32],
    lookup: &[u32],
    source: &[u8],
    output: &mut [u8],
) {
    let channels = pass.channels as usize;
    let pitch = pass.from_width as usize * channels;
    let mut row = vec![0; pass.columns.len as usize * channels];
    let mut sums = Vec::new();
    let inside = pass.columns.begin as usize * channels..pass.columns.end as usize * channels;

    // The source columns that are read.
    let mixer = (pass.filter == FILTER_COLUMNS).then(|| {
        Mixer::new((pass.columns.begin..pass.columns.end).map(|x| taps(pass, weights, pass.columns.at(x))))
    });
    let mapped = pass.columns.reach(0..pass.columns.len).map_or(0..0, |r| r.start as usize..r.end as usize);
    let columns = mixer.as_ref().map_or(mapped, |mixer| mixer.columns.clone());
    let source_row = |y: usize| &source[y * pitch..][columns.start * channels..columns.end * channels];

    for y in 0..pass.rows.len {
        let levels = &mut row[inside.clone()];
        if !(pass.rows.begin..pass.rows.end).contains(&y) {
            levels.fill(0);
        } else if let Some(mixer) = &mixer {
            mixer.mix(source_row(pass.rows.at(y) as usize), channels, &mut sums, levels);
        } else {
            if pass.filter == FILTER_ROWS {
                let (first, weights) = taps(pass, weights, pass.rows.at(y));
                mix_rows(weights.iter().zip((first..).map(source_row)), &mut sums, levels);
            } else {
                levels.copy_from_slice(source_row(pass.rows.at(y) as usize));
            }
            if pass.columns.step < 0 {
                levels.reverse();
                levels.chunks_exact_mut(channels).for_each(<[u8]>::reverse);
            }
        }
        match format.element_size {
            1 => output[y as usize * row.len()..][..row.len()].copy_from_slice(&row),
            2 => look_up::<2>(pass, format, lookup, &row, y as usize, output),
            _ => look_up::<4>(pass, format, lookup, &row, y as usize, output),
        }
    }
}

/// An entry's first source coordinate and its weights, without the taps that fall on padding.
#[inline(always)]
fn taps<'a>(pass: &Pass, weights: &'a [i32], entry: i32) -> (usize, &'a [i32]) {
    let entry = &weights[entry as usize * pass.stride as usize..];
    let (begin, end) = (entry[0].max(pass.taps.begin), (entry[0] + entry[1]).min(pass.taps.end));
    if begin >= end {
        return (0, &[]);
    }
    (pass.taps.at(begin) as usize, &entry[2..][(begin - entry[0]) as usize..(end - entry[0]) as usize])
}

#[inline(always)]
fn level(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

#[inline(always)]
fn weigh(sum: i32, value: i32, weight: i32) -> i32 {
    sum.wrapping_add(value.wrapping_mul(weight))
}

#[inline(always)]
fn mix_rows<'a>(rows: impl Iterator<Item = (&'a i32, &'a [u8])>, sums: &mut Vec<i32>, levels: &mut [u8]) {
    sums.clear();
    sums.resize(levels.len(), HALF);
    for (&weight, row) in rows {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum = weigh(*sum, value.into(), weight);
        }
    }
    for (out, &sum) in levels.iter_mut().zip(&*sums) {
        *out = level(sum);
    }
}

/// Filters along a row. Every output is given the same number of taps, some with no weight, so that the
/// inner loop has a fixed length and no branch to mispredict.
struct Mixer {
    /// The source columns that any tap reads.
    columns: Range<usize>,
    /// The first column of each output, counted from `columns.start`.
    firsts: Vec<usize>,
    /// `taps` weights for each output.
    weights: Vec<i32>,
    taps: usize,
}

impl Mixer {
    fn new<'a>(outputs: impl Iterator<Item = (usize, &'a [i32])> + Clone) -> Self {
        let used = || outputs.clone().filter(|(_, weights)| !weights.is_empty());
        let start = used().map(|(first, _)| first).min().unwrap_or(0);
        let end = used().map(|(first, weights)| first + weights.len()).max().unwrap_or(0);
        let taps = used().map(|(_, weights)| weights.len()).max().unwrap_or(1);
        let mut mixer = Self { columns: start..end, firsts: Vec::new(), weights: Vec::new(), taps };
        for (first, weights) in outputs {
            mixer.firsts.push(first.clamp(start, end) - start);
            mixer.weights.extend_from_slice(weights);
            mixer.weights.resize(mixer.firsts.len() * taps, 0);
        }
        mixer
    }

    /// Filters `row` into `levels`. `scratch` holds the row as `i32` and then the sums, each with some slack
    /// at its end, because [`Self::sum`] reads and writes four values at a time.
    #[inline(always)]
    fn mix(&self, row: &[u8], channels: usize, scratch: &mut Vec<i32>, levels: &mut [u8]) {
        let wide_len = row.len() + self.taps * channels + 4;
        scratch.resize(wide_len + levels.len() + 4, 0);
        let (wide, sums) = scratch.split_at_mut(wide_len);
        for (wide, &value) in wide.iter_mut().zip(row) {
            *wide = value.into();
        }
        // The usual cases get loops of their own, which are unrolled.
        match (channels, self.taps) {
            (3, 2) => self.sum(3, 2, wide, sums),
            (3, 3) => self.sum(3, 3, wide, sums),
            (3, 4) => self.sum(3, 4, wide, sums),
            (3, 5) => self.sum(3, 5, wide, sums),
            (3, taps) => self.sum(3, taps, wide, sums),
            (channels, taps) => self.sum(channels, taps, wide, sums),
        }
        for (out, &sum) in levels.iter_mut().zip(&*sums) {
            *out = level(sum);
        }
    }

    /// Four channels are mixed at once, as one vector.
    #[inline(always)]
    fn sum(&self, channels: usize, taps: usize, wide: &[i32], sums: &mut [i32]) {
        for (x, (first, weights)) in self.firsts.iter().zip(self.weights.chunks_exact(taps)).enumerate() {
            for group in 0..channels.div_ceil(4) {
                let values = &wide[first * channels + 4 * group..][..(taps - 1) * channels + 4];
                let mut group_sums = [HALF; 4];
                for (tap, &weight) in weights.iter().enumerate() {
                    let values = &values[tap * channels..][..4];
                    group_sums = std::array::from_fn(|at| weigh(group_sums[at], values[at], weight));
                }
                sums[x * channels + 4 * group..][..4].copy_from_slice(&group_sums);
            }
        }
    }
}

/// Writes row `y` of the output as the elements that `lookup` gives for its levels.
#[inline(always)]
fn look_up<const SIZE: usize>(
    pass: &Pass,
    format: OutputFormat,
    lookup: &[u32],
    row: &[u8],
    y: usize,
    output: &mut [u8],
) {
    let (channels, width) = (pass.channels as usize, pass.columns.len as usize);
    let (output, _) = output.as_chunks_mut::<SIZE>();
    for (channel, table) in lookup.as_chunks::<256>().0[..channels].iter().enumerate() {
        let (start, step) = match format.planar {
            0 => (y * row.len() + channel, channels),
            _ => (channel * pass.pixels() + y * width, 1),
        };
        let element = |level: u8| std::array::from_fn(|at| table[usize::from(level)].to_le_bytes()[at]);
        if (channels, step) == (3, 1) {
            let pixels = output[start..][..width].iter_mut().zip(row.as_chunks::<3>().0);
            pixels.for_each(|(out, pixel)| *out = element(pixel[channel]));
            continue;
        }
        for (out, pixel) in output[start..].iter_mut().step_by(step).zip(row.chunks_exact(channels)) {
            *out = element(pixel[channel]);
        }
    }
}
