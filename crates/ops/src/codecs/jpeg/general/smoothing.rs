//! Estimates the lowest frequencies of each block where a progressive file left them out or unrefined.
//!
//! An estimate is a weighted sum of the DC values of the 5 x 5 blocks around. The weights are those of
//! libjpeg-turbo from 2.1 on, which Pillow uses.

use crate::codecs::jpeg::bands::Block;
use crate::codecs::jpeg::frame::Component;
use crate::codecs::jpeg::idct::NATURAL;
use crate::codecs::jpeg::script::{ESTIMATED, Sent};

/// The top left 3 x 3 weights, in 256ths, for the frequency `[down, across]` with `down <= across`. The
/// other weights mirror them, with a change of sign along an axis whose frequency is odd. If a component has
/// only DC values, more frequencies are estimated, and more boldly.
fn corner_weights(frequency: [usize; 2], has_only_dc: bool) -> Option<[[i64; 3]; 3]> {
    Some(match (has_only_dc, frequency) {
        (false, [0, 1]) => [[0, 0, 0], [0, 0, 0], [-7, 50, 0]],
        (false, [0, 2]) => [[0, 0, 0], [0, 0, 0], [-1, 13, -24]],
        (false, [1, 1]) => [[0, -1, 0], [-1, 10, 0], [0, 0, 0]],
        (true, [0, 0]) => [[-2, -6, -8], [-6, 6, 42], [-8, 42, 152]],
        (true, [0, 1]) => [[-1, -1, 0], [-3, 13, 0], [-3, 38, 0]],
        (true, [0, 2]) => [[0, 0, 0], [0, 2, -5], [1, 7, -14]],
        (true, [0, 3]) => [[0, 0, 0], [0, 1, 0], [0, 2, 0]],
        (true, [1, 1]) => [[-1, 0, 0], [0, 9, 0], [0, 0, 0]],
        (true, [1, 2]) => [[0, 0, 0], [0, 1, -3], [0, 0, 0]],
        _ => return None,
    })
}

/// All 25 weights, row by row, for the coefficient at place `at` of a block.
fn weights(at: usize, has_only_dc: bool) -> Option<[i64; 25]> {
    let (down, across) = (at / 8, at % 8);
    let corner = corner_weights([down.min(across), down.max(across)], has_only_dc)?;
    let mirrored = |index: usize, frequency: usize| {
        (index.min(4 - index), if index > 2 && frequency % 2 == 1 { -1 } else { 1 })
    };
    Some(std::array::from_fn(|index| {
        let ((y, y_sign), (x, x_sign)) = (mirrored(index / 5, down), mirrored(index % 5, across));
        y_sign * x_sign * if down <= across { corner[y][x] } else { corner[x][y] }
    }))
}

/// The five rows of blocks around `row`, repeating at the image's edges. libjpeg finds those edges as if
/// every row of MCUs had as many used rows of blocks as the current one, which is not so for the last.
fn rows_around(component: &Component, row: usize) -> [usize; 5] {
    let (down, mcu_rows) = (component.sampling[0], component.grid[0] / component.sampling[0]);
    let used_rows = (component.used[0] - row / down * down).min(down);
    let above = row / down * used_rows + row % down;
    let below = used_rows * mcu_rows - 1 - above;
    [row - above.min(2), row - above.min(1), row, row + below.min(1), row + below.min(2)]
}

/// `blocks` is the component's whole grid.
pub(super) fn estimate(component: &Component, sent: &Sent, blocks: &mut [Block]) {
    let has_only_dc = sent.missing_bits[1..ESTIMATED] == [None; ESTIMATED - 1];
    let inexact = (0..ESTIMATED).filter(|&zigzag| zigzag == 0 || sent.missing_bits[zigzag] != Some(0));
    let estimated: Vec<_> =
        inexact.filter_map(|zigzag| Some((zigzag, weights(NATURAL[zigzag].into(), has_only_dc)?))).collect();
    let dc: Vec<i16> = blocks.iter().map(|block| block[0]).collect();
    let ([used_rows, used_columns], pitch) = (component.used, component.grid[1]);
    for (row, column) in (0..used_rows).flat_map(|row| (0..used_columns).map(move |column| (row, column))) {
        let rows = rows_around(component, row);
        let around: [i64; 25] = std::array::from_fn(|index| {
            dc[rows[index / 5] * pitch + (column + index % 5).saturating_sub(2).min(used_columns - 1)].into()
        });
        for &(zigzag, ref weights) in &estimated {
            let value = &mut blocks[row * pitch + column][usize::from(NATURAL[zigzag])];
            if zigzag > 0 && *value != 0 {
                continue;
            }
            let [dc_step, step] = [0, zigzag].map(|at| i64::from(sent.quantization[at]));
            let sum = dc_step * weights.iter().zip(around).map(|(weight, dc)| weight * dc).sum::<i64>();
            // A coefficient that is zero so far can only be as large as its missing bits.
            let largest =
                sent.missing_bits[zigzag].filter(|_| zigzag > 0).map_or(i64::MAX, |bits| (1 << bits) - 1);
            *value = (sum.signum() * ((sum.abs() + 128 * step) / (256 * step)).min(largest)) as i16;
        }
    }
}
