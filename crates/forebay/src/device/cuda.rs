//! NVIDIA GPUs.

use forebay_cuda::{CudaBackend, describe, device_count, is_present};

use super::{Family, ListedDevice};

pub(super) const CUDA: Family = Family {
    name: "cuda",
    list: || {
        Ok((0..device_count()?)
            .map(|ordinal| ListedDevice { info: describe(ordinal), is_software: false, is_nvidia: true })
            .collect())
    },
    open: |ordinal| Ok(CudaBackend::shared(ordinal)?),
    is_present,
};
