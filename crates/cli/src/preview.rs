//! `forebay preview`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay::ops::{DecodeImage, DecodeVideo};
use forebay::{Device, Loader, OnError};

use crate::dataset;
use crate::workload::Recipe;

/// The pixels between two samples.
const GAP: usize = 4;
/// A video is drawn as this many frames in a row, at this rate.
const FRAMES: usize = 4;
const FPS: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    dataset: dataset::Options,
    /// The PNG file to write
    #[arg(short, long, default_value = "grid.png")]
    output: PathBuf,
    /// How many samples to draw
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    count: u16,
    #[arg(long, value_enum, default_value = "train")]
    recipe: Recipe,
    /// Chooses the samples and their augmentations
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let is_png = options.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
    ensure!(is_png, "the grid is a PNG file, so the name after -o must end in .png");
    let opened = options.dataset.open()?;
    let frames = if opened.has_videos() { FRAMES } else { 1 };
    let builder = Loader::builder(opened.dataset, options.count.into());
    let builder = builder.device(Device::Cpu).shuffle(true).seed(options.seed).prefetch(1);
    let builder = builder.on_error(OnError::Replace).max_error_rate(1.0);
    let loader = builder.build(|sample| {
        let file = sample.field(&opened.file)?;
        let decoded = match frames {
            1 => file.apply(DecodeImage::default())?,
            _ => file.apply(DecodeVideo::new(frames).fps(FPS))?,
        };
        Ok([("image", options.recipe.augment(&decoded)?), ("valid", sample.field("valid")?)])
    })?;
    let batch = loader.epoch().next().context("there are no samples")??;
    if let count @ 1.. = loader.errors()?.len() {
        eprintln!("left out {count} bad sample(s)");
    }

    let (all, valid, side) = (batch.get("image")?.host()?, batch.get("valid")?.host()?, Recipe::SIDE);
    let images = Vec::from_iter(
        all.iter()
            .zip(valid.iter())
            .filter(|(_, valid)| valid[0] != 0)
            .flat_map(|(sample, _)| sample.chunks_exact(side * side * 3)),
    );
    ensure!(!images.is_empty(), "none of the samples can be used; run `forebay check`");
    let columns = (2.0 * images.len() as f64).sqrt().ceil().min(images.len() as f64) as usize;
    let columns = columns.next_multiple_of(frames);
    let [height, width] = [images.len().div_ceil(columns), columns].map(|cells| cells * (side + GAP) - GAP);
    let mut grid = vec![255; height * width * 3];
    for (at, image) in images.iter().enumerate() {
        let [top, left] = [at / columns, at % columns].map(|cell| cell * (side + GAP));
        for (y, row) in (top..).zip(image.chunks_exact(side * 3)) {
            grid[(y * width + left) * 3..][..row.len()].copy_from_slice(row);
        }
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&grid)?;
    let path = options.output.display();
    std::fs::write(&options.output, file).map_err(|error| anyhow::anyhow!("cannot write {path}: {error}"))?;
    Ok(writeln!(out, "wrote {} samples to {path}", images.len() / frames)?)
}
