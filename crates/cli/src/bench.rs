//! `forebay bench`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use forebay::ops::{CenterCrop, DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize};
use forebay::{Dataset, Device, ImageFolder, Loader, Sample, Timeline, Value};
use indicatif::{ProgressBar, ProgressStyle};

use crate::report::Report;
use crate::samples;

#[derive(clap::Args)]
pub struct Options {
    /// A folder with JPEGs anywhere below it [default: generated samples]
    dir: Option<PathBuf>,
    /// auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    device: Device,
    #[arg(long, value_enum, default_value = "train")]
    recipe: Recipe,
    #[arg(long, default_value_t = 256)]
    batch_size: usize,
    /// How long to measure, after a warm-up of a third as long
    #[arg(long, default_value = "3", value_parser = seconds)]
    seconds: Duration,
    /// Threads that compute on the CPU [default: one for each core]
    #[arg(long)]
    threads: Option<usize>,
    /// Batches made ahead [default: 4 on a GPU, 2 on the CPU]
    #[arg(long)]
    prefetch: Option<usize>,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
    /// Write a timeline of the measurement, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Recipe {
    /// Random resized crop to 224, random flip
    Train,
    /// Resize to 256, centre crop to 224
    Validation,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 10000000".into())
}

impl Recipe {
    /// The height and width of its images.
    pub const SIDE: usize = 224;

    /// A sample's image, before it is normalized.
    pub fn image(self, sample: &Sample) -> forebay::Result<Value> {
        let image = sample.field("image")?.apply(DecodeImage::default())?;
        match self {
            Self::Train => {
                image.apply(RandomResizedCrop::new(Self::SIDE))?.apply(RandomHorizontalFlip::default())
            }
            Self::Validation => image.apply(Resize::new(256))?.apply(CenterCrop::new(Self::SIDE)),
        }
    }
}

fn transform(recipe: Recipe, sample: &Sample) -> forebay::Result<[(&'static str, Value); 2]> {
    let image = recipe.image(sample)?.apply(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))?;
    Ok([("image", image), ("label", sample.field("label")?)])
}

pub fn progress_bar(what: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>10} {bar:40} {percent:>3}% {msg}");
    ProgressBar::new(steps)
        .with_prefix(what)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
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
    let device = options.device.open()?;
    let generated = options.dir.is_none().then(samples::generate).transpose()?;
    let folder = options.dir.as_deref().or(generated.as_ref().map(AsRef::as_ref)).context("no samples")?;
    let dataset = ImageFolder::unlabelled(folder)?;
    let (info, files) = (device.info().clone(), dataset.len());

    let start = Instant::now();
    let mut builder =
        Loader::builder(dataset, options.batch_size).device(Device::Custom(device)).shuffle(true);
    if let Some(threads) = options.threads {
        builder = builder.threads(threads);
    }
    if let Some(prefetch) = options.prefetch {
        builder = builder.prefetch(prefetch);
    }
    let loader = builder.build(|sample| transform(options.recipe, sample))?;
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
        dir: options.dir.as_deref(),
        batch_size: options.batch_size,
        first_batch,
        rate,
        stats: loader.stats()?,
    };
    if options.json { report.write_json(out) } else { Ok(report.write_text(out)?) }
}
