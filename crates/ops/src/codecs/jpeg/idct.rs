//! The inverse DCT, with libjpeg's accurate integer arithmetic.

use std::num::Wrapping;

/// Maps a coefficient's zigzag number to its place in the block, row by row. Numbers from 64 on map to a
/// spare place, which saves a branch.
pub(super) const NATURAL: [u8; 256] = {
    let (mut order, mut next, mut diagonal) = ([64; 256], 0, 0);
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

/// Puts a quantization table from zigzag order into row order.
pub(super) fn in_row_order(steps: [u16; 64]) -> [i32; 64] {
    let mut rows = [0; 64];
    NATURAL.iter().zip(steps).for_each(|(&at, step)| rows[usize::from(at)] = step.into());
    rows
}

/// Dequantizes a block and gives its samples. Both arguments are in row order, not zigzag order.
///
/// The coefficients of a damaged file can overflow. They then wrap and saturate at 16 bits just where
/// libjpeg-turbo's code for x86 does, so that such a file has Pillow's pixels too.
#[inline(always)]
pub(super) fn inverse_dct(coefficients: &[i16; 64], quantization: &[i32; 64]) -> [[u8; 8]; 8] {
    // libjpeg's shortcut for a block with only a first row multiplies by 4 in 16 bits, so 14 bits survive.
    let has_one_row = coefficients[8..].iter().fold(0, |any, value| any | value) == 0;
    let lost_bits = if has_one_row { 18 } else { 16 };
    let mut columns = [[0; 8]; 8];
    for x in 0..8 {
        let value = |y: usize| {
            i32::from(coefficients[y * 8 + x]).wrapping_mul(quantization[y * 8 + x]) << lost_bits >> lost_bits
        };
        let column = transform::<11>(std::array::from_fn(value));
        (0..8).for_each(|y| columns[y][x] = column[y].clamp(-32768, 32767));
    }
    let mut levels = [[0; 8]; 8];
    for y in 0..8 {
        levels[y] = transform::<18>(columns[y]).map(|value| (value + 128).clamp(0, 255) as u8);
    }
    levels
}

/// The 8-point inverse DCT of Loeffler, Ligtenberg and Moschytz with 13-bit constants, rounded and shifted
/// right by `SHIFT`.
#[inline(always)]
fn transform<const SHIFT: usize>(values: [i32; 8]) -> [i32; 8] {
    let [v0, v1, v2, v3, v4, v5, v6, v7] = values.map(Wrapping);
    let times = |value: Wrapping<i32>, constant| value * Wrapping(constant);
    let narrow = |value: Wrapping<i32>| value << 16 >> 16;

    let half = Wrapping(1 << (SHIFT - 1));
    let (sum, difference) = ((narrow(v0 + v4) << 13) + half, (narrow(v0 - v4) << 13) + half);
    let rotated = times(v2 + v6, 4433);
    let (outer, inner) = (rotated + times(v2, 6270), rotated - times(v6, 15137));
    let [e0, e1, e2, e3] = [sum + outer, difference + inner, difference - inner, sum - outer];

    let (s37, s15) = (narrow(v3 + v7), narrow(v1 + v5));
    let all = times(s37 + s15, 9633);
    let (p17, p35) = (times(v1 + v7, -7373), times(v3 + v5, -20995));
    let (p37, p15) = (all + times(s37, -16069), all + times(s15, -3196));
    let (o0, o1) = (times(v1, 12299) + p17 + p15, times(v3, 25172) + p35 + p37);
    let (o2, o3) = (times(v5, 16819) + p35 + p15, times(v7, 2446) + p17 + p37);

    [e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0].map(|value| value.0 >> SHIFT)
}
