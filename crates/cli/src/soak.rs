//! `forebay soak`.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;

use anyhow::{Result, bail, ensure};
use forebay::extend::backend::Backend;
use forebay::ops::{Reduce, ReduceOp};
use forebay::{Batch, DType, Device, Loader, Pipeline, Spec};

use crate::progress::progress_bar;
use crate::workload::Workload;

/// How many times the resources are measured in a run. The first half of the run is its warm-up.
const MEASUREMENTS: u64 = 10;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    workload: Workload,
    /// How many images to take, and at least two epochs and 300 batches, or 100 with --prefetch
    #[arg(long, default_value_t = 10_000_000)]
    images: u64,
}

/// The name of each resource, and how much it may grow after the warm-up, on top of a tenth; 0 allows no
/// growth at all. Some slack is needed because the pools keep the most memory and lanes that were ever in
/// use at once, which varies with timing.
const RESOURCES: [(&str, u64); 7] = [
    ("process MiB", 32),
    ("pinned MiB", 32),
    ("GPU MiB", 32),
    ("driver MiB", 32),
    ("threads", 0),
    ("lanes", 32),
    ("open files", 32),
];

/// One value for each of [`RESOURCES`], or `None` where this system does not report it.
type Measurement = [Option<u64>; RESOURCES.len()];

/// How many threads of this process have a name that counts.
fn count_threads(counts: impl Fn(&str) -> bool) -> Option<u64> {
    let threads = std::fs::read_dir("/proc/self/task").ok()?;
    let names = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("comm")).ok());
    Some(names.filter(|name| counts(name)).count() as u64)
}

fn resources(loader: &Loader, backend: &dyn Backend) -> Result<Measurement> {
    let (stats, status) = (loader.stats()?, std::fs::read_to_string("/proc/self/status").unwrap_or_default());
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    Ok([
        resident.map(|kib: u64| kib >> 10),
        Some(stats.pinned.reserved as u64 >> 20),
        Some(stats.device.reserved as u64 >> 20),
        backend.memory_taken().map(|bytes| bytes as u64 >> 20),
        // The further readers of slow storage end by themselves, so their number says nothing.
        count_threads(|name| !name.starts_with("fb-lane") && !name.starts_with("fb-wait")),
        count_threads(|name| name.starts_with("fb-lane")),
        std::fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as u64),
    ])
}

/// Describes the first resource that seems to leak: its last value is too far above its peak in the warm-up,
/// or it is memory that has risen at every measurement since.
fn find_growth(measurements: &[Measurement]) -> Option<String> {
    let (warm_up, last) = (&measurements[..measurements.len().div_ceil(2)], measurements.last()?);
    RESOURCES.iter().enumerate().find_map(|(at, &(name, slack))| {
        let (before, after) = (warm_up.iter().map(|measurement| measurement[at]).max()??, last[at]?);
        let allowed = if slack == 0 { before } else { before + before / 10 + slack };
        let since = &measurements[warm_up.len() - 1..];
        let is_rising = since.len() > 4 && since.windows(2).all(|pair| pair[1][at] > pair[0][at]);
        (after > allowed || (is_rising && name.ends_with("MiB")))
            .then(|| format!("{name} grew from {before} to {after} after the warm-up"))
    })
}

/// A pipeline that sums each row and each column of a batch on its device, because downloading whole batches
/// would slow the loader down. A change of one level in any pixel shows in both sums.
fn sum_pipeline(device: Device) -> forebay::Result<Pipeline> {
    Pipeline::builder().device(device).input("image", Spec::new(DType::F32, 3)).deliver_on_host(true).build(
        |sample| {
            let sum = |axis: i64| sample.field("image")?.apply(Reduce::new(ReduceOp::Sum).dims([axis]));
            Ok([("columns", sum(1)?), ("rows", sum(2)?)])
        },
    )
}

fn checksum(sum_pipeline: &Pipeline, batch: &Batch) -> forebay::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for list in sum_pipeline.run([("image", batch.get("image")?.clone())])?.iter().map(|(_, list)| list) {
        hasher.write(list.stacked()?.bytes()?);
    }
    hasher.write(batch.get("label")?.to_host()?.stacked()?.bytes()?);
    Ok(hasher.finish())
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let backend = options.workload.device.open()?;
    let device = Device::Custom(backend.clone());
    let (files, _generated) = options.workload.files()?;
    // A depth that follows the consumer takes about 120 batches to grow, which must fit into the warm-up.
    let min_batches = if options.workload.prefetch.is_some() { 100 } else { 300 };
    let total = options
        .images
        .max(2 * forebay::Dataset::len(&files))
        .max(min_batches * forebay::Dataset::len(&files).min(options.workload.batch_size as u64));
    let (loader, sum_pipeline) = (options.workload.loader(files, device.clone())?, sum_pipeline(device)?);
    writeln!(out, "{:>12}{}", "images", RESOURCES.map(|(name, _)| format!("{name:>13}")).concat())?;

    let bar = progress_bar("soaking", total);
    let (mut first_epoch, mut measurements, mut images, mut compared) = (Vec::new(), Vec::new(), 0, 0);
    while images < total {
        loader.set_epoch(0)?;
        for (step, batch) in loader.epoch().enumerate() {
            let batch = batch?;
            let sum = checksum(&sum_pipeline, &batch)?;
            if let Some(&first) = first_epoch.get(step) {
                ensure!(
                    sum == first,
                    "batch {step} differs from that of the first epoch, after {images} images"
                );
                compared += 1;
            } else {
                first_epoch.push(sum);
            }
            images += batch.len() as u64;
            bar.set_position(images);
            if u128::from(images) * u128::from(MEASUREMENTS)
                >= (measurements.len() as u128 + 1) * u128::from(total)
            {
                let measurement = resources(&loader, &*backend)?;
                let cells = measurement
                    .map(|value| format!("{:>13}", value.map_or("-".into(), |value| value.to_string())));
                bar.suspend(|| writeln!(out, "{images:12}{}", cells.concat()))?;
                measurements.push(measurement);
            }
            if images >= total {
                break;
            }
        }
    }
    bar.finish_and_clear();
    if let Some(growth) = find_growth(&measurements) {
        bail!("{growth}");
    }
    Ok(writeln!(
        out,
        "{compared} batches on {} equalled the first epoch's, and nothing that is shown grew",
        loader.device().id
    )?)
}

#[cfg(test)]
mod tests {
    use forebay::TensorList;

    use super::*;

    #[test]
    fn growth_after_the_warm_up_is_named() {
        let growth = |memory: [u64; 4], threads: [u64; 4]| {
            find_growth(
                &[0, 1, 2, 3]
                    .map(|at| [Some(memory[at]), None, Some(0), None, Some(threads[at]), None, None]),
            )
        };
        assert_eq!(growth([100, 1000, 1010, 1020], [5, 9, 9, 9]), None);
        assert!(
            growth([1000, 1100, 1200, 1300], [9; 4])
                .unwrap()
                .starts_with("process MiB grew from 1100 to 1300")
        );
        assert!(growth([100; 4], [40, 40, 40, 41]).unwrap().starts_with("threads grew"));
        let slow_leak =
            Vec::from_iter((1000..1010).map(|memory| [Some(memory), None, None, None, None, None, None]));
        assert!(find_growth(&slow_leak).is_some());
    }

    #[test]
    fn a_checksum_notices_one_level() {
        let sum_pipeline = sum_pipeline(Device::Cpu).unwrap();
        let through = Pipeline::builder().device(Device::Cpu).input("image", Spec::new(DType::F32, 3));
        let through = through.input("label", Spec::new(DType::I64, 0));
        let through = through
            .build(|sample| Ok([("image", sample.field("image")?), ("label", sample.field("label")?)]));
        let (through, mut pixels) = (through.unwrap(), vec![2.6f32; 3 * 224 * 224]);
        let sum = |pixels: &[f32]| {
            let image = TensorList::from_arrays(&[(&[3, 224, 224][..], pixels)]).unwrap();
            let label = TensorList::from_arrays(&[(&[][..], &[1i64][..])]).unwrap();
            checksum(&sum_pipeline, &through.run([("image", image), ("label", label)]).unwrap()).unwrap()
        };
        let before = sum(&pixels);
        assert_eq!(sum(&pixels), before);
        pixels[77_777] -= 1.0 / 255.0 / 0.229;
        assert_ne!(sum(&pixels), before);
    }
}
