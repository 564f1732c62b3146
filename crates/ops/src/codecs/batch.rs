//! Decodes a batch into GPU memory: by the kernels where they can, else by the CPU.

use std::ops::Range;

use forebay_core::backend::Region;
use forebay_core::{
    Binding, Buffer, Context, MemoryKind, Result, Shapes, Spec, Stream, TensorList, TensorListMut,
};
use rayon::prelude::*;

use super::decoder::{DECODED_ON_CPU, DECODED_ON_GPU, Encoded};
use super::jpeg;
use crate::pixels::Rect;

/// A window of one file, and the byte offset that its pixels go to.
pub(crate) struct Wanted<'a> {
    pub(crate) row: usize,
    pub(crate) file: &'a Encoded<'a>,
    pub(crate) window: Rect,
    pub(crate) to: u32,
}

/// Queues the decoding of `wanted`, samples of `files`, into the part `within` of `pixels`.
///
/// It waits for the kernels' status of each file, so that flagged ones are redone before anything
/// reads their pixels. The last two kernels, and other lanes, keep the GPU busy meanwhile.
pub(crate) fn decode_on_gpu(
    context: &Context<'_>,
    stream: &mut Stream,
    files: &TensorList,
    wanted: &[Wanted<'_>],
    pixels: &mut Buffer,
    within: Range<usize>,
) -> Result<()> {
    let max_binding = stream.memory().backend().max_binding();
    let (mut for_cpu, mut for_gpu, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
    for sample @ &Wanted { row, file, window, to } in wanted {
        match file.for_gpu(window, max_binding) {
            Some((baseline, _)) => {
                jobs.push(jpeg::GpuJob { baseline, view: file.view(window), row, to });
                for_gpu.push(sample);
            }
            None => for_cpu.push(sample),
        }
    }
    if !jobs.is_empty() {
        let status = jpeg::queue(stream, files, &jobs, Binding::write(pixels).within(within.clone()))?;
        let status: &[u32] = bytemuck::cast_slice(status.bytes()?);
        for_cpu.extend(
            for_gpu.iter().zip(status).filter(|(_, status)| **status != 0).map(|(sample, _)| *sample),
        );
    }
    context.count(DECODED_ON_GPU, wanted.len() - for_cpu.len());
    context.count(DECODED_ON_CPU, for_cpu.len());
    if for_cpu.is_empty() {
        return Ok(());
    }

    for_cpu.sort_by_key(|sample| sample.row);
    let shapes =
        Shapes::new(3, for_cpu.iter().map(|w| [w.window.height, w.window.width, w.file.mode.channels()]));
    let mut staged =
        TensorListMut::new(Spec::image(), shapes, |len| context.memory().allocate(MemoryKind::Pinned, len))?;
    let decode = |(w, out): (&&Wanted<'_>, &mut [u8])| {
        w.file.decode(w.window, out).map_err(|why| context.sample_error(w.row, why))
    };
    let outputs = staged.samples_mut()?;
    let outcomes: Vec<_> =
        context.parallel(|| for_cpu.par_iter().zip(outputs).with_max_len(1).map(decode).collect());
    outcomes.into_iter().try_for_each(|outcome| outcome.or_else(|error| context.reject(error)))?;
    let region = |(at, sample): (usize, &&Wanted<'_>)| {
        let from = staged.range(at);
        Region { from: from.start, to: within.start + sample.to as usize, len: from.len() }
    };
    let regions: Vec<_> = for_cpu.iter().enumerate().map(region).collect();
    stream.copy(staged.buffer_mut(), pixels, &regions)
}
