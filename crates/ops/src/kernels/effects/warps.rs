//! Builds the effects that move pixels, with the coordinates of Pillow's `transform`.

use super::effect::Effect;
use crate::pixels::{Axis, Border, Coefficients, Color, Interpolation, Projection, Shape};

impl Effect {
    /// `terms` gives the x and the y term of each column, and then of each row.
    fn gather(
        size: [usize; 2],
        fraction_bits: u32,
        fill: Color,
        mut terms: impl FnMut(Axis, usize) -> [i32; 2],
    ) -> Self {
        let columns = (0..size[1]).map(|x| (Axis::Horizontal, x));
        let places = columns.chain((0..size[0]).map(|y| (Axis::Vertical, y)));
        let terms = places.flat_map(|(axis, at)| terms(axis, at).map(|term| term as u32)).collect();
        Self::Gather { size, terms, fraction_bits, fill }
    }

    /// Takes each row and each column from the one that `source` names. It is asked in rising order.
    fn pick(size: [usize; 2], fill: Color, mut source: impl FnMut(Axis, i64) -> i64) -> Self {
        Self::gather(size, 0, fill, |axis, at| {
            let source = source(axis, at as i64).clamp(-1, 1 << 30) as i32;
            if axis == Axis::Vertical { [0, source] } else { [source, 0] }
        })
    }

    /// Exchanges the rows and the columns of an image of this shape.
    pub(crate) fn transpose([height, width, _]: Shape) -> Self {
        let terms = |axis, at| if axis == Axis::Vertical { [at as i32, 0] } else { [0, at as i32] };
        Self::gather([width, height], 0, [0; 4], terms)
    }

    /// Cuts `size` pixels from `corner` on out of an image of this shape and its border.
    pub(crate) fn crop(shape: Shape, corner: [i64; 2], size: [usize; 2], border: Border) -> Self {
        let fill = if let Border::Constant(fill) = border { fill } else { [0; 4] };
        Self::pick(size, fill, |axis, at| {
            let (at, len) = (at + corner[axis as usize], shape[axis as usize] as i64);
            match border {
                Border::Constant(_) => at,
                Border::Edge => at.clamp(0, len - 1),
                Border::Reflect => len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
                Border::Symmetric => at.rem_euclid(2 * len).min((-1 - at).rem_euclid(2 * len)),
            }
        })
    }

    /// Pillow's `transform`.
    pub(crate) fn warp(Projection { coefficients, size, filter, fill }: Projection) -> Self {
        if let (Coefficients::Affine(affine), Interpolation::Nearest) = (coefficients, filter)
            && let Some(shortcut) = Self::nearest_affine(affine, size, fill)
        {
            return shortcut;
        }
        let words = coefficients.all().map(f64::to_bits).map(|bits| [bits as u32, (bits >> 32) as u32]);
        let is_perspective = matches!(coefficients, Coefficients::Perspective(_));
        Self::Warp { size, coefficients: words.as_flattened().into(), is_perspective, filter, fill }
    }

    /// Pillow's two shortcuts for the nearest pixel of an affine map, which round in their own ways.
    ///
    /// Neither serves a shear or a turn whose coordinates pass 32,768. Pillow then adds up steps along each row,
    /// where we multiply, so a coordinate within 10⁻⁹ of a pixel's edge may fall on the other side.
    fn nearest_affine([a, b, c, d, e, f]: [f64; 6], size: [usize; 2], fill: Color) -> Option<Self> {
        if b == 0.0 && d == 0.0 {
            // Summed, not multiplied, because the two round differently and Pillow sums.
            let (mut centres, steps) = ([f + e * 0.5, c + a * 0.5], [e, a]);
            return Some(Self::pick(size, fill, |axis, _| {
                let centre = centres[axis as usize];
                centres[axis as usize] += steps[axis as usize];
                centre.floor() as i64
            }));
        }
        let corners = [0.0, size[0] as f64].into_iter().flat_map(|y| [(0.0, y), (size[1] as f64, y)]);
        let mut coordinates = corners.flat_map(|(x, y)| [x * a + y * b + c, x * d + y * e + f]);
        if !coordinates.all(|value| value.abs() < 32768.0) {
            return None;
        }
        let fixed = |value: f64| (value * 65536.0 + 0.5).floor() as i64 as i32;
        let first = [c + a * 0.5 + b * 0.5, f + d * 0.5 + e * 0.5].map(fixed);
        let (row_step, column_step) = ([b, e].map(fixed), [a, d].map(fixed));
        Some(Self::gather(size, 16, fill, |axis, at| {
            let (start, step) =
                if axis == Axis::Vertical { (first, row_step) } else { ([0; 2], column_step) };
            [0, 1].map(|term| step[term].wrapping_mul(at as i32).wrapping_add(start[term]))
        }))
    }
}
