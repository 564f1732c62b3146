//! Finding and choosing a device.

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
mod absent;
mod choice;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use forebay_core::backend::Backend;
use forebay_core::{DeviceInfo, Error, HostBackend, Result, unknown_name};

use self::choice::adapters_for_auto;
pub use self::choice::local_rank;

/// Where a loader or a pipeline runs. It parses from `auto`, `cpu`, `cuda`, `cuda:N`, `wgpu` and `wgpu:N`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Device {
    /// `Cuda(None)` if there is a usable NVIDIA GPU, else `Wgpu(None)` if there is another GPU, else the CPU.
    /// It never takes a GPU that `CUDA_VISIBLE_DEVICES` hides.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU with this ordinal. `None` takes the launcher's local rank, or 0 without a launcher.
    Cuda(Option<usize>),
    /// The wgpu adapter with this ordinal. `None` chooses as for CUDA, and takes a software adapter if there
    /// is no GPU.
    Wgpu(Option<usize>),
    /// A backend from another crate, or one that is already open.
    Custom(Arc<dyn Backend>),
}

/// One device of a [`Family`].
struct ListedDevice {
    info: Result<DeviceInfo>,
    is_software: bool,
    is_nvidia: bool,
}

/// The devices of one backend.
struct Family {
    name: &'static str,
    list: fn() -> Result<Vec<ListedDevice>>,
    open: fn(usize) -> Result<Arc<dyn Backend>>,
    /// Whether the machine has a GPU of this family, usable or not. If `auto` then skips the family, the user
    /// is warned.
    is_present: fn() -> bool,
}

#[cfg(feature = "cuda")]
use self::cuda::CUDA;
#[cfg(not(feature = "cuda"))]
const CUDA: Family = absent::family("cuda");
#[cfg(feature = "wgpu")]
use self::wgpu::WGPU;
#[cfg(not(feature = "wgpu"))]
const WGPU: Family = absent::family("wgpu");

impl Family {
    fn has_usable_gpu(&self) -> bool {
        (self.list)().is_ok_and(|found| found.iter().any(|each| each.info.is_ok() && !each.is_software))
    }

    /// Each usable device, and the name of each unusable device with the reason. If the whole backend is
    /// unusable, that is the only entry.
    fn survey(&self) -> Vec<Result<DeviceInfo, (String, String)>> {
        let named = |(ordinal, each): (usize, ListedDevice)| {
            each.info.map_err(|why| (format!("{}:{ordinal}", self.name), why.to_string()))
        };
        match (self.list)() {
            Ok(found) => found.into_iter().enumerate().map(named).collect(),
            Err(why) => vec![Err((self.name.into(), why.to_string()))],
        }
    }

    /// The warning for a machine that has a GPU of this family, but none that can be used.
    fn skip_warning(&self) -> Option<String> {
        let (id, why) = self.survey().into_iter().find_map(Result::err)?;
        ((self.is_present)() && !self.has_usable_gpu())
            .then(|| format!("{id} is passed over, because it cannot be used: {why}"))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (family, ordinal) =
            name.split_once(':').map_or((name, None), |(family, ordinal)| (family, Some(ordinal)));
        match (family, ordinal.map(str::parse).transpose()) {
            ("auto", Ok(None)) => Ok(Self::Auto),
            ("cpu", Ok(None)) => Ok(Self::Cpu),
            ("cuda", Ok(ordinal)) => Ok(Self::Cuda(ordinal)),
            ("wgpu", Ok(ordinal)) => Ok(Self::Wgpu(ordinal)),
            ("gpu" | "mps" | "metal" | "vulkan" | "rocm" | "xpu", _) => Err(Error::Argument(format!(
                "there is no device {name:?}; take \"auto\" for the best one, \"cuda\" for NVIDIA, or \"wgpu\" for any other GPU"
            ))),
            _ => Err(Error::Argument(unknown_name(
                "device",
                name,
                ["auto", "cpu", "cuda", "cuda:N", "wgpu", "wgpu:N"],
            ))),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, ordinal) = match self {
            Self::Auto => ("auto", None),
            Self::Cpu => ("cpu", None),
            Self::Cuda(ordinal) => (CUDA.name, *ordinal),
            Self::Wgpu(ordinal) => (WGPU.name, *ordinal),
            Self::Custom(backend) => (&backend.info().id[..], None),
        };
        f.write_str(name)?;
        ordinal.map_or(Ok(()), |ordinal| write!(f, ":{ordinal}"))
    }
}

impl Device {
    /// Opens the device.
    pub fn open(&self) -> Result<Arc<dyn Backend>> {
        if matches!(self, Self::Auto) {
            warning().inspect(|warning| log::warn!("{warning}"));
        }
        // A GPU that `auto` chose and that then fails to open is an error, not a reason to take another device.
        let chosen = self.choose(None)?;
        match chosen {
            Self::Custom(ref backend) => Ok(backend.clone()),
            Self::Cuda(Some(ordinal)) => (CUDA.open)(ordinal),
            Self::Wgpu(Some(ordinal)) => (WGPU.open)(ordinal),
            _ => Ok(Arc::new(HostBackend::default()) as _),
        }
        .map_err(|why| chosen.unusable(&why))
    }

    fn unusable(&self, why: &Error) -> Error {
        Error::Device(format!("cannot use {self:?}: {why}. The device \"cpu\" needs no GPU"))
    }
}

/// What [`devices`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceList {
    /// The usable devices, the CPU last.
    pub usable: Vec<DeviceInfo>,
    /// The name of each device or backend that cannot be used, and why.
    pub unusable: Vec<(String, String)>,
    /// The warning for users of [`Device::Auto`], if it skips a GPU that cannot be used.
    pub warning: Option<String>,
}

fn warning() -> Option<String> {
    let matters = |_: &String| !CUDA.has_usable_gpu() && !adapters_for_auto().is_empty();
    CUDA.skip_warning().or_else(|| WGPU.skip_warning().filter(matters))
}

/// Lists the devices, without opening any.
pub fn devices() -> DeviceList {
    let mut list = DeviceList { warning: warning(), ..DeviceList::default() };
    for found in [CUDA, WGPU].iter().flat_map(Family::survey) {
        match found {
            Ok(info) => list.usable.push(info),
            Err(why) => list.unusable.push(why),
        }
    }
    list.usable.push(HostBackend::default().info().clone());
    list
}
