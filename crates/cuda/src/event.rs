//! Events.

use std::sync::Arc;

use forebay_core::Result;
use forebay_core::backend::Event;

use crate::context::{Context, Current, Handle};
use crate::driver::{self, Check};
use crate::sys;

pub(crate) struct CudaEvent {
    pub(crate) raw: Handle<sys::CUevent>,
    context: Arc<Context>,
}

impl CudaEvent {
    /// An event for the caller to record. It may be a reused one, which refers to earlier work until it is
    /// recorded again.
    pub(crate) fn new(context: &Arc<Context>, _: &Current) -> Result<Self> {
        let spare = context.spare_events.lock().pop();
        let mut raw = spare.unwrap_or(Handle(std::ptr::null_mut()));
        if spare.is_none() {
            // Blocking, so that a waiting thread sleeps instead of spinning.
            let flags = sys::CU_EVENT_BLOCKING_SYNC | sys::CU_EVENT_DISABLE_TIMING;
            // SAFETY: the context is current.
            unsafe { sys::cuEventCreate(&mut raw.0, flags) }.check("create an event")?;
        }
        Ok(Self { raw, context: context.clone() })
    }

    /// An event that passes once the work so far on every stream of the context has finished.
    pub(crate) fn after_everything(context: &Arc<Context>) -> Result<Self> {
        let current = context.enter()?;
        let event = Self::new(context, &current)?;
        if driver::has_context_events() {
            // SAFETY: both handles are alive.
            unsafe { sys::cuCtxRecordEvent(context.raw()?, event.raw.0) }
        } else {
            // SAFETY: the context is current. After this wait the event has passed, whatever work it last
            // referred to.
            unsafe { sys::cuCtxSynchronize() }
        }
        .check("fence the device (a batch cannot be fetched during CUDA graph capture)")?;
        Ok(event)
    }
}

impl Event for CudaEvent {
    fn has_passed(&self) -> Result<bool> {
        let _current = self.context.enter()?;
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.raw.0) } {
            sys::CUDA_ERROR_NOT_READY => Ok(false),
            outcome => outcome.check("finish queued work").map(|()| true),
        }
    }

    fn wait(&self) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the event is alive.
        unsafe { sys::cuEventSynchronize(self.raw.0) }.check("finish queued work")
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        self.context.spare_events.lock().push(self.raw);
    }
}
