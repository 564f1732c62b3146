//! Turns the kept coefficients into a view's pixels.

use multiversion::multiversion;

use super::coefficients::Coefficients;
use crate::codecs::jpeg::color::from_ycbcr;
use crate::codecs::jpeg::frame::Frame;
use crate::codecs::jpeg::idct::{in_row_order, inverse_dct};
use crate::codecs::jpeg::script::Script;
use crate::codecs::jpeg::upsampling::Samples;
use crate::codecs::shared::from_cmyk;
use crate::pixels::View;

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn write(
    frame: &Frame,
    script: &Script<'_>,
    all: Vec<Coefficients>,
    view: View,
    pixels: &mut [u8],
) {
    let mut planes = Vec::new();
    for (coefficients, sent) in all.into_iter().zip(&script.sent) {
        planes.push((plane(&coefficients, &in_row_order(sent.quantization)), coefficients.kept));
    }
    let mut rows = vec![vec![0; view.width as usize]; planes.len()];
    let mut sums = Vec::new();
    view.fill(
        pixels,
        #[inline(always)]
        |y, rgb| {
            for (((plane, kept), component), row) in planes.iter().zip(&frame.components).zip(&mut rows) {
                let samples = Samples {
                    plane,
                    pitch: kept[1].len() * 8,
                    origin: [kept[0].start * 8, kept[1].start * 8],
                    factors: component.factors,
                    image_size: frame.size,
                };
                samples.upsample_row(y, view.left as usize, &mut sums, row);
            }
            convert_row(&rows, frame.is_ycbcr, rgb.as_chunks_mut().0);
        },
    );
}

/// The samples of the kept blocks, row by row.
#[inline(always)]
fn plane(coefficients: &Coefficients, quantization: &[i32; 64]) -> Vec<u8> {
    let columns = coefficients.kept[1].len();
    let mut samples = vec![[0; 8]; coefficients.blocks.len() * 8];
    for (blocks, samples) in coefficients.blocks.chunks(columns).zip(samples.chunks_mut(8 * columns)) {
        for (column, block) in blocks.iter().enumerate() {
            for (y, levels) in inverse_dct(block, quantization).into_iter().enumerate() {
                samples[y * columns + column] = levels;
            }
        }
    }
    samples.into_flattened()
}

/// Combines one row of each component into RGB.
#[inline(always)]
fn convert_row(rows: &[Vec<u8>], is_ycbcr: bool, rgb: &mut [[u8; 3]]) {
    let [first, second, third, rest @ ..] = rows else {
        return rgb.iter_mut().zip(&rows[0]).for_each(|(rgb, &level)| *rgb = [level; 3]);
    };
    let levels =
        first.iter().zip(second).zip(third).map(|((&first, &second), &third)| [first, second, third]);
    if is_ycbcr {
        rgb.iter_mut().zip(levels).for_each(|(rgb, levels)| *rgb = from_ycbcr(levels));
    } else {
        rgb.iter_mut().zip(levels).for_each(|(rgb, levels)| *rgb = levels);
    }
    if let [black] = rest {
        // Like Pillow, this takes the inks to be stored inverted, as Adobe's programs store them. YCCK
        // inverts the first three once more.
        for (rgb, &black) in rgb.iter_mut().zip(black) {
            let [cyan, magenta, yellow] = if is_ycbcr { *rgb } else { rgb.map(|level| !level) };
            let [red, green, blue, _] = from_cmyk([cyan, magenta, yellow, !black]);
            *rgb = [red, green, blue];
        }
    }
}
