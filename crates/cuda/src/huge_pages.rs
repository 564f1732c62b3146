//! Pinned memory for files on their way to the GPU, on Linux.
//!
//! The driver's own pinned memory comes at 2 GB/s for all threads together, so a first batch of large files would
//! wait seconds for it. Huge pages that each thread maps and clears by itself come several times as fast.

use std::ptr::NonNull;
use std::sync::Arc;

use forebay_core::Access;
use forebay_core::backend::Allocation;
use memmap2::{Advice, MmapMut};

use crate::context::Context;
use crate::sys;

const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_PAGE: usize = 4096;

pub(crate) struct HugePinned {
    start: NonNull<u8>,
    /// Holds the memory, after the bytes that align `start`.
    _mapping: MmapMut,
    context: Arc<Context>,
}

// SAFETY: `start` points into the mapping, which any thread may own.
unsafe impl Send for HugePinned {}
// SAFETY: the pointer is only handed out.
unsafe impl Sync for HugePinned {}

impl HugePinned {
    /// `None` leaves the allocation to the driver: it is small, or the system cannot do this.
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Option<Self> {
        if bytes < HUGE_PAGE {
            return None;
        }
        let mut mapping = MmapMut::map_anon(bytes.checked_add(HUGE_PAGE)?).ok()?;
        let skipped = mapping.as_ptr().align_offset(HUGE_PAGE);
        mapping.advise_range(Advice::HugePage, skipped, bytes).ok()?;
        // Else a fork would copy it all or, on an old system, part the pages that we write from those that the GPU reads.
        mapping.advise(Advice::DontFork).ok()?;
        let memory = &mut mapping[skipped..][..bytes];
        // The driver would take the pages too, but under its lock.
        memory.iter_mut().step_by(SMALLEST_PAGE).for_each(|byte| *byte = 0);
        let (start, _current) = (NonNull::from(memory).cast::<u8>(), context.enter().ok()?);
        // SAFETY: the context is current, and the memory stays mapped until it has been unregistered.
        let outcome = unsafe {
            sys::cuMemHostRegister_v2(start.as_ptr().cast(), bytes, sys::CU_MEMHOSTREGISTER_PORTABLE)
        };
        (outcome == sys::CUDA_SUCCESS).then(|| Self { start, _mapping: mapping, context: context.clone() })
    }
}

// SAFETY: the memory starts on a page, never moves, and is initialised by the system.
unsafe impl Allocation for HugePinned {
    fn host_ptr(&self, _: Access) -> Option<NonNull<u8>> {
        Some(self.start)
    }
}

impl Drop for HugePinned {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: this address was registered, and all work on the memory has passed.
            unsafe { sys::cuMemHostUnregister(self.start.as_ptr().cast()) };
        }
    }
}
