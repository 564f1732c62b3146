//! The conversion on the CPU, which is also the kernel's twin.

use multiversion::multiversion;

use super::descriptor::{Conversion, Planes};
use crate::pixels::YuvToRgb;

/// Reads `planes` in place of the conversion's own offsets, and writes from the start of `output`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn convert_on_cpu(conversion: &Conversion, planes: Planes<'_>, output: &mut [u8]) {
    let Conversion { view, sample_size, chroma_step, unused_bits, shifts: [down, across], to_rgb, .. } =
        *conversion;
    let (left, width) = (view.left as usize, view.width as usize);
    // One row of each plane with a sample for every pixel, from an even column on.
    let mut rows = [(); 3].map(|()| vec![0u16; width + 3]);
    let (mut halved, mut read_rows) = (vec![0u16; width / 2 + 2], [usize::MAX; 3]);
    view.write_rows(
        output,
        #[inline(always)]
        |y, rgb| {
            for (plane, ((samples, pitch), row)) in planes.0.into_iter().zip(&mut rows).enumerate() {
                let (step, down, across) =
                    if plane == 0 { (sample_size, 0, 0) } else { (chroma_step, down, across) };
                if std::mem::replace(&mut read_rows[plane], y >> down) == y >> down {
                    continue;
                }
                let columns = (left & !1) >> across..((left + width - 1) >> across) + 1;
                let from = &samples[(y >> down) * pitch + columns.start * step as usize..];
                let to = &mut if across == 0 { &mut *row } else { &mut halved }[..columns.len()];
                widen(from, [sample_size, step], unused_bits, to);
                if across == 1 {
                    row.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(&halved)
                        .for_each(|(pair, &sample)| *pair = [sample; 2]);
                }
            }
            let [y, u, v] = rows.each_ref().map(|row| &row[left % 2..][..width]);
            for (((pixel, &y), &u), &v) in rgb.as_chunks_mut().0.iter_mut().zip(y).zip(u).zip(v) {
                *pixel = [0, 1, 2].map(|channel| level(to_rgb.0[channel], [y, u, v]));
            }
        },
    );
}

#[inline(always)]
fn widen(from: &[u8], [size, step]: [u32; 2], unused_bits: u32, to: &mut [u16]) {
    match (size, step) {
        (1, 1) => to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into()),
        (2, 2) => to
            .iter_mut()
            .zip(from.as_chunks().0)
            .for_each(|(to, &from)| *to = u16::from_le_bytes(from) >> unused_bits),
        _ => {
            let sample = |bytes: &[u8]| {
                u16::from_le_bytes([bytes[0], if size == 2 { bytes[1] } else { 0 }]) >> unused_bits
            };
            to.iter_mut().zip(from.chunks(step as usize)).for_each(|(to, from)| *to = sample(from));
        }
    }
}

#[inline(always)]
fn level([of_y, of_u, of_v, constant]: [i32; 4], [y, u, v]: [u16; 3]) -> u8 {
    let term = |weight: i32, sample: u16| weight.wrapping_mul(sample.into());
    let sum = term(of_y, y).wrapping_add(term(of_u, u)).wrapping_add(term(of_v, v)).wrapping_add(constant);
    (sum >> YuvToRgb::PRECISION).clamp(0, 255) as u8
}
