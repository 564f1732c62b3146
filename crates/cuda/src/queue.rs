//! Streams.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use forebay_core::backend::{Allocation, Event, Launch, Queue, Region, Timing};
use forebay_core::{Access, Error, Result};

use crate::context::{Context, Handle};
use crate::driver::Check;
use crate::event::CudaEvent;
use crate::sys;
use crate::timer::Timer;

pub(crate) struct CudaQueue {
    raw: Handle<sys::CUstream>,
    context: Arc<Context>,
    timer: Timer,
}

impl CudaQueue {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let _current = context.enter()?;
        let mut raw = std::ptr::null_mut();
        // Non-blocking, because a blocking stream cannot overlap with the default stream, where training
        // runs.
        // SAFETY: the context is current.
        unsafe { sys::cuStreamCreate(&mut raw, sys::CU_STREAM_NON_BLOCKING) }.check("create a stream")?;
        Ok(Self { raw: Handle(raw), context: context.clone(), timer: Timer::default() })
    }
}

/// An allocation's address in the unified address space. The driver can tell the kind of memory from the
/// address.
fn address(allocation: &dyn Allocation, access: Access) -> Result<u64> {
    let on_host = || Some(allocation.host_ptr(access)?.as_ptr().expose_provenance() as u64);
    let address = allocation.device_address().or_else(on_host);
    address.ok_or_else(|| Error::Internal("CUDA was given another backend's memory".into()))
}

impl Queue for CudaQueue {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        let current = self.context.enter()?;
        let on_host = from.device_address().is_none() && to.device_address().is_none();
        let (from, to) = (address(from, Access::Read)?, address(to, Access::Write)?);
        if on_host {
            // The driver may run a copy between host buffers at once, ahead of queued work, so wait for that
            // work first.
            self.record()?.wait()?;
        }
        let stream = self.raw.0;
        let copy = |region: &Region| {
            // SAFETY: the caller vouches for the regions and for the order of accesses.
            unsafe {
                sys::cuMemcpyAsync(to + region.to as u64, from + region.from as u64, region.len, stream)
            }
            .check("queue a copy")
        };
        self.timer.around(&current, stream, "copy", || regions.iter().try_for_each(copy))
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let current = self.context.enter()?;
        let function = self.context.function(&current, launch.kernel)?;
        let bound = launch.bindings.iter().zip(launch.kernel.bindings);
        let addresses = bound
            .map(|((allocation, range), access)| Ok(address(*allocation, *access)? + range.start as u64));
        let addresses = addresses.collect::<Result<Vec<u64>>>()?;
        let mut arguments: Vec<*mut c_void> =
            addresses.iter().map(|at| std::ptr::from_ref(at).cast_mut().cast()).collect();
        arguments.push(launch.params.as_ptr().cast_mut().cast());
        let (tiles, threads, stream) = (launch.tiles, launch.kernel.threads, self.raw.0);
        let (arguments, extra) = (arguments.as_mut_ptr(), std::ptr::null_mut());
        self.timer.around(&current, stream, launch.kernel.name, || {
            // SAFETY: the arguments follow the convention of `Kernel`, and the driver copies them now.
            unsafe { sys::cuLaunchKernel(function, tiles, 1, 1, threads, 1, 1, 0, stream, arguments, extra) }
                .check("launch a kernel")
        })
    }

    fn time_as(&mut self, tag: Option<usize>) {
        self.timer.tag = tag;
    }

    fn take_timings(&mut self) -> Result<Vec<Timing>> {
        self.timer.take(&self.context.enter()?)
    }

    fn handle(&self) -> Option<u64> {
        Some(self.raw.0.expose_provenance() as u64)
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        let current = self.context.enter()?;
        let event = CudaEvent::new(&self.context, &current)?;
        // SAFETY: both handles are alive.
        unsafe { sys::cuEventRecord(event.raw.0, self.raw.0) }.check("record an event")?;
        Ok(Box::new(event))
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        let Some(event) = (event as &dyn Any).downcast_ref::<CudaEvent>() else { return event.wait() };
        let _current = self.context.enter()?;
        // SAFETY: both handles are alive. Recording the event again later does not affect this wait.
        unsafe { sys::cuStreamWaitEvent(self.raw.0, event.raw.0, 0) }.check("order two streams")
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if let Ok(current) = self.context.enter() {
            self.timer.close(&current);
            // SAFETY: the stream is not used again. The driver lets its queued work finish.
            unsafe { sys::cuStreamDestroy_v2(self.raw.0) };
        }
    }
}
