//! Composes crops, flips and one resize, and tells which source pixels the result needs.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::weights::Weights;
use crate::pixels::{Axis, Rect};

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
pub(super) struct AxisSteps {
    /// From the output to the resized image, or to the source when there is no resize.
    pub(super) map: Map,
    /// The weights, and the map from their inputs to the source, which is never flipped.
    pub(super) resize: Option<(Arc<Weights>, Map)>,
}

impl AxisSteps {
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

/// The geometric steps on one image so far. Sizes and offsets must be within a few times `MAX_SIDE`.
#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    /// Down the rows, then along the columns.
    pub(super) axes: [AxisSteps; 2],
    /// Whether the vertical pass comes first. Pixels are rounded to bytes in between, so the order matters.
    pub(super) rows_first: bool,
}

impl Geometry {
    pub(crate) fn new(size: [usize; 2]) -> Self {
        Self { axes: size.map(|len| AxisSteps::plain(Map::identity(len))), rows_first: false }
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

    pub(crate) fn flip(&mut self, axis: Axis) {
        let map = &mut self.axes[axis as usize].map;
        *map = map.flipped();
    }

    /// Whether a resize can be added: nothing but crops came before.
    pub(crate) fn can_resize(&self) -> bool {
        self.axes.iter().all(|axis| axis.resize.is_none() && axis.map.step == 1)
    }

    /// Resizes each axis that has weights.
    pub(crate) fn resize(&mut self, weights: [Option<Arc<Weights>>; 2], rows_first: bool) {
        assert!(self.can_resize());
        self.rows_first = rows_first;
        for (axis, weights) in self.axes.iter_mut().zip(weights) {
            let Some(weights) = weights else { continue };
            let inputs = std::mem::replace(&mut axis.map, Map::identity(weights.outputs()));
            axis.resize = Some((weights, inputs));
        }
    }

    /// The part of the source that the result depends on.
    pub(crate) fn needed(&self) -> Rect {
        let [rows, columns] = self.axes.each_ref().map(AxisSteps::needed);
        Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    /// Whether the result is exactly the [`needed`](Self::needed) part of the source.
    pub(crate) fn is_plain_crop(&self) -> bool {
        self.axes.iter().all(|AxisSteps { map, resize }| {
            resize.is_none() && (map.step, map.begin, map.end) == (1, 0, map.len)
        })
    }
}
