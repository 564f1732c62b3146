//! The ring of mappable staging buffers, called slots, that one stream's copies go through.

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
/// With this many bytes in flight, a stream waits for its oldest slot. It keeps up to twice as many bytes
/// idle.
const MAX_IN_FLIGHT: u64 = 64 << 20;

/// The last part of a download: bytes that the host copies out of a slot once the GPU has written them.
pub(crate) struct HostCopy {
    /// The offset in the slot.
    pub(crate) from: usize,
    /// Host addresses, which the caller of `Queue::copy` keeps valid until the copy has passed.
    pub(crate) to: Range<usize>,
}

/// A slot that a submission uses.
struct BusySlot {
    buffer: wgpu::Buffer,
    submission: u64,
    /// Tells whether mapping the slot succeeded, after the submission has run.
    mapped: Receiver<bool>,
    host_copies: Vec<HostCopy>,
}

#[derive(Default)]
pub(crate) struct Ring {
    /// Idle slots for uploads are mapped, and idle slots for downloads are not.
    idle: Vec<wgpu::Buffer>,
    busy: VecDeque<BusySlot>,
}

fn mode_of(buffer: &wgpu::Buffer) -> MapMode {
    if buffer.usage().contains(BufferUsages::MAP_READ) { MapMode::Read } else { MapMode::Write }
}

impl Ring {
    /// The submission that has to finish before another slot is taken, if the ring is full.
    pub(crate) fn blocked_by(&self) -> Option<u64> {
        let in_flight: u64 = self.busy.iter().map(|slot| slot.buffer.size()).sum();
        self.busy.front().filter(|_| in_flight >= MAX_IN_FLIGHT).map(|oldest| oldest.submission)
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

    /// Keeps a slot that `encoder` uses, and has wgpu map the slot once the encoder's commands have run as
    /// `submission`.
    pub(crate) fn mark_busy(
        &mut self,
        buffer: wgpu::Buffer,
        encoder: &wgpu::CommandEncoder,
        submission: u64,
        host_copies: Vec<HostCopy>,
    ) {
        let (done, mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(&buffer, mode_of(&buffer), .., move |outcome| {
            done.send(outcome.is_ok()).unwrap_or_default();
        });
        self.busy.push_back(BusySlot { buffer, submission, mapped, host_copies });
    }

    /// The last submission up to `until` that downloads into these host addresses.
    pub(crate) fn last_download_into(&self, until: u64, addresses: &Range<usize>) -> Option<u64> {
        let overlaps =
            |host_copy: &HostCopy| host_copy.to.start < addresses.end && addresses.start < host_copy.to.end;
        let mut slots = self.busy.iter().rev().filter(|slot| slot.submission <= until);
        slots.find(|slot| slot.host_copies.iter().any(overlaps)).map(|slot| slot.submission)
    }

    /// Copies the downloads of a finished submission to the host, and makes its slots idle.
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
                gpu.checked("finish a copy", || copy_to_host(&slot))?
                    .map_err(|why| gpu.failure("finish a copy", why))?;
            }
            self.idle.push(slot.buffer);
        }
        while self.idle.iter().map(wgpu::Buffer::size).sum::<u64>() > 2 * MAX_IN_FLIGHT {
            self.idle.remove(0);
        }
        Ok(())
    }
}

fn copy_to_host(slot: &BusySlot) -> Result<(), wgpu::MapRangeError> {
    let view = slot.buffer.get_mapped_range(..)?;
    for HostCopy { from, to } in &slot.host_copies {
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
