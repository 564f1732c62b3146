//! Which block to reuse and which to free. This file never allocates or waits.

use super::block::{Block, StreamEvent};
use crate::{Access, Result};

/// The smallest block.
const MIN_BLOCK: usize = 512;
/// Any request may take a block this small, however little it needs.
const SMALL_BLOCK: usize = 64 << 10;
/// A block that has been idle for this many batches is stale, and may be freed.
const STALE_AFTER: u64 = 128;
/// When this many suitable blocks are waiting for the user's GPU work, an allocation waits for one of them
/// instead of growing the pool. A training loop that never synchronises would otherwise run ahead and grow
/// the pool without end.
const MAX_BACKLOG: usize = 3;

/// Bytes of one kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Held by batches, in flight or delivered.
    pub in_use: usize,
    /// Taken from the system: the bytes in use, and the bytes kept for reuse.
    pub reserved: usize,
    /// The highest that `in_use` has been.
    pub peak: usize,
    /// How many times memory was taken from the system.
    pub allocations: usize,
}

/// Rounds up to one of four sizes in each power of two, so that requests of similar sizes can share blocks.
pub(super) fn size_class(len: usize) -> Option<usize> {
    let len = len.max(MIN_BLOCK);
    len.checked_next_multiple_of(1 << (len.ilog2() - 2))
}

/// What a search for a reusable block found.
pub(super) enum Take {
    Block(Block),
    /// Blocks would fit once the GPU is done with them, and that is worth waiting for.
    Backlog,
    Nothing,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Each idle block, and the value of `batches` when it came back. Sorted by capacity, and among equal
    /// blocks the most recent first.
    idle: Vec<(Block, u64)>,
    /// Blocks that were exported and then dropped. The other library's kernels may still use them.
    quarantined: Vec<Block>,
    /// The value of `batches` when the first of them came.
    quarantined_since: u64,
    /// See [`Memory::set_soft_limit`](super::Memory::set_soft_limit).
    pub(super) soft_limit: Option<usize>,
    /// See [`Memory::set_frugal`](super::Memory::set_frugal).
    pub(super) is_frugal: bool,
    usage: Usage,
    /// The batches so far, which are the clock for how long a block has been idle.
    batches: u64,
    closed: bool,
}

impl Pool {
    /// Takes the smallest block that fits without much waste and is out of use.
    pub(super) fn take(&mut self, len: usize, stream: Option<u64>, is_staging: bool) -> Result<Take> {
        let largest =
            size_class(len).filter(|_| self.is_frugal).unwrap_or(len.saturating_mul(2).max(SMALL_BLOCK));
        let first = self.idle.partition_point(|(block, _)| block.capacity < len);
        let (mut backlog, mut any_pending) = (0, false);
        for at in first..self.idle.partition_point(|(block, _)| block.capacity <= largest) {
            let block = &self.idle[at].0;
            if block.is_staging != is_staging {
                continue;
            }
            if block.is_free_for(stream)? {
                self.count_in_use(block.capacity);
                return Ok(Take::Block(self.idle.remove(at).0));
            }
            backlog += usize::from(block.capacity > SMALL_BLOCK && block.is_fenced());
            any_pending |= block.capacity > SMALL_BLOCK;
        }
        let is_full = self.soft_limit.is_some_and(|limit| self.usage.reserved.saturating_add(len) > limit);
        Ok(if backlog >= MAX_BACKLOG || (is_full && any_pending) { Take::Backlog } else { Take::Nothing })
    }

    pub(super) fn add_new(&mut self, capacity: usize) {
        self.usage.reserved += capacity;
        self.usage.allocations += 1;
        self.count_in_use(capacity);
    }

    fn count_in_use(&mut self, capacity: usize) {
        self.usage.in_use += capacity;
        self.usage.peak = self.usage.peak.max(self.usage.in_use);
    }

    pub(super) fn give_back(&mut self, block: Block, quarantine: bool) {
        self.usage.in_use -= block.capacity;
        if self.quarantined.is_empty() {
            self.quarantined_since = self.batches;
        }
        if quarantine { self.quarantined.push(block) } else { self.keep(block) }
    }

    /// The bytes in quarantine, and the batches for which the oldest have been there.
    pub(super) fn quarantine(&self) -> (usize, u64) {
        let batches = if self.quarantined.is_empty() { 0 } else { self.batches - self.quarantined_since };
        (self.quarantined.iter().map(|block| block.capacity).sum(), batches)
    }

    pub(super) fn discard(&mut self, block: Block) {
        self.usage.in_use -= block.capacity;
        self.usage.reserved -= block.capacity;
    }

    fn keep(&mut self, block: Block) {
        let at = self.idle.partition_point(|(other, _)| other.capacity < block.capacity);
        self.idle.insert(at, (block, self.batches));
    }

    pub(super) fn take_quarantined(&mut self) -> Vec<Block> {
        std::mem::take(&mut self.quarantined)
    }

    /// Makes quarantined blocks reusable once `fence` has passed. Without a fence, they go back into
    /// quarantine.
    pub(super) fn put_back(&mut self, blocks: Vec<Block>, fence: Option<&StreamEvent>) {
        let Some(fence) = fence else { return self.quarantined.extend(blocks) };
        for block in blocks {
            // Recorded as a read, because a write would replace the record of the block's own queued work.
            block.note(Access::Read, fence);
            self.keep(block);
        }
    }

    /// Counts a batch, and removes the stale blocks once they make up a quarter of the pool. Freeing stalls
    /// the device, so it is not worth doing for less.
    pub(super) fn count_batch(&mut self) -> Vec<Block> {
        self.batches += 1;
        let cutoff = self.batches.saturating_sub(STALE_AFTER);
        let stale = self.idle.iter().filter(|(_, since)| *since < cutoff);
        if stale.map(|(block, _)| block.capacity).sum::<usize>() <= self.usage.reserved / 4 {
            return Vec::new();
        }
        self.remove_idle_before(cutoff)
    }

    /// Removes idle blocks, the longest idle first, until a new block of `capacity` fits in `limit`. Gives
    /// `None`, and removes nothing, if the new block would not fit even without all of them.
    pub(super) fn make_room(&mut self, capacity: usize, limit: usize) -> Option<Vec<Block>> {
        let idle: usize = self.idle.iter().map(|(block, _)| block.capacity).sum();
        let max_reserved =
            limit.checked_sub(capacity).filter(|&max_reserved| self.usage.reserved - idle <= max_reserved)?;
        let mut removed = Vec::new();
        while self.usage.reserved > max_reserved {
            let oldest = (0..self.idle.len()).rev().min_by_key(|&at| self.idle[at].1)?;
            self.usage.reserved -= self.idle[oldest].0.capacity;
            removed.push(self.idle.remove(oldest).0);
        }
        Some(removed)
    }

    pub(super) fn remove_idle(&mut self) -> Vec<Block> {
        self.remove_idle_before(u64::MAX)
    }

    fn remove_idle_before(&mut self, cutoff: u64) -> Vec<Block> {
        let removed = self.idle.extract_if(.., |(_, since)| *since < cutoff);
        removed.map(|(block, _)| block).inspect(|block| self.usage.reserved -= block.capacity).collect()
    }

    pub(super) fn holds_dropped_blocks(&self) -> bool {
        self.usage.reserved > self.usage.in_use
    }

    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }
}
