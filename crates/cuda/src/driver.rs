//! Loading the driver, listing its devices, and turning its codes into errors.

use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use forebay_core::{DeviceInfo, DeviceKind, Error, Result};

/// The oldest driver that takes the embedded PTX, as `cuDriverGetVersion` counts.
const MIN_DRIVER: i32 = 12_000;
/// The compute capability that the PTX is built for.
const MIN_CAPABILITY: i32 = 7;

const NO_DRIVER: &str = "no NVIDIA driver is installed (its libcuda library was not found)";

/// Adds what was being done to a driver call's failure.
pub(crate) trait Check<T> {
    fn check(self, doing: &str) -> Result<T>;
}

impl<T> Check<T> for Result<T, DriverError> {
    fn check(self, doing: &str) -> Result<T> {
        self.map_err(|error| {
            let text = error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
            Error::Device(format!("CUDA failed to {doing}: {text} ({:?})", error.0))
        })
    }
}

impl Check<()> for CUresult {
    fn check(self, doing: &str) -> Result<()> {
        self.result().check(doing)
    }
}

/// Loads and starts the driver. cudarc panics on a missing library or symbol, so every other use of
/// it comes after this has succeeded.
fn start() -> Result<()> {
    static STARTED: OnceLock<(u32, Result<(), String>)> = OnceLock::new();
    let (process, outcome) =
        STARTED.get_or_init(|| (std::process::id(), load().map_err(|error| error.to_string())));
    outcome.clone().map_err(Error::Device)?;
    if *process != std::process::id() {
        let message = "CUDA was started before this process was forked, and cannot be used in it; \
                       start workers with the \"spawn\" method";
        return Err(Error::Device(message.into()));
    }
    Ok(())
}

fn load() -> Result<()> {
    // SAFETY: loading the driver's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Device(NO_DRIVER.into()));
    }
    let mut version = 0;
    // SAFETY: every driver has this function, and it may be called before cuInit.
    unsafe { sys::cuDriverGetVersion(&mut version) }.check("read the driver's version")?;
    if version < MIN_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::Device(format!(
            "the NVIDIA driver supports CUDA {major}.{minor}, and 12.0 or later is needed"
        )));
    }
    result::init().check("start")
}

/// Whether this machine seems to have an NVIDIA GPU for this process, usable or not.
pub fn is_present() -> bool {
    let absent = [NO_DRIVER, "CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"];
    device_count()
        .map_or_else(|why| !absent.iter().any(|sign| why.to_string().contains(sign)), |count| count > 0)
}

/// The number of NVIDIA GPUs, or why CUDA cannot be used at all.
pub fn device_count() -> Result<usize> {
    start()?;
    Ok(result::device::get_count().check("count its devices")? as usize)
}

pub(crate) fn device(ordinal: usize) -> Result<sys::CUdevice> {
    let count = device_count()?;
    if ordinal >= count {
        return Err(Error::Device(format!(
            "there is no cuda:{ordinal}; this process sees {count} NVIDIA GPU(s)"
        )));
    }
    result::device::get(ordinal as i32).check("find the device")
}

/// Describes a GPU without opening a context on it, or says why it cannot be used.
pub fn describe(ordinal: usize) -> Result<DeviceInfo> {
    let device = device(ordinal)?;
    let name = result::device::get_name(device).check("name the device")?;
    // SAFETY: `device` came from the driver.
    let attribute =
        |which| unsafe { result::device::get_attribute(device, which) }.check("describe the device");
    let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    if major < MIN_CAPABILITY {
        return Err(Error::Device(format!(
            "{name} has compute capability {major}.{minor}, and 7.0 or later is needed"
        )));
    }
    // SAFETY: as above.
    let memory = unsafe { result::device::total_mem(device) }.check("describe the device")?;
    let description = format!("{name}, {} MiB, compute capability {major}.{minor}", memory >> 20);
    Ok(DeviceInfo::new(DeviceKind::Cuda(ordinal), format!("cuda:{ordinal}"), description))
}
