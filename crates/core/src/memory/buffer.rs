//! Owned bytes from a pool.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Memory;
use super::block::Block;
use crate::backend::Allocation;
use crate::{Access, Error, MemoryKind, Result};

/// Bytes on the host or the device, which go back to their pool on drop.
///
/// Writing takes `&mut`, on the host and on a stream alike, and every access first waits for the
/// queued work that it conflicts with. So safe code never sees bytes that a stream is writing.
pub struct Buffer {
    block: ManuallyDrop<Block>,
    len: usize,
    kind: MemoryKind,
    exported: AtomicBool,
    memory: Memory,
}

impl Buffer {
    pub(super) fn new(memory: Memory, kind: MemoryKind, block: Block, len: usize) -> Self {
        Self { block: ManuallyDrop::new(block), len, kind, exported: AtomicBool::new(false), memory }
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the bytes live.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The pools that the buffer came from.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The backend's allocation, to share with code that uses the backend's API directly.
    pub fn allocation(&self) -> &dyn Allocation {
        &*self.block.allocation
    }

    /// Sleeps until queued writes have finished.
    pub fn wait(&self) -> Result<()> {
        self.block.wait_for(Access::Read)
    }

    /// The bytes of a host buffer, once queued writes have finished.
    pub fn bytes(&self) -> Result<&[u8]> {
        let start = self.host_ptr(Access::Read)?;
        // SAFETY: the allocation has `len` initialised bytes. No write is queued, and queuing one
        // needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(start.as_ptr(), self.len) })
    }

    /// The bytes of a host buffer, once all queued work on them has finished.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let start = self.host_ptr(Access::Write)?;
        // SAFETY: as in `bytes`; nothing at all is queued, and `self` is borrowed exclusively.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), self.len) })
    }

    pub(super) fn host_ptr(&self, access: Access) -> Result<NonNull<u8>> {
        let on_device = || Error::Argument("the host cannot read device memory; copy it to the CPU".into());
        if !self.kind.is_host() {
            return Err(on_device());
        }
        self.block.wait_for(access)?;
        self.block.allocation.host_ptr(access).ok_or_else(on_device)
    }

    /// The address of the finished bytes, for another library.
    ///
    /// The other library may use the bytes on its own streams for as long as the buffer lives, and such work
    /// may still be queued when the buffer is dropped. So exported memory is reused only after a device-wide
    /// fence.
    pub fn export(&self) -> Result<u64> {
        self.wait()?;
        self.exported.store(true, Ordering::Release);
        match self.kind {
            MemoryKind::Device => {
                let address = self.block.allocation.device_address();
                address.ok_or_else(|| Error::Device("this device's memory has no address to share".into()))
            }
            _ => Ok(self.host_ptr(Access::Read)?.as_ptr().expose_provenance() as u64),
        }
    }

    pub(crate) fn block(&self) -> &Block {
        &self.block
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the block is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        self.memory.release(self.kind, block, *self.exported.get_mut());
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} {} bytes)", self.len, self.kind)
    }
}
