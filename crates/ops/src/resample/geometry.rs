//! Composes crops, flips and one resize, and tells which source pixels the result needs.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::weights::{Interpolation, Weights};

/// The longest side that any image may have. It keeps coordinates well within 32 bits.
pub(crate) const MAX_SIDE: i64 = 1 << 20;

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rect {
    pub(crate) top: usize,
    pub(crate) left: usize,
    pub(crate) height: usize,
    pub(crate) width: usize,
}

impl Rect {
    pub(crate) fn whole([height, width]: [usize; 2]) -> Self {
        Self { top: 0, left: 0, height, width }
    }

    pub(crate) fn area(&self) -> usize {
        self.height * self.width
    }
}

/// Along one axis: output `i` below `len` is input `offset + step * i` when `begin <= i < end`, and
/// padding otherwise. `step` is 1 or -1. Crops and flips compose into one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Map {
    pub(super) len: i32,
    pub(super) offset: i32,
    pub(super) step: i32,
    pub(super) begin: i32,
    pub(super) end: i32,
}

impl Map {
    pub(super) fn identity(len: usize) -> Self {
        Self { len: len as i32, offset: 0, step: 1, begin: 0, end: len as i32 }
    }

    pub(super) fn cropped(self, start: i32, len: i32) -> Self {
        let (begin, end) = ((self.begin - start).clamp(0, len), (self.end - start).clamp(0, len));
        let offset = if begin < end { self.offset + self.step * start } else { 0 };
        Self { len, offset, step: self.step, begin, end }
    }

    fn flipped(self) -> Self {
        let (offset, step) = (self.at(self.len - 1), -self.step);
        Self { len: self.len, offset, step, begin: self.len - self.end, end: self.len - self.begin }
    }

    pub(super) fn at(&self, output: i32) -> i32 {
        self.offset + self.step * output
    }

    /// The inputs that these outputs read; `None` when all of them are padding.
    pub(super) fn reach(&self, outputs: Range<i32>) -> Option<Range<i32>> {
        let (begin, end) = (outputs.start.max(self.begin), outputs.end.min(self.end));
        let (first, last) = (self.at(begin), self.at(end - 1));
        (begin < end).then(|| first.min(last)..first.max(last) + 1)
    }
}

/// Everything that happens along one axis.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    /// From the output to the resized image, or to the source when there is no resize.
    pub(super) map: Map,
    /// The weights, and the map from their inputs to the source, which is never flipped.
    pub(super) resize: Option<(Arc<Weights>, Map)>,
}

impl Axis {
    pub(super) fn plain(map: Map) -> Self {
        Self { map, resize: None }
    }

    /// The source pixels that the output needs; never empty, so that a decoder always has work.
    pub(super) fn needed(&self) -> Range<usize> {
        let mut reach = self.map.reach(0..self.map.len);
        if let Some((weights, taps)) = &self.resize {
            reach = reach.and_then(|outputs| taps.reach(weights.reach(outputs)));
        }
        reach.map_or(0..1, |reach| reach.start as usize..reach.end as usize)
    }

    /// The same steps on a source that lacks its first `skipped` pixels.
    pub(super) fn rebased(&self, skipped: usize) -> Self {
        let mut axis = self.clone();
        axis.resize.as_mut().map_or(&mut axis.map, |(_, taps)| taps).offset -= skipped as i32;
        axis
    }
}

/// The geometric steps on one image so far. Sizes and offsets must be within [`MAX_SIDE`].
#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    /// Down the rows, then along the columns.
    pub(super) axes: [Axis; 2],
    pub(super) rows_first: bool,
    /// Whether an output pixel may be a mix of several.
    pub(super) interpolates: bool,
}

impl Geometry {
    pub(crate) fn new(size: [usize; 2]) -> Self {
        Self { axes: size.map(|len| Axis::plain(Map::identity(len))), rows_first: false, interpolates: false }
    }

    /// The height and width of the result.
    pub(crate) fn size(&self) -> [usize; 2] {
        self.axes.each_ref().map(|axis| axis.map.len as usize)
    }

    /// Keeps `size` pixels from `corner` (top, left) on. What lies outside the image is black.
    pub(crate) fn crop(&mut self, corner: [i64; 2], size: [usize; 2]) {
        for (at, axis) in self.axes.iter_mut().enumerate() {
            axis.map = axis.map.cropped(corner[at] as i32, size[at] as i32);
        }
    }

    pub(crate) fn flip(&mut self, axis: usize) {
        self.axes[axis].map = self.axes[axis].map.flipped();
    }

    /// Resizes. Only crops may come before it.
    pub(crate) fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) {
        assert!(self.axes.iter().all(|axis| axis.resize.is_none() && axis.map.step == 1));
        // The image is rounded to bytes between the two passes, so their order matters. This is
        // the rule of Pillow 13.
        let [lost_rows, lost_columns] = [0, 1].map(|at| i64::from(self.axes[at].map.len) - size[at] as i64);
        self.rows_first = lost_rows > 0 && lost_rows > 2 * lost_columns;
        for (axis, len) in self.axes.iter_mut().zip(size) {
            if axis.map.len as usize != len {
                axis.resize = Some((Weights::cached(axis.map.len as usize, len, interpolation), axis.map));
                axis.map = Map::identity(len);
                self.interpolates = interpolation != Interpolation::Nearest;
            }
        }
    }

    /// The part of the source that the result depends on.
    pub(crate) fn needed(&self) -> Rect {
        let [rows, columns] = self.axes.each_ref().map(Axis::needed);
        Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    /// Whether the result is exactly the [`needed`](Self::needed) part of the source.
    pub(crate) fn is_plain_crop(&self) -> bool {
        self.axes
            .iter()
            .all(|Axis { map, resize }| resize.is_none() && (map.step, map.begin, map.end) == (1, 0, map.len))
    }
}
