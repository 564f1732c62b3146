//! The twins of the three kernels that find a scan's blocks in parallel.
//!
//! Huffman streams synchronize themselves: a decoder that starts in a wrong state soon falls in step with a
//! correct one (Weißenberger and Schmidt, arXiv:2111.09219). So the bits are cut into spans of [`SPAN_BITS`],
//! and one thread walks each span from a guessed entry state. A span is walked again whenever its entry
//! differs from the exit state of the span before it. The first span's entry is known, so once all spans
//! agree, all are right.
//!
//! The slowest image of a batch sets the time of `jpeg_sync`: at quality 100 in 4:2:0, a wrong guess can take
//! 30 spans to fall in step. So the kernel is written for latency. It remembers each span's last two walks, which
//! halves the rounds of such a file. It passes several symbols with one
//! lookup and keeps its bits in registers. Each tile also overlaps the tile before it, which leaves
//! `jpeg_stitch` little to redo.

use bytemuck::{Pod, Zeroable};
use forebay_core::Twin;

use super::descriptor::{BAD_CODE, BAD_COUNT, Image, SPAN_BITS};
use super::huffman::{ComponentTables, MAX_COMPONENTS};
use super::scan::{BlockIndex, BlockStart, Scan, State, Tally, walk};
use crate::kernels::launch::with_tiles;

/// To guess a span's entry, a thread first walks this many bits before the span.
const WARM_UP_BITS: u32 = 1024;
/// The spans that a tile writes.
pub(super) const TILE_SPANS: u32 = 240;
/// A tile also walks this many spans before its own, so that the entry of its first span is seldom wrong.
const OVERLAP_SPANS: u32 = 16;
pub(super) const TILE_THREADS: u32 = TILE_SPANS + OVERLAP_SPANS;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    /// The states at the span's start and end, as [`pack`] gives them.
    entry: u32,
    exit: u32,
    /// The span's own tally, until `jpeg_stitch` replaces it with the tally of all the spans before.
    tally: Tally,
}

/// Packs the state at a span's `boundary` into a word. The position is less than one symbol past the
/// boundary.
fn pack(state: State, boundary: u32) -> u32 {
    (state.position - boundary) << 16 | state.slot << 8 | state.zigzag
}

fn unpack(packed: u32, boundary: u32) -> State {
    State { position: boundary + (packed >> 16), slot: packed >> 8 & 255, zigzag: packed & 255 }
}

fn span_count(scan: &Scan<'_>) -> usize {
    scan.len().div_ceil(SPAN_BITS) as usize
}

fn walk_span(scan: &Scan<'_>, span: usize, entry: u32, tally: Tally, index: &mut BlockIndex<'_>) -> Span {
    let begin = span as u32 * SPAN_BITS;
    let end = (begin + SPAN_BITS).min(scan.len());
    let (exit, tally) = walk(scan, unpack(entry, begin), end, tally, index);
    Span { entry, exit: pack(exit, end), tally }
}

/// The bindings that all three kernels start with.
struct ScanBindings<'a> {
    images: &'a [Image],
    tables: &'a [[ComponentTables; MAX_COMPONENTS]],
    bits: &'a [u8],
    segment_ends: &'a [u32],
}

impl<'a> ScanBindings<'a> {
    fn bind(launch: &mut Twin<'a>) -> Self {
        Self {
            images: launch.read(),
            tables: launch.read(),
            bits: launch.read(),
            segment_ends: launch.read(),
        }
    }

    fn get(&self, sample: usize) -> Scan<'a> {
        let image = &self.images[sample];
        let segment_ends = &self.segment_ends[image.ends_offset as usize..][..image.segments as usize];
        Scan {
            image,
            tables: self.tables[sample].each_ref(),
            bits: &self.bits[image.bits_offset as usize..],
            segment_ends,
        }
    }
}

/// The twin of `jpeg_sync`: makes the spans within each tile agree.
pub(super) fn sync_twin(mut launch: Twin<'_>) {
    let scans = ScanBindings::bind(&mut launch);
    let (first_tiles, status, spans) = (launch.read(), launch.write::<u32>(), launch.write::<Span>());
    for (sample, (image, tiles)) in
        with_tiles(scans.images, first_tiles, launch.tiles()).enumerate().filter(|(at, _)| status[*at] == 0)
    {
        let scan = scans.get(sample);
        let spans = &mut spans[image.spans_offset as usize..][..span_count(&scan)];
        for (tile, spans) in spans.chunks_mut(TILE_SPANS as usize).take(tiles.len()).enumerate() {
            let begin = tile as u32 * TILE_SPANS * SPAN_BITS;
            let position = begin.saturating_sub(OVERLAP_SPANS * SPAN_BITS + WARM_UP_BITS);
            let warm_up = State { position, ..State::default() };
            let mut entry =
                pack(walk(&scan, warm_up, begin, Tally::default(), &mut BlockIndex::default()).0, begin);
            for (at, span) in spans.iter_mut().enumerate() {
                *span = walk_span(
                    &scan,
                    tile * TILE_SPANS as usize + at,
                    entry,
                    Tally::default(),
                    &mut BlockIndex::default(),
                );
                entry = span.exit;
            }
        }
    }
}

/// The twin of `jpeg_stitch`: makes the spans agree across tiles, sums the tallies, and flags a flawed scan.
pub(super) fn stitch_twin(mut launch: Twin<'_>) {
    let scans = ScanBindings::bind(&mut launch);
    let (spans, status) = (launch.write::<Span>(), launch.write::<u32>());
    let status = &mut status[..launch.tiles() as usize];
    for (sample, status) in status.iter_mut().enumerate().filter(|(_, status)| **status == 0) {
        let scan = scans.get(sample);
        let (mut entry, mut before) = (0, Tally::default());
        for (at, span) in
            spans[scan.image.spans_offset as usize..][..span_count(&scan)].iter_mut().enumerate()
        {
            if span.entry != entry {
                *span = walk_span(&scan, at, entry, Tally::default(), &mut BlockIndex::default());
            }
            (entry, before, span.tally) = (span.exit, before.followed_by(span.tally), before);
        }
        if before.flags & Tally::FLAWED != 0 {
            *status = BAD_CODE;
        } else if !scan.is_complete(unpack(entry, scan.len()), before) {
            *status = BAD_COUNT;
        }
    }
}

/// The twin of `jpeg_index`: walks each span once more, now with the right block numbers and DC values, and
/// records where the needed blocks start.
pub(super) fn index_twin(mut launch: Twin<'_>) {
    let scans = ScanBindings::bind(&mut launch);
    let (first_tiles, spans) = (launch.read(), launch.read::<Span>());
    let (index, status) = (launch.write::<BlockStart>(), launch.write::<u32>());
    for ((sample, (image, tiles)), status) in
        with_tiles(scans.images, first_tiles, launch.tiles()).enumerate().zip(status)
    {
        if *status != 0 {
            continue;
        }
        let scan = scans.get(sample);
        let starts = &mut index[image.index_offset as usize..][..image.indexed_blocks().len()];
        let index = &mut BlockIndex { first: image.indexed_blocks().start, starts };
        let spans = &spans[image.spans_offset as usize..][..span_count(&scan)];
        for (at, span) in spans.iter().enumerate().take(tiles.len() * TILE_SPANS as usize) {
            if walk_span(&scan, at, span.entry, Tally { flags: 0, ..span.tally }, index).tally.flags
                & Tally::MISCOUNTED
                != 0
            {
                *status = BAD_COUNT;
            }
        }
    }
}
