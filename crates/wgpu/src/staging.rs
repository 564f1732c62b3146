//! The ring of mappable buffers that one stream's copies go through.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use forebay_core::Result;
use wgpu::{BufferUsages, MapMode};

use crate::gpu::Gpu;

/// The largest slot. A longer copy takes several.
pub(crate) const MAX_SLOT: usize = 8 << 20;
const MIN_SLOT: usize = 16 << 10;
/// The bytes in flight after which a stream waits for its oldest slot, and the most that it keeps idle.
const RING: u64 = 64 << 20;

/// Bytes of a slot that go to the host once the GPU has written them.
pub(crate) struct Landing {
    pub(crate) from: usize,
    /// Host addresses, which the caller of `Queue::copy` keeps valid until the copy has passed.
    pub(crate) to: Range<usize>,
}

struct Busy {
    buffer: wgpu::Buffer,
    submission: u64,
    mapped: Receiver<bool>,
    landings: Vec<Landing>,
}

#[derive(Default)]
pub(crate) struct Ring {
    /// Those for uploads are mapped, and those for downloads are not.
    idle: Vec<wgpu::Buffer>,
    busy: VecDeque<Busy>,
}

fn mode_of(buffer: &wgpu::Buffer) -> MapMode {
    if buffer.usage().contains(BufferUsages::MAP_READ) { MapMode::Read } else { MapMode::Write }
}

impl Ring {
    /// The submission that has to finish before another slot is taken, if the ring is full.
    pub(crate) fn blocked_by(&self) -> Option<u64> {
        let in_flight: u64 = self.busy.iter().map(|slot| slot.buffer.size()).sum();
        self.busy.front().filter(|_| in_flight >= RING).map(|oldest| oldest.submission)
    }

    /// A slot of at least `len` bytes, which the host writes or reads.
    pub(crate) fn take(&mut self, gpu: &Gpu, mode: MapMode, len: usize) -> Result<wgpu::Buffer> {
        let size = len.next_power_of_two().max(MIN_SLOT);
        match self.idle.iter().rposition(|slot| (slot.size(), mode_of(slot)) == (size as u64, mode)) {
            Some(at) => Ok(self.idle.remove(at)),
            None if mode == MapMode::Read => {
                gpu.own_buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
            }
            None => gpu.own_buffer(size, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC),
        }
    }

    /// Takes back a slot that `encoder` uses, and has it mapped once that has run as `submission`.
    pub(crate) fn lend(
        &mut self,
        buffer: wgpu::Buffer,
        encoder: &wgpu::CommandEncoder,
        submission: u64,
        landings: Vec<Landing>,
    ) {
        let (done, mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(&buffer, mode_of(&buffer), .., move |outcome| {
            done.send(outcome.is_ok()).unwrap_or_default();
        });
        self.busy.push_back(Busy { buffer, submission, mapped, landings });
    }

    /// The last submission up to `until` that has bytes to land among these host addresses.
    pub(crate) fn last_landing(&self, until: u64, addresses: &Range<usize>) -> Option<u64> {
        let overlaps =
            |landing: &Landing| landing.to.start < addresses.end && addresses.start < landing.to.end;
        let mut slots = self.busy.iter().rev().filter(|slot| slot.submission <= until);
        slots.find(|slot| slot.landings.iter().any(overlaps)).map(|slot| slot.submission)
    }

    /// Lands the downloads of a finished submission, and frees its slots.
    pub(crate) fn retire(&mut self, gpu: &Gpu, submission: u64, index: &wgpu::SubmissionIndex) -> Result<()> {
        while let Some(slot) = self.busy.pop_front_if(|slot| slot.submission <= submission) {
            // Another thread's poll may have taken the callback, and be about to run it.
            loop {
                match slot.mapped.recv_timeout(Duration::from_millis(1)) {
                    Ok(true) => break,
                    Err(RecvTimeoutError::Timeout) => gpu.has_finished(index, true).map(drop)?,
                    _ => return Err(gpu.failure("finish a copy", "a buffer could not be mapped")),
                }
            }
            if mode_of(&slot.buffer) == MapMode::Read {
                gpu.checked("finish a copy", || land(&slot))?
                    .map_err(|why| gpu.failure("finish a copy", why))?;
            }
            self.idle.push(slot.buffer);
        }
        while self.idle.iter().map(wgpu::Buffer::size).sum::<u64>() > 2 * RING {
            self.idle.remove(0);
        }
        Ok(())
    }
}

fn land(slot: &Busy) -> Result<(), wgpu::MapRangeError> {
    let view = slot.buffer.get_mapped_range(..)?;
    for Landing { from, to } in &slot.landings {
        let bytes = &view[*from..][..to.len()];
        // SAFETY: the copy has not passed yet, so the addresses are valid and nothing else touches them.
        unsafe {
            std::ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                std::ptr::with_exposed_provenance_mut(to.start),
                to.len(),
            )
        };
    }
    drop(view);
    slot.buffer.unmap();
    Ok(())
}
