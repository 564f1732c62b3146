//! Moves boxes and keypoints as a program moves their image's pixels.

use crate::pixels::{Axis, Projection};
use crate::program::ImageOp;

/// One sample's boxes, as four corners each, or its keypoints. Points are (x, y).
pub(super) struct Points {
    size: [usize; 2],
    points: Vec<[f64; 2]>,
    are_boxes: bool,
    /// For each point, whether it has stayed on the image.
    inside: Vec<bool>,
    /// Whether they were mirrored an odd number of times.
    pub(super) is_mirrored: bool,
}

impl Points {
    /// `numbers` has `stride` for each box or keypoint.
    pub(super) fn new(size: [usize; 2], numbers: &[f32], stride: usize, are_boxes: bool) -> Self {
        let pairs: &[[usize; 2]] = if are_boxes { &[[0, 1], [2, 1], [2, 3], [0, 3]] } else { &[[0, 1]] };
        let points = Vec::from_iter(
            numbers
                .chunks_exact(stride)
                .flat_map(|each| pairs.iter().map(|pair| pair.map(|at| each[at].into()))),
        );
        Self { size, inside: vec![true; points.len()], points, are_boxes, is_mirrored: false }
    }

    /// Writes the coordinates back. A keypoint that has left the image gets the visibility 0.
    pub(super) fn write(&self, numbers: &mut [f32], stride: usize) {
        for (at, each) in numbers.chunks_exact_mut(stride).enumerate() {
            if self.are_boxes {
                let corners = &self.points[4 * at..][..4];
                let end = |axis: usize, pick: fn(f64, f64) -> f64| {
                    corners.iter().map(|corner| corner[axis]).reduce(pick).unwrap_or(0.0) as f32
                };
                each.copy_from_slice(&[
                    end(0, f64::min),
                    end(1, f64::min),
                    end(0, f64::max),
                    end(1, f64::max),
                ]);
            } else {
                each[..2].copy_from_slice(&self.points[at].map(|value| value as f32));
                each[2..].iter_mut().filter(|_| !self.inside[at]).for_each(|visibility| *visibility = 0.0);
            }
        }
    }

    /// Moves each point by `to`, onto an image of `size`. With `clips`, boxes are cut to that image, and
    /// keypoints outside it are noted.
    fn map(&mut self, size: [usize; 2], clips: bool, to: impl Fn([f64; 2]) -> [f64; 2]) {
        self.size = size;
        for (point, inside) in self.points.iter_mut().zip(&mut self.inside) {
            let moved = to(*point);
            let clipped = [0, 1].map(|axis| moved[axis].clamp(0.0, size[1 - axis] as f64));
            *inside &= !clips || clipped == moved;
            *point = if clips && self.are_boxes { clipped } else { moved };
        }
    }

    /// Follows one operation of a geometric operator.
    pub(super) fn follow(&mut self, op: &ImageOp) -> Result<(), String> {
        match *op {
            ImageOp::Crop { corner: [top, left], size, .. } => {
                self.map(size, true, |[x, y]| [x - left as f64, y - top as f64])
            }
            ImageOp::Flip(axis) => self.flip(axis),
            ImageOp::Resize(resize) if resize.region.is_none() => self.resize(resize.size),
            ImageOp::Warp(projection) => self.project(projection),
            _ => return Err(format!("boxes and keypoints cannot follow {op:?}")),
        }
        Ok(())
    }

    /// As in torchvision, a box is given by pixels' edges and a keypoint by a pixel's index.
    fn flip(&mut self, axis: Axis) {
        self.is_mirrored ^= true;
        let far = self.size[axis as usize] as f64 - if self.are_boxes { 0.0 } else { 1.0 };
        self.map(self.size, false, |[x, y]| if axis == Axis::Vertical { [x, far - y] } else { [far - x, y] });
    }

    fn resize(&mut self, size: [usize; 2]) {
        let [down, across] = [0, 1].map(|axis| size[axis] as f64 / self.size[axis] as f64);
        self.map(size, false, |[x, y]| [x * across, y * down]);
    }

    /// A projection leads from the result to the source, so each point is found by solving for the inverse.
    fn project(&mut self, Projection { coefficients, size, .. }: Projection) {
        let [a, b, c, d, e, f, g, h] = coefficients.all();
        // The warp mirrors if its Jacobian is negative in the middle of the result.
        let determinant = a * (e - f * h) - b * (d - f * g) + c * (d * h - e * g);
        self.is_mirrored ^= determinant * (g * size[1] as f64 + h * size[0] as f64 + 2.0) < 0.0;
        self.map(size, true, |[x, y]| {
            let (a, b, c, d, e, f) = (a - g * x, b - h * x, x - c, d - g * y, e - h * y, y - f);
            [(c * e - b * f) / (a * e - b * d), (a * f - c * d) / (a * e - b * d)]
        });
    }
}
