//! A device's primary context, and what lives as long as it does.

use std::collections::HashMap;
use std::ffi::{CString, c_uint};
use std::marker::PhantomData;
use std::sync::OnceLock;

use forebay_core::sync::Mutex;
use forebay_core::{Error, Kernel, Result};

use crate::driver::{self, Check};
use crate::sys;

/// A driver handle. The driver lets any thread use one.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the driver API is thread-safe, and handles are never dereferenced here.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

/// The modules and kernels that have been loaded.
#[derive(Default)]
struct LoadedCode {
    /// Keyed by the address of the PTX text.
    modules: HashMap<usize, Handle<sys::CUmodule>>,
    /// Keyed by the address of the [`Kernel`].
    functions: HashMap<usize, Handle<sys::CUfunction>>,
}

pub(crate) struct Context {
    device: sys::CUdevice,
    raw: OnceLock<Handle<sys::CUcontext>>,
    /// Events go here instead of being destroyed, so that dropping one never calls the driver.
    pub(crate) spare_events: Mutex<Vec<Handle<sys::CUevent>>>,
    code: Mutex<LoadedCode>,
}

impl Context {
    pub(crate) fn open(ordinal: usize) -> Result<Self> {
        let (raw, spare_events, code) = Default::default();
        Ok(Self { device: driver::device(ordinal)?, raw, spare_events, code })
    }

    /// The primary context, retained on first use. Not sooner, because a context costs GPU memory, and a
    /// loader may still move to another GPU.
    pub(crate) fn raw(&self) -> Result<sys::CUcontext> {
        if let Some(raw) = self.raw.get() {
            return Ok(raw.0);
        }
        let mut raw = Handle(std::ptr::null_mut());
        // SAFETY: `device` came from the driver. Threads that race get the same context.
        unsafe { sys::cuDevicePrimaryCtxRetain(&mut raw.0, self.device) }.check("open the device")?;
        Ok(self.raw.get_or_init(|| raw).0)
    }

    /// Makes the context current until the guard is dropped. Every driver call is made under one.
    ///
    /// The thread may be the user's, whose current device must not change. The guard also relaxes
    /// the thread's capture mode: otherwise an allocation or a wait here would break a CUDA graph
    /// capture that the user has open on any thread.
    pub(crate) fn enter(&self) -> Result<Current> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.raw()?) }.check("use the device")?;
        Ok(Current { previous_mode: relax_capture_mode(), _same_thread: PhantomData })
    }

    /// The entry point of `kernel`, loaded on first use.
    pub(crate) fn function(&self, _: &Current, kernel: &'static Kernel) -> Result<sys::CUfunction> {
        let code = &mut *self.code.lock();
        let key = std::ptr::from_ref(kernel).addr();
        if let Some(function) = code.functions.get(&key) {
            return Ok(function.0);
        }
        let unusable = || Error::Device(format!("the kernel {} has no usable PTX", kernel.name));
        let ptx = kernel.ptx().ok_or_else(unusable)?;
        let doing = format!("load the kernel {}", kernel.name);
        let module = match code.modules.get(&ptx.as_ptr().addr()) {
            Some(module) => *module,
            None => {
                let text = CString::new(ptx).map_err(|_| unusable())?;
                let mut module = Handle(std::ptr::null_mut());
                // SAFETY: the text ends in a NUL, and the context is current.
                unsafe { sys::cuModuleLoadData(&mut module.0, text.as_ptr().cast()) }.check(&doing)?;
                code.modules.insert(ptx.as_ptr().addr(), module);
                module
            }
        };
        let name = CString::new(kernel.name).map_err(|_| unusable())?;
        let mut function = std::ptr::null_mut();
        // SAFETY: modules are never unloaded.
        unsafe { sys::cuModuleGetFunction(&mut function, module.0, name.as_ptr()) }.check(&doing)?;
        code.functions.insert(key, Handle(function));
        Ok(function)
    }
}

/// Keeps this thread's driver calls from breaking a graph capture, and gives the thread's previous capture
/// mode.
pub(crate) fn relax_capture_mode() -> c_uint {
    let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: `mode` is valid to read and write. The call fails only for an invalid mode.
    unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    mode
}

/// Proof that a context is current on this thread.
pub(crate) struct Current {
    previous_mode: c_uint,
    _same_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this undoes `enter`, on the same thread.
        unsafe {
            sys::cuThreadExchangeStreamCaptureMode(&mut self.previous_mode);
            sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut());
        }
    }
}
