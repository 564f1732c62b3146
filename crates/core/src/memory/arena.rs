//! Host memory for samples whose sizes become known one at a time, on several threads.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::sync::Mutex;

use super::streaming::fill_past_cache;
use super::{Buffer, Memory};
use crate::tensor::Place;
use crate::{Access, FileHandle, MemoryKind, Result, Shapes, Spec, TensorList};

/// A sample of more bytes than this shares no slab.
const LARGE_SAMPLE: usize = 2 << 20;

/// Hands out parts of equally sized slabs, which a pool can reuse whatever the sizes of the samples. Files
/// are read straight into the slabs, so they reach the GPU with no copy on the host.
pub struct Arena<'a> {
    memory: &'a Memory,
    kind: MemoryKind,
    slab_len: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each slab, and how many of its bytes are handed out.
    slabs: Vec<(Buffer, usize)>,
    /// Each sample's place and length, by row.
    samples: Vec<(Place, usize)>,
    /// Empty until a sample is left in storage.
    handles: Vec<Option<Arc<dyn FileHandle>>>,
}

impl<'a> Arena<'a> {
    /// An arena for `samples` samples, which are empty until reserved.
    pub fn new(memory: &'a Memory, kind: MemoryKind, samples: usize) -> Self {
        // 128 KiB for each sample, which is about one JPEG.
        let slab_len = (samples << 17).clamp(1 << 18, 1 << 23);
        let state = State { samples: vec![Default::default(); samples], ..State::default() };
        Self { memory, kind, slab_len, state: Mutex::new(state) }
    }

    /// Reserves `len` bytes for sample `row`, and gives them for the caller to fill.
    #[allow(clippy::mut_from_ref)]
    pub fn reserve(&self, row: usize, len: usize) -> Result<&mut [u8]> {
        // Growing a pool is slow, so a large sample gets its own slab without holding up the other threads.
        let own_slab =
            (len > LARGE_SAMPLE).then(|| self.memory.allocate_staging(self.kind, len)).transpose()?;
        let state = &mut *self.state.lock();
        state.slabs.extend(own_slab.map(|slab| (slab, 0)));
        let room = state.slabs.iter().rposition(|(slab, used)| slab.len() - used >= len);
        let buffer = match room {
            Some(slab) => slab,
            None => {
                state.slabs.push((self.memory.allocate_staging(self.kind, len.max(self.slab_len))?, 0));
                state.slabs.len() - 1
            }
        };
        let (slab, used) = &mut state.slabs[buffer];
        let offset = *used;
        let start = slab.host_ptr(Access::Write)?;
        *used += len;
        state.samples[row] = (Place { buffer, offset }, len);
        // SAFETY: the range lies in the slab and is handed out only once. The slab is not otherwise touched
        // or dropped while `self` is borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.as_ptr().add(offset), len) })
    }

    /// [Reserves](Self::reserve) room for sample `row`, and has `read` fill it piece by piece, in order. `read` also
    /// gets each piece's offset, and its failure is the inner error.
    pub fn fill<E>(
        &self,
        row: usize,
        len: usize,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>> {
        let room = self.reserve(row, len)?;
        // Threads outside the pools are many and mostly asleep, so their buffers would not stay in a cache.
        let is_streamed = self.kind == MemoryKind::Pinned && rayon::current_thread_index().is_some();
        Ok(if is_streamed { fill_past_cache(room, read) } else { read(0, room) })
    }

    /// Gives sample `row` a handle in place of bytes.
    #[doc(hidden)]
    pub fn leave_in_storage(&self, row: usize, handle: Arc<dyn FileHandle>) {
        let state = &mut *self.state.lock();
        state.handles.resize(state.samples.len(), None);
        state.handles[row] = Some(handle);
    }

    /// The samples, as encoded files.
    pub fn finish(self) -> Result<TensorList> {
        if self.state.lock().slabs.is_empty() {
            let empty = self.memory.allocate(self.kind, 0)?;
            self.state.lock().slabs.push((empty, 0));
        }
        let State { slabs, samples, handles } = std::mem::take(&mut *self.state.lock());
        let shapes = Shapes::new(1, samples.iter().map(|(_, len)| [*len]));
        let buffers = slabs.into_iter().map(|(slab, _)| Arc::new(slab)).collect();
        let places = samples.into_iter().map(|(place, _)| place).collect();
        Ok(TensorList::from_places(Spec::bytes(), shapes, buffers, places).with_handles(handles))
    }
}
