//! Pinning and uploading batches that were made elsewhere.

use std::sync::Arc;

use forebay_core::backend::Backend;
use forebay_core::sync::Mutex;
use forebay_core::{Memory, MemoryKind, Result, Stream, TensorList};

use crate::Batch;

/// Something that holds batches, such as the item of an iterator.
pub trait MapTensors: Sized {
    /// Replaces each batch inside `self` by what `replace` gives for it.
    fn map_tensors(self, replace: &mut dyn FnMut(TensorList) -> Result<TensorList>) -> Result<Self>;
}

impl MapTensors for TensorList {
    fn map_tensors(self, replace: &mut dyn FnMut(TensorList) -> Result<TensorList>) -> Result<Self> {
        replace(self)
    }
}

impl MapTensors for Batch {
    fn map_tensors(self, replace: &mut dyn FnMut(TensorList) -> Result<TensorList>) -> Result<Self> {
        Ok(Self { outputs: self.outputs.map_tensors(replace)?, ..self })
    }
}

impl<T: MapTensors> MapTensors for Vec<T> {
    fn map_tensors(self, replace: &mut dyn FnMut(TensorList) -> Result<TensorList>) -> Result<Self> {
        self.into_iter().map(|item| item.map_tensors(replace)).collect()
    }
}

impl<A: MapTensors, B: MapTensors> MapTensors for (A, B) {
    fn map_tensors(self, replace: &mut dyn FnMut(TensorList) -> Result<TensorList>) -> Result<Self> {
        Ok((self.0.map_tensors(replace)?, self.1.map_tensors(replace)?))
    }
}

/// Copies batches into one device's pools. Text and encoded files are left as they are.
pub struct Transfer {
    memory: Memory,
    stream: Mutex<Option<Stream>>,
}

impl Transfer {
    /// Makes pools of its own on `backend`.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { memory: Memory::new(backend), stream: Mutex::new(None) }
    }

    /// The pools that the copies go into. The caller must call [`Memory::maintain`] once for each item.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Copies a host batch into pinned memory. A GPU batch stays where it is, and without a GPU every batch
    /// does.
    pub fn pin(&self, list: TensorList) -> Result<TensorList> {
        let is_pinned = list.memory_kind() == MemoryKind::Pinned && list.is_on_device_of(&self.memory);
        let applies =
            self.memory.backend().info().is_gpu() && list.spec().is_numeric() && list.memory_kind().is_host();
        if applies && !is_pinned { list.copy_on_host(&self.memory, MemoryKind::Pinned) } else { Ok(list) }
    }

    /// Copies the batch to the device unless it is there already, and waits for the copy.
    pub fn to_device(&self, list: TensorList) -> Result<TensorList> {
        if !self.memory.backend().info().is_gpu() || !list.spec().is_numeric() {
            return list.to_host();
        }
        if list.memory_kind() == MemoryKind::Device && list.is_on_device_of(&self.memory) {
            return Ok(list);
        }
        let pinned = self.pin(list.to_host()?)?;
        let uploaded = pinned
            .copy_on(crate::run::open_stream(&mut self.stream.lock(), &self.memory)?, MemoryKind::Device)?;
        uploaded.wait()?;
        Ok(uploaded)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.memory.is_inherited() {
            return std::mem::forget(self.stream.get_mut().take());
        }
        self.memory.close();
    }
}
