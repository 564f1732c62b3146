//! Pooled, stream-ordered memory.
//!
//! Every block remembers the last write that was queued on it, and the reads since. The host and other
//! streams wait for exactly that work, and a pool reuses a block only once the work has finished.
//!
//! A block that was exported to another library may be used on streams that we never see. When dropped, it
//! goes into quarantine. [`Memory::maintain`] then records a fence, an event after all work on the device,
//! and the block is reused once the fence has passed.

mod arena;
mod block;
mod buffer;
mod pool;
mod streaming;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::sync::Mutex;

pub use self::arena::Arena;
pub(crate) use self::block::StreamEvent;
pub use self::buffer::Buffer;
pub use self::pool::Usage;

use self::block::Block;
use self::pool::{Pool, Take};
use crate::backend::Backend;
use crate::{DeferredMaintenance, Error, HostBackend, MemoryKind, Result, Shortage, Waits};

/// How long an allocation waits for the user's GPU work to release a block, before it grows the pool instead.
/// The wait is limited because the user's work may in turn be waiting for this batch.
const MAX_WAIT_FOR_CONSUMER: Duration = Duration::from_secs(2);

/// Where a fence stalls the user's work, quarantined blocks gather until they have this many bytes, or for this many
/// batches, and then share one fence.
const GATHERED_BYTES: usize = 768 << 20;
const GATHERED_BATCHES: u64 = 32;

/// Closed pools that still hold dropped blocks. Dropping a buffer must not call the driver, so
/// [`free_orphans`] frees the blocks later.
static ORPHANS: Mutex<Vec<Memory>> = Mutex::new(Vec::new());

/// The pools of one device, one for each kind of memory. Clones share them.
#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    pools: [Mutex<Pool>; 3],
    backend: Arc<dyn Backend>,
    /// The id of the process that made the pools, to detect a fork.
    process: u32,
    limit: Option<usize>,
    /// Locked from making room under the limit until the new block is counted, so that no other thread takes
    /// the room.
    growing: Mutex<()>,
    /// Whether memory has ever run out.
    was_short: AtomicBool,
}

impl Memory {
    /// Empty pools over `backend`.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self::with_limit(backend, None)
    }

    /// Empty pools that take at most `limit` bytes of device memory, and at most `limit` bytes of pinned
    /// memory.
    #[doc(hidden)]
    pub fn with_limit(backend: Arc<dyn Backend>, limit: Option<usize>) -> Self {
        let (pools, growing, was_short) = Default::default();
        Self(Arc::new(Shared { pools, backend, process: std::process::id(), limit, growing, was_short }))
    }

    /// Pageable memory that is not pooled: for values made outside any loader.
    #[doc(hidden)]
    pub fn unpooled() -> Self {
        static HOST: std::sync::LazyLock<Arc<HostBackend>> = std::sync::LazyLock::new(Arc::default);
        let memory = Self::new(HOST.clone());
        memory.pool(MemoryKind::Pageable).close();
        memory
    }

    /// The device that the memory belongs to.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    /// Takes `len` bytes of unspecified content, on which no work is pending.
    pub fn allocate(&self, kind: MemoryKind, len: usize) -> Result<Buffer> {
        self.allocate_for(kind, len, None)
    }

    /// As [`allocate`](Self::allocate), but work on `stream` may still be pending.
    pub(crate) fn allocate_for(&self, kind: MemoryKind, len: usize, stream: Option<u64>) -> Result<Buffer> {
        self.take_block(kind, len, stream, false)
    }

    /// As [`allocate`](Self::allocate), for host memory that is never exported, such as that of encoded files.
    #[doc(hidden)]
    pub fn allocate_staging(&self, kind: MemoryKind, len: usize) -> Result<Buffer> {
        self.take_block(kind, len, None, kind == MemoryKind::Pinned)
    }

    fn take_block(
        &self,
        kind: MemoryKind,
        len: usize,
        stream: Option<u64>,
        is_staging: bool,
    ) -> Result<Buffer> {
        let capacity = pool::size_class(len).ok_or_else(|| self.out_of_memory(kind, len, None))?;
        let mut waiting_since = None;
        let block = loop {
            let taken = self.pool(kind).take(len, stream, is_staging)?;
            match taken {
                Take::Block(block) => {
                    block.allocation.on_reuse();
                    break block;
                }
                // Events cannot be waited on with a time limit, so this rare path polls.
                Take::Backlog
                    if waiting_since.get_or_insert_with(Instant::now).elapsed() < MAX_WAIT_FOR_CONSUMER =>
                {
                    Waits::for_consumer(|| std::thread::sleep(Duration::from_micros(200)));
                }
                Take::Backlog | Take::Nothing => break self.grow(kind, capacity, is_staging)?,
            }
        };
        Ok(Buffer::new(self.clone(), kind, block, len))
    }

    fn grow(&self, kind: MemoryKind, capacity: usize, is_staging: bool) -> Result<Block> {
        let limit = self.0.limit.filter(|_| kind != MemoryKind::Pageable);
        let _growing = limit.map(|_| self.0.growing.lock());
        if let Some(limit) = limit {
            let surplus = self.pool(kind).make_room(capacity, limit);
            block::free(surplus.ok_or_else(|| self.out_of_memory(kind, capacity, Some(limit)))?);
        }
        let backend = &self.0.backend;
        let allocate =
            || if is_staging { backend.allocate_staging(capacity) } else { backend.allocate(kind, capacity) };
        let mut allocation = allocate()?;
        if allocation.is_none() {
            let idle = self.pool(kind).remove_idle();
            block::free(idle);
            allocation = allocate()?;
        }
        let allocation = allocation.ok_or_else(|| self.out_of_memory(kind, capacity, None))?;
        self.pool(kind).add_new(capacity);
        Ok(Block::new(allocation, capacity, is_staging))
    }

    fn out_of_memory(&self, kind: MemoryKind, requested: usize, limit: Option<usize>) -> Error {
        self.0.was_short.store(true, Ordering::Relaxed);
        Shortage { kind, needed: self.usage(kind).in_use.saturating_add(requested), held: None, limit }.into()
    }

    /// Above this many bytes of device memory, an allocation waits for a block that is about to come free, if there
    /// is one, rather than grow the pool.
    #[doc(hidden)]
    pub fn set_soft_limit(&self, bytes: Option<usize>) {
        self.pool(MemoryKind::Device).soft_limit = bytes;
    }

    /// While this is set, no allocation reuses a block that is larger than a new one would be. So what a batch needs
    /// does not depend on which blocks happen to be idle.
    #[doc(hidden)]
    pub fn set_frugal(&self, is_frugal: bool) {
        MemoryKind::ALL.into_iter().for_each(|kind| self.pool(kind).is_frugal = is_frugal);
    }

    /// Frees all idle blocks.
    #[doc(hidden)]
    pub fn trim(&self) {
        let _growing = self.0.growing.lock();
        for kind in MemoryKind::ALL {
            let idle = self.pool(kind).remove_idle();
            block::free(idle);
        }
    }

    /// How much of `kind` is in use and reserved.
    pub fn usage(&self, kind: MemoryKind) -> Usage {
        self.pool(kind).usage()
    }

    /// Maintenance, to be called once for each batch. It fences the quarantined blocks, so that they can be
    /// reused once the device's work so far has finished, and frees blocks that have long been idle.
    ///
    /// Fencing and freeing both break a CUDA graph capture in progress, so only the user's own thread may do
    /// them. On a prefetching thread this call leaves them to that thread's consumer: see
    /// [`DeferredMaintenance`].
    #[doc(hidden)]
    pub fn maintain(&self) -> Result<()> {
        if self.is_inherited() || DeferredMaintenance::defer(Some(self)) {
            return Ok(());
        }
        free_orphans();
        if self.is_fence_due() {
            self.fence_quarantined()?;
        }
        for kind in MemoryKind::ALL {
            let stale = self.pool(kind).count_batch();
            block::free(stale);
        }
        Ok(())
    }

    fn is_fence_due(&self) -> bool {
        let has_gathered = |kind| {
            let (bytes, batches) = self.pool(kind).quarantine();
            bytes >= GATHERED_BYTES || batches >= GATHERED_BATCHES
        };
        let is_scarce = self.0.limit.is_some() || self.0.was_short.load(Ordering::Relaxed);
        !self.0.backend.fence_waits() || is_scarce || MemoryKind::ALL.into_iter().any(has_gathered)
    }

    fn fence_quarantined(&self) -> Result<()> {
        // Take the blocks before recording the fence. A block that is dropped later may have work which the
        // fence does not cover.
        let held = MemoryKind::ALL.map(|kind| self.pool(kind).take_quarantined());
        if held.iter().all(Vec::is_empty) {
            return Ok(());
        }
        let fence = self.0.backend.fence().map(StreamEvent::fence);
        for (kind, blocks) in MemoryKind::ALL.into_iter().zip(held) {
            self.pool(kind).put_back(blocks, fence.as_ref().ok());
        }
        fence.map(drop)
    }

    /// Frees every idle block and stops pooling. Buffers that are still held stay valid, and a later
    /// [`free_orphans`] frees them and the quarantined blocks. On a background thread, the idle blocks are
    /// left to `free_orphans` too.
    #[doc(hidden)]
    pub fn close(&self) {
        let in_background = self.backend().info().is_gpu() && DeferredMaintenance::defer(None);
        for kind in MemoryKind::ALL {
            let idle = {
                let mut pool = self.pool(kind);
                pool.close();
                if in_background { Vec::new() } else { pool.remove_idle() }
            };
            block::free(idle);
        }
        if MemoryKind::ALL.into_iter().any(|kind| self.pool(kind).holds_dropped_blocks()) {
            self.add_to_orphans();
        }
    }

    /// Takes back a dropped buffer's block. It never calls the driver, so a DLPack deleter may run it on any
    /// thread at any time.
    fn release(&self, kind: MemoryKind, block: Block, exported: bool) {
        if self.is_inherited() {
            // In a forked child the locks may be held by threads that exist only in the parent, so the block
            // is leaked.
            return std::mem::forget((block, self.clone()));
        }
        let needs_driver = kind != MemoryKind::Pageable || block.has_uses();
        let mut pool = self.pool(kind);
        if pool.is_closed() && !needs_driver {
            return pool.discard(block);
        }
        pool.give_back(block, exported && kind != MemoryKind::Pageable);
        if pool.is_closed() {
            drop(pool);
            self.add_to_orphans();
        }
    }

    fn add_to_orphans(&self) {
        let mut orphans = ORPHANS.lock();
        if !orphans.iter().any(|other| other.is(self)) {
            orphans.push(self.clone());
        }
    }

    /// Whether `self` and `other` are handles to the same pools.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether this process is a forked child of the one that made the pools, and so must not use them.
    #[doc(hidden)]
    pub fn is_inherited(&self) -> bool {
        self.0.process != std::process::id()
    }

    fn pool(&self, kind: MemoryKind) -> std::sync::MutexGuard<'_, Pool> {
        self.0.pools[kind as usize].lock()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for pool in &mut self.pools {
            block::free(pool.get_mut().remove_idle());
        }
    }
}

/// Frees blocks that were dropped after their pool was closed. Like [`Memory::maintain`], it does the work
/// only on the user's own thread.
pub fn free_orphans() {
    if DeferredMaintenance::defer(None) {
        return;
    }
    // Do not wait for the lock, which a fork may have left locked forever.
    let orphans = ORPHANS.try_lock().map(|mut orphans| std::mem::take(&mut *orphans));
    for memory in orphans.into_iter().flatten() {
        if memory.is_inherited() || memory.fence_quarantined().is_err() {
            // There is no way to know when the device is done with these blocks, so they are leaked.
            std::mem::forget(memory);
        } else {
            memory.close();
        }
    }
}
