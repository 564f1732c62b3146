//! Compiled kernels.

use std::collections::HashMap;
use std::sync::Arc;

use forebay_core::sync::Mutex;
use forebay_core::{Access, Error, Kernel, Result};
use wgpu::BufferBindingType;

use crate::gpu::Gpu;

/// The binding number of the parameter block. The next binding holds the number of tiles.
pub(crate) const PARAMS_BINDING: u32 = Kernel::MAX_BINDINGS as u32;

pub(crate) struct Program {
    pub(crate) pipeline: wgpu::ComputePipeline,
    pub(crate) layout: wgpu::BindGroupLayout,
}

/// The compiled kernels, keyed by the address of the [`Kernel`]. Each has its own lock, so that lanes can
/// compile different kernels at the same time.
#[derive(Default)]
pub(crate) struct Programs(Mutex<HashMap<usize, Compiled>>);

type Compiled = Arc<Mutex<Option<Arc<Program>>>>;

impl Programs {
    /// The program of `kernel`, compiled on first use.
    pub(crate) fn get(&self, gpu: &Gpu, kernel: &'static Kernel) -> Result<Arc<Program>> {
        let compiled = self.0.lock().entry(std::ptr::from_ref(kernel).addr()).or_default().clone();
        match &mut *compiled.lock() {
            Some(program) => Ok(program.clone()),
            none => Ok(none.insert(Arc::new(compile(gpu, kernel)?)).clone()),
        }
    }
}

/// The kernel's WGSL, plus an entry point. A launch may have more tiles than one dimension of a dispatch
/// allows, so the entry point computes the tile's index from a two-dimensional grid.
fn module(kernel: &Kernel) -> String {
    let (code, Kernel { name, threads, .. }, binding) = (kernel.wgsl.concat(), kernel, PARAMS_BINDING + 1);
    format!(
        "{code}
        @group(0) @binding({binding}) var<uniform> forebay_tiles: u32;
        @compute @workgroup_size({threads})
        fn forebay_main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
                        @builtin(local_invocation_index) me: u32) {{
          let tile = id.y * grid.x + id.x;
          if tile < forebay_tiles {{ {name}(tile, me); }}
        }}"
    )
}

fn compile(gpu: &Gpu, kernel: &Kernel) -> Result<Program> {
    if kernel.wgsl.is_empty() {
        return Err(Error::Device(format!(
            "the kernel {} has no WGSL, so it cannot run on wgpu",
            kernel.name
        )));
    }
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let storage = kernel
        .bindings
        .iter()
        .map(|&access| BufferBindingType::Storage { read_only: access == Access::Read });
    let uniforms = (PARAMS_BINDING..).zip([BufferBindingType::Uniform; 2]);
    let entries: Vec<_> = (0..).zip(storage).chain(uniforms).map(entry).collect();

    let (device, label) = (&gpu.device, Some(kernel.name));
    gpu.checked(&format!("compile the kernel {}", kernel.name), || {
        let source =
            wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(module(kernel).into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: bounds checks stay on, and a kernel's loops end whatever the data.
        let module = unsafe { device.create_shader_module_trusted(source, checks) };
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("forebay_main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Program { pipeline, layout }
    })
}
