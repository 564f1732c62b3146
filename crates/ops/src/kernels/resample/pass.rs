//! The descriptors that the CPU code and the kernel both run.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::geometry::{AxisSteps, Geometry, Map};
use super::weights::Weights;
use crate::pixels::Rect;

/// [`Pass::filter`] when both axes are only mapped.
pub(super) const NO_FILTER: u32 = 0;
/// [`Pass::filter`] when an output mixes several rows.
pub(super) const FILTER_ROWS: u32 = 1;
/// [`Pass::filter`] when an output mixes several columns.
pub(super) const FILTER_COLUMNS: u32 = 2;

/// One sweep over one image, which resamples along one axis at most.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pass {
    /// The byte offsets of the source and of the output.
    pub(super) from: u32,
    pub(super) to: u32,
    /// The pixels in a row of the source.
    pub(super) from_width: u32,
    pub(super) channels: u32,
    /// From output coordinates to source ones, or to weight entries along the filtered axis.
    pub(super) rows: Map,
    pub(super) columns: Map,
    pub(super) filter: u32,
    /// From the weights' inputs to source coordinates.
    pub(super) taps: Map,
    /// The word offset of the weights, and the words from one entry to the next.
    pub(super) weights: u32,
    pub(super) stride: u32,
    /// The word offset of 256 words for each channel: the output element for each level.
    pub(super) lookup: u32,
}

/// How the last pass writes its pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct OutputFormat {
    /// 1 for the levels themselves; 2 or 4 for the low bytes of the words that they look up.
    pub(crate) element_size: u32,
    /// 1 when each channel is a plane of its own, 0 when channels are interleaved.
    pub(crate) planar: u32,
}

impl OutputFormat {
    pub(crate) const LEVELS: Self = Self { element_size: 1, planar: 0 };
}

/// What one call of the resampler does to one image.
#[derive(Clone)]
pub(crate) struct Resampling {
    pub(crate) geometry: Geometry,
    pub(crate) channels: usize,
    /// The part of the image that the source buffer holds: all of it, or just what the geometry needs.
    pub(crate) source: Rect,
    /// See [`Pass::lookup`]. There is one unless the format is [`OutputFormat::LEVELS`].
    pub(crate) lookup: Option<Arc<[u32]>>,
}

/// A pass whose offsets are still 0, and its weights.
pub(super) struct Lowered {
    pub(super) pass: Pass,
    pub(super) weights: Option<Arc<Weights>>,
}

impl Pass {
    pub(super) fn pixels(&self) -> usize {
        self.rows.len as usize * self.columns.len as usize
    }

    pub(super) fn elements(&self) -> usize {
        self.pixels() * self.channels as usize
    }
}

impl Resampling {
    /// The pass into an intermediate image, if both axes are resized, and the pass to the output.
    pub(super) fn lower(&self) -> (Option<Lowered>, Lowered) {
        let [rows, columns] = &self.geometry.axes;
        let axes = [rows.rebased(self.source.top), columns.rebased(self.source.left)];
        if rows.resize.is_none() || columns.resize.is_none() {
            return (None, self.pass(axes, self.source.width));
        }
        // The first pass finishes one axis, over only the part of the other that is needed later.
        let (early, late) = if self.geometry.rows_first { (0, 1) } else { (1, 0) };
        let kept = axes[late].needed();
        let (mut first, mut last) = (axes.clone(), axes.clone());
        first[late] = AxisSteps::plain(Map::identity(kept.end).cropped(kept.start as i32, kept.len() as i32));
        last[early] = AxisSteps::plain(Map::identity(axes[early].map.len as usize));
        last[late] = axes[late].rebased(kept.start);
        let between = first[1].map.len as usize;
        (Some(self.pass(first, self.source.width)), self.pass(last, between))
    }

    /// The bytes of the intermediate image and of the tables.
    pub(crate) fn scratch(&self) -> usize {
        let (first, _) = self.lower();
        let weights =
            self.geometry.axes.iter().flat_map(|axis| &axis.resize).map(|(weights, _)| weights.words.len());
        let words = weights.sum::<usize>() + self.lookup.as_ref().map_or(0, |lookup| lookup.len());
        first.map_or(0, |first| first.pass.elements().next_multiple_of(4)) + 4 * words
    }

    /// A bound on the loop iterations of one GPU thread, which makes four pixels.
    pub(crate) fn loop_iterations(&self) -> usize {
        let taps = self.geometry.axes.iter().flat_map(|axis| &axis.resize).map(|(weights, _)| weights.stride);
        4 * self.channels.div_ceil(4) * (taps.max().unwrap_or(0) + 16)
    }

    fn pass(&self, [rows, columns]: [AxisSteps; 2], from_width: usize) -> Lowered {
        let mut pass = Pass {
            from_width: from_width as u32,
            channels: self.channels as u32,
            rows: rows.map,
            columns: columns.map,
            filter: NO_FILTER,
            ..Zeroable::zeroed()
        };
        let resized = rows.resize.map(|resize| (FILTER_ROWS, resize));
        let resized = resized.or(columns.resize.map(|resize| (FILTER_COLUMNS, resize)));
        let weights = resized.map(|(filter, (weights, taps))| {
            (pass.filter, pass.taps, pass.stride) = (filter, taps, weights.stride as u32);
            weights
        });
        Lowered { pass, weights }
    }
}
