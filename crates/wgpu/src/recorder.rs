//! One stream's commands: those being recorded, and the submissions that have not passed yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::backend::ALIGNMENT;
use forebay_core::{Error, Kernel, Result};
use wgpu::{BufferUsages, MapMode, SubmissionIndex};

use crate::gpu::Gpu;
use crate::programs::PARAMS_BINDING;
use crate::staging::{Landing, Ring};
use crate::timer::Timer;

/// The room for the parameter blocks of one submission.
const UNIFORM_BYTES: usize = 64 << 10;

/// Submissions are numbered from 1.
pub(crate) struct Recorder {
    pub(crate) gpu: Arc<Gpu>,
    encoder: Option<wgpu::CommandEncoder>,
    /// What goes into `uniform_buffer` just before the open submission runs.
    uniforms: Vec<u8>,
    uniform_buffer: wgpu::Buffer,
    submitted: u64,
    running: VecDeque<SubmissionIndex>,
    ring: Ring,
    pub(crate) timer: Timer,
    /// Once a submission has failed, no later one counts as passed: it may have read what is missing.
    failure: Option<String>,
}

impl Recorder {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            encoder: None,
            uniforms: Vec::new(),
            uniform_buffer: gpu.own_buffer(
                UNIFORM_BYTES,
                BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST,
            )?,
            submitted: 0,
            running: VecDeque::new(),
            ring: Ring::default(),
            timer: Timer::default(),
            failure: None,
        })
    }

    /// The submission that holds the last command so far.
    pub(crate) fn latest(&self) -> u64 {
        self.submitted + u64::from(self.encoder.is_some())
    }

    /// The last submission that has finished and landed.
    pub(crate) fn passed(&self) -> u64 {
        self.submitted - self.running.len() as u64
    }

    /// Adds commands to the open submission. wgpu checks them only as that is submitted.
    pub(crate) fn encoder(&mut self) -> Result<&mut wgpu::CommandEncoder> {
        self.check()?;
        let gpu = &self.gpu;
        match &mut self.encoder {
            Some(encoder) => Ok(encoder),
            none => Ok(none.insert(
                gpu.checked("record commands", || gpu.device.create_command_encoder(&Default::default()))?,
            )),
        }
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |why| Err(Error::Device(why)))
    }

    /// Makes a failure last. Nothing lands after it.
    fn fail(&mut self, error: Error) -> Error {
        (self.failure, self.ring) = (Some(error.to_string()), Ring::default());
        error
    }

    /// Hands the commands up to `submission` to the GPU.
    pub(crate) fn submit(&mut self, submission: u64) -> Result<()> {
        self.check()?;
        let Some(encoder) = self.encoder.take_if(|_| submission > self.submitted) else { return Ok(()) };
        let (gpu, uniforms) = (&self.gpu, std::mem::take(&mut self.uniforms));
        let index = gpu.checked("run queued work", || {
            if !uniforms.is_empty() {
                gpu.queue.write_buffer(&self.uniform_buffer, 0, &uniforms);
            }
            gpu.submit(Some(encoder.finish()))
        });
        let index = index.flatten().map_err(|error| self.fail(error))?;
        self.running.push_back(index);
        self.submitted += 1;
        Ok(())
    }

    /// Whether `submission` has passed; with `wait`, sleeps until it has.
    pub(crate) fn settle(&mut self, submission: u64, wait: bool) -> Result<bool> {
        while self.passed() < submission {
            self.submit(submission)?;
            let (gpu, oldest, index) = (&self.gpu, self.passed() + 1, &self.running[0]);
            let retired = match gpu.has_finished(index, wait) {
                Ok(false) => return Ok(false),
                finished => finished.and_then(|_| self.ring.retire(gpu, oldest, index)),
            };
            retired.map_err(|error| self.fail(error))?;
            self.running.pop_front();
        }
        Ok(true)
    }

    /// Sleeps until the downloads up to submission `until` have landed among these host addresses.
    pub(crate) fn land(&mut self, until: u64, addresses: &Range<usize>) -> Result<()> {
        self.settle(self.ring.last_landing(until, addresses).unwrap_or(0), true).map(drop)
    }

    /// Finishes all work, and frees the staging ring.
    pub(crate) fn close(&mut self) {
        // A failure stays for the events to report.
        drop(self.settle(self.latest(), true));
        self.ring = Ring::default();
    }

    /// A staging slot, to be given to [`staged`](Self::staged) once commands use it.
    pub(crate) fn slot(&mut self, mode: MapMode, len: usize) -> Result<wgpu::Buffer> {
        while let Some(submission) = self.ring.blocked_by() {
            self.settle(submission, true)?;
        }
        self.ring.take(&self.gpu, mode, len)
    }

    pub(crate) fn staged(&mut self, slot: wgpu::Buffer, landings: Vec<Landing>) {
        if let Some(encoder) = &self.encoder {
            self.ring.lend(slot, encoder, self.submitted + 1, landings);
        }
    }

    /// A buffer for a read-only binding that a kernel does not read.
    pub(crate) fn unread_buffer(&self) -> wgpu::Buffer {
        self.uniform_buffer.clone()
    }

    /// Adds a parameter block, and gives its place.
    fn uniform(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.uniforms.len();
        self.uniforms.extend_from_slice(bytes);
        self.uniforms.resize(start + bytes.len().max(1).next_multiple_of(ALIGNMENT), 0);
        start..self.uniforms.len()
    }

    pub(crate) fn launch(
        &mut self,
        kernel: &'static Kernel,
        tiles: u32,
        params: &[u8],
        bindings: &[(&wgpu::Buffer, Range<usize>)],
    ) -> Result<()> {
        let gpu = self.gpu.clone();
        let program = gpu.programs.get(&gpu, kernel)?;
        if self.uniforms.len() + params.len() + 2 * ALIGNMENT > UNIFORM_BYTES {
            self.submit(self.latest())?;
        }
        self.encoder()?;
        let uniforms = [self.uniform(params), self.uniform(&tiles.to_le_bytes())]
            .map(|range| (&self.uniform_buffer, range));
        let numbered = (0..).zip(bindings).chain((PARAMS_BINDING..).zip(&uniforms));
        let entries: Vec<_> =
            numbered.map(|(binding, (buffer, range))| entry(binding, buffer, range)).collect();
        let options = wgpu::BindGroupDescriptor {
            label: Some(kernel.name),
            layout: &program.layout,
            entries: &entries,
        };
        let group = gpu.checked("launch a kernel", || gpu.device.create_bind_group(&options))?;

        let queries = self.timer.next(&gpu, kernel.name)?;
        let timestamp_writes = queries.as_ref().map(|(query_set, first)| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(*first),
            end_of_pass_write_index: Some(first + 1),
        });
        let rows = tiles.div_ceil(gpu.limits.max_compute_workgroups_per_dimension);
        let mut pass = self
            .encoder()?
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some(kernel.name), timestamp_writes });
        pass.set_pipeline(&program.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(tiles.div_ceil(rows), rows, 1);
        Ok(())
    }
}

/// A binding is whole words, and never empty. An empty one is not touched, so any range does for it.
fn entry<'a>(binding: u32, buffer: &'a wgpu::Buffer, range: &Range<usize>) -> wgpu::BindGroupEntry<'a> {
    let (offset, size) =
        if range.is_empty() { (0, 16) } else { (range.start, range.len().next_multiple_of(4)) };
    let bound =
        wgpu::BufferBinding { buffer, offset: offset as u64, size: wgpu::BufferSize::new(size as u64) };
    wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(bound) }
}
