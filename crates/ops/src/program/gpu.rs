//! Runs tasks on the GPU, in rounds.
//!
//! Round `n` runs stage `n` of every task that has one. It reads one buffer, and writes the output for the
//! tasks that end there and a new buffer for the others. So a batch takes a few launches for each stage of its
//! longest program, however much the programs differ.

use std::ops::Range;

use forebay_core::backend::Backend;
use forebay_core::{Binding, Buffer, Context, Result, Stream, TensorList};

use super::stages::{Action, Stage, adjusting_effect};
use super::task::{Task, TaskSource};
use crate::codecs::video::{WantedFrame, decode_frames_on_gpu, frame_scratch};
use crate::codecs::{Permit, Wanted, decode_on_gpu};
use crate::kernels::effects::{
    PlacedEffect, PlacedImage, apply_on_gpu, histogram_scratch, histograms_on_gpu,
};
use crate::kernels::launch::{Chunk, Footprint, LateBuffer, Offsets, chunks, keep_together};
use crate::kernels::resample::{OutputFormat, PlacedResampling, resample_on_gpu};
use crate::pixels::volume;

/// A task on its way through the rounds.
struct Running<'a> {
    task: &'a Task<'a>,
    /// The byte offset of its image in the buffer that the next round reads.
    from: u32,
    /// The byte offset of its result in the output's binding.
    to: u32,
}

/// Gives the results, one after the other.
pub(super) fn run(
    context: &Context<'_>,
    stream: &mut Stream,
    input: &TensorList,
    tasks: &[Task<'_>],
    format: OutputFormat,
) -> Result<Buffer> {
    let backend = &**stream.memory().backend();
    let (max_binding, max_steps) = (backend.max_binding(), backend.max_steps());
    if let Some(task) =
        tasks.iter().find(|task| task.stages.iter().any(|stage| loop_iterations(stage) > max_steps))
    {
        let reason = "the image is shrunk further than this software GPU's loops allow; mark it with .cpu()";
        return Err(context.sample_error(task.row, reason));
    }
    let mut end = 0;
    let mut footprints = Vec::from_iter(tasks.iter().map(|task| {
        let start = end;
        end += task.output_len(format);
        footprint(task, input, start..end, backend)
    }));
    // A clip that is split between chunks is decoded from its key frame for each.
    let mut rest = &mut footprints[..];
    for frames in tasks.chunk_by(|a, b| a.row == b.row).take_while(|frames| frames[0].decodes()) {
        keep_together(rest.split_off_mut(..frames.len()).unwrap_or_default(), max_binding);
    }
    let chunks = chunks(&footprints, max_binding).map_err(|at| {
        let reason =
            format!("the image needs a GPU buffer of more than {max_binding} bytes; mark it with .cpu()");
        context.sample_error(tasks[at].row, reason)
    })?;

    let mut output = LateBuffer::new(end);
    for Chunk { rows: members, inputs: [(buffer, read)], output: written } in chunks {
        let mut running = Vec::from_iter(members.iter().map(|&at| Running {
            task: &tasks[at],
            from: (footprints[at].inputs[0].1.start - read.start) as u32,
            to: (footprints[at].output.start - written.start) as u32,
        }));
        if running.iter().all(|each| each.task.only_decodes()) {
            decode(context, stream, input, &running, |each| each.to, &mut output, written)?;
            continue;
        }
        // The buffer that the next round reads, unless that is the input.
        let (mut images, mut permit) = (None, None);
        if running[0].task.decodes() {
            let mut offsets = Offsets::default();
            running
                .iter_mut()
                .for_each(|each| each.from = offsets.take(each.task.source_len().next_multiple_of(4)));
            let mut decoded = LateBuffer::new(offsets.end());
            permit =
                decode(context, stream, input, &running, |each| each.from, &mut decoded, 0..offsets.end())?;
            images = Some(decoded.finish(stream)?);
        }
        let mut round = 0;
        while !running.is_empty() {
            let source = match &images {
                Some(images) => Binding::read(images),
                None => Binding::read(&input.buffers()[buffer]).within(read.clone()),
            };
            images =
                Some(run_round(stream, round, &mut running, format, source, &mut output, written.clone())?);
            drop(permit.take());
            round += 1;
        }
    }
    output.finish(stream)
}

/// Decodes each task's window to the byte offset that `to` gives, within these bytes of `pixels`.
fn decode(
    context: &Context<'_>,
    stream: &mut Stream,
    input: &TensorList,
    running: &[Running<'_>],
    to: impl Fn(&Running<'_>) -> u32,
    pixels: &mut LateBuffer,
    within: Range<usize>,
) -> Result<Option<Permit>> {
    let (mut images, mut frames) = (Vec::new(), Vec::new());
    for each in running {
        let &Task { row, window, .. } = each.task;
        match each.task.source {
            TaskSource::File(ref file) => images.push(Wanted { row, file, window, to: to(each) }),
            TaskSource::Frame { clip, frame } => {
                frames.push(WantedFrame { row, clip, frame, window, to: to(each) })
            }
            TaskSource::Pixels { .. } => {}
        }
    }
    match frames.is_empty() {
        true => decode_on_gpu(context, stream, input, &images, pixels, within).map(Some),
        false => decode_frames_on_gpu(context, stream, &frames, pixels, within).map(|()| None),
    }
}

/// The stages of one round that write to the same buffer.
#[derive(Default)]
struct Launches<'a> {
    resamplings: Vec<PlacedResampling<'a>>,
    effects: Vec<PlacedEffect>,
}

impl Launches<'_> {
    fn queue(
        &self,
        stream: &mut Stream,
        format: OutputFormat,
        mut source: Binding<'_>,
        mut output: Binding<'_>,
    ) -> Result<()> {
        resample_on_gpu(stream, &self.resamplings, format, source.reborrow(), output.reborrow())?;
        apply_on_gpu(stream, &self.effects, source, output)
    }
}

/// Queues one round, and takes the tasks that end in it off `running`. Gives the buffer of the others' images.
fn run_round(
    stream: &mut Stream,
    round: usize,
    running: &mut Vec<Running<'_>>,
    format: OutputFormat,
    mut source: Binding<'_>,
    output: &mut LateBuffer,
    written: Range<usize>,
) -> Result<Buffer> {
    let image = |each: &Running<'_>| PlacedImage { shape: each.task.stages[round].input, from: each.from };
    let measured = Vec::from_iter(running.iter().filter_map(|each| match &each.task.stages[round].action {
        Action::Adjust { adjustment, .. } => Some((image(each), adjustment.is_of_gray())),
        _ => None,
    }));
    let histograms = histograms_on_gpu(stream, &measured, source.reborrow())?;
    let mut used_histograms = 0;

    let (mut ending, mut continuing, mut offsets) =
        (Launches::default(), Launches::default(), Offsets::default());
    for each in running.iter_mut() {
        let (stage, source) = (&each.task.stages[round], image(each));
        let (launches, to) = if round + 1 == each.task.stages.len() {
            (&mut ending, each.to)
        } else {
            each.from = offsets.take(volume(stage.output()).next_multiple_of(4));
            (&mut continuing, each.from)
        };
        match &stage.action {
            Action::Resample(resampling) => {
                launches.resamplings.push(PlacedResampling { resampling, from: source.from, to })
            }
            Action::Effect(effect) => {
                launches.effects.push(PlacedEffect { effect: effect.clone(), source, to })
            }
            Action::Adjust { adjustment, then } => {
                let effect = adjusting_effect(adjustment, then.as_ref(), &histograms[used_histograms]);
                used_histograms += 1;
                launches.effects.push(PlacedEffect { effect, source, to });
            }
        }
    }
    let before = running.len();
    running.retain(|each| round + 1 < each.task.stages.len());

    let mut images = stream.allocate(offsets.end())?;
    continuing.queue(stream, OutputFormat::LEVELS, source.reborrow(), Binding::write(&mut images))?;
    if running.len() < before {
        let output = Binding::write(output.get(stream)?).within(written);
        ending.queue(stream, format, source, output)?;
    }
    Ok(images)
}

/// A bound on the loop iterations of one thread in a stage.
fn loop_iterations(stage: &Stage) -> usize {
    match &stage.action {
        Action::Resample(resampling) => resampling.loop_iterations(),
        Action::Effect(effect) => effect.loop_iterations(),
        Action::Adjust { .. } => 0,
    }
}

/// The memory that a task touches. Chunks are cut by it, so that in each round every buffer fits one binding.
fn footprint(
    task: &Task<'_>,
    input: &TensorList,
    output: Range<usize>,
    backend: &dyn Backend,
) -> Footprint<1> {
    let (place, decoder) = match &task.source {
        TaskSource::File(file) => {
            ((0, 0..0), file.for_gpu(task.window, backend).map_or(0, |(_, scratch)| scratch))
        }
        TaskSource::Frame { clip, .. } => ((0, 0..0), frame_scratch(clip, task.window)),
        TaskSource::Pixels { start } => {
            let (buffer, sample) = input.place(task.row);
            ((buffer, sample.start + start..sample.start + start + task.source_len()), 0)
        }
    };
    let add_round = |footprint: Footprint<1>, (round, stage): (usize, &Stage)| {
        let scratch_image =
            |is_scratch: bool, shape| if is_scratch { volume(shape).next_multiple_of(4) } else { 0 };
        footprint.with_scratch(&[
            if round == 0 { decoder } else { 0 },
            scratch_image(round > 0 || task.decodes(), stage.input),
            scratch_image(round + 1 < task.stages.len(), stage.output()),
            match &stage.action {
                Action::Resample(resampling) => resampling.scratch(),
                Action::Effect(effect) => size_of_val(effect.table()),
                Action::Adjust { .. } => histogram_scratch(stage.input),
            },
        ])
    };
    task.stages.iter().enumerate().fold(Footprint::new([place], output), add_round)
}
