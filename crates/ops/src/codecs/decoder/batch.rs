//! Decodes a batch into GPU memory. The kernels take the files that they can, and the CPU takes the rest.

use std::ops::Range;

use forebay_core::backend::Region;
use forebay_core::{
    Binding, Buffer, Context, MemoryKind, Result, Shapes, Spec, Stream, TensorList, TensorListMut,
};

use super::encoded::{DECODED_ON_CPU, DECODED_ON_GPU, Encoded};
use crate::codecs::jpeg;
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
/// The CPU workers start at once on the files that the kernels do not take, while the lane drives the GPU.
///
/// The kernels flag any file that is not flawless. The lane waits for those flags here, before it queues
/// anything that reads the pixels, and the CPU decodes the flagged files into the same batch. Waiting here,
/// and not at delivery, means that no batch is ever run twice. Meanwhile the last two JPEG kernels and other
/// lanes keep the GPU busy.
pub(crate) fn decode_on_gpu(
    context: &Context<'_>,
    stream: &mut Stream,
    files: &TensorList,
    wanted: &[Wanted<'_>],
    pixels: &mut Buffer,
    within: Range<usize>,
) -> Result<()> {
    let max_binding = stream.memory().backend().max_binding();
    let (mut on_cpu, mut on_gpu, mut gpu_images) = (Vec::new(), Vec::new(), Vec::new());
    for sample @ &Wanted { row, file, window, to } in wanted {
        match file.for_gpu(window, max_binding) {
            Some((baseline, _)) => {
                gpu_images.push(jpeg::GpuImage { baseline, view: file.view(window), row, to });
                on_gpu.push(sample);
            }
            None => on_cpu.push(sample),
        }
    }
    let decode_the_rest = || {
        if gpu_images.is_empty() {
            return Ok(None);
        }
        let status = jpeg::queue(stream, files, &gpu_images, Binding::write(pixels).within(within.clone()))?;
        let status: &[u32] = bytemuck::cast_slice(status.bytes()?);
        let flagged =
            on_gpu.iter().zip(status).filter(|(_, status)| **status != 0).map(|(sample, _)| *sample);
        Ok(decode_on_cpu(context, flagged.collect(), || Ok(()))?.0)
    };
    let (known, flagged) = decode_on_cpu(context, on_cpu, decode_the_rest)?;

    let mut staged = Vec::from_iter(known.into_iter().chain(flagged));
    let decoded_on_cpu = staged.iter().map(|each| each.samples.len()).sum();
    context.count(DECODED_ON_GPU, wanted.len() - decoded_on_cpu);
    context.count(DECODED_ON_CPU, decoded_on_cpu);
    reject_in_order(context, staged.iter_mut().flat_map(|each| each.failures.drain(..)).collect())?;
    staged.into_iter().try_for_each(|each| each.upload(stream, pixels, within.start))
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
