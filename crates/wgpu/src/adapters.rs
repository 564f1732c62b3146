//! Listing and opening adapters.

use std::sync::OnceLock;

use forebay_core::{DeviceInfo, DeviceKind, Error, Result, catch_panic};
use wgpu::DeviceType;

/// NVIDIA's PCI vendor number.
const NVIDIA: u32 = 0x10DE;

/// A GPU, or a software driver that emulates one, as one graphics API sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adapter {
    /// Its name and what it is.
    pub info: DeviceInfo,
    /// Whether it runs on the CPU.
    pub is_software: bool,
    /// Whether it is NVIDIA's, and so subject to `CUDA_VISIBLE_DEVICES`.
    pub is_nvidia: bool,
    /// Why it cannot be used, if it cannot.
    pub why_unusable: Option<String>,
}

/// The adapters: discrete GPUs first, software last. Drivers are loaded only on the first call.
pub fn adapters() -> &'static [Adapter] {
    static LISTED: OnceLock<Vec<Adapter>> = OnceLock::new();
    let listed = |(ordinal, adapter): (usize, wgpu::Adapter)| Adapter {
        info: describe(format!("wgpu:{ordinal}"), &adapter.get_info()),
        is_software: adapter.get_info().device_type == DeviceType::Cpu,
        is_nvidia: adapter.get_info().vendor == NVIDIA,
        why_unusable: check_limits(&adapter.limits()).err().map(|why| why.to_string()),
    };
    // The wgpu instance is not kept, so the threads that some drivers start end again.
    LISTED.get_or_init(|| enumerate().unwrap_or_default().into_iter().enumerate().map(listed).collect())
}

fn enumerate() -> Result<Vec<wgpu::Adapter>> {
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    options.flags = wgpu::InstanceFlags::empty();
    let mut found = catch_panic(|| {
        let instance = wgpu::Instance::new(options.with_env());
        Ok(pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY)))
    })?;
    found.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    // Windows shows each GPU through two APIs, so keep only the adapters of the first adapter's API.
    let api = found.first().map(|adapter| adapter.get_info().backend);
    found.retain(|adapter| Some(adapter.get_info().backend) == api);
    Ok(found)
}

pub(crate) fn describe(id: String, adapter: &wgpu::AdapterInfo) -> DeviceInfo {
    let kind = match adapter.device_type {
        DeviceType::DiscreteGpu => "discrete GPU",
        DeviceType::IntegratedGpu => "integrated GPU",
        DeviceType::VirtualGpu => "virtual GPU",
        DeviceType::Other => "GPU",
        DeviceType::Cpu => "software",
    };
    let driver = format!("{} {}", adapter.driver, adapter.driver_info);
    let description = format!("{}, {kind}, {:?}, {}", adapter.name, adapter.backend, driver.trim());
    DeviceInfo::new(DeviceKind::Wgpu, id, description.trim_end_matches([',', ' ']))
}

/// Fails unless the limits that the kernels rely on are at least WebGPU's defaults.
pub(crate) fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    let defaults = wgpu::Limits::default();
    macro_rules! require {
        ($($limit:ident $holds:tt),*) => {$(
            let enough = limits.$limit $holds defaults.$limit;
            if !enough {
                return Err(Error::Device(format!(
                    "its {} is {}, and Forebay needs WebGPU's default of {}",
                    stringify!($limit), limits.$limit, defaults.$limit
                )));
            }
        )*};
    }
    require!(
        max_storage_buffers_per_shader_stage >=,
        max_compute_invocations_per_workgroup >=,
        max_compute_workgroup_size_x >=,
        max_compute_workgroup_storage_size >=,
        max_compute_workgroups_per_dimension >=,
        min_storage_buffer_offset_alignment <=,
        min_uniform_buffer_offset_alignment <=
    );
    Ok(())
}

/// Fails in a forked child of the process that opened a device, because drivers do not survive a fork.
pub(crate) fn check_process() -> Result<()> {
    static OPENED_BY: OnceLock<u32> = OnceLock::new();
    if *OPENED_BY.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    let message = "wgpu was started before this process was forked, and cannot be used in it; \
                   start workers with the \"spawn\" method";
    Err(Error::Device(message.into()))
}

pub(crate) fn open(ordinal: usize) -> Result<(DeviceInfo, (wgpu::Device, wgpu::Queue))> {
    let found = enumerate()?;
    let adapter = found.get(ordinal).ok_or_else(|| {
        Error::Device(format!("there is no wgpu:{ordinal}; this process sees {} adapter(s)", found.len()))
    })?;
    let options = wgpu::DeviceDescriptor {
        label: Some("forebay"),
        required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
        required_limits: adapter.limits(),
        // Forebay's own pools keep blocks for reuse, so wgpu need not.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&options))
        .map_err(|error| Error::Device(format!("wgpu failed to open the device: {error}")))?;
    Ok((describe(format!("wgpu:{ordinal}"), &adapter.get_info()), (device, queue)))
}
