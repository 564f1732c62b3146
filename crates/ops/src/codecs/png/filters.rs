//! Undoes the filters of a PNG's rows, for pixels of one to four bytes.
//!
//! A filter stores each byte as its difference from a prediction, which is made from the pixels to the left,
//! above, and above left. So a row cannot be vectorized along its length. Instead a band of rows goes at once,
//! each row one pixel behind the row above it. One vector holds a pixel of each row, in four bytes.

use std::array::from_fn;

use bytemuck::cast;
use multiversion::multiversion;

use crate::pixels::Rect;

/// The rows of a band.
const BAND: usize = 8;

const NONE: u8 = 0;
const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
const PAETH: u8 = 4;

/// The bytes on each side of a buffer's rows, for the rows of a band that have not begun or have ended.
pub(super) const PADDING: usize = 4 * (BAND + 1);

/// A pixel of each row of a band.
type Pixels = [u8; 4 * BAND];

/// Inflated image data. Each row is the number of its filter and then its filtered bytes.
pub(super) struct FilteredRows<'a> {
    /// The rows, with [`PADDING`] before the first and after the last.
    pub(super) bytes: &'a [u8],
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) channels: usize,
}

impl FilteredRows<'_> {
    /// The offset of the first pixel of row `y`.
    fn start(&self, y: usize) -> usize {
        PADDING + y * (1 + self.width * self.channels) + 1
    }

    fn filter(&self, y: usize) -> u8 {
        self.bytes[self.start(y) - 1]
    }

    pub(super) fn have_known_filters(&self) -> bool {
        (0..self.height).all(|y| self.filter(y) <= PAETH)
    }

    /// Writes the pixels of `part`. No pixel depends on those below it or to its right, so they are skipped.
    pub(super) fn unfilter(&self, part: Rect, output: &mut [u8]) {
        let (bottom, right, channels) = (part.top + part.height, part.left + part.width, self.channels);
        // These two filters do not use the row above.
        let top = (0..=part.top).rfind(|&y| matches!(self.filter(y), NONE | SUB)).unwrap_or(0);
        // The row above a band, and then the band's rows.
        let pitch = PADDING + right * channels + PADDING;
        let mut rows = vec![0; (1 + BAND) * pitch];
        let mut outputs = output.chunks_exact_mut(part.width * channels);
        for first in (top..bottom).step_by(BAND) {
            // The last band repeats the last row.
            unfilter_band(self, from_fn(|row| (first + row).min(bottom - 1)), right, &mut rows);
            let wanted = rows.chunks_exact(pitch).skip(1 + part.top.saturating_sub(first));
            for (row, output) in wanted.zip(&mut outputs) {
                output.copy_from_slice(&row[PADDING + part.left * channels..][..output.len()]);
            }
            rows.copy_within(BAND * pitch.., 0);
        }
    }
}

/// Writes the first `width` pixels of the image's rows `band` to `rows`, after the row above them.
#[multiversion(targets("x86_64+avx2"))]
fn unfilter_band(image: &FilteredRows<'_>, band: [usize; BAND], width: usize, rows: &mut [u8]) {
    let (channels, steps, pitch) = (image.channels, width + BAND - 1, rows.len() / (1 + BAND));
    // Each slice starts as many pixels early as its row is behind, so one offset serves them all.
    let len = (steps - 1) * channels + 4;
    let inputs: [&[u8]; BAND] = from_fn(|row| &image.bytes[image.start(band[row]) - row * channels..][..len]);
    let (above, mut rest) = rows.split_at_mut(pitch);
    let above = &above[PADDING..][..len];
    let mut outputs: [&mut [u8]; BAND] = from_fn(|row| {
        &mut rest.split_off_mut(..pitch).unwrap_or_default()[PADDING - row * channels..][..len]
    });

    let mask = |filters: &[u8]| -> Pixels {
        cast(band.map(|y| if filters.contains(&image.filter(y)) { u32::MAX } else { 0 }))
    };
    let (uses_left, uses_up) = (mask(&[SUB, AVERAGE, PAETH]), mask(&[UP, AVERAGE, PAETH]));
    let (is_average, is_paeth) = (mask(&[AVERAGE]), mask(&[PAETH]));
    let word = |bytes: &[u8], at: usize| u32::from_ne_bytes(from_fn(|byte| bytes[at..at + 4][byte]));

    let [mut left, mut up_left, mut has_begun] = [[0; 4 * BAND]; 3];
    for at in (0..steps).map(|step| step * channels) {
        let up = moved_down(left, word(above, at));
        has_begun = moved_down(has_begun, u32::MAX);
        let filtered: Pixels = cast(from_fn::<u32, BAND, _>(|row| word(inputs[row], at)));
        for byte in 0..4 * BAND {
            // With zeros for the neighbors that a filter does not use, Paeth's prediction is that filter's.
            let (a, b, c) =
                (left[byte] & uses_left[byte], up[byte] & uses_up[byte], up_left[byte] & is_paeth[byte]);
            let average = (a & b).wrapping_add((a ^ b) >> 1);
            let predicted = average & is_average[byte] | paeth(a, b, c) & !is_average[byte];
            left[byte] = filtered[byte].wrapping_add(predicted) & has_begun[byte];
        }
        up_left = up;
        // The bytes past a pixel's channels mean nothing, and the next pixel overwrites them.
        for (output, pixel) in outputs.iter_mut().zip(cast::<_, [u32; BAND]>(left)) {
            output[at..at + 4].copy_from_slice(&pixel.to_ne_bytes());
        }
    }
}

/// Gives each row the pixel of the row above it, and the first row `first`.
#[inline(always)]
fn moved_down(pixels: Pixels, first: u32) -> Pixels {
    let words: [u32; BAND] = cast(pixels);
    cast(from_fn::<u32, BAND, _>(|row| if row == 0 { first } else { words[row - 1] }))
}

/// The neighbor that is nearest to `left + up - up_left`, worked out without leaving the range of a byte.
#[inline(always)]
fn paeth(left: u8, up: u8, up_left: u8) -> u8 {
    let (low, high) = (left.min(up), left.max(up));
    let (from_low, from_high) = (high.saturating_sub(up_left), up_left.saturating_sub(low));
    let unless_low = if from_high <= from_low.saturating_sub(from_high) { high } else { up_left };
    if from_low <= from_high.saturating_sub(from_low) { low } else { unless_low }
}
