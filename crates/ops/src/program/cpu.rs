//! Runs tasks on the CPU. One worker takes an image through all its stages, while it is in the cache.

use std::borrow::Cow;

use forebay_core::{Context, Result, TensorList};

use super::stages::{Action, Stage, adjusting_effect};
use super::task::{Task, TaskSource};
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

/// Only decoding can fail.
fn run_task(task: &Task<'_>, sample: &[u8], format: OutputFormat, output: &mut [u8]) -> Result<(), String> {
    let mut image = match &task.source {
        TaskSource::File(file) if task.only_decodes() => return file.decode(task.window, output),
        TaskSource::File(file) => {
            let mut pixels = vec![0; task.source_len()];
            file.decode(task.window, &mut pixels)?;
            Cow::from(pixels)
        }
        TaskSource::Pixels { start } => Cow::from(&sample[*start..][..task.source_len()]),
    };
    let (earlier, last) = task.stages.split_at(task.stages.len() - 1);
    for stage in earlier {
        let mut next = vec![0; volume(stage.output())];
        run_stage(stage, OutputFormat::LEVELS, &image, &mut next);
        image = next.into();
    }
    run_stage(&last[0], format, &image, output);
    Ok(())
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
