//! A safe wrapper of a backend's queue. It validates the arguments, and adds every wait that an access needs.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytemuck::Pod;

use crate::backend::{ALIGNMENT, Event, Launch, Queue, Region, Timing};
use crate::memory::StreamEvent;
use crate::{Access, Buffer, Error, Kernel, Memory, MemoryKind, Result};

/// A device buffer, or a part of one, as a kernel's argument.
pub struct Binding<'a> {
    buffer: &'a Buffer,
    range: Range<usize>,
    access: Access,
}

impl<'a> Binding<'a> {
    /// A buffer that the kernel only reads.
    pub fn read(buffer: &'a Buffer) -> Self {
        Self { range: 0..buffer.len(), buffer, access: Access::Read }
    }

    /// A buffer that the kernel writes.
    pub fn write(buffer: &'a mut Buffer) -> Self {
        Self { range: 0..buffer.len(), buffer, access: Access::Write }
    }

    /// Narrows the binding to `range`, which must start at a multiple of [`ALIGNMENT`].
    #[must_use]
    pub fn within(self, range: Range<usize>) -> Self {
        Self { range, ..self }
    }

    /// Borrows the binding for one launch, so that it can be used again for the next.
    pub fn reborrow(&mut self) -> Binding<'_> {
        Binding { range: self.range.clone(), ..*self }
    }
}

/// An ordered sequence of copies and kernel launches, asynchronous to the host.
pub struct Stream {
    queue: Box<dyn Queue>,
    memory: Memory,
    id: u64,
    /// The highest sequence number of this stream that is known to have passed.
    progress: Arc<AtomicU64>,
    /// The event after the latest work.
    last: Option<StreamEvent>,
    /// For each other stream's id, the highest sequence number that this stream has already waited for.
    waited_for: HashMap<u64, u64>,
}

impl Stream {
    /// Opens a stream on the device of `memory`.
    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self {
            queue: memory.backend().queue()?,
            memory: memory.clone(),
            id: StreamEvent::new_stream_id(),
            progress: Arc::default(),
            last: None,
            waited_for: HashMap::new(),
        })
    }

    /// The pools that the stream allocates from.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Takes `len` bytes of device memory. A buffer that only this stream used is reused at once.
    pub fn allocate(&self, len: usize) -> Result<Buffer> {
        self.memory.allocate_for(MemoryKind::Device, len, Some(self.id))
    }

    /// Puts `values` on the device, through pinned memory.
    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Buffer> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let mut staged = self.memory.allocate(MemoryKind::Pinned, bytes.len())?;
        staged.bytes_mut()?.copy_from_slice(bytes);
        self.duplicate(&staged, MemoryKind::Device)
    }

    /// Queues a copy of `buffer` into new memory of `kind`.
    pub fn duplicate(&mut self, buffer: &Buffer, kind: MemoryKind) -> Result<Buffer> {
        let mut copy = self.allocate_in(kind, buffer.len())?;
        self.copy(buffer, &mut copy, &[Region { from: 0, to: 0, len: buffer.len() }])?;
        Ok(copy)
    }

    pub(crate) fn allocate_in(&self, kind: MemoryKind, len: usize) -> Result<Buffer> {
        if kind.is_host() { self.memory.allocate(kind, len) } else { self.allocate(len) }
    }

    /// Queues a copy between buffers of any kinds.
    pub fn copy(&mut self, from: &Buffer, to: &mut Buffer, regions: &[Region]) -> Result<()> {
        let inside = |start: usize, len, buffer: &Buffer| {
            start.checked_add(len).is_some_and(|end| end <= buffer.len())
        };
        if let Some(bad) = regions.iter().find(|r| !inside(r.from, r.len, from) || !inside(r.to, r.len, to)) {
            return Err(Error::Internal(format!("{bad:?} lies outside {from:?} or {to:?}")));
        }
        let regions: Vec<Region> = regions.iter().copied().filter(|region| region.len > 0).collect();
        if regions.is_empty() {
            return Ok(());
        }
        self.submit(&[(from, Access::Read), (to, Access::Write)], |queue| {
            // SAFETY: the regions were checked, `&mut` makes the buffers differ, and `submit` checks
            // the backend, orders the accesses and keeps the blocks until they have passed.
            unsafe { queue.copy(from.allocation(), to.allocation(), &regions) }
        })
    }

    /// The stream's native handle, with which another library can make the stream wait for its own work.
    #[doc(hidden)]
    pub fn handle(&self) -> Option<u64> {
        self.queue.handle()
    }

    /// Queues a copy of another library's device memory into the bytes `within` of `to`.
    ///
    /// # Safety
    ///
    /// `address` points to `within.len()` bytes of this device's memory, which stay valid until the stream
    /// has been synchronised.
    #[doc(hidden)]
    pub unsafe fn copy_foreign(&mut self, address: u64, to: &mut Buffer, within: Range<usize>) -> Result<()> {
        if within.end > to.len() {
            return Err(Error::Internal(format!("{within:?} lies outside {to:?}")));
        }
        if within.is_empty() {
            return Ok(());
        }
        let region = Region { from: 0, to: within.start, len: within.len() };
        // SAFETY: the caller vouches for the source, and the rest is as in `copy`.
        let from = unsafe { self.memory.backend().foreign(address) }?;
        // SAFETY: as above.
        self.submit(&[(to, Access::Write)], |queue| unsafe { queue.copy(&*from, to.allocation(), &[region]) })
    }

    /// Queues `tiles` thread blocks of `kernel`.
    pub fn launch<P: Pod>(
        &mut self,
        kernel: &'static Kernel,
        tiles: u32,
        params: &P,
        bindings: &[Binding<'_>],
    ) -> Result<()> {
        const { assert!(size_of::<P>().is_multiple_of(4), "a parameter block is a whole number of words") };
        let refuse = |why: &str| Err(Error::Internal(format!("cannot launch {}: {why}", kernel.name)));
        if !bindings.iter().map(|binding| &binding.access).eq(kernel.bindings) {
            return refuse("the bindings are not those that it declares");
        }
        for Binding { buffer, range, .. } in bindings {
            if buffer.kind() != MemoryKind::Device {
                return refuse("a binding is not device memory");
            }
            if range.start % ALIGNMENT != 0 || range.start > range.end || range.end > buffer.len() {
                return refuse("a binding is misaligned or lies outside its buffer");
            }
            if range.len() > self.memory.backend().max_binding() {
                return refuse("a binding is larger than the device allows");
            }
        }
        if tiles == 0 {
            return Ok(());
        }
        let uses: Vec<_> = bindings.iter().map(|b| (b.buffer, b.access)).collect();
        let bindings: Vec<_> = bindings.iter().map(|b| (b.buffer.allocation(), b.range.clone())).collect();
        let launch = Launch { kernel, tiles, params: bytemuck::bytes_of(params), bindings: &bindings };
        // SAFETY: the bindings were checked, and `submit` does the rest as in `copy`.
        self.submit(&uses, |queue| unsafe { queue.launch(&launch) })
    }

    /// See [`Queue::time_as`].
    #[doc(hidden)]
    pub fn time_as(&mut self, tag: Option<usize>) {
        self.queue.time_as(tag);
    }

    /// See [`Queue::take_timings`].
    #[doc(hidden)]
    pub fn take_timings(&mut self) -> Result<Vec<Timing>> {
        self.queue.take_timings()
    }

    /// Sleeps until everything queued has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.last.as_ref().map_or(Ok(()), StreamEvent::wait)
    }

    /// Queues `work` after everything that conflicts with `uses`, and records the new accesses in the
    /// buffers' blocks.
    fn submit(
        &mut self,
        uses: &[(&Buffer, Access)],
        work: impl FnOnce(&mut dyn Queue) -> Result<()>,
    ) -> Result<()> {
        for (buffer, access) in uses {
            if !Arc::ptr_eq(buffer.memory().backend(), self.memory.backend()) {
                return Err(Error::Internal(format!("{buffer:?} belongs to another device than the stream")));
            }
            for event in buffer.block().hazards(*access) {
                self.wait_for_event(&event)?;
            }
        }
        // Work that failed half-way may still have queued something, so it gets an event too.
        let outcome = work(&mut *self.queue);
        let (event, outcome) = match self.queue.record() {
            Ok(event) => (event, outcome),
            // Try once more: without an event the blocks cannot be reused, and the stream's next batch fails
            // too.
            Err(error) => (
                self.queue.record().unwrap_or_else(|error| Box::new(Unrecorded(error.to_string()))),
                Err(error),
            ),
        };
        let sequence = self.last.as_ref().map_or(1, |last| last.sequence + 1);
        let event =
            StreamEvent { stream: self.id, sequence, inner: event.into(), progress: self.progress.clone() };
        for (buffer, access) in uses {
            buffer.block().note(*access, &event);
        }
        self.last = Some(event);
        outcome
    }

    /// Makes this stream wait for an event, unless it is already ordered after the event.
    fn wait_for_event(&mut self, event: &StreamEvent) -> Result<()> {
        // Fences share the stream id 0 and are not ordered among themselves. That is harmless, because a pool
        // never hands out a block before its fence has passed.
        if event.stream != self.id
            && self.waited_for.get(&event.stream).is_none_or(|&seen| seen < event.sequence)
        {
            self.queue.wait(&*event.inner)?;
            self.waited_for.insert(event.stream, event.sequence);
        }
        Ok(())
    }
}

/// A placeholder for an event that could not be recorded, with the error. The work before it counts as
/// pending until a later event of the stream has passed, so its buffers are not read, reused or freed too
/// early.
struct Unrecorded(String);

impl Event for Unrecorded {
    fn has_passed(&self) -> Result<bool> {
        Ok(false)
    }

    fn wait(&self) -> Result<()> {
        Err(Error::Device(self.0.clone()))
    }
}
