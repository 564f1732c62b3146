//! `forebay bench`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use forebay::{Dataset, Device, Timeline};

use crate::progress::progress_bar;
use crate::report::Report;
use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    workload: Workload,
    /// How long to measure, after a warm-up of a third as long
    #[arg(long, default_value = "3", value_parser = seconds)]
    seconds: Duration,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
    /// Write a timeline of the measurement, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 10000000".into())
}

/// Takes batches for at least `duration`, and gives the images per second.
fn measure(
    what: &'static str,
    batches: &mut impl Iterator<Item = forebay::Result<usize>>,
    duration: Duration,
) -> Result<f64> {
    let bar = progress_bar(what, duration.as_millis() as u64);
    let (start, mut images, mut rate) = (Instant::now(), 0, 0.0);
    for batch in batches {
        images += batch.inspect_err(|_| bar.finish_and_clear())?;
        rate = images as f64 / start.elapsed().as_secs_f64();
        bar.set_message(format!("{rate:.0} images/s"));
        bar.set_position(start.elapsed().as_millis() as u64);
        if start.elapsed() >= duration {
            break;
        }
    }
    bar.finish_and_clear();
    Ok(rate)
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let create = |path: &PathBuf| {
        File::create(path).map_err(|error| anyhow!("cannot write {}: {error}", path.display()))
    };
    let timeline_file = options.timeline.as_ref().map(create).transpose()?;
    let (device, (dataset, _generated)) = (options.workload.device.open()?, options.workload.files()?);
    let (info, files) = (device.info().clone(), dataset.len());

    let start = Instant::now();
    let loader = options.workload.loader(dataset, Device::Custom(device))?;
    let mut batches = std::iter::repeat_with(|| loader.epoch()).flatten().map(|batch| Ok(batch?.len()));
    batches.next().transpose()?;
    let first_batch = start.elapsed();

    measure("warming up", &mut batches, options.seconds / 3)?;
    loader.reset_stats()?;
    let timeline =
        timeline_file.map(|file| Timeline::start().map(|timeline| (timeline, file))).transpose()?;
    let rate = measure("measuring", &mut batches, options.seconds)?;
    timeline.map(|(timeline, file)| timeline.write(file)).transpose()?;

    let report = Report {
        info,
        files,
        dir: options.workload.dir.as_deref(),
        batch_size: options.workload.batch_size,
        first_batch,
        rate,
        stats: loader.stats()?,
    };
    if options.json { report.write_json(out) } else { Ok(report.write_text(out)?) }
}
