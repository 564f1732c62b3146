//! The part of the CUDA driver API that Forebay calls, under NVIDIA's names.
//!
//! cudarc declares these functions too, but its loader prefers `libcuda.so`, which may be the toolkit's stub.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

/// The library's file names, in order of preference. Drivers install `libcuda.so.1`, while `libcuda.so` may
/// be the toolkit's stub, which is only for linking.
const NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

// SAFETY: loading the driver's library runs only its own initialisers.
pub(crate) static LIBRARY: LazyLock<Option<Library>> =
    LazyLock::new(|| NAMES.iter().find_map(|name| unsafe { Library::new(*name) }.ok()));

pub(crate) type CUdevice = c_int;
pub(crate) type CUdeviceptr = u64;
pub(crate) type CUcontext = *mut c_void;
pub(crate) type CUevent = *mut c_void;
pub(crate) type CUfunction = *mut c_void;
pub(crate) type CUmodule = *mut c_void;
pub(crate) type CUstream = *mut c_void;

/// Not an enum, as later drivers add codes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct CUresult(pub(crate) c_uint);

pub(crate) const CUDA_SUCCESS: CUresult = CUresult(0);
pub(crate) const CUDA_ERROR_OUT_OF_MEMORY: CUresult = CUresult(2);
pub(crate) const CUDA_ERROR_STUB_LIBRARY: CUresult = CUresult(34);
pub(crate) const CUDA_ERROR_NO_DEVICE: CUresult = CUresult(100);
pub(crate) const CUDA_ERROR_NOT_FOUND: CUresult = CUresult(500);
pub(crate) const CUDA_ERROR_NOT_READY: CUresult = CUresult(600);

pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_uint = 75;
pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_uint = 76;
pub(crate) const CU_EVENT_BLOCKING_SYNC: c_uint = 1;
pub(crate) const CU_EVENT_DISABLE_TIMING: c_uint = 2;
pub(crate) const CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;
pub(crate) const CU_MEMHOSTREGISTER_PORTABLE: c_uint = 1;
pub(crate) const CU_STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;
pub(crate) const CU_STREAM_NON_BLOCKING: c_uint = 1;

/// One side of a [`CUDA_MEMCPY2D`], in device memory.
#[repr(C)]
pub(crate) struct Rows {
    corner: [usize; 2],
    memory_type: c_uint,
    host: usize,
    device: CUdeviceptr,
    array: usize,
    pitch: usize,
}

impl Rows {
    pub(crate) fn on_device(device: CUdeviceptr, pitch: usize) -> Self {
        const CU_MEMORYTYPE_DEVICE: c_uint = 2;
        Self { corner: [0; 2], memory_type: CU_MEMORYTYPE_DEVICE, host: 0, device, array: 0, pitch }
    }
}

#[allow(non_camel_case_types)]
#[repr(C)]
pub(crate) struct CUDA_MEMCPY2D {
    pub(crate) from: Rows,
    pub(crate) to: Rows,
    pub(crate) row_bytes: usize,
    pub(crate) rows: usize,
}

/// Whether the driver has a function.
pub(crate) fn has(name: &str) -> bool {
    // SAFETY: the symbol is not used.
    LIBRARY.as_ref().is_some_and(|library| unsafe { library.get::<*const c_void>(name) }.is_ok())
}

/// Each function is looked up at its first call. One that the driver lacks gives `CUDA_ERROR_NOT_FOUND`.
macro_rules! functions {
    ($library:ident; $($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub(crate) unsafe fn $name($($argument: $type),*) -> CUresult {
            type Function = unsafe extern "C" fn($($type),*) -> CUresult;
            static FUNCTION: LazyLock<Option<Function>> = LazyLock::new(|| {
                // SAFETY: the type is the documented one, and the library is never unloaded.
                unsafe { $library.as_ref()?.get::<Function>(stringify!($name)) }.ok().map(|symbol| *symbol)
            });
            // SAFETY: the caller keeps the function's contract.
            FUNCTION.map_or(CUDA_ERROR_NOT_FOUND, |function| unsafe { function($($argument),*) })
        }
    )*};
}

pub(crate) use functions;

functions! {
    LIBRARY;
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxRecordEvent(context: CUcontext, event: CUevent);
    cuCtxSynchronize();
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: CUdevice);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDriverGetVersion(version: *mut c_int);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuEventQuery(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);
    cuGetErrorName(error: CUresult, text: *mut *const c_char);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);
    cuInit(flags: c_uint);
    cuLaunchKernel(
        function: CUfunction,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFreeHost(start: *mut c_void);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostRegister_v2(start: *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostUnregister(start: *mut c_void);
    cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: CUstream);
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
}
