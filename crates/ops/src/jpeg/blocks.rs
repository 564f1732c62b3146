//! Decodes the needed blocks and inverts their DCT, with libjpeg's accurate integer arithmetic.

use std::num::Wrapping;

use forebay_core::Twin;
use multiversion::multiversion;

use super::huffman::{BitReader, MAX_CODES, Table};
use super::image::Image;
use super::scan::BlockStart;
use crate::gpu::with_tiles;

/// The blocks in a tile, all of one component.
pub(super) const TILE_BLOCKS: u32 = 128;

/// The place in a block, row by row, of each coefficient in zigzag order.
const NATURAL: [u8; 64] = {
    let (mut order, mut next, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[next] = row * 8 + diagonal - row;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

pub(super) fn tiles(image: &Image) -> u32 {
    let planes = (0..image.components as usize).map(|component| image.plane(component));
    planes.map(|plane| ((plane.rows * plane.columns) as u32).div_ceil(TILE_BLOCKS)).sum()
}

/// Fills the planes of the needed MCUs from a flawless scan.
#[multiversion(targets("x86_64+avx2+bmi2"))]
pub(super) fn reconstruct(
    image: &Image,
    tables: &[Table],
    bits: &[u8],
    index: &[BlockStart],
    planes: &mut [u8],
) {
    for (component, quantisation) in image.quantisation.iter().enumerate().take(image.components as usize) {
        let plane = image.plane(component);
        let code = (image.ac_codes >> (4 * plane.first_slot) & 15) as usize;
        let (table, code) = (&tables[code], &image.codes[code]);
        for (row, samples) in
            planes[plane.at..].chunks_exact_mut(plane.columns * 64).take(plane.rows).enumerate()
        {
            for column in 0..plane.columns {
                // Factors are 1 or 2, so a shift divides and a mask gives the remainder.
                let mcu = (row >> (plane.down - 1)) * image.mcus_across as usize
                    + image.mcu_left as usize
                    + (column >> (plane.across - 1));
                let slot = plane.first_slot
                    + (row & (plane.down - 1)) * plane.across
                    + (column & (plane.across - 1));
                let start = index[mcu * image.mcu_blocks as usize + slot];

                let mut block = [0i32; 64];
                // libjpeg keeps coefficients in 16 bits.
                block[0] = i32::from(start.dc as i16).wrapping_mul(quantisation[0].into());
                let (mut reader, mut zigzag) = (BitReader::new(bits, start.position), 0);
                while zigzag < 63 {
                    let window = reader.window();
                    let entry = table.decode(code, window);
                    reader.skip(entry.bits());
                    zigzag += entry.advance() as usize;
                    if zigzag < 64 {
                        block[usize::from(NATURAL[zigzag]) & 63] =
                            entry.value(window).wrapping_mul(quantisation[zigzag].into());
                    }
                }
                for (y, levels) in inverse_dct(&block).iter().enumerate() {
                    samples[(y * plane.columns + column) * 8..][..8].copy_from_slice(levels);
                }
            }
        }
    }
}

#[inline(always)]
fn inverse_dct(block: &[i32; 64]) -> [[u8; 8]; 8] {
    let mut columns = [[0; 8]; 8];
    for x in 0..8 {
        let column = transform::<11>(std::array::from_fn(|y| block[y * 8 + x]));
        (0..8).for_each(|y| columns[y][x] = column[y]);
    }
    let mut levels = [[0; 8]; 8];
    for y in 0..8 {
        levels[y] = transform::<18>(columns[y]).map(|value| (value + 128).clamp(0, 255) as u8);
    }
    levels
}

/// The 8-point inverse DCT of Loeffler, Ligtenberg and Moschytz with 13-bit constants, rounded and
/// shifted right. Damaged data may overflow it, and wraps alike on every backend.
#[inline(always)]
fn transform<const SHIFT: usize>(values: [i32; 8]) -> [i32; 8] {
    let [v0, v1, v2, v3, v4, v5, v6, v7] = values.map(Wrapping);
    let times = |value: Wrapping<i32>, constant| value * Wrapping(constant);

    let half = Wrapping(1 << (SHIFT - 1));
    let (sum, difference) = (((v0 + v4) << 13) + half, ((v0 - v4) << 13) + half);
    let rotated = times(v2 + v6, 4433);
    let (outer, inner) = (rotated + times(v2, 6270), rotated - times(v6, 15137));
    let [e0, e1, e2, e3] = [sum + outer, difference + inner, difference - inner, sum - outer];

    let all = times(v1 + v3 + v5 + v7, 9633);
    let (p17, p35) = (times(v1 + v7, -7373), times(v3 + v5, -20995));
    let (p37, p15) = (all + times(v3 + v7, -16069), all + times(v1 + v5, -3196));
    let (o0, o1) = (times(v1, 12299) + p17 + p15, times(v3, 25172) + p35 + p37);
    let (o2, o3) = (times(v5, 16819) + p35 + p15, times(v7, 2446) + p17 + p37);

    [e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0].map(|value| value.0 >> SHIFT)
}

/// The twin of `jpeg_blocks`.
pub(super) fn blocks_twin(mut launch: Twin<'_>) {
    let (images, tables, bits) =
        (launch.read::<Image>(), launch.read::<[Table; MAX_CODES]>(), launch.read::<u8>());
    let (firsts, index, status, planes) =
        (launch.read(), launch.read::<BlockStart>(), launch.read::<u32>(), launch.write::<u8>());
    for (sample, (image, launched)) in
        with_tiles(images, firsts, launch.tiles()).enumerate().filter(|(at, _)| status[*at] == 0)
    {
        assert_eq!(launched.len(), tiles(image) as usize);
        let (bits, index) = (&bits[image.bits_at as usize..], &index[image.index_at as usize..]);
        reconstruct(image, &tables[sample], bits, index, &mut planes[image.planes_at as usize..]);
    }
}
