//! Finding and choosing a device.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use forebay_core::backend::Backend;
use forebay_core::{DeviceInfo, Error, HostBackend, Result};

/// Where a loader or a pipeline runs. It parses from `auto`, `cpu`, `cuda` and `cuda:N`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Device {
    /// As `Cuda(None)` where there is a usable NVIDIA GPU, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU with this ordinal. Without one, that of the variable `LOCAL_RANK`, else 0.
    Cuda(Option<usize>),
    /// A backend from another crate.
    Custom(Arc<dyn Backend>),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(None)),
            (_, Some(Ok(ordinal))) => Ok(Self::Cuda(Some(ordinal))),
            _ => Err(Error::Argument(forebay_core::unknown_name(
                "device",
                name,
                ["auto", "cpu", "cuda", "cuda:N"],
            ))),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(None) => f.write_str("cuda"),
            Self::Cuda(Some(ordinal)) => write!(f, "cuda:{ordinal}"),
            Self::Custom(backend) => f.write_str(&backend.info().id),
        }
    }
}

impl Device {
    /// Opens the device.
    pub fn open(&self) -> Result<Arc<dyn Backend>> {
        match self {
            Self::Custom(backend) => Ok(backend.clone()),
            Self::Auto => {
                let found = devices();
                found.warning.inspect(|warning| tracing::warn!("{warning}"));
                // A usable GPU that then fails to open is an error, not a reason to take the CPU.
                if found.usable[0].is_gpu() { Self::Cuda(None) } else { Self::Cpu }.open()
            }
            Self::Cpu => Ok(Arc::new(HostBackend::default())),
            Self::Cuda(ordinal) => {
                let open = || {
                    cuda::open(
                        ordinal.map_or_else(|| Ok::<_, Error>(local_ordinal(cuda::list()?.len())), Ok)?,
                    )
                };
                open().map_err(|why| {
                    Error::Device(format!("cannot use {self:?}: {why}. The device \"cpu\" needs no GPU"))
                })
            }
        }
    }
}

/// The GPU of this rank. A launcher that shows each rank only its own GPU makes that GPU 0.
fn local_ordinal(gpus: usize) -> usize {
    let rank = std::env::var("LOCAL_RANK").ok().and_then(|rank| rank.parse().ok());
    rank.filter(|_| gpus > 1).unwrap_or(0)
}

/// What [`devices`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceList {
    /// The usable devices, the CPU last.
    pub usable: Vec<DeviceInfo>,
    /// The name of each device or backend that cannot be used, and why.
    pub unusable: Vec<(String, String)>,
    /// What to tell a user of [`Device::Auto`] when there is a GPU, but none that can be used.
    pub warning: Option<String>,
}

/// Lists the devices, without opening any.
pub fn devices() -> DeviceList {
    let mut list = DeviceList::default();
    match cuda::list() {
        Ok(gpus) => gpus.into_iter().enumerate().for_each(|(ordinal, gpu)| match gpu {
            Ok(info) => list.usable.push(info),
            Err(why) => list.unusable.push((format!("cuda:{ordinal}"), why.to_string())),
        }),
        Err(why) => list.unusable.push(("cuda".into(), why.to_string())),
    }
    let passed_over = list.unusable.first().filter(|_| list.usable.is_empty() && cuda::is_present());
    list.warning =
        passed_over.map(|(id, why)| format!("running on the CPU, because {id} cannot be used: {why}"));
    list.usable.push(HostBackend::default().info().clone());
    list
}

#[cfg(feature = "cuda")]
mod cuda {
    pub(super) use forebay_cuda::is_present;

    use super::{Arc, Backend, DeviceInfo, Result};

    pub(super) fn list() -> Result<Vec<Result<DeviceInfo>>> {
        Ok((0..forebay_cuda::device_count()?).map(forebay_cuda::describe).collect())
    }

    pub(super) fn open(ordinal: usize) -> Result<Arc<dyn Backend>> {
        Ok(forebay_cuda::CudaBackend::shared(ordinal)?)
    }
}

#[cfg(not(feature = "cuda"))]
mod cuda {
    use super::{Arc, Backend, DeviceInfo, Error, Result};

    pub(super) fn is_present() -> bool {
        false
    }

    fn absent<T>() -> Result<T> {
        Err(Error::Device("Forebay was built without its feature \"cuda\"".into()))
    }

    pub(super) fn list() -> Result<Vec<Result<DeviceInfo>>> {
        absent()
    }

    pub(super) fn open(_: usize) -> Result<Arc<dyn Backend>> {
        absent()
    }
}
