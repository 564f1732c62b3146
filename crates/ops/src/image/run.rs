//! Runs a planned chain on the CPU or on the GPU.

use forebay_core::{Binding, Context, Input, Pixels, Result, Shapes, Stream, TensorList};
use rayon::prelude::*;

use super::chain::Chain;
use super::plan::Plan;
use super::{Kind, Step};
use crate::DECODED_ON_CPU;
use crate::arg::{self, Args};
use crate::decode::{Wanted, decode_on_gpu};
use crate::effects::{self, Effect, MAX_CHANNELS, Warps, Work};
use crate::gpu::{Chunk, Footprint, Offsets, chunks};
use crate::resample::{Job, MAX_SIDE, Placed, resample_on_gpu, resample_on_host};
use crate::strided::On;

/// The bytes that a job's decoded source takes.
fn source_len(job: &Job) -> usize {
    job.source.area() * job.channels
}

pub(super) fn as_effects(step: &Step, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList> {
    let (images, arguments, context) = (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?, on.context);
    let work = on.each(|row| {
        let shape @ [height, width, channels] = [0, 1, 2].map(|axis| images.shapes()[row][axis]);
        if shape.contains(&0) || height.max(width) > MAX_SIDE as usize || channels > MAX_CHANNELS {
            return Err(format!(
                "the shape {shape:?} is not that of an HWC image with 1 to {MAX_CHANNELS} channels"
            ));
        }
        let (args, rng) = (Args { inputs: &arguments, row }, &mut context.rng(row));
        let effects = match step.kind() {
            Kind::Photometric(_) if channels == 2 => {
                return Err("an image with 2 channels has no colours".into());
            }
            Kind::Photometric(step) => step.bind(args)?(shape, rng)?,
            Kind::Geometric(step) => {
                let mut warps = Warps::new([height, width], None);
                step.bind(args)?(&mut warps, rng).map(|()| warps.effects)?
            }
            Kind::Decode(_) | Kind::Normalize(_) => Vec::new(),
        };
        let effects = match context.output_spec(0).pixels {
            Pixels::Indices => effects.into_iter().filter(Effect::moves_pixels).collect(),
            Pixels::Rgba if channels == 4 => effects.into_iter().flat_map(Effect::on_rgba).collect(),
            _ => effects.into(),
        };
        Ok(Work { row, start: 0, shape, effects })
    })?;
    let output =
        on.output(Shapes::new(3, work.iter().map(|work| effects::shape_after(&work.effects, work.shape))))?;
    effects::run(on, images, &work, output)
}

pub(super) fn on_host(chain: &Chain, context: &Context<'_>, inputs: &[Input]) -> Result<TensorList> {
    let plan = Plan::new(chain, context, inputs)?;
    let images = plan.input.host()?;
    let mut output = context.host_output(0, plan.shapes())?;
    let run = |(row, out): (usize, &mut [u8])| {
        let job = &plan.jobs[row];
        match plan.files.get(row) {
            Some(file) if plan.only_decodes(row) => file.decode(job.source, out),
            Some(file) => {
                let mut pixels = vec![0; source_len(job)];
                file.decode(job.source, &mut pixels)
                    .map(|()| resample_on_host(job, plan.encoding, &pixels, out))
            }
            None => {
                resample_on_host(job, plan.encoding, images.get(row), out);
                Ok(())
            }
        }
        .map_err(|why| context.sample_error(row, why))
    };
    let samples = output.samples_mut()?;
    let outcomes: Vec<_> =
        context.parallel(|| samples.into_par_iter().enumerate().with_max_len(1).map(run).collect());
    outcomes.into_iter().try_for_each(|outcome| outcome.or_else(|error| context.reject(error)))?;
    context.count(DECODED_ON_CPU, plan.files.len());
    Ok(output.finish())
}

pub(super) fn on_gpu(
    chain: &Chain,
    context: &Context<'_>,
    inputs: &[Input],
    stream: &mut Stream,
) -> Result<TensorList> {
    let plan = Plan::new(chain, context, inputs)?;
    if let Some(row) = plan.jobs.iter().position(|job| job.steps() > stream.memory().backend().max_steps()) {
        let reason = "the image is shrunk further than this software GPU's loops allow; mark it with .cpu()";
        return Err(context.sample_error(row, reason));
    }
    let mut output = context.gpu_output(0, plan.shapes(), stream)?;
    let max_binding = stream.memory().backend().max_binding();
    let footprints: Vec<_> =
        (0..context.rows()).map(|row| footprint(&plan, row, output.range(row), max_binding)).collect();
    let chunks = chunks(&footprints, max_binding).map_err(|row| {
        let reason =
            format!("the image needs a GPU buffer of more than {max_binding} bytes; mark it with .cpu()");
        context.sample_error(row, reason)
    })?;

    for Chunk { rows, inputs: [(buffer, input)], output: written } in chunks {
        let to = |row: usize| (footprints[row].output.start - written.start) as u32;
        let job = |row: usize, from| Placed { job: &plan.jobs[row], from, to: to(row) };
        let wanted =
            |row: usize, to| Wanted { row, file: &plan.files[row], window: plan.jobs[row].source, to };
        if plan.files.is_empty() {
            let jobs: Vec<_> = rows
                .iter()
                .map(|&row| job(row, (footprints[row].inputs[0].1.start - input.start) as u32))
                .collect();
            let source = Binding::read(&plan.input.buffers()[buffer]).within(input);
            resample_on_gpu(
                stream,
                &jobs,
                plan.encoding,
                source,
                Binding::write(output.buffer_mut()).within(written),
            )?;
        } else if rows.iter().all(|&row| plan.only_decodes(row)) {
            let wanted: Vec<_> = rows.iter().map(|&row| wanted(row, to(row))).collect();
            decode_on_gpu(context, stream, plan.input, &wanted, output.buffer_mut(), written)?;
        } else {
            let mut offsets = Offsets::default();
            let wanted: Vec<_> = rows
                .iter()
                .map(|&row| wanted(row, offsets.take(source_len(&plan.jobs[row]).next_multiple_of(4))))
                .collect();
            let mut pixels = stream.allocate(offsets.end())?;
            decode_on_gpu(context, stream, plan.input, &wanted, &mut pixels, 0..offsets.end())?;
            let jobs: Vec<_> = wanted.iter().map(|wanted| job(wanted.row, wanted.to)).collect();
            let output = Binding::write(output.buffer_mut()).within(written);
            resample_on_gpu(stream, &jobs, plan.encoding, Binding::read(&pixels), output)?;
        }
    }
    Ok(output.finish())
}

fn footprint(
    plan: &Plan<'_>,
    row: usize,
    output: std::ops::Range<usize>,
    max_binding: usize,
) -> Footprint<1> {
    let job = &plan.jobs[row];
    let Some(file) = plan.files.get(row) else {
        return Footprint::new([plan.input.place(row)], output).with_scratch(&[job.scratch()]);
    };
    let decoder = file.for_gpu(job.source, max_binding).map_or(0, |(_, scratch)| scratch);
    Footprint::new([(0, 0..0)], output).with_scratch(&[
        job.scratch(),
        source_len(job).next_multiple_of(4),
        decoder,
    ])
}
