//! The effects that move pixels, with the coordinates of Pillow's `transform`.

use super::{BICUBIC, BILINEAR, Effect, Fixed, NEAREST};
use crate::Interpolation;
use crate::image::{Border, Canvas};

/// From a point (x, y) of the result to one of the source: `(a x + b y + c, d x + e y + f) / (g x + h y + 1)`.
#[derive(Clone, Copy)]
pub(crate) struct Projection {
    pub(crate) coefficients: [f64; 8],
    /// The height and the width of the result.
    pub(crate) size: [usize; 2],
    pub(crate) is_perspective: bool,
    pub(crate) interpolation: Interpolation,
    pub(crate) fill: [u8; 4],
}

/// Gathers the effects of geometric steps on an image, or on masks, which never mix pixels or get a colour.
pub(crate) struct Warps {
    pub(crate) effects: Vec<Effect>,
    size: [usize; 2],
    /// For masks, what they get outside the image.
    mask_fill: Option<u8>,
}

impl Warps {
    pub(crate) fn new(size: [usize; 2], mask_fill: Option<u8>) -> Self {
        Self { effects: Vec::new(), size, mask_fill }
    }

    /// `terms` gives the three words of a row (axis 0) or a column.
    fn push(
        &mut self,
        kind: u32,
        size: [usize; 2],
        values: [u32; 2],
        fill: [u8; 4],
        mut terms: impl FnMut(usize, usize) -> [i32; 3],
    ) {
        let places = (0..size[1]).map(|x| (1, x)).chain((0..size[0]).map(|y| (0, y)));
        let table = Some(places.flat_map(|(axis, at)| terms(axis, at).map(|term| term as u32)).collect());
        let fill = self.mask_fill.map_or(u32::from_le_bytes(fill), u32::from);
        self.effects.push(Effect::Fixed(Fixed {
            kind,
            table,
            values: [values[0], values[1], 0],
            fill,
            size: Some(size),
            channels: None,
        }));
        self.size = size;
    }

    /// Takes each row and column from the one that `source` gives for its axis, in order.
    fn pick(&mut self, size: [usize; 2], fill: [u8; 4], mut source: impl FnMut(usize, i64) -> i64) {
        self.push(NEAREST, size, [0, 0], fill, |axis, at| {
            let source = source(axis, at as i64).clamp(-1, 1 << 30) as i32;
            if axis == 0 { [0, source, 0] } else { [source, 0, 0] }
        });
    }

    /// Pillow's own two ways for the nearest pixel of an affine map. False if it would take neither.
    fn nearest_affine(
        &mut self,
        Projection { coefficients: [a, b, c, d, e, f, ..], size, fill, .. }: Projection,
    ) -> bool {
        if b == 0.0 && d == 0.0 {
            // Summed, not multiplied, because the two round differently and Pillow sums.
            let (mut centres, steps) = ([f + e * 0.5, c + a * 0.5], [e, a]);
            self.pick(size, fill, |axis, _| {
                let centre = centres[axis];
                centres[axis] += steps[axis];
                centre.floor() as i64
            });
            return true;
        }
        let corners = [0.0, size[0] as f64].into_iter().flat_map(|y| [(0.0, y), (size[1] as f64, y)]);
        if !corners
            .flat_map(|(x, y)| [x * a + y * b + c, x * d + y * e + f])
            .all(|value| value.abs() < 32768.0)
        {
            return false;
        }
        let fix = |value: f64| (value * 65536.0 + 0.5).floor() as i64 as i32;
        let (start, steps) =
            ([c + a * 0.5 + b * 0.5, f + d * 0.5 + e * 0.5].map(fix), [[b, e].map(fix), [a, d].map(fix)]);
        self.push(NEAREST, size, [16, 0], fill, |axis, at| {
            let term = |which: usize| {
                steps[axis][which].wrapping_mul(at as i32).wrapping_add(if axis == 0 {
                    start[which]
                } else {
                    0
                })
            };
            [term(0), term(1), 0]
        });
        true
    }
}

impl Canvas for Warps {
    fn size(&self) -> [usize; 2] {
        self.size
    }

    fn crop(&mut self, corner: [i64; 2], size: [usize; 2]) {
        self.pick(size, [0; 4], |axis, at| at + corner[axis]);
    }

    fn flip(&mut self, flipped: usize) {
        let size = self.size;
        self.pick(size, [0; 4], |axis, at| if axis == flipped { size[axis] as i64 - 1 - at } else { at });
    }

    /// Only masks are resized here, as torchvision resizes those.
    fn resize(&mut self, size: [usize; 2], _: Interpolation) {
        let old = self.size;
        self.pick(size, [0; 4], |axis, at| {
            ((at as f32 * (old[axis] as f32 / size[axis] as f32)) as i64).min(old[axis] as i64 - 1)
        });
    }

    fn pad(&mut self, corner: [i64; 2], size: [usize; 2], border: Border) {
        let old = self.size.map(|len| len as i64);
        let fill = if let Border::Constant(fill) = border { fill } else { [0; 4] };
        self.pick(size, fill, |axis, at| {
            let (at, len) = (at + corner[axis], old[axis]);
            match border {
                Border::Constant(_) => at,
                Border::Edge => at.clamp(0, len - 1),
                Border::Reflect => len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
                Border::Symmetric => at.rem_euclid(2 * len).min((-1 - at).rem_euclid(2 * len)),
            }
        });
    }

    fn project(&mut self, projection: Projection) {
        let Projection { coefficients: [a, b, c, d, e, f, g, h], size, is_perspective, fill, .. } =
            projection;
        let kind = match projection.interpolation {
            Interpolation::Bilinear if self.mask_fill.is_none() => BILINEAR,
            Interpolation::Bicubic if self.mask_fill.is_none() => BICUBIC,
            _ if !is_perspective && self.nearest_affine(projection) => return,
            _ => NEAREST,
        };
        // A quotient is a fraction of the power of two above the source's sides.
        let side_bits = self.size[0].max(self.size[1]).ilog2() + 1;
        let divisor = if is_perspective { f64::from(1 << side_bits) } else { 0.0 };
        let terms = |axis: usize, at: usize| match at as f64 + 0.5 {
            y if axis == 0 => [b * y + c, e * y + f, (h * y + 1.0) * divisor],
            x => [a * x, d * x, g * x * divisor],
        };
        let ends = [0, 1].into_iter().flat_map(|axis| [terms(axis, 0), terms(axis, size[axis] - 1)]);
        let largest = ends.flatten().fold(f64::from(1 << side_bits), |largest, term| largest.max(term.abs()));
        // As many fractional bits as keep each term within 2²⁹, and so each sum within 2³⁰.
        let bits = 28 - libm::ilogb(largest);
        let (bits, values) =
            if is_perspective { (bits, [30 - side_bits, 1]) } else { (bits.max(1), [bits.max(1) as u32, 0]) };
        let fixed = |term: f64| (libm::scalbn(term, bits).round() as i32).clamp(-1 << 29, 1 << 29);
        self.push(kind, size, values, fill, |axis, at| terms(axis, at).map(fixed));
    }
}
