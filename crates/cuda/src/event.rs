//! Events.

use std::sync::{Arc, LazyLock};

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use forebay_core::Result;
use forebay_core::backend::Event;

use crate::context::{Context, Current, Handle};
use crate::driver::Check;

type RecordInContext = unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> CUresult;

/// `cuCtxRecordEvent`, which drivers have from CUDA 12.5.
static RECORD_IN_CONTEXT: LazyLock<Option<RecordInContext>> = LazyLock::new(|| {
    // SAFETY: a context exists, so the library is loaded, and the type is the documented one.
    unsafe { sys::culib().get::<RecordInContext>(b"cuCtxRecordEvent").ok().map(|symbol| *symbol) }
});

pub(crate) struct CudaEvent {
    pub(crate) raw: Handle<sys::CUevent>,
    context: Arc<Context>,
}

impl CudaEvent {
    /// An event for the caller to record. Until then it may stand for earlier work.
    pub(crate) fn new(context: &Arc<Context>, _: &Current) -> Result<Self> {
        let spare = context.spare_events.lock().pop();
        let mut raw = spare.unwrap_or(Handle(std::ptr::null_mut()));
        if spare.is_none() {
            // Blocking, so that a waiting thread sleeps instead of spinning.
            let flags =
                CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32 | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
            // SAFETY: the context is current.
            unsafe { sys::cuEventCreate(&mut raw.0, flags) }.check("create an event")?;
        }
        Ok(Self { raw, context: context.clone() })
    }

    /// An event that follows the work on every stream of the context.
    pub(crate) fn after_everything(context: &Arc<Context>) -> Result<Self> {
        let current = context.enter()?;
        let event = Self::new(context, &current)?;
        match *RECORD_IN_CONTEXT {
            // SAFETY: both handles are alive.
            Some(record) => unsafe { record(context.raw.0, event.raw.0) },
            // SAFETY: the context is current. Afterwards the event has passed, whatever it was.
            None => unsafe { sys::cuCtxSynchronize() },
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
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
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
