//! Runs tasks on the CPU. One worker takes an image through all its stages, while it is in the cache.

use std::borrow::Cow;

use forebay_core::sync::Mutex;
use forebay_core::{Context, Result, TensorList};

use super::stages::{Action, Stage, adjusting_effect};
use super::task::{Task, TaskSource};
use crate::codecs::video::Fault;
use crate::codecs::{DECODED_ON_CPU, Encoded};
use crate::kernels::effects::{apply_on_cpu, histogram_on_cpu};
use crate::kernels::resample::{OutputFormat, resample_on_cpu};
use crate::op::workers::{reject_in_order, run_costliest_first};
use crate::pixels::volume;

pub(super) fn run(
    context: &Context<'_>,
    input: &TensorList,
    tasks: &[Task<'_>],
    format: OutputFormat,
    mut output: &mut [u8],
) -> Result<()> {
    if let Some(Task { source: TaskSource::Frame { .. }, .. }) = tasks.first() {
        return run_clips(context, tasks, format, output);
    }
    let samples = input.host()?;
    let jobs = Vec::from_iter(
        tasks.iter().map(|task| (task, output.split_off_mut(..task.output_len(format)).unwrap_or_default())),
    );
    // The stages take very roughly a nanosecond for each byte that they start from.
    let cost = |(task, _): &(&Task<'_>, _)| task.file().map_or(0, Encoded::cpu_cost) + task.source_len();
    let run = |(task, output): (&Task<'_>, &mut [u8])| {
        run_task(task, samples.get(task.row), format, output).map_err(|why| (task.row, why))
    };
    reject_in_order(context, context.parallel(|| run_costliest_first(jobs, cost, run)))?;
    context.count(DECODED_ON_CPU, tasks.iter().filter_map(Task::file).count());
    Ok(())
}

/// One worker takes a whole clip, and each frame through its stages as soon as it is decoded.
fn run_clips(
    context: &Context<'_>,
    tasks: &[Task<'_>],
    format: OutputFormat,
    mut output: &mut [u8],
) -> Result<()> {
    let mut jobs = Vec::from_iter(tasks.chunk_by(|a, b| a.row == b.row).filter_map(|frames| {
        let TaskSource::Frame { clip, .. } = frames[0].source else { return None };
        Some((clip, &frames[0], output.split_off_mut(..frames.len() * frames[0].output_len(format))?))
    }));
    jobs.sort_by_cached_key(|(clip, ..)| clip.cost());
    let (clips, jobs, failures) = (jobs.len(), Mutex::new(jobs), Mutex::new(Vec::<(usize, Fault)>::new()));
    let work = || {
        for (clip, task, output) in std::iter::from_fn(|| jobs.lock().pop()) {
            let len = task.output_len(format);
            let finish =
                |frame, pixels: &[u8]| run_stages(task, format, pixels, &mut output[frame * len..][..len]);
            if let Err(fault) = clip.decode(context, task.window, finish) {
                failures.lock().push((task.row, fault));
            }
        }
    };
    context.on_workers_beside(clips, &work, || ());
    context.count(DECODED_ON_CPU, clips);
    let failures = &mut *failures.lock();
    failures.sort_by_key(|(row, _)| *row);
    failures.drain(..).try_for_each(|(row, fault)| context.reject(fault.into_error(context, row)))
}

/// Only decoding can fail.
fn run_task(task: &Task<'_>, sample: &[u8], format: OutputFormat, output: &mut [u8]) -> Result<(), String> {
    match &task.source {
        TaskSource::File(file) if task.only_decodes() => return file.decode(task.window, output),
        TaskSource::File(file) => {
            let mut pixels = vec![0; task.source_len()];
            file.decode(task.window, &mut pixels)?;
            run_stages(task, format, &pixels, output);
        }
        TaskSource::Pixels { start } => {
            run_stages(task, format, &sample[*start..][..task.source_len()], output)
        }
        TaskSource::Frame { .. } => unreachable!("clips are run whole"),
    }
    Ok(())
}

fn run_stages(task: &Task<'_>, format: OutputFormat, image: &[u8], output: &mut [u8]) {
    let mut image = Cow::from(image);
    let (earlier, last) = task.stages.split_at(task.stages.len() - 1);
    for stage in earlier {
        let mut next = vec![0; volume(stage.output())];
        run_stage(stage, OutputFormat::LEVELS, &image, &mut next);
        image = next.into();
    }
    run_stage(&last[0], format, &image, output);
}

fn run_stage(Stage { action, input }: &Stage, format: OutputFormat, source: &[u8], output: &mut [u8]) {
    match action {
        Action::Resample(resampling) => resample_on_cpu(resampling, format, source, output),
        Action::Effect(effect) => apply_on_cpu(effect, *input, source, output),
        Action::Adjust { adjustment, then } => {
            let histogram = histogram_on_cpu(source, input[2], adjustment.is_of_gray());
            apply_on_cpu(&adjusting_effect(adjustment, then.as_ref(), &histogram), *input, source, output);
        }
    }
}
