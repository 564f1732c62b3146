//! A device, and the turning of its failures into errors.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use forebay_core::{Error, Result, catch_panic};
use wgpu::{ErrorFilter, PollError, SubmissionIndex};

use crate::programs::Programs;

pub(crate) struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) limits: wgpu::Limits,
    pub(crate) is_software: bool,
    pub(crate) programs: Programs,
    /// Why the device was lost, once it is.
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            limits: device.limits(),
            is_software: device.adapter_info().device_type == wgpu::DeviceType::Cpu,
            device,
            queue,
            programs: Programs::default(),
            lost: Arc::default(),
        }
    }

    /// As `new`, for a device that Forebay opened itself, and whose error handlers it may therefore set.
    pub(crate) fn owning(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let gpu = Self::new(device, queue);
        let (on_loss, on_error) = (gpu.lost.clone(), gpu.lost.clone());
        gpu.device.set_device_lost_callback(move |_, why| drop(on_loss.set(why)));
        // The default handler panics.
        gpu.device.on_uncaptured_error(Arc::new(move |error| drop(on_error.set(error.to_string()))));
        gpu
    }

    pub(crate) fn max_binding(&self) -> usize {
        self.limits.max_storage_buffer_binding_size.min(self.limits.max_buffer_size).min(1 << 31) as usize
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Records that the device is lost, and gives the error that says so.
    pub(crate) fn mark_lost(&self, why: impl ToString) -> Error {
        let why = self.lost.get_or_init(|| why.to_string());
        Error::Device(format!("the wgpu device was lost ({why}); make a new loader"))
    }

    /// Runs wgpu calls and catches their errors. Gives `None` if the calls ran out of memory.
    pub(crate) fn unless_out_of_memory<T>(&self, doing: &str, work: impl FnOnce() -> T) -> Result<Option<T>> {
        if let Some(why) = self.lost.get() {
            return Err(self.mark_lost(why));
        }
        // Error scopes belong to the thread, so they catch no other thread's errors.
        let [internal, invalid, no_room] =
            [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory]
                .map(|filter| self.device.push_error_scope(filter));
        let outcome = catch_panic(|| Ok(work()));
        let [no_room, invalid, internal] =
            [no_room, invalid, internal].map(|scope| pollster::block_on(scope.pop()));
        match (no_room, internal.or(invalid)) {
            (Some(_), _) => Ok(None),
            (_, Some(error)) => Err(self.failure(doing, error)),
            _ => outcome.map(Some).map_err(|panic| self.failure(doing, panic)),
        }
    }

    /// As [`unless_out_of_memory`](Self::unless_out_of_memory), for calls that need so little memory that
    /// running out is a device error.
    pub(crate) fn checked<T>(&self, doing: &str, work: impl FnOnce() -> T) -> Result<T> {
        self.unless_out_of_memory(doing, work)?.ok_or_else(|| {
            Error::Device(format!("wgpu ran out of memory to {doing}; lower batch_size or prefetch"))
        })
    }

    /// The error for a call that failed. When the device is lost, wgpu only reports invalid objects, so an
    /// empty submission checks whether that is the real cause.
    pub(crate) fn failure(&self, doing: &str, why: impl std::fmt::Display) -> Error {
        let probe = catch_panic(|| self.submit(None).and_then(|index| self.has_finished(&index, false)));
        probe.err().unwrap_or_else(|| Error::Device(format!("wgpu failed to {doing}: {why}")))
    }

    pub(crate) fn submit(&self, commands: Option<wgpu::CommandBuffer>) -> Result<SubmissionIndex> {
        self.queue.submit(commands).ok_or_else(|| self.mark_lost("it takes no more work"))
    }

    /// Whether a submission has finished; with `wait`, sleeps until it has. It also runs callbacks.
    pub(crate) fn has_finished(&self, index: &SubmissionIndex, wait: bool) -> Result<bool> {
        let timeout = (!wait).then_some(Duration::ZERO);
        let poll = wgpu::PollType::Wait { submission_index: Some(index.clone()), timeout };
        // wgpu panics when the driver reports a lost device here.
        match catch_panic(|| Ok(self.device.poll(poll))) {
            Ok(Ok(_)) => Ok(true),
            Ok(Err(PollError::Timeout)) if !wait => Ok(false),
            Ok(Err(PollError::WrongSubmissionIndex(..))) => Err(self.mark_lost("it takes no more work")),
            Ok(Err(error)) => Err(self.mark_lost(error)),
            Err(panic) => Err(self.mark_lost(panic)),
        }
    }

    /// A new buffer, or `None` when there is no room.
    pub(crate) fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> Result<Option<wgpu::Buffer>> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let options =
            wgpu::BufferDescriptor { label: Some("forebay"), size: bytes as u64, usage, mapped_at_creation };
        self.unless_out_of_memory("allocate memory", || self.device.create_buffer(&options))
    }

    /// A new buffer for the backend's own use.
    pub(crate) fn own_buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        self.buffer(bytes, usage)?.ok_or_else(|| {
            Error::Device(format!("wgpu has no room to stage {bytes} bytes; lower batch_size or prefetch"))
        })
    }
}
