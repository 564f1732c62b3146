//! Runs a loader on the program's own wgpu device, and reads its batches in a compute shader where
//! they are.

use std::path::Path;

use anyhow::Result;
use forebay::ops::{DecodeImage, Normalize, Resize};
use forebay::wgpu::{self, BufferUsages};
use forebay::{Device, ImageFolder, Loader, wgpu_buffer};

const SIDE: u32 = 32;

/// The mean brightness, from 0 to 1, of each image below `folder`.
pub fn brightness(folder: &Path) -> Result<Vec<f32>> {
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let shader = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::include_wgsl!("brightness.wgsl")),
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[("ELEMENTS", (3 * SIDE * SIDE).into())],
            ..Default::default()
        },
        cache: None,
    });

    let shared = Device::from_wgpu(device.clone(), queue.clone())?;
    let loader = Loader::builder(ImageFolder::unlabelled(folder)?, 64).device(shared).build(|sample| {
        let image = sample.field("image")?.apply(DecodeImage::default())?.apply(Resize::new([SIDE, SIDE]))?;
        Ok([("image", image.apply(Normalize::new(0.0, 1.0))?)])
    })?;

    let mut results = Vec::new();
    for batch in loader.epoch() {
        let images = batch?.get("image")?.stacked()?;
        // A whole batch starts at offset 0.
        let (buffer, _) = wgpu_buffer(&images)?;
        let count = images.shape()[0] as u32;
        let [means, readable] =
            [BufferUsages::STORAGE | BufferUsages::COPY_SRC, BufferUsages::MAP_READ | BufferUsages::COPY_DST]
                .map(|usage| {
                    device.create_buffer(&wgpu::BufferDescriptor {
                        label: None,
                        size: 4 * u64::from(count),
                        usage,
                        mapped_at_creation: false,
                    })
                });
        let entries = [(0, buffer), (1, &means)]
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let layout = &shader.get_bind_group_layout(0);
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });

        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&shader);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(count, 1, 1);
        drop(pass);
        encoder.copy_buffer_to_buffer(&means, 0, &readable, 0, None);
        encoder.map_buffer_on_submit(&readable, wgpu::MapMode::Read, .., drop);
        // Once this is submitted the images may be dropped. Nothing waits for the shader.
        queue.submit([encoder.finish()]);
        results.push(readable);
    }

    // The loader's threads poll the device too, so they end first.
    loader.close();
    device.poll(wgpu::PollType::wait_indefinitely())?;
    let mut means = Vec::new();
    for readable in results {
        means.extend_from_slice(bytemuck::cast_slice(&readable.get_mapped_range(..)?));
    }
    Ok(means)
}
