//! A simulated GPU on a host thread, which runs the kernels' Rust twins and reports every misuse.
//!
//! Its streams are really asynchronous: commands run late, and in a seeded, arbitrary order among streams. A
//! race is reported even if it does no harm in this run, because each access is checked against the
//! happens-before order when it is queued. Memory is poisoned whenever it changes owner.
#![allow(unsafe_code)]

mod clock;
mod device;
mod memory;
mod queue;

use std::sync::Arc;

use forebay::extend::backend::{Allocation, Backend, Event, Queue};
use forebay::{DeviceInfo, DeviceKind, MemoryKind, Result};

use self::device::Device;
use self::memory::CheckedAllocation;
use self::queue::{CheckedEvent, CheckedQueue};

/// A kind of wait that the backend only pretends to make, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omit {
    /// A stream does not wait for another's event.
    StreamWait,
    /// The host does not wait for an event.
    HostWait,
    /// An event claims to have passed when asked.
    Query,
    /// The device-wide fence covers nothing.
    Fence,
}

/// How a [`Checker`] behaves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Decides the order in which the streams' commands run.
    pub seed: u64,
    /// The most bytes in a binding. A small limit forces batches into chunks.
    pub max_binding: Option<usize>,
    /// The capacity of device memory, in bytes.
    pub device_memory: Option<usize>,
    /// Whether the device says that its fences stall it, as an old CUDA driver does.
    pub fence_waits: bool,
    /// A wait to leave out.
    pub omit: Option<Omit>,
}

/// What a [`Checker`] has seen.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Unordered accesses, early reuse, reads of poison, and twins that panicked.
    pub violations: Vec<String>,
    /// The source's memory kind, the target's memory kind and the size of each copy.
    pub copies: Vec<(MemoryKind, MemoryKind, usize)>,
    /// The kernel of each launch.
    pub launches: Vec<&'static str>,
    /// The kind of each allocation ever made.
    pub allocations: Vec<MemoryKind>,
    /// The number of allocations not yet freed.
    pub live_allocations: usize,
    /// The bytes of device memory not yet freed.
    pub live_device_bytes: usize,
    /// The number of streams ever opened.
    pub streams: usize,
    /// How often the host waited for an event.
    pub host_waits: usize,
    /// The name of the thread that recorded each device-wide fence.
    pub fences: Vec<Option<String>>,
}

/// The race-checking backend.
pub struct Checker {
    info: DeviceInfo,
    device: Arc<Device>,
}

impl Checker {
    /// Starts a device.
    pub fn new(settings: Settings) -> Arc<Self> {
        let info = DeviceInfo::new(DeviceKind::Custom, "checker", "runs the kernels' twins");
        Arc::new(Self { info, device: Device::start(settings) })
    }

    /// What has been seen so far.
    pub fn report(&self) -> Report {
        self.device.lock().report.clone()
    }

    /// Keeps kernels from starting while `held` is true. Copies still run.
    pub fn hold_kernels(&self, held: bool) {
        self.device.lock().kernels_held = held;
        self.device.changed.notify_all();
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.device.lock().stopping = true;
        self.device.changed.notify_all();
    }
}

impl Backend for Checker {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(CheckedAllocation::new(&self.device, kind, bytes).map(|allocation| Box::new(allocation) as _))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CheckedQueue::new(&self.device)))
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        self.device.lock().report.fences.push(std::thread::current().name().map(str::to_owned));
        Ok(Box::new(CheckedEvent::after_everything(&self.device)))
    }

    fn fence_waits(&self) -> bool {
        self.device.settings.fence_waits
    }

    fn max_binding(&self) -> usize {
        self.device.settings.max_binding.unwrap_or(1 << 31)
    }
}
