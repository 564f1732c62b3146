//! Copying a batch into fresh, packed memory.

use super::{TensorList, TensorListMut};
use crate::backend::Region;
use crate::{Memory, MemoryKind, Result, Stream};

impl TensorList {
    /// Queues a packed copy into memory of `kind`: an upload, a download or a duplicate.
    pub fn copy_on(&self, stream: &mut Stream, kind: MemoryKind) -> Result<Self> {
        let mut copy =
            TensorListMut::new(self.spec.clone(), self.shapes.clone(), |len| stream.allocate_in(kind, len))?;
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

    /// A GPU batch in one buffer, for a kernel that binds only one: itself if it is, else a copy.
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
        let mut copy =
            TensorListMut::new(self.spec.clone(), self.shapes.clone(), |len| memory.allocate(kind, len))?;
        for (to, from) in copy.samples_mut()?.into_iter().zip(self.host()?.iter()) {
            to.copy_from_slice(from);
        }
        Ok(copy.finish())
    }

    /// The batch on the host: itself if it is there, else a finished copy.
    pub fn to_host(&self) -> Result<Self> {
        if self.memory_kind().is_host() { Ok(self.clone()) } else { self.duplicate(MemoryKind::Pageable) }
    }

    /// A finished, packed copy in memory of `kind`, from the pools that the batch came from.
    #[doc(hidden)]
    pub fn duplicate(&self, kind: MemoryKind) -> Result<Self> {
        let memory = self.buffers[0].memory();
        if memory.is_inherited() {
            return Err(crate::Error::Forked);
        }
        if kind.is_host() && self.memory_kind().is_host() {
            return self.copy_on_host(memory, kind);
        }
        let mut stream = Stream::new(memory)?;
        let copy = self.copy_on(&mut stream, kind)?;
        stream.synchronize()?;
        Ok(copy)
    }
}
