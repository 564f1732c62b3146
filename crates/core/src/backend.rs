//! The traits that a device implements.
//!
//! A backend allocates, copies, launches kernels, and records and waits on events. It knows no operator.
//! [`Stream`](crate::Stream) validates and orders all work before a backend sees it, so a backend reports
//! only what a caller cannot foresee, such as a lost device.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::time::Duration;

use crate::video::VideoEngines;
use crate::{Access, Error, Kernel, Result};

/// The alignment of every allocation, and of the start of every kernel binding.
pub const ALIGNMENT: usize = 256;

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// Ordinary host memory.
    Pageable,
    /// Host memory that the device copies from and to without staging.
    Pinned,
    /// Memory on the GPU.
    Device,
}

impl MemoryKind {
    /// All three kinds.
    pub const ALL: [Self; 3] = [Self::Pageable, Self::Pinned, Self::Device];

    /// Whether the host can read and write this memory.
    pub fn is_host(self) -> bool {
        self != Self::Device
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pageable => "pageable",
            Self::Pinned => "pinned",
            Self::Device => "device",
        })
    }
}

/// The family that a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// The NVIDIA GPU with this ordinal.
    Cuda(usize),
    /// A GPU through Vulkan, Metal or DirectX 12.
    Wgpu,
    /// A device from another crate that runs kernels.
    Custom,
}

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's family.
    pub kind: DeviceKind,
    /// The name that selects it, such as `cuda:0`.
    pub id: String,
    /// A description for people, such as the model and its memory.
    pub description: String,
}

impl DeviceInfo {
    /// Describes a device.
    pub fn new(kind: DeviceKind, id: impl Into<String>, description: impl Into<String>) -> Self {
        Self { kind, id: id.into(), description: description.into() }
    }

    /// Whether the device has memory of its own and runs kernels.
    pub fn is_gpu(&self) -> bool {
        self.kind != DeviceKind::Cpu
    }
}

/// One device.
pub trait Backend: Any + Send + Sync {
    /// What the device is.
    fn info(&self) -> &DeviceInfo;

    /// Allocates `bytes` (never 0), or gives `None` when there is no room.
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>>;

    /// Allocates pinned memory that no other library will get, so a forked child need not be able to read it.
    fn allocate_staging(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.allocate(MemoryKind::Pinned, bytes)
    }

    /// Opens a queue whose work may overlap that of other queues.
    fn queue(&self) -> Result<Box<dyn Queue>>;

    /// Gives an event that passes once all work that other libraries have submitted to the device so far has
    /// finished.
    fn fence(&self) -> Result<Box<dyn Event>>;

    /// Whether [`fence`](Self::fence) sleeps until that work has finished, which leaves the device idle for a moment.
    fn fence_waits(&self) -> bool {
        false
    }

    /// Wraps another library's memory on this device, as the source of a copy. Dropping the result does not
    /// free the memory.
    ///
    /// # Safety
    ///
    /// The memory at `address` stays valid while the allocation is used.
    #[allow(unsafe_code)]
    unsafe fn foreign(&self, _address: u64) -> Result<Box<dyn Allocation>> {
        Err(Error::Device(format!("{} cannot read other libraries' memory", self.info().id)))
    }

    /// Marks the calling thread as a background thread. From now on, driver calls that any library makes on
    /// it must not disturb the user's own thread, for example by breaking a CUDA graph capture.
    fn adopt_thread(&self) {}

    /// The bytes of device memory that all processes together use, if the driver reports that.
    fn memory_taken(&self) -> Option<usize> {
        None
    }

    /// The device's engines for decoding video, if it has any.
    #[doc(hidden)]
    fn video_engines(&self) -> Option<&dyn VideoEngines> {
        None
    }

    /// The most bytes that one kernel binding may cover. Descriptors hold 32-bit offsets.
    fn max_binding(&self) -> usize {
        1 << 31
    }

    /// The most loop iterations that one thread of a kernel may make in all.
    fn max_steps(&self) -> usize {
        usize::MAX
    }
}

/// A block of memory, freed on drop. It is dropped only after all queued work that uses it has finished.
///
/// # Safety
///
/// For host memory, `host_ptr` must always give the same pointer. The pointer is aligned to [`ALIGNMENT`],
/// and points to as many initialised bytes as were asked for. The backend touches those bytes only in queued
/// copies.
#[allow(unsafe_code)]
pub unsafe trait Allocation: Any + Send + Sync {
    /// The memory, for the host to use as `access` says; `None` for device memory.
    fn host_ptr(&self, access: Access) -> Option<NonNull<u8>>;

    /// The raw address of device memory, to hand to other libraries, if the backend has addresses.
    fn device_address(&self) -> Option<u64> {
        None
    }

    /// Called when a pool hands the block to a new owner. A backend for tests overwrites the block here, to
    /// expose reads of stale data.
    fn on_reuse(&self) {}
}

/// One contiguous run of a copy, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The offset in the source.
    pub from: usize,
    /// The offset in the destination.
    pub to: usize,
    /// The length of the run.
    pub len: usize,
}

/// A validated kernel launch.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// The kernel.
    pub kernel: &'static Kernel,
    /// The number of thread blocks; never 0.
    pub tiles: u32,
    /// The parameter block, a whole number of words.
    pub params: &'a [u8],
    /// For each of the kernel's bindings, a device allocation and a byte range in it.
    pub bindings: &'a [(&'a dyn Allocation, Range<usize>)],
}

/// How long the device took for one launch or copy.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The tag that [`Queue::time_as`] had set when the work was queued.
    pub tag: usize,
    /// The kernel's name, or "copy".
    pub what: &'static str,
    /// The time from its start to its end. Other queues' work may have shared the device meanwhile.
    pub took: Duration,
}

/// Work that runs in the order given, asynchronously to the host.
#[allow(unsafe_code)]
pub trait Queue: Any + Send {
    /// Queues a copy between two different allocations, of any kinds, at any offsets.
    ///
    /// # Safety
    ///
    /// Both allocations come from this backend and contain the regions. They stay alive until the copy has
    /// finished. Any other write to `from`, and any other access to `to`, is ordered before or after the
    /// copy.
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()>;

    /// Queues a kernel.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy), for every binding.
    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()>;

    /// Gives an event that passes once everything queued so far has finished.
    fn record(&mut self) -> Result<Box<dyn Event>>;

    /// Makes later work on this queue wait for an event of this backend. The host does not wait.
    fn wait(&mut self, event: &dyn Event) -> Result<()>;

    /// Times the work that is queued from now on, where the device can, and labels the timings with the tag.
    /// `None` stops timing.
    #[doc(hidden)]
    fn time_as(&mut self, _tag: Option<usize>) {}

    /// Sleeps until the measured work has finished, and gives its times.
    #[doc(hidden)]
    fn take_timings(&mut self) -> Result<Vec<Timing>> {
        Ok(Vec::new())
    }

    /// The queue's native handle, such as a `CUstream`, to hand to other libraries.
    fn handle(&self) -> Option<u64> {
        None
    }
}

/// A point in a queue's work. The event has "passed" once all work before that point has finished. Dropping
/// an event must not call the driver.
pub trait Event: Any + Send + Sync {
    /// Whether the work before the event has finished.
    fn has_passed(&self) -> Result<bool>;

    /// Sleeps, without spinning, until the work before the event has finished.
    fn wait(&self) -> Result<()>;
}
