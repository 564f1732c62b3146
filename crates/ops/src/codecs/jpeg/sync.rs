//! The twins of the kernels that index a scan in parallel.
//!
//! Huffman streams synchronise themselves: a decoder that starts in a wrong state soon falls in step
//! with the right one (Weißenberger and Schmidt, arXiv:2111.09219). So the bits are cut into spans,
//! each walked from a guessed state, and again while its entry is not the exit of the span before.
//! The first span's entry is known, so once all agree, all are right.

use bytemuck::{Pod, Zeroable};
use forebay_core::Twin;

use super::huffman::{MAX_COMPONENTS, Tables};
use super::image::{BAD_CODE, BAD_COUNT, Image};
use super::scan::{BlockStart, Index, Scan, State, Tally, walk};
use crate::kernels::launch::with_tiles;

pub(super) const SPAN_BITS: u32 = 2048;
/// The bits before a span that are walked to guess its entry.
const RUN_UP_BITS: u32 = 1024;
/// The spans that a tile writes.
pub(super) const TILE_SPANS: u32 = 240;
/// The spans before those that it walks too, so that its first entry is seldom wrong.
const LEAD_SPANS: u32 = 16;
pub(super) const TILE_THREADS: u32 = TILE_SPANS + LEAD_SPANS;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    /// The states at its two boundaries, packed.
    entry: u32,
    exit: u32,
    /// Its own tally, until `jpeg_stitch` replaces that with the tally of all spans before it.
    tally: Tally,
}

/// A state at `boundary`, which its position passes by less than one symbol.
fn pack(state: State, boundary: u32) -> u32 {
    (state.position - boundary) << 16 | state.slot << 8 | state.zigzag
}

fn unpack(packed: u32, boundary: u32) -> State {
    State { position: boundary + (packed >> 16), slot: packed >> 8 & 255, zigzag: packed & 255 }
}

fn span_count(scan: &Scan<'_>) -> usize {
    scan.len().div_ceil(SPAN_BITS) as usize
}

fn walk_span(scan: &Scan<'_>, span: usize, entry: u32, tally: Tally, index: &mut Index<'_>) -> Span {
    let begin = span as u32 * SPAN_BITS;
    let end = (begin + SPAN_BITS).min(scan.len());
    let (exit, tally) = walk(scan, unpack(entry, begin), end, tally, index);
    Span { entry, exit: pack(exit, end), tally }
}

/// The bindings that all three kernels start with.
struct Scans<'a> {
    images: &'a [Image],
    tables: &'a [[Tables; MAX_COMPONENTS]],
    bits: &'a [u8],
    ends: &'a [u32],
}

impl<'a> Scans<'a> {
    fn bind(launch: &mut Twin<'a>) -> Self {
        Self { images: launch.read(), tables: launch.read(), bits: launch.read(), ends: launch.read() }
    }

    fn get(&self, sample: usize) -> Scan<'a> {
        let image = &self.images[sample];
        let ends = &self.ends[image.ends_at as usize..][..image.segments as usize];
        Scan {
            image,
            tables: self.tables[sample].each_ref(),
            bits: &self.bits[image.bits_at as usize..],
            ends,
        }
    }
}

/// The twin of `jpeg_sync`: makes the spans within each tile agree.
pub(super) fn sync_twin(mut launch: Twin<'_>) {
    let scans = Scans::bind(&mut launch);
    let (first_tiles, status, spans) = (launch.read(), launch.write::<u32>(), launch.write::<Span>());
    for (sample, (image, tiles)) in
        with_tiles(scans.images, first_tiles, launch.tiles()).enumerate().filter(|(at, _)| status[*at] == 0)
    {
        let scan = scans.get(sample);
        let spans = &mut spans[image.spans_at as usize..][..span_count(&scan)];
        for (tile, spans) in spans.chunks_mut(TILE_SPANS as usize).take(tiles.len()).enumerate() {
            let begin = tile as u32 * TILE_SPANS * SPAN_BITS;
            let position = begin.saturating_sub(LEAD_SPANS * SPAN_BITS + RUN_UP_BITS);
            let run_up = State { position, ..State::default() };
            let mut entry =
                pack(walk(&scan, run_up, begin, Tally::default(), &mut Index::default()).0, begin);
            for (at, span) in spans.iter_mut().enumerate() {
                *span = walk_span(
                    &scan,
                    tile * TILE_SPANS as usize + at,
                    entry,
                    Tally::default(),
                    &mut Index::default(),
                );
                entry = span.exit;
            }
        }
    }
}

/// The twin of `jpeg_stitch`: makes the tiles agree, sums the tallies, and judges the whole scan.
pub(super) fn stitch_twin(mut launch: Twin<'_>) {
    let scans = Scans::bind(&mut launch);
    let (spans, status) = (launch.write::<Span>(), launch.write::<u32>());
    for (sample, status) in status.iter_mut().enumerate().filter(|(_, status)| **status == 0) {
        let scan = scans.get(sample);
        let (mut entry, mut before) = (0, Tally::default());
        for (at, span) in spans[scan.image.spans_at as usize..][..span_count(&scan)].iter_mut().enumerate() {
            if span.entry != entry {
                *span = walk_span(&scan, at, entry, Tally::default(), &mut Index::default());
            }
            (entry, before, span.tally) = (span.exit, before.then(span.tally), before);
        }
        if before.flags & Tally::FLAWED != 0 {
            *status = BAD_CODE;
        } else if !scan.is_complete(unpack(entry, scan.len()), before) {
            *status = BAD_COUNT;
        }
    }
}

/// The twin of `jpeg_index`: walks once more, knowing each block's number and DC value.
pub(super) fn index_twin(mut launch: Twin<'_>) {
    let scans = Scans::bind(&mut launch);
    let (first_tiles, spans) = (launch.read(), launch.read::<Span>());
    let (index, status) = (launch.write::<BlockStart>(), launch.write::<u32>());
    for ((sample, (image, tiles)), status) in
        with_tiles(scans.images, first_tiles, launch.tiles()).enumerate().zip(status)
    {
        if *status != 0 {
            continue;
        }
        let scan = scans.get(sample);
        let starts = &mut index[image.index_at as usize..][..image.indexed_blocks().len()];
        let index = &mut Index { first: image.indexed_blocks().start, starts };
        let spans = &spans[image.spans_at as usize..][..span_count(&scan)];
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
