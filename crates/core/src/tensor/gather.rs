//! Copying a batch into fresh memory.

use super::{TensorList, TensorListMut};
use crate::backend::Region;
use crate::{Buffer, Memory, MemoryKind, Result, Stream};

/// How a copy places its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Spacing {
    /// End to end, so that samples of one shape form one tensor.
    Packed,
    /// Each sample at an address that every library accepts. JAX needs a multiple of 16 on a GPU, and a
    /// multiple of 64 to avoid a copy on the CPU.
    Aligned,
}

impl Spacing {
    fn alignment(self) -> usize {
        match self {
            Self::Packed => 1,
            Self::Aligned => 64,
        }
    }
}

impl TensorList {
    /// Whether the samples already lie in one buffer with this spacing.
    #[doc(hidden)]
    pub fn has_spacing(&self, spacing: Spacing) -> bool {
        match spacing {
            Spacing::Packed => self.is_packed(),
            Spacing::Aligned => {
                self.buffers.len() == 1
                    && self.places.iter().all(|place| place.offset % spacing.alignment() == 0)
            }
        }
    }

    /// Queues a packed copy into memory of `kind`: an upload, a download or a duplicate.
    pub fn copy_on(&self, stream: &mut Stream, kind: MemoryKind) -> Result<Self> {
        self.spaced_copy_on(stream, kind, Spacing::Packed)
    }

    /// As [`copy_on`](Self::copy_on), with any spacing.
    #[doc(hidden)]
    pub fn spaced_copy_on(&self, stream: &mut Stream, kind: MemoryKind, spacing: Spacing) -> Result<Self> {
        let mut copy = self.blank_copy(spacing, |len| stream.allocate_in(kind, len))?;
        let mut regions = vec![Vec::<Region>::new(); self.buffers.len()];
        for row in 0..self.len() {
            let (buffer, range) = self.place(row);
            let next = Region { from: range.start, to: copy.range(row).start, len: range.len() };
            match regions[buffer].last_mut() {
                Some(last) if (last.from + last.len, last.to + last.len) == (next.from, next.to) => {
                    last.len += next.len
                }
                _ => regions[buffer].push(next),
            }
        }
        for (buffer, regions) in self.buffers.iter().zip(&regions) {
            stream.copy(buffer, copy.buffer_mut(), regions)?;
        }
        Ok(copy.finish())
    }

    /// A GPU batch packed into one buffer, for a kernel that binds only one. It is copied only if it is not
    /// packed already.
    pub fn packed_on(&self, stream: &mut Stream) -> Result<Self> {
        if self.is_packed() { Ok(self.clone()) } else { self.copy_on(stream, MemoryKind::Device) }
    }

    /// Whether the streams of `memory` can use the batch as it is.
    #[doc(hidden)]
    pub fn is_on_device_of(&self, memory: &Memory) -> bool {
        self.buffers.iter().all(|buffer| std::sync::Arc::ptr_eq(buffer.memory().backend(), memory.backend()))
    }

    /// Makes a packed copy of a host batch in host memory of `kind`.
    #[doc(hidden)]
    pub fn copy_on_host(&self, memory: &Memory, kind: MemoryKind) -> Result<Self> {
        self.spaced_copy_on_host(memory, kind, Spacing::Packed)
    }

    /// As [`copy_on_host`](Self::copy_on_host), with any spacing.
    #[doc(hidden)]
    pub fn spaced_copy_on_host(&self, memory: &Memory, kind: MemoryKind, spacing: Spacing) -> Result<Self> {
        let mut copy = self.blank_copy(spacing, |len| memory.allocate(kind, len))?;
        for (to, from) in copy.samples_mut()?.into_iter().zip(self.host()?.iter()) {
            to.copy_from_slice(from);
        }
        Ok(copy.finish())
    }

    /// The batch on the host. A GPU batch is downloaded, and the call waits for the copy.
    pub fn to_host(&self) -> Result<Self> {
        if self.memory_kind().is_host() { Ok(self.clone()) } else { self.duplicate(MemoryKind::Pageable) }
    }

    /// A finished, packed copy in memory of `kind`, from the pools that the batch came from.
    #[doc(hidden)]
    pub fn duplicate(&self, kind: MemoryKind) -> Result<Self> {
        self.spaced_duplicate(kind, Spacing::Packed)
    }

    /// The batch with each sample aligned, so that other libraries can take the samples one by one. If that
    /// needs a copy, the call waits for it.
    #[doc(hidden)]
    pub fn aligned(&self) -> Result<Self> {
        // A forked child cannot allocate from its parent's pools. Only GPU libraries insist on the alignment,
        // and the child cannot use those either.
        if self.has_spacing(Spacing::Aligned)
            || !self.spec.is_numeric()
            || self.buffers[0].memory().is_inherited()
        {
            return Ok(self.clone());
        }
        self.spaced_duplicate(self.memory_kind(), Spacing::Aligned)
    }

    fn spaced_duplicate(&self, kind: MemoryKind, spacing: Spacing) -> Result<Self> {
        let memory = self.buffers[0].memory();
        if memory.is_inherited() {
            return Err(crate::Error::Forked);
        }
        if kind.is_host() && self.memory_kind().is_host() {
            return self.spaced_copy_on_host(memory, kind, spacing);
        }
        let mut stream = Stream::new(memory)?;
        let copy = self.spaced_copy_on(&mut stream, kind, spacing)?;
        stream.synchronize()?;
        Ok(copy)
    }

    fn blank_copy(
        &self,
        spacing: Spacing,
        allocate: impl FnOnce(usize) -> Result<Buffer>,
    ) -> Result<TensorListMut> {
        TensorListMut::with_alignment(self.spec.clone(), self.shapes.clone(), spacing.alignment(), allocate)
    }
}
