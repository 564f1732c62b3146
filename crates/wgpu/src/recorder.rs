//! One stream's commands: those being recorded, and the submissions that have not passed yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::backend::ALIGNMENT;
use forebay_core::{Error, Kernel, Result};
use wgpu::{BufferUsages, MapMode, SubmissionIndex};

use crate::gpu::Gpu;
use crate::programs::PARAMS_BINDING;
use crate::staging::{HostCopy, Ring};
use crate::timer::Timer;

/// The room for the parameter blocks of one submission.
const UNIFORM_BYTES: usize = 64 << 10;

/// Records one stream's commands, and tracks its submissions, which are numbered from 1.
pub(crate) struct Recorder {
    pub(crate) gpu: Arc<Gpu>,
    /// The commands of the open submission, which is the one that has not been handed to the GPU yet.
    encoder: Option<wgpu::CommandEncoder>,
    /// What goes into `uniform_buffer` just before the open submission runs.
    uniforms: Vec<u8>,
    uniform_buffer: wgpu::Buffer,
    /// The number of submissions that have been handed to the GPU.
    submitted: u64,
    /// The submissions that are not yet known to have passed, oldest first.
    running: VecDeque<SubmissionIndex>,
    ring: Ring,
    pub(crate) timer: Timer,
    /// The error of a submission that failed. No later submission counts as passed, because it may have read
    /// data that was never written.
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

    /// The last submission that has finished, with its downloads copied to the host.
    pub(crate) fn passed(&self) -> u64 {
        self.submitted - self.running.len() as u64
    }

    /// The encoder of the open submission, which is started if there is none. wgpu validates the commands
    /// only when they are submitted.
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

    /// Makes every later call fail with this error, and abandons the unfinished downloads.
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
    pub(crate) fn poll_submission(&mut self, submission: u64, wait: bool) -> Result<bool> {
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

    /// Sleeps until the downloads into these host addresses have finished, in the submissions up to `until`.
    pub(crate) fn finish_downloads(&mut self, until: u64, addresses: &Range<usize>) -> Result<()> {
        self.poll_submission(self.ring.last_download_into(until, addresses).unwrap_or(0), true).map(drop)
    }

    /// Finishes all work, and frees the staging ring.
    pub(crate) fn close(&mut self) {
        // An error is kept in `failure`, and the stream's events report it.
        drop(self.poll_submission(self.latest(), true));
        self.ring = Ring::default();
    }

    /// A staging slot. After recording the commands that use the slot, pass it to
    /// [`mark_in_use`](Self::mark_in_use).
    pub(crate) fn slot(&mut self, mode: MapMode, len: usize) -> Result<wgpu::Buffer> {
        while let Some(submission) = self.ring.blocked_by() {
            self.poll_submission(submission, true)?;
        }
        self.ring.take(&self.gpu, mode, len)
    }

    pub(crate) fn mark_in_use(&mut self, slot: wgpu::Buffer, host_copies: Vec<HostCopy>) {
        if let Some(encoder) = &self.encoder {
            self.ring.mark_busy(slot, encoder, self.submitted + 1, host_copies);
        }
    }

    /// A placeholder for a read-only binding that the kernel will not read.
    pub(crate) fn unread_buffer(&self) -> wgpu::Buffer {
        self.uniform_buffer.clone()
    }

    /// Adds a parameter block, and gives its byte range in `uniform_buffer`.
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

/// wgpu needs a binding to be whole words, and not empty. A kernel never touches an empty binding, so any
/// range can take its place.
fn entry<'a>(binding: u32, buffer: &'a wgpu::Buffer, range: &Range<usize>) -> wgpu::BindGroupEntry<'a> {
    let (offset, size) =
        if range.is_empty() { (0, 16) } else { (range.start, range.len().next_multiple_of(4)) };
    let bound =
        wgpu::BufferBinding { buffer, offset: offset as u64, size: wgpu::BufferSize::new(size as u64) };
    wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(bound) }
}
