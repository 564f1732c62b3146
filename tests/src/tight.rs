//! A wrapper that runs each kernel on allocations of exactly its bindings' sizes.
//!
//! Pools round blocks up, so a memory checker would miss a kernel that overruns a buffer into its
//! block's slack, or into another part of it.
#![allow(unsafe_code)]

use std::sync::Arc;

use forebay::extend::Access;
use forebay::extend::backend::{Allocation, Backend, Event, Launch, Queue, Region};
use forebay::{Device, DeviceInfo, MemoryKind, Result};

pub(crate) struct Tight(Arc<dyn Backend>);

struct TightQueue {
    backend: Arc<dyn Backend>,
    queue: Box<dyn Queue>,
}

impl Tight {
    /// Wraps `device`, unless it cannot be opened.
    pub(crate) fn around(device: Device) -> Device {
        device.open().map_or(device, |backend| Device::Custom(Arc::new(Self(backend))))
    }
}

impl Backend for Tight {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.0.allocate(kind, bytes)
    }

    fn allocate_staging(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.0.allocate_staging(bytes)
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(TightQueue { backend: self.0.clone(), queue: self.0.queue()? }))
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        self.0.fence()
    }
}

impl Queue for TightQueue {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.queue.copy(from, to, regions) }
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let allocate = |len: usize| {
            self.backend.allocate(MemoryKind::Device, len.max(1)).map(|room| room.expect("there is room"))
        };
        let exact =
            launch.bindings.iter().map(|(_, range)| allocate(range.len())).collect::<Result<Vec<_>>>()?;
        let bindings: Vec<_> =
            exact.iter().zip(launch.bindings).map(|(exact, (_, range))| (&**exact, 0..range.len())).collect();
        let mut moved = *launch;
        moved.bindings = &bindings;
        let pairs = || {
            launch
                .bindings
                .iter()
                .zip(&exact)
                .zip(launch.kernel.bindings)
                .filter(|(((_, range), _), _)| !range.is_empty())
        };
        // SAFETY: the copies stay within the bindings, and the new allocations outlive the wait.
        unsafe {
            for (((pooled, range), exact), _) in pairs() {
                self.queue.copy(
                    *pooled,
                    &**exact,
                    &[Region { from: range.start, to: 0, len: range.len() }],
                )?;
            }
            self.queue.launch(&moved)?;
            for (((pooled, range), exact), _) in pairs().filter(|(_, access)| **access == Access::Write) {
                self.queue.copy(
                    &**exact,
                    *pooled,
                    &[Region { from: 0, to: range.start, len: range.len() }],
                )?;
            }
        }
        self.queue.record()?.wait()
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        self.queue.record()
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        self.queue.wait(event)
    }
}
