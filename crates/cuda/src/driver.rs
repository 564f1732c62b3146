//! Loading the driver, listing its devices, and turning its codes into errors.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use forebay_core::{DeviceInfo, DeviceKind, Error, Result};

use crate::sys::{self, CUresult};

/// The oldest driver that can load the embedded PTX, in the format of `cuDriverGetVersion`.
const MIN_DRIVER: i32 = 12_000;
/// The compute capability that the PTX is built for.
const MIN_CAPABILITY: i32 = 7;

const NO_DRIVER: &str = "no NVIDIA driver is installed (its libcuda library was not found)";

/// Turns a driver call's failure into an error that says what the call was for.
pub(crate) trait Check {
    fn check(self, doing: &str) -> Result<()>;
}

impl Check for CUresult {
    fn check(self, doing: &str) -> Result<()> {
        if self == sys::CUDA_SUCCESS {
            return Ok(());
        }
        let ask = |function: unsafe fn(CUresult, *mut *const c_char) -> CUresult| {
            let mut text = std::ptr::null();
            // SAFETY: both functions leave a null pointer, or one to a static string.
            unsafe {
                function(self, &mut text);
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
            }
        };
        let text = ask(sys::cuGetErrorString).unwrap_or("unknown error".into());
        let name = ask(sys::cuGetErrorName).unwrap_or(format!("code {}", self.0).into());
        Err(Error::Device(format!("CUDA failed to {doing}: {text} ({name})")))
    }
}

/// Whether the driver has `cuCtxRecordEvent`, as from CUDA 12.5. To test the path without it, set `FOREBAY_OLD_DRIVER`.
pub(crate) fn has_context_events() -> bool {
    static HAS: LazyLock<bool> =
        LazyLock::new(|| sys::has("cuCtxRecordEvent") && std::env::var_os("FOREBAY_OLD_DRIVER").is_none());
    *HAS
}

/// Why the driver did not start.
struct StartFailure {
    message: String,
    /// `true` if this process has no GPU at all, and `false` if it has one that cannot be used.
    is_absent: bool,
}

/// The id of the process that tried to start the driver, and the result.
static STARTED: LazyLock<(u32, Result<(), StartFailure>)> = LazyLock::new(|| (std::process::id(), load()));

fn start() -> Result<()> {
    let (process, outcome) = &*STARTED;
    outcome.as_ref().map_err(|failure| Error::Device(failure.message.clone()))?;
    if *process != std::process::id() {
        let message = "CUDA was started before this process was forked, and cannot be used in it; \
                       start workers with the \"spawn\" method";
        return Err(Error::Device(message.into()));
    }
    Ok(())
}

fn load() -> Result<(), StartFailure> {
    let mut version = 0;
    // SAFETY: this may be called before cuInit.
    let asked = unsafe { sys::cuDriverGetVersion(&mut version) };
    if sys::LIBRARY.is_none() || asked == sys::CUDA_ERROR_STUB_LIBRARY {
        return Err(StartFailure { message: NO_DRIVER.into(), is_absent: true });
    }
    // SAFETY: it has no precondition.
    let started = unsafe { sys::cuInit(0) };
    let is_absent = started == sys::CUDA_ERROR_NO_DEVICE;
    let failure = |error: Error| StartFailure { message: error.to_string(), is_absent };
    asked.check("read the driver's version").map_err(failure)?;
    if version < MIN_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let message = format!("the NVIDIA driver supports CUDA {major}.{minor}, and 12.0 or later is needed");
        return Err(StartFailure { message, is_absent });
    }
    started.check("start").map_err(failure)
}

/// Whether this machine seems to have an NVIDIA GPU for this process, usable or not.
pub fn is_present() -> bool {
    match &STARTED.1 {
        Ok(()) => !matches!(device_count(), Ok(0)),
        Err(failure) => !failure.is_absent,
    }
}

/// The number of NVIDIA GPUs, or why CUDA cannot be used at all.
pub fn device_count() -> Result<usize> {
    start()?;
    let mut count = 0;
    // SAFETY: the driver has started.
    unsafe { sys::cuDeviceGetCount(&mut count) }.check("count its devices")?;
    Ok(count as usize)
}

pub(crate) fn device(ordinal: usize) -> Result<sys::CUdevice> {
    let count = device_count()?;
    if ordinal >= count {
        return Err(Error::Device(format!(
            "there is no cuda:{ordinal}; this process sees {count} NVIDIA GPU(s)"
        )));
    }
    let mut device = 0;
    // SAFETY: the driver has started.
    unsafe { sys::cuDeviceGet(&mut device, ordinal as i32) }.check("find the device")?;
    Ok(device)
}

/// Describes a GPU without opening a context on it, or says why it cannot be used.
pub fn describe(ordinal: usize) -> Result<DeviceInfo> {
    let device = device(ordinal)?;
    let mut name = [0u8; 256];
    // SAFETY: `device` came from the driver, which writes no more than the given length.
    unsafe { sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device) }
        .check("name the device")?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: `device` came from the driver.
        unsafe { sys::cuDeviceGetAttribute(&mut value, which, device) }
            .check("describe the device")
            .map(|()| value)
    };
    let major = attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    if major < MIN_CAPABILITY {
        return Err(Error::Device(format!(
            "{name} has compute capability {major}.{minor}, and 7.0 or later is needed"
        )));
    }
    let mut memory = 0;
    // SAFETY: as above.
    unsafe { sys::cuDeviceTotalMem_v2(&mut memory, device) }.check("describe the device")?;
    let description = format!("{name}, {} MiB, compute capability {major}.{minor}", memory >> 20);
    Ok(DeviceInfo::new(DeviceKind::Cuda(ordinal), format!("cuda:{ordinal}"), description))
}
