//! Decodes a batch into GPU memory. The kernels take the files that they can, and the CPU takes the rest.

use std::ops::Range;

use forebay_core::backend::Region;
use forebay_core::{
    Binding, Buffer, Context, MemoryKind, Result, Shapes, Spec, Stream, TensorList, TensorListMut,
};
use rayon::prelude::*;

use super::encoded::{DECODED_ON_CPU, DECODED_ON_GPU, Encoded};
use crate::codecs::jpeg;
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
    if !gpu_images.is_empty() {
        let status = jpeg::queue(stream, files, &gpu_images, Binding::write(pixels).within(within.clone()))?;
        let status: &[u32] = bytemuck::cast_slice(status.bytes()?);
        on_cpu
            .extend(on_gpu.iter().zip(status).filter(|(_, status)| **status != 0).map(|(sample, _)| *sample));
    }
    context.count(DECODED_ON_GPU, wanted.len() - on_cpu.len());
    context.count(DECODED_ON_CPU, on_cpu.len());
    if on_cpu.is_empty() {
        return Ok(());
    }

    on_cpu.sort_by_key(|sample| sample.row);
    let shapes = Shapes::new(
        3,
        on_cpu.iter().map(|sample| [sample.window.height, sample.window.width, sample.file.mode.channels()]),
    );
    let mut staged =
        TensorListMut::new(Spec::image(), shapes, |len| context.memory().allocate(MemoryKind::Pinned, len))?;
    let decode = |(sample, out): (&&Wanted<'_>, &mut [u8])| {
        sample.file.decode(sample.window, out).map_err(|why| context.sample_error(sample.row, why))
    };
    let outputs = staged.samples_mut()?;
    let outcomes: Vec<_> =
        context.parallel(|| on_cpu.par_iter().zip(outputs).with_max_len(1).map(decode).collect());
    outcomes.into_iter().try_for_each(|outcome| outcome.or_else(|error| context.reject(error)))?;
    let region = |(at, sample): (usize, &&Wanted<'_>)| {
        let from = staged.range(at);
        Region { from: from.start, to: within.start + sample.to as usize, len: from.len() }
    };
    let regions: Vec<_> = on_cpu.iter().enumerate().map(region).collect();
    stream.copy(staged.buffer_mut(), pixels, &regions)
}
