//! The coefficients of rotations, affine maps and perspectives, as torchvision and Pillow work them out.

use super::step::{Refusal, fill_color};
use crate::op::arg::{Arg, Args};
use crate::pixels::{Coefficients, Color, Interpolation, Projection};
use crate::program::{ImageOp, Program};

/// How a warp samples its source, and what it gives outside it.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    filter: Interpolation,
    fill: Color,
}

/// The arguments of torchvision's `affine`. Angles are in degrees, and pairs are (x, y).
#[derive(Clone, Copy)]
pub(super) struct Motion {
    pub(super) angle: f64,
    pub(super) translate: [f64; 2],
    pub(super) scale: f64,
    pub(super) shear: [f64; 2],
    pub(super) center: Option<[f64; 2]>,
}

impl Motion {
    pub(super) const NONE: Self =
        Self { angle: 0.0, translate: [0.0; 2], scale: 1.0, shear: [0.0; 2], center: None };
}

fn middle([height, width]: [usize; 2]) -> [f64; 2] {
    [width as f64 / 2.0, height as f64 / 2.0]
}

impl Sampling {
    /// Reads the arguments for the image of `program`. An image that no warp can take is refused here, so that
    /// it fails whether or not a warp is drawn.
    pub(super) fn read(
        args: Args<'_>,
        interpolation: Interpolation,
        fill: &Arg,
        program: &Program,
    ) -> Result<Self, Refusal> {
        let filter = interpolation.for_warp()?;
        program.check_takes_effects()?;
        Ok(Self { filter, fill: fill_color(args, fill, program)? })
    }

    /// The warp with these coefficients, whose result has `size`.
    pub(super) fn warp(self, coefficients: Coefficients, size: [usize; 2]) -> ImageOp {
        ImageOp::Warp(Projection { coefficients, size, filter: self.filter, fill: self.fill })
    }

    /// torchvision's `affine` of an image of `size`.
    pub(super) fn affine(
        self,
        size: [usize; 2],
        Motion { angle, translate, scale, shear, center }: Motion,
    ) -> ImageOp {
        let ([turn, shear_x, shear_y], [x, y]) =
            ([angle, shear[0], shear[1]].map(f64::to_radians), center.unwrap_or(middle(size)));
        // The rotation and the shears, whose determinant is 1.
        let [a, c] =
            [libm::cos(turn - shear_y), libm::sin(turn - shear_y)].map(|value| value / libm::cos(shear_y));
        let (b, d) = (-(a * libm::tan(shear_x) + libm::sin(turn)), libm::cos(turn) - c * libm::tan(shear_x));
        // A warp needs the inverse, which leads from the result back to the image.
        let ([a, b, c, d], [to_x, to_y]) =
            ([d, -b, -c, a].map(|value| value / scale), [x + translate[0], y + translate[1]]);
        self.warp(Coefficients::Affine([a, b, x - a * to_x - b * to_y, c, d, y - c * to_x - d * to_y]), size)
    }

    /// Pillow's `rotate` of an image of `size`, counter-clockwise. With `expand` the result holds the whole image.
    pub(super) fn rotation(
        self,
        size: [usize; 2],
        angle: f64,
        center: Option<[f64; 2]>,
        expand: bool,
    ) -> ImageOp {
        let (angle, [x, y]) = (angle.rem_euclid(360.0), center.unwrap_or(middle(size)));
        // Pillow rounds these to 15 decimals, so that right angles are exact.
        let [cos, sin] = [libm::cos(-angle.to_radians()), libm::sin(-angle.to_radians())]
            .map(|value| format!("{value:.15}").parse().unwrap_or(value));
        let start = [cos * -x + sin * -y + x, -sin * -x + cos * -y + y];
        let map = |x: f64, y: f64| [cos * x + sin * y + start[0], -sin * x + cos * y + start[1]];
        let [height, width] = size.map(|len| len as f64);
        let corners = [map(0.0, 0.0), map(width, 0.0), map(width, height), map(0.0, height)];
        let extent = |axis: usize| {
            let values = corners.map(|corner| corner[axis]).into_iter();
            (values.clone().fold(f64::MIN, f64::max).ceil() - values.fold(f64::MAX, f64::min).floor())
                as usize
        };
        let result = match (expand, center) {
            (false, _) => size,
            (_, None) if angle % 180.0 == 90.0 => [size[1], size[0]],
            _ => [extent(1), extent(0)],
        };
        let [c, f] = map(-(result[1] as f64 - width) / 2.0, -(result[0] as f64 - height) / 2.0);
        // For these angles Pillow just reorders the pixels, whatever the filter, so RGBA is not premultiplied.
        let only_reorders = center.is_none()
            && (angle % 180.0 == 0.0 || (angle % 90.0 == 0.0 && (expand || size[0] == size[1])));
        let filter = if only_reorders { Interpolation::Nearest } else { self.filter };
        Self { filter, ..self }.warp(Coefficients::Affine([cos, sin, c, -sin, cos, f]), result)
    }
}

/// The coefficients that move four points, each an x and a y, from `start` to `end`. They solve eight linear
/// equations, by Gauss-Jordan elimination.
pub(super) fn perspective_between(start: [f64; 8], end: [f64; 8]) -> Result<Coefficients, String> {
    let mut equations: [[f64; 9]; 8] =
        std::array::from_fn(|at| match (end[at & !1], end[at | 1], start[at]) {
            (x, y, from) if at % 2 == 0 => [x, y, 1.0, 0.0, 0.0, 0.0, -from * x, -from * y, from],
            (x, y, from) => [0.0, 0.0, 0.0, x, y, 1.0, -from * x, -from * y, from],
        });
    for column in 0..8 {
        let best =
            (column..8).max_by(|&a, &b| equations[a][column].abs().total_cmp(&equations[b][column].abs()));
        equations.swap(column, best.unwrap_or(column));
        let pivot = equations[column];
        if pivot[column].abs() < 1e-9 {
            return Err(format!(
                "no perspective moves {start:?} to {end:?}: three of the points lie on one line"
            ));
        }
        for equation in (0..8).filter(|&row| row != column) {
            let factor = equations[equation][column] / pivot[column];
            equations[equation].iter_mut().zip(pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
    }
    // torchvision keeps them as `f32`.
    Ok(Coefficients::Perspective(std::array::from_fn(|at| {
        ((equations[at][8] / equations[at][at]) as f32).into()
    })))
}
