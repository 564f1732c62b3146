//! What the host tells the kernels about the scans of a batch.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};

use crate::codecs::jpeg::bands::{Band, PADDING};
use crate::codecs::jpeg::descriptor::Image;
use crate::codecs::jpeg::frame::Frame;
use crate::codecs::jpeg::header::{Jpeg, Layout};
use crate::codecs::jpeg::huffman::{CodeTable, HuffmanCode, MAX_COMPONENTS};
use crate::codecs::jpeg::script::{Scan, Script};
use crate::codecs::jpeg::unstuff::{ScanBatch, StuffedScan};
use crate::kernels::launch::Offsets;
use crate::pixels::View;

/// The scans of a chain that are walked at the same time, each by 32 threads.
const CHAIN_WARPS: usize = 4;
pub(crate) const CHAIN_THREADS: u32 = 32 * CHAIN_WARPS as u32;

/// One component's part in a scan.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Member {
    /// The blocks down and across one MCU; zeros if the scan lacks the component.
    pub(super) down: u32,
    pub(super) across: u32,
    /// The rectangle of blocks in the component's plane.
    pub(super) top: u32,
    pub(super) left: u32,
    pub(super) rows: u32,
    pub(super) columns: u32,
    /// The numbers of the tables, where the scan uses them.
    pub(super) dc_table: u32,
    pub(super) ac_table: u32,
    /// Where the index has a word for each block of the plane, row by row. A DC word is the bits that the scan
    /// sets in that coefficient. An AC word is twice the position of the block's bits, plus 1 if an earlier end of
    /// block has ended this one too.
    pub(super) dc_index: u32,
    pub(super) ac_index: u32,
}

/// One scan, and its places in the batch's buffers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PlacedScan {
    pub(super) band: Band,
    pub(super) bits_offset: u32,
    pub(super) ends_offset: u32,
    pub(super) segments: u32,
    /// The MCUs in each segment but the last.
    pub(super) segment_mcus: u32,
    pub(super) mcus_down: u32,
    pub(super) mcus_across: u32,
    pub(super) members: [Member; MAX_COMPONENTS],
}

/// The scans that one tile of `jpeg_walk` takes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Chain {
    pub(super) sample: u32,
    pub(super) first_scan: u32,
    pub(super) scans: u32,
    /// The component whose AC scans these are, or [`MAX_COMPONENTS`] for the scans with DC values.
    pub(super) component: u32,
    /// Where the component's blocks have their masks of nonzero coefficients.
    pub(super) masks_offset: u32,
}

/// A file of several scans that the kernels can decode.
pub(crate) struct MultiScan<'a> {
    pub(in crate::codecs::jpeg) layout: Layout,
    /// Its scans are sorted by chain.
    script: Script<'a>,
}

fn chain_of(scan: &Scan<'_>) -> usize {
    scan.components().next().filter(|_| !scan.band.has_dc()).unwrap_or(MAX_COMPONENTS)
}

fn blocks(scan: &Scan<'_>) -> usize {
    scan.mcus[0] * scan.mcus[1] * scan.sampling.iter().map(|[down, across]| down * across).sum::<usize>()
}

fn segments(scan: &Scan<'_>) -> usize {
    (scan.mcus[0] * scan.mcus[1]).div_ceil(scan.segment_mcus)
}

/// The scan's bytes with the marker after them.
fn stuffed_len(scan: &Scan<'_>) -> usize {
    scan.data.len() + 2
}

fn bits_len(scan: &Scan<'_>) -> usize {
    (stuffed_len(scan) + PADDING).next_multiple_of(16)
}

/// Roughly the nanoseconds that the walk over a chain takes, going by photos on an H100.
fn chain_cost(chain: &[Scan<'_>]) -> usize {
    let cost = |scan: &Scan<'_>| 80 * scan.data.len() + 100 * blocks(scan);
    chain.chunks(CHAIN_WARPS).filter_map(|together| together.iter().map(cost).max()).sum()
}

impl<'a> MultiScan<'a> {
    /// Gives `None` for a baseline file, and for one that only the CPU can decode or explain.
    pub(crate) fn read(jpeg: &Jpeg<'a>) -> Option<Self> {
        let layout = jpeg.layout.filter(|_| jpeg.baseline.is_none() && !jpeg.arithmetic)?;
        let mut script = Script::read(jpeg, &Frame::read(jpeg).ok()?).ok()?;
        let is_whole = script.scans.iter().all(|scan| !scan.ends_the_file);
        script.scans.sort_by_key(chain_of);
        (is_whole && !script.needs_smoothing()).then_some(Self { layout, script })
    }

    fn chains(&self) -> impl Iterator<Item = &[Scan<'a>]> {
        self.script.scans.chunk_by(|first, second| chain_of(first) == chain_of(second))
    }

    /// Roughly the nanoseconds for which the file keeps `jpeg_walk` running.
    pub(crate) fn walk_cost(&self) -> usize {
        self.chains().map(chain_cost).max().unwrap_or(0)
    }

    /// The bytes at the start of the file that the kernels read.
    pub(crate) fn needed_len(&self) -> usize {
        self.script.scans.iter().map(|scan| scan.start + stuffed_len(scan)).max().unwrap_or(0)
    }

    /// The bytes of scratch for the scans of `image`.
    pub(in crate::codecs::jpeg) fn scratch(&self, image: &Image) -> usize {
        let of_scan = |scan: &Scan<'_>| {
            let kept: usize = scan.components().map(|component| image.plane(component).blocks()).sum();
            let index_words = kept * (usize::from(scan.band.has_dc()) + usize::from(scan.band.has_ac()));
            size_of::<(StuffedScan, PlacedScan, Chain)>()
                + bits_len(scan)
                + 4 * (segments(scan) + index_words)
        };
        self.script.scans.iter().map(of_scan).sum::<usize>()
            + self.script.codes.len() * size_of::<(HuffmanCode, CodeTable)>()
            + self.layout.blocks() * size_of::<u64>()
    }
}

/// The descriptors of all files of several scans in a batch, and the sizes of their scratch.
#[derive(Default)]
pub(crate) struct MultiScanBatch {
    pub(crate) codes: Vec<HuffmanCode>,
    pub(crate) scans: Vec<PlacedScan>,
    /// Each with its cost.
    chains: Vec<(usize, Chain)>,
    pub(crate) masks: Offsets,
    pub(crate) index: Offsets,
}

impl MultiScanBatch {
    /// Adds the file that was uploaded to `file_offset`, and gives its descriptor, without planes or pixels.
    pub(in crate::codecs::jpeg) fn add(
        &mut self,
        file: &MultiScan<'_>,
        view: View,
        sample: u32,
        file_offset: usize,
        stuffed: &mut ScanBatch,
    ) -> Image {
        let mut image = file.layout.describe(view);
        (image.first_scan, image.scans) = (self.scans.len() as u32, file.script.scans.len() as u32);
        for (table, sent) in image.quantization.iter_mut().zip(&file.script.sent) {
            *table = sent.quantization;
        }
        for scans in file.chains() {
            let component = chain_of(&scans[0]);
            let chain = Chain {
                sample,
                first_scan: self.scans.len() as u32,
                scans: scans.len() as u32,
                component: component as u32,
                masks_offset: self.masks.take(if component < MAX_COMPONENTS { blocks(&scans[0]) } else { 0 }),
            };
            self.chains.push((chain_cost(scans), chain));
            for scan in scans {
                let begin = file_offset + scan.start;
                let bytes = begin..begin + stuffed_len(scan);
                self.add_scan(scan, &image, stuffed.add(sample, bytes, bits_len(scan), segments(scan)));
            }
        }
        self.codes.extend(&file.script.codes);
        image
    }

    fn add_scan(&mut self, scan: &Scan<'_>, image: &Image, stuffed: StuffedScan) {
        let mut members = [Member::zeroed(); MAX_COMPONENTS];
        for component in scan.components() {
            let plane = image.plane(component);
            let [down, across] = scan.sampling[component].map(|blocks| blocks as u32);
            let [dc_table, ac_table] =
                scan.code_numbers[component].map(|number| (self.codes.len() + number.unwrap_or(0)) as u32);
            members[component] = Member {
                down,
                across,
                top: image.mcu_top * plane.down as u32,
                left: image.mcu_left * plane.across as u32,
                rows: plane.rows as u32,
                columns: plane.columns as u32,
                dc_table,
                ac_table,
                dc_index: self.index.take(if scan.band.has_dc() { plane.blocks() } else { 0 }),
                ac_index: self.index.take(if scan.band.has_ac() { plane.blocks() } else { 0 }),
            };
        }
        self.scans.push(PlacedScan {
            band: scan.band,
            bits_offset: stuffed.bits_offset,
            ends_offset: stuffed.ends_offset,
            segments: stuffed.segments,
            segment_mcus: scan.segment_mcus as u32,
            mcus_down: scan.mcus[0] as u32,
            mcus_across: scan.mcus[1] as u32,
            members,
        });
    }

    /// The longest comes first, so that it starts first.
    pub(crate) fn chains(&mut self) -> Vec<Chain> {
        self.chains.sort_unstable_by_key(|(cost, _)| Reverse(*cost));
        self.chains.iter().map(|(_, chain)| *chain).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = include_str!("../cuda/multi_scan.cuh");
        assert_mirrored::<Band>(source);
        assert_mirrored::<Member>(source);
        assert_mirrored::<PlacedScan>(source);
        assert_mirrored::<Chain>(source);
        assert!(source.contains(&format!("CHAIN_WARPS = {CHAIN_WARPS};")));
    }
}
