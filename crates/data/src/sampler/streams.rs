//! The order by blocks, for datasets in which a sample costs its whole block.
//!
//! An epoch permutes the blocks and cuts that sequence into streams of equal length. Position `p` takes the next
//! sample of stream `p % streams`, and within a stream the samples are permuted in windows of a few blocks. So a batch
//! mixes many blocks, only a few windows are in use at a time, and a rank that takes every `W`-th position reads only
//! its own streams. Saved states depend on every constant here.

use std::ops::Range;

use forebay_core::random::{key_of, philox};
use forebay_core::{Blocks, Rng};

use super::permutation::Permutation;

/// The number of streams is a power of two in this range, so that the usual numbers of ranks divide it.
const MIN_STREAMS: u64 = 8;
const MAX_STREAMS: u64 = 128;
/// There are no more streams than leave each about this many blocks.
const BLOCKS_PER_STREAM: u64 = 4;
/// Each of a stream's first windows ends this many times further in than the one before.
const GROWTH: u64 = 4;

/// One stream's part of the sequence of permuted blocks.
struct Stream {
    start: u64,
    len: u64,
    /// How far into its part the stream begins: at the first whole block. The samples before that come last, since a
    /// shard can be entered in the middle only by reading its start.
    rotation: u64,
}

/// The order of one epoch.
pub(super) struct Streams {
    /// The blocks' numbers, permuted.
    sequence: Vec<usize>,
    /// For each block of `sequence`, the number of samples in it and in all before it.
    ends: Vec<u64>,
    streams: Vec<Stream>,
    seed: u64,
    epoch: u64,
}

fn block_range(ends: &[u64], block: usize) -> Range<u64> {
    block.checked_sub(1).map_or(0, |before| ends[before])..ends[block]
}

fn stream_count(blocks: &Blocks) -> u64 {
    // Blocks count by their size, so that many tiny ones beside a few large ones do not raise the number.
    let sizes = (0..blocks.ends.len()).map(|block| block_range(&blocks.ends, block));
    let squares: u128 = sizes.map(|range| u128::from(range.end - range.start).pow(2)).sum();
    let count = u128::from(blocks.ends.last().copied().unwrap_or(0)).pow(2) / squares.max(1);
    1 << (count as u64 / BLOCKS_PER_STREAM).clamp(MIN_STREAMS, MAX_STREAMS).ilog2()
}

impl Streams {
    pub(super) fn new(blocks: &Blocks, seed: u64, epoch: u64) -> Self {
        let permutation = Permutation::new(blocks.ends.len() as u64, seed, epoch);
        let sequence = Vec::from_iter((0..blocks.ends.len() as u64).map(|at| permutation.get(at) as usize));
        let mut len = 0;
        let ends = Vec::from_iter(sequence.iter().map(|&block| {
            let range = block_range(&blocks.ends, block);
            len += range.end - range.start;
            len
        }));
        let count = stream_count(blocks);
        let mut streams = Vec::from_iter((0..count).map(|number| Stream {
            start: 0,
            len: len / count + u64::from(number < len % count),
            rotation: 0,
        }));
        // With their bits reversed, the numbers of one rank's streams are neighbours for any number of ranks that
        // is a power of two. So only one block is shared between one rank and the next.
        let mut start = 0;
        for place in 0..count {
            let stream = &mut streams[(place.reverse_bits() >> (u64::BITS - count.ilog2())) as usize];
            let next_block = ends.get(ends.partition_point(|&end| end < start)).filter(|_| start > 0);
            stream.rotation = next_block.map(|end| end - start).filter(|&by| by < stream.len).unwrap_or(0);
            stream.start = start;
            start += stream.len;
        }
        Self { sequence, ends, streams, seed, epoch }
    }

    /// The number of the stream that a position belongs to, and how far into the stream it is.
    fn split(&self, position: u64) -> (u64, u64) {
        let count = self.streams.len() as u64;
        (position % count, position / count)
    }

    /// The index of the sample at `offset` of a stream, before its windows are permuted.
    fn unshuffled(&self, blocks: &Blocks, stream: u64, offset: u64) -> u64 {
        let Stream { start, len, rotation } = self.streams[stream as usize];
        let at = start + (offset + rotation) % len;
        let place = self.ends.partition_point(|&end| end <= at);
        let member = blocks.ends[self.sequence[place]] - (self.ends[place] - at);
        blocks.members.as_ref().map_or(member, |members| members[member as usize])
    }

    /// The size of a stream's full windows. It differs among the streams, so that they do not all need new blocks in
    /// the same step.
    fn window_len(&self, blocks: &Blocks, stream: u64) -> u64 {
        (blocks.window - blocks.window / 2 * stream / self.streams.len() as u64).max(1)
    }

    /// The offsets in a stream that are permuted together with `offset`.
    fn window(&self, blocks: &Blocks, stream: u64, offset: u64) -> Range<u64> {
        let (len, full) = (self.streams[stream as usize].len, self.window_len(blocks, stream));
        let (mut start, mut end) = (0, blocks.first_window.max(1));
        while end < full && end <= len / 2 {
            if offset < end {
                return start..end;
            }
            (start, end) = (end, end * GROWTH);
        }
        // The rest is divided evenly, so that no window at the end is short.
        let rest = u128::from(len - start);
        let count = rest.div_ceil(full.into());
        let number = (u128::from(offset - start + 1) * count - 1) / rest;
        let boundary = |number: u128| start + (number * rest / count) as u64;
        boundary(number)..boundary(number + 1)
    }

    /// The index of the sample at `position`, which must be below the number of samples.
    pub(super) fn get(&self, blocks: &Blocks, position: u64) -> u64 {
        let (stream, offset) = self.split(position);
        let window = self.window(blocks, stream, offset);
        let key = philox(self.seed ^ key_of("window"), [stream, window.start])[0];
        let permutation = Permutation::new(window.end - window.start, key, self.epoch);
        self.unshuffled(blocks, stream, window.start + permutation.get(offset - window.start))
    }

    /// A sample to read ahead at `position`. While a window is read, these run through the next one in its stored
    /// order, and reach its end a little before it begins.
    pub(super) fn upcoming(&self, blocks: &Blocks, position: u64) -> Option<u64> {
        let (stream, offset) = self.split(position);
        let current = self.window(blocks, stream, offset);
        let has_next = current.end < self.streams[stream as usize].len;
        let next = has_next.then(|| self.window(blocks, stream, current.end))?;
        let progress = 1.25 * (offset - current.start) as f64 / (current.end - current.start) as f64;
        let ahead = next.start + (progress * (next.end - next.start) as f64) as u64;
        Some(self.unshuffled(blocks, stream, ahead.min(next.end - 1)))
    }

    /// A random sample of the window that `position` is in, whose blocks are at hand.
    pub(super) fn nearby(&self, blocks: &Blocks, position: u64, rng: &mut Rng) -> u64 {
        let (stream, offset) = self.split(position);
        let window = self.window(blocks, stream, offset);
        self.unshuffled(blocks, stream, window.start + rng.below(window.end - window.start))
    }
}
