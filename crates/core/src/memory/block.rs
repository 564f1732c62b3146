//! An allocation together with the work that is still queued on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sync::Mutex;

use crate::backend::{Allocation, Event};
use crate::{Access, Result, Waits};

/// A recorded event, and its place among those of its stream.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) stream: u64,
    pub(crate) sequence: u64,
    pub(crate) event: Arc<dyn Event>,
    /// The highest sequence of the stream that is known to have passed. It saves driver calls.
    pub(crate) progress: Arc<AtomicU64>,
}

impl Mark {
    pub(crate) fn new_stream_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// A device-wide event, which belongs to no stream.
    pub(super) fn fence(event: Box<dyn Event>) -> Self {
        Self { stream: 0, sequence: 1, event: event.into(), progress: Arc::default() }
    }

    pub(crate) fn is_known_passed(&self) -> bool {
        self.progress.load(Ordering::Acquire) >= self.sequence
    }

    fn has_passed(&self) -> Result<bool> {
        if !self.is_known_passed() && self.event.has_passed()? {
            self.progress.fetch_max(self.sequence, Ordering::AcqRel);
        }
        Ok(self.is_known_passed())
    }

    pub(crate) fn wait(&self) -> Result<()> {
        if !self.is_known_passed() {
            Waits::for_device(|| self.event.wait())?;
            self.progress.fetch_max(self.sequence, Ordering::AcqRel);
        }
        Ok(())
    }
}

/// The last write to a block, and each stream's last read since.
#[derive(Default)]
struct Uses {
    write: Option<Mark>,
    reads: Vec<Mark>,
}

pub(crate) struct Block {
    pub(crate) allocation: Box<dyn Allocation>,
    pub(super) capacity: usize,
    uses: Mutex<Uses>,
}

impl Block {
    pub(super) fn new(allocation: Box<dyn Allocation>, capacity: usize) -> Self {
        Self { allocation, capacity, uses: Mutex::default() }
    }

    /// The queued work that a new `access` has to follow.
    pub(crate) fn hazards(&self, access: Access) -> Vec<Mark> {
        let uses = self.uses.lock();
        let reads = uses.reads.iter().filter(|_| access == Access::Write);
        uses.write.iter().chain(reads).filter(|mark| !mark.is_known_passed()).cloned().collect()
    }

    /// Notes an access that was queued behind its hazards and ends at `mark`.
    pub(crate) fn note(&self, access: Access, mark: &Mark) {
        let mut uses = self.uses.lock();
        match access {
            Access::Write => *uses = Uses { write: Some(mark.clone()), reads: Vec::new() },
            Access::Read => {
                uses.reads.retain(|read| read.stream != mark.stream && !read.is_known_passed());
                uses.reads.push(mark.clone());
            }
        }
    }

    /// Sleeps until the host may make `access`.
    pub(super) fn wait_for(&self, access: Access) -> Result<()> {
        self.hazards(access).iter().try_for_each(Mark::wait)
    }

    /// Whether all queued work has passed, leaving aside that on `stream`.
    pub(super) fn is_free_for(&self, stream: Option<u64>) -> Result<bool> {
        for mark in self.hazards(Access::Write) {
            if Some(mark.stream) != stream && !mark.has_passed()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the block is waiting for other libraries' work.
    pub(super) fn is_fenced(&self) -> bool {
        self.hazards(Access::Write).iter().any(|mark| mark.stream == 0)
    }

    pub(super) fn has_uses(&self) -> bool {
        let uses = self.uses.lock();
        uses.write.is_some() || !uses.reads.is_empty()
    }
}

/// Frees blocks once their work has passed.
pub(super) fn free(blocks: Vec<Block>) {
    for block in blocks {
        if block.wait_for(Access::Write).is_err() {
            // The device may still write here, so a leak is the only safe end.
            std::mem::forget(block);
        }
    }
}
