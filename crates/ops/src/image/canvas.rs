//! What a geometric step draws on. One draw can so move an image, its masks and its boxes alike.

use crate::Interpolation;
use crate::effects::Projection;
use crate::resample::Geometry;

/// What lies outside an image that is padded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Border {
    Constant([u8; 4]),
    Edge,
    Reflect,
    Symmetric,
}

/// Sizes are a height and a width, corners a top and a left, and axis 0 runs down the rows.
pub(crate) trait Canvas {
    fn size(&self) -> [usize; 2];

    /// Keeps `size` pixels from `corner` on. What lies outside the image is black.
    fn crop(&mut self, corner: [i64; 2], size: [usize; 2]);

    fn flip(&mut self, axis: usize);

    fn resize(&mut self, size: [usize; 2], interpolation: Interpolation);

    /// As `crop`, with another border.
    fn pad(&mut self, corner: [i64; 2], size: [usize; 2], _: Border) {
        self.crop(corner, size);
    }

    fn project(&mut self, projection: Projection);
}

/// It gets only the steps that say that they can be resampled.
impl Canvas for Geometry {
    fn size(&self) -> [usize; 2] {
        self.size()
    }

    fn crop(&mut self, corner: [i64; 2], size: [usize; 2]) {
        self.crop(corner, size);
    }

    fn flip(&mut self, axis: usize) {
        self.flip(axis);
    }

    fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) {
        self.resize(size, interpolation);
    }

    fn project(&mut self, _: Projection) {
        unreachable!("a projection cannot be resampled");
    }
}
