//! The descriptor of one file and its crop, which every kernel reads, and the sizes that follow from it.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::definitions::quantization_steps;
use super::header::{Baseline, Layout};
use super::huffman::{HuffmanCode, MAX_COMPONENTS};
use crate::pixels::View;

/// The bits of a scan that one GPU thread walks. See [`sync`](super::sync).
pub(super) const SPAN_BITS: u32 = 2048;
/// The bytes of padding after the unstuffed bits. A bit reader may load them, but never uses them.
const READ_AHEAD: usize = 48;

/// The status of a file whose scan has other markers than the expected restarts and the one at its end. A
/// flawless file has the status 0.
pub(super) const BAD_MARKERS: u32 = 1;
/// The status of a file with an invalid code, or with a coefficient past the end of a block.
pub(super) const BAD_CODE: u32 = 2;
/// The status of a file that has more or fewer blocks than its size calls for.
pub(super) const BAD_COUNT: u32 = 3;

/// One file and the part of it to decode. On the CPU all offsets are 0.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Image {
    /// For a file of several scans, the range of their descriptors. Such a file uses neither the fields about
    /// bits, segments and spans nor `codes`.
    pub(super) first_scan: u32,
    pub(super) scans: u32,
    /// Where the image's part of each buffer starts, in that buffer's elements.
    pub(super) bits_offset: u32,
    pub(super) ends_offset: u32,
    pub(super) spans_offset: u32,
    pub(super) index_offset: u32,
    pub(super) planes_offset: u32,
    pub(super) pixels_offset: u32,

    pub(super) height: u32,
    pub(super) width: u32,
    pub(super) components: u32,
    /// The luma blocks down and across one MCU. One block of each chroma component follows them.
    pub(super) luma_down: u32,
    pub(super) luma_across: u32,
    /// The blocks in one MCU, of all components.
    pub(super) mcu_blocks: u32,
    pub(super) mcus_across: u32,
    /// The blocks in the whole image.
    pub(super) blocks: u32,
    /// The number of segments.
    pub(super) segments: u32,
    /// The blocks in each segment but the last.
    pub(super) segment_blocks: u32,

    /// The rectangle of MCUs that the view needs.
    pub(super) mcu_top: u32,
    pub(super) mcu_left: u32,
    pub(super) mcu_rows: u32,
    pub(super) mcu_columns: u32,
    pub(super) view: View,

    /// For each component, its DC and its AC code.
    pub(super) codes: [[HuffmanCode; 2]; MAX_COMPONENTS],
    /// For each component, in zigzag order.
    pub(super) quantization: [[u16; 64]; MAX_COMPONENTS],
}

/// How many elements of each scratch buffer a baseline image takes.
pub(super) struct ScratchSizes {
    /// Bytes of the unstuffed scan.
    pub(super) bits: usize,
    pub(super) spans: usize,
    /// Entries of the index of block starts.
    pub(super) index: usize,
}

/// Where one component's samples for the needed MCUs lie.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    /// The byte offset among the image's planes.
    pub(super) at: usize,
    /// The component's blocks down and across one MCU.
    pub(super) down: usize,
    pub(super) across: usize,
    /// The slot of the component's first block in an MCU.
    pub(super) first_slot: usize,
    /// The blocks down and across the plane.
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Plane {
    pub(super) fn blocks(&self) -> usize {
        self.rows * self.columns
    }
}

impl Layout {
    /// The MCUs along one axis that hold these pixels, and the chroma samples next to them.
    fn needed_mcus(&self, axis: usize, start: u32, len: u32) -> Range<u32> {
        let (size, margin) = (8 * self.sampling[axis], self.sampling[axis] - 1);
        start.saturating_sub(margin) / size..(start + len + margin).min(self.size[axis] as u32).div_ceil(size)
    }

    /// The descriptor of a file of one segment, without its tables. That is enough to size buffers.
    pub(super) fn describe(&self, view: View) -> Image {
        let rows = self.needed_mcus(0, view.top, view.height);
        let columns = self.needed_mcus(1, view.left, view.width);
        let (blocks, mcu_blocks) = (self.blocks() as u32, self.mcu_blocks() as u32);
        Image {
            height: self.size[0] as u32,
            width: self.size[1] as u32,
            components: self.components as u32,
            luma_down: self.sampling[0],
            luma_across: self.sampling[1],
            mcu_blocks,
            mcus_across: self.mcus()[1] as u32,
            blocks,
            segments: 1,
            segment_blocks: blocks,
            mcu_top: rows.start,
            mcu_left: columns.start,
            mcu_rows: rows.len() as u32,
            mcu_columns: columns.len() as u32,
            view,
            ..Zeroable::zeroed()
        }
    }
}

impl Baseline<'_> {
    /// The number of segments.
    pub(super) fn segments(&self) -> usize {
        let [down, across] = self.layout.mcus();
        if self.restart_interval == 0 { 1 } else { (down * across).div_ceil(self.restart_interval as usize) }
    }

    pub(super) fn scratch_sizes(&self, image: &Image) -> ScratchSizes {
        ScratchSizes {
            bits: (self.scan.len() + READ_AHEAD).next_multiple_of(16),
            spans: (self.scan.len() * 8).div_ceil(SPAN_BITS as usize),
            index: image.indexed_blocks().len(),
        }
    }

    /// The descriptor, with all offsets 0.
    pub(super) fn describe(&self, view: View) -> Image {
        let mut image = self.layout.describe(view);
        if self.restart_interval > 0 {
            image.segments = self.segments() as u32;
            image.segment_blocks = self.restart_interval * image.mcu_blocks;
        }
        for ((codes, table), component) in
            image.codes.iter_mut().zip(&mut image.quantization).zip(&self.components)
        {
            *codes = component.codes;
            *table = quantization_steps(component.quantization);
        }
        image
    }
}

impl Image {
    pub(super) fn codes(&self) -> &[[HuffmanCode; 2]] {
        &self.codes[..self.components as usize]
    }

    /// The component of the block at `slot` in an MCU.
    #[inline(always)]
    pub(super) fn component(&self, slot: u32) -> usize {
        (slot + 1).saturating_sub(self.luma_down * self.luma_across) as usize
    }

    /// The blocks that the index holds: all of those in the needed rows of MCUs.
    pub(super) fn indexed_blocks(&self) -> Range<u32> {
        let row = self.mcus_across * self.mcu_blocks;
        self.mcu_top * row..(self.mcu_top + self.mcu_rows) * row
    }

    pub(super) fn plane(&self, component: usize) -> Plane {
        let luma = (self.luma_down * self.luma_across) as usize;
        let (down, across, first_slot) = match component {
            0 => (self.luma_down as usize, self.luma_across as usize, 0),
            _ => (1, 1, luma + component - 1),
        };
        let (rows, columns) = (self.mcu_rows as usize, self.mcu_columns as usize);
        Plane {
            at: rows * columns * first_slot * 64,
            down,
            across,
            first_slot,
            rows: rows * down,
            columns: columns * across,
        }
    }

    /// The bytes of all planes.
    pub(super) fn planes_len(&self) -> usize {
        (self.mcu_rows * self.mcu_columns * self.mcu_blocks) as usize * 64
    }
}
