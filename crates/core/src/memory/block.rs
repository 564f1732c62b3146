//! An allocation together with the work that is still queued on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sync::Mutex;

use crate::backend::{Allocation, Event};
use crate::{Access, Result, Waits};

/// An event that was recorded on a stream, numbered so that the events of one stream can be compared.
#[derive(Clone)]
pub(crate) struct StreamEvent {
    /// The stream's id, or 0 for a fence.
    pub(crate) stream: u64,
    /// The event's number in its stream, from 1.
    pub(crate) sequence: u64,
    pub(crate) inner: Arc<dyn Event>,
    /// The highest sequence number of the stream that is known to have passed. The stream's events share it,
    /// which saves driver calls.
    pub(crate) progress: Arc<AtomicU64>,
}

impl StreamEvent {
    pub(crate) fn new_stream_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// A device-wide event, which belongs to no stream.
    pub(super) fn fence(event: Box<dyn Event>) -> Self {
        Self { stream: 0, sequence: 1, inner: event.into(), progress: Arc::default() }
    }

    pub(crate) fn is_known_passed(&self) -> bool {
        self.progress.load(Ordering::Acquire) >= self.sequence
    }

    fn has_passed(&self) -> Result<bool> {
        if !self.is_known_passed() && self.inner.has_passed()? {
            self.progress.fetch_max(self.sequence, Ordering::AcqRel);
        }
        Ok(self.is_known_passed())
    }

    pub(crate) fn wait(&self) -> Result<()> {
        if !self.is_known_passed() {
            Waits::for_device(|| self.inner.wait())?;
            self.progress.fetch_max(self.sequence, Ordering::AcqRel);
        }
        Ok(())
    }
}

/// The last write to a block, and each stream's last read since.
#[derive(Default)]
struct Uses {
    write: Option<StreamEvent>,
    reads: Vec<StreamEvent>,
}

/// An allocation, and the queued work that still uses it.
pub(crate) struct Block {
    pub(crate) allocation: Box<dyn Allocation>,
    pub(super) capacity: usize,
    /// Whether it came from [`Backend::allocate_staging`](crate::backend::Backend::allocate_staging).
    pub(super) is_staging: bool,
    uses: Mutex<Uses>,
}

impl Block {
    pub(super) fn new(allocation: Box<dyn Allocation>, capacity: usize, is_staging: bool) -> Self {
        Self { allocation, capacity, is_staging, uses: Mutex::default() }
    }

    /// The unfinished work that conflicts with a new `access`: the last write, and for a new write also the
    /// reads since.
    pub(crate) fn hazards(&self, access: Access) -> Vec<StreamEvent> {
        let uses = self.uses.lock();
        let reads = uses.reads.iter().filter(|_| access == Access::Write);
        uses.write.iter().chain(reads).filter(|event| !event.is_known_passed()).cloned().collect()
    }

    /// Records a queued access that is over once `event` has passed. The caller has ordered the access after
    /// its [`hazards`](Self::hazards).
    pub(crate) fn note(&self, access: Access, event: &StreamEvent) {
        let mut uses = self.uses.lock();
        match access {
            Access::Write => *uses = Uses { write: Some(event.clone()), reads: Vec::new() },
            Access::Read => {
                uses.reads.retain(|read| read.stream != event.stream && !read.is_known_passed());
                uses.reads.push(event.clone());
            }
        }
    }

    /// Sleeps until the host may make `access`.
    pub(crate) fn wait_for(&self, access: Access) -> Result<()> {
        self.hazards(access).iter().try_for_each(StreamEvent::wait)
    }

    /// Whether all queued work has finished. Work on `stream` is ignored, because the stream's next use of
    /// the block runs after it anyway.
    pub(super) fn is_free_for(&self, stream: Option<u64>) -> Result<bool> {
        for event in self.hazards(Access::Write) {
            if Some(event.stream) != stream && !event.has_passed()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the block is waiting for other libraries' work.
    pub(super) fn is_fenced(&self) -> bool {
        self.hazards(Access::Write).iter().any(|event| event.stream == 0)
    }

    pub(super) fn has_uses(&self) -> bool {
        let uses = self.uses.lock();
        uses.write.is_some() || !uses.reads.is_empty()
    }
}

/// Waits for the work that is queued on the blocks, and frees them.
pub(super) fn free(blocks: Vec<Block>) {
    for block in blocks {
        if block.wait_for(Access::Write).is_err() {
            // The device may still write to the block, so it is leaked instead of freed.
            std::mem::forget(block);
        }
    }
}
