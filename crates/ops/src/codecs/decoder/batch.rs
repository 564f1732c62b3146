//! Decodes a batch into GPU memory. The kernels take the files that they can, and the CPU takes the rest.

use std::ops::Range;

use forebay_core::backend::{Backend, Region};
use forebay_core::{
    Binding, Buffer, Context, MemoryKind, Result, Shapes, Spec, Stream, TensorList, TensorListMut,
};

use super::encoded::{DECODED_ON_CPU, DECODED_ON_GPU, Encoded, GpuFile};
use super::permit::{Permit, Permits};
use super::sharing::{Costs, to_finish_soonest, to_spare_the_gpu};
use crate::codecs::{jpeg, png};
use crate::kernels::launch::LateBuffer;
use crate::op::workers::{RowFailure, reject_in_order, run_costliest_first};
use crate::pixels::Rect;

/// A window of one file, and the byte offset that its pixels go to.
pub(crate) struct Wanted<'a> {
    pub(crate) row: usize,
    pub(crate) file: &'a Encoded<'a>,
    pub(crate) window: Rect,
    pub(crate) to: u32,
}

/// Queues the decoding of `wanted`, which are samples of `files`, into the bytes `within` of `pixels`.
///
/// The CPU workers start at once on their share of the files, while the lane drives the GPU.
///
/// The kernels flag any file that is not flawless. The lane waits for those flags here, before it queues
/// anything that makes pixels, and the CPU decodes the flagged files into the same batch. Waiting here,
/// and not at delivery, means that no batch is ever run twice. Meanwhile other lanes keep the GPU busy.
pub(crate) fn decode_on_gpu<'a>(
    context: &Context<'_>,
    stream: &mut Stream,
    files: &TensorList,
    wanted: &'a [Wanted<'a>],
    pixels: &mut LateBuffer,
    within: Range<usize>,
) -> Result<Permit> {
    let (on_gpu, on_cpu) = share(context, wanted, &**stream.memory().backend());
    let (mut jpegs, mut pngs) = ((Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
    for (sample @ &Wanted { row, window, to, .. }, file) in on_gpu {
        let view = sample.file.view(window);
        match file {
            GpuFile::Jpeg(file) => jpegs.extend([(sample, jpeg::GpuImage { file, view, row, to })]),
            GpuFile::Png(file) => pngs.extend([(sample, png::GpuImage { file, view, to })]),
        }
    }
    let start_kernels = || {
        let jpeg = (!jpegs.1.is_empty()).then(|| jpeg::start(stream, files, &jpegs.1)).transpose()?;
        let png = (!pngs.1.is_empty()).then(|| png::start(context, stream, &pngs.1)).transpose()?;
        let mut flagged = flagged(jpegs.0, jpeg.as_ref().map(|started| &started.host_status))?;
        flagged.extend(self::flagged(pngs.0, png.as_ref().map(|started| &started.host_status))?);
        Ok((jpeg, png, decode_on_cpu(context, flagged, || Ok(()))?.0))
    };
    let (known, (jpeg, png, flagged)) = decode_on_cpu(context, on_cpu, start_kernels)?;

    let mut staged = Vec::from_iter(known.into_iter().chain(flagged));
    let decoded_on_cpu = staged.iter().map(|each| each.samples.len()).sum();
    context.count(DECODED_ON_GPU, wanted.len() - decoded_on_cpu);
    context.count(DECODED_ON_CPU, decoded_on_cpu);
    reject_in_order(context, staged.iter_mut().flat_map(|each| each.failures.drain(..)).collect())?;

    context.wait_for_turn()?;
    let permit = context.cache::<Permits>().take();
    let pixels = pixels.get(stream)?;
    if let Some(jpeg) = jpeg {
        jpeg.finish(stream, Binding::write(pixels).within(within.clone()))?;
    }
    if let Some(png) = png {
        png.finish(stream, Binding::write(pixels).within(within.clone()))?;
    }
    staged.into_iter().try_for_each(|each| each.upload(stream, pixels, within.start))?;
    Ok(permit)
}

/// Waits for the status of `samples`, which is there unless they are none, and keeps those that the kernels flagged.
fn flagged<'a>(samples: Vec<&'a Wanted<'a>>, status: Option<&Buffer>) -> Result<Vec<&'a Wanted<'a>>> {
    let status: &[u32] = status.map(Buffer::bytes).transpose()?.map_or(&[], bytemuck::cast_slice);
    Ok(samples
        .into_iter()
        .zip(status)
        .filter(|(_, status)| **status != 0)
        .map(|(sample, _)| sample)
        .collect())
}

/// The samples for the kernels, with the baseline JPEG files first, and those for the CPU.
fn share<'a>(
    context: &Context<'_>,
    wanted: &'a [Wanted<'a>],
    backend: &dyn Backend,
) -> (Vec<(&'a Wanted<'a>, GpuFile<'a>)>, Vec<&'a Wanted<'a>>) {
    let (mut on_gpu, mut on_cpu) = (Vec::new(), Vec::new());
    for sample in wanted {
        match sample.file.for_gpu(sample.window, backend) {
            Some((file, _)) => on_gpu.push((sample, file)),
            None => on_cpu.push(sample),
        }
    }
    on_gpu.sort_by_cached_key(|(_, file)| file.serial_cost());
    let costs = on_gpu
        .iter()
        .rev()
        .map(|(sample, file)| Costs { kernel: file.serial_cost(), cpu: sample.file.cpu_cost() });
    let cpu_work = on_cpu.iter().map(|sample| sample.file.cpu_cost()).sum();
    let moved = match context.has_time() {
        true => to_spare_the_gpu(costs, context.workers()),
        false => to_finish_soonest(costs, cpu_work, context.workers()),
    };
    on_cpu.extend(on_gpu.drain(on_gpu.len() - moved..).map(|(sample, _)| sample));
    (on_gpu, on_cpu)
}

/// Samples that the CPU has decoded into pinned memory.
struct Staged<'a> {
    samples: Vec<&'a Wanted<'a>>,
    images: TensorListMut,
    failures: Vec<RowFailure>,
}

/// Has the workers decode `samples`, if there are any, while this thread runs `meanwhile`.
fn decode_on_cpu<'a, T>(
    context: &Context<'_>,
    samples: Vec<&'a Wanted<'a>>,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(Option<Staged<'a>>, T)> {
    if samples.is_empty() {
        return Ok((None, meanwhile()?));
    }
    let shapes = Shapes::new(
        3,
        samples.iter().map(|sample| [sample.window.height, sample.window.width, sample.file.mode.channels()]),
    );
    let mut images =
        TensorListMut::new(Spec::image(), shapes, |len| context.memory().allocate(MemoryKind::Pinned, len))?;
    let jobs = Vec::from_iter(samples.iter().copied().zip(images.samples_mut()?));
    let decode = |(sample, output): (&Wanted<'_>, &mut [u8])| {
        sample.file.decode(sample.window, output).map_err(|why| (sample.row, why))
    };
    let work = || run_costliest_first(jobs, |(sample, _)| sample.file.cpu_cost(), decode);
    let (failures, outcome) = context.parallel_beside(work, meanwhile);
    Ok((Some(Staged { samples, images, failures }), outcome?))
}

impl Staged<'_> {
    /// Queues the copy of each image to its place, which counts from byte `start` of `pixels`.
    fn upload(mut self, stream: &mut Stream, pixels: &mut Buffer, start: usize) -> Result<()> {
        let region = |(at, sample): (usize, &&Wanted<'_>)| {
            let from = self.images.range(at);
            Region { from: from.start, to: start + sample.to as usize, len: from.len() }
        };
        let regions = Vec::from_iter(self.samples.iter().enumerate().map(region));
        stream.copy(self.images.buffer_mut(), pixels, &regions)
    }
}
