//! The inverse DCT, with libjpeg's accurate integer arithmetic.

use std::num::Wrapping;

/// Dequantizes a block and gives its samples. Both arguments are in row order, not zigzag order.
#[inline(always)]
pub(super) fn inverse_dct(coefficients: &[i16; 64], quantization: &[i32; 64]) -> [[u8; 8]; 8] {
    let mut columns = [[0; 8]; 8];
    for x in 0..8 {
        let value = |y: usize| i32::from(coefficients[y * 8 + x]).wrapping_mul(quantization[y * 8 + x]);
        let column = transform::<11>(std::array::from_fn(value));
        (0..8).for_each(|y| columns[y][x] = column[y]);
    }
    let mut levels = [[0; 8]; 8];
    for y in 0..8 {
        levels[y] = transform::<18>(columns[y]).map(|value| (value + 128).clamp(0, 255) as u8);
    }
    levels
}

/// The 8-point inverse DCT of Loeffler, Ligtenberg and Moschytz with 13-bit constants, rounded and shifted
/// right by `SHIFT`. Damaged data may overflow, and then wraps alike on every backend.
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
