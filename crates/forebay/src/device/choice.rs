//! Which GPU a device without a number stands for.

use forebay_core::Result;

use super::{CUDA, Device, Family, ListedDevice, WGPU};

/// The variables in which torchrun, Slurm, Open MPI, MVAPICH and MPICH give a process's rank on its machine.
/// torchrun's comes first, because one of the other launchers may have started torchrun.
const LOCAL_RANKS: [&str; 5] = [
    "LOCAL_RANK",
    "SLURM_LOCALID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
];

/// This process's rank on its machine, or 0 without a launcher.
#[doc(hidden)]
pub fn local_rank() -> usize {
    LOCAL_RANKS.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(0)
}

impl Device {
    /// Resolves `auto`, and a GPU without a number, to one particular device. Nothing is opened.
    ///
    /// A GPU that has a number keeps it. Otherwise CUDA takes `preferred`, the GPU that the user's framework
    /// has chosen. Failing that, the local rank picks the GPU.
    #[doc(hidden)]
    pub fn choose(&self, preferred: Option<usize>) -> Result<Self> {
        let local = |family: Family| family.local_ordinal().map_err(|why| self.unusable(&why));
        Ok(match self {
            Self::Auto if CUDA.has_usable_gpu() => return Self::Cuda(None).choose(preferred),
            Self::Auto => {
                let mut adapters = adapters_for_auto();
                adapters.retain(|(_, adapter)| adapter.info.is_ok());
                let ours = adapters.get(local_rank() % adapters.len().max(1));
                ours.map_or(Self::Cpu, |&(ordinal, _)| Self::Wgpu(Some(ordinal)))
            }
            Self::Cuda(None) => Self::Cuda(Some(preferred.map_or_else(|| local(CUDA), Ok)?)),
            Self::Wgpu(None) => Self::Wgpu(Some(local(WGPU)?)),
            settled => settled.clone(),
        })
    }
}

impl Family {
    /// The local rank's GPU. Ranks wrap around, so if a launcher shows each rank only its own GPU, every rank
    /// gets GPU 0.
    fn local_ordinal(&self) -> Result<usize> {
        let gpus = (self.list)()?.iter().filter(|each| !each.is_software).count();
        Ok(local_rank() % gpus.max(1))
    }
}

/// The wgpu adapters that `auto` may take, with their ordinals.
pub(super) fn adapters_for_auto() -> Vec<(usize, ListedDevice)> {
    let visible =
        std::env::var_os("CUDA_VISIBLE_DEVICES").map(|_| (CUDA.list)().map_or(0, |gpus| gpus.len()));
    allowed_hardware((WGPU.list)().unwrap_or_default(), visible)
}

/// The adapters that are hardware and not hidden. `visible` counts the GPUs that `CUDA_VISIBLE_DEVICES`
/// shows, if it is set. Graphics APIs ignore that variable and number GPUs in another order. So if the
/// variable hides any NVIDIA GPU, no NVIDIA adapter is allowed, since any of them may be the hidden one.
fn allowed_hardware(adapters: Vec<ListedDevice>, visible: Option<usize>) -> Vec<(usize, ListedDevice)> {
    let nvidia = adapters.iter().filter(|adapter| adapter.is_nvidia).count();
    let hides = visible.is_some_and(|visible| visible < nvidia);
    let is_allowed = |adapter: &ListedDevice| !(adapter.is_software || hides && adapter.is_nvidia);
    adapters.into_iter().enumerate().filter(|(_, adapter)| is_allowed(adapter)).collect()
}

#[cfg(test)]
mod tests {
    use forebay_core::HostBackend;
    use forebay_core::backend::Backend;

    use super::*;

    #[test]
    fn auto_takes_no_adapter_that_may_be_hidden() {
        let allowed = |visible| {
            let adapter = |(is_nvidia, is_software)| ListedDevice {
                info: Ok(HostBackend::default().info().clone()),
                is_software,
                is_nvidia,
            };
            // Two NVIDIA GPUs, an integrated one, and software.
            let adapters = [(true, false), (true, false), (false, false), (false, true)].map(adapter);
            Vec::from_iter(allowed_hardware(adapters.into(), visible).into_iter().map(|(ordinal, _)| ordinal))
        };
        assert_eq!([allowed(None), allowed(Some(2))], [[0, 1, 2]; 2]);
        assert_eq!([allowed(Some(0)), allowed(Some(1))], [[2]; 2]);
    }
}
