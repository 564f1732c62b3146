//! `forebay check`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::{Result, bail};
use forebay::internal::printable;
use forebay::ops::{
    Arg, Binary, BinaryOp, CenterCrop, ClipStart, Constant, DecodeImage, DecodeVideo, ImageFormat,
    PeekImageShape, PeekVideo, Shape,
};
use forebay::{Batch, Device, Error, Loader, Subset, Value};

use crate::dataset::{self, Opened};
use crate::progress::progress_bar;

/// A video is decoded in pieces of this many frames, so that its length does not matter.
const PIECE: i64 = 1024;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    dataset: dataset::Options,
    /// The most pixels that an image may have
    #[arg(long, default_value_t = 1 << 28)]
    max_pixels: u64,
}

/// What the usable samples are like.
#[derive(Default)]
struct Summary {
    labels: BTreeMap<i64, u64>,
    formats: BTreeMap<ImageFormat, u64>,
    /// Each measure's name, such as `height`, and its value in each sample.
    measures: Vec<(&'static str, Vec<u32>)>,
}

impl Summary {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        let measures = if let Ok(file) = batch.get("file") {
            let (file, shape) = (file.sample(0), batch.get("shape")?.sample(0));
            let (file, shape) = (file.bytes()?, shape.as_slice::<i64>()?);
            *self.formats.entry(ImageFormat::of(file).map_err(anyhow::Error::msg)?).or_default() += 1;
            [("height", shape[0]), ("width", shape[1]), ("bytes", file.len() as i64)]
        } else {
            [
                ("height", number(batch, "height")?),
                ("width", number(batch, "width")?),
                ("frames", number(batch, "frames")?),
            ]
        };
        self.measures.resize(measures.len(), Default::default());
        for (column, (name, value)) in self.measures.iter_mut().zip(measures) {
            column.0 = name;
            column.1.push(value as u32);
        }
        if let Ok(label) = batch.get("label") {
            for &label in BTreeSet::from_iter(label.sample(0).as_slice::<i64>()?) {
                *self.labels.entry(label).or_default() += 1;
            }
        }
        Ok(())
    }

    fn write(mut self, opened: &Opened, out: &mut impl Write) -> Result<()> {
        for &label in opened.classes.keys() {
            self.labels.entry(label).or_default();
        }
        let class = |(&label, count): (&i64, &u64)| {
            let name = opened.classes.get(&label).map_or(label.to_string(), printable);
            format!("{count} ({name})")
        };
        let by_count = |(_, count): &(&i64, &u64)| **count;
        if let Some((least, most)) =
            self.labels.iter().min_by_key(by_count).zip(self.labels.iter().max_by_key(by_count))
        {
            writeln!(
                out,
                "classes  {}, with {} to {} usable samples each",
                self.labels.len(),
                class(least),
                class(most)
            )?;
        }
        if !self.formats.is_empty() {
            let formats =
                Vec::from_iter(self.formats.iter().map(|(format, count)| format!("{count} {format}")));
            writeln!(out, "formats  {}", formats.join(", "))?;
        }
        for (what, mut sizes) in self.measures {
            sizes.sort_unstable();
            writeln!(
                out,
                "{what:8} {} to {}, median {}",
                sizes[0],
                sizes[sizes.len() - 1],
                sizes[sizes.len() / 2]
            )?;
        }
        Ok(())
    }
}

fn number(batch: &Batch, name: &str) -> forebay::Result<i64> {
    Ok(batch.get(name)?.sample(0).as_slice::<i64>()?[0])
}

/// Whether a file decodes never depends on the crop, and decoding a small crop is quicker.
fn image_outputs(file: Value, max_pixels: u64) -> forebay::Result<Vec<(&'static str, Value)>> {
    let decoder = DecodeImage::default().max_pixels(max_pixels);
    let pixel = file.apply(decoder.clone())?.apply(CenterCrop::new(1))?;
    Ok(vec![("pixel", pixel), ("shape", file.apply(PeekImageShape::new(decoder))?), ("file", file)])
}

/// Decodes the piece of a video that starts at the frame `start`.
fn video_outputs(file: &Value, start: &Value) -> forebay::Result<Vec<(&'static str, Value)>> {
    let frames = file.apply(PeekVideo::Frames)?;
    let rest = frames.apply_with(Binary::new(BinaryOp::Sub), &[start])?;
    let count = rest.apply(Binary::with_right(BinaryOp::Minimum, PIECE))?;
    let piece = DecodeVideo::new(Arg::input(0)).start(ClipStart::Frame(Arg::input(1)));
    let pixels = file.apply_with(piece, &[&count, start])?.apply(CenterCrop::new(1))?;
    let (height, width) = (file.apply(PeekVideo::Height)?, file.apply(PeekVideo::Width)?);
    Ok(vec![("pixels", pixels), ("frames", frames), ("height", height), ("width", width)])
}

/// Decodes the pieces after the first of the video in `batch`, and gives the batch back if all are sound.
fn with_later_pieces(opened: &Opened, batch: Batch) -> forebay::Result<Batch> {
    let pieces = number(&batch, "frames").map_or(0, |frames| (frames - 1) / PIECE) as usize;
    if pieces > 0 {
        let repeated = Subset::new(opened.dataset.clone(), vec![batch.samples()[0].index; pieces])?;
        let loader = Loader::builder(repeated, 1).device(Device::Cpu).prefetch(16).build(|sample| {
            let piece = sample.field("index")?.apply(Binary::with_right(BinaryOp::Add, 1i64))?;
            video_outputs(
                &sample.field(&opened.file)?,
                &piece.apply(Binary::with_right(BinaryOp::Mul, PIECE))?,
            )
        })?;
        loader.epoch().try_for_each(|piece| piece.map(drop))?;
    }
    Ok(batch)
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let opened = options.dataset.open()?;
    let has_videos = opened.has_videos();
    // With batches of one, each error belongs to one sample. Deep prefetching hides the latency of storage.
    let builder = Loader::builder(opened.dataset.clone(), 1).device(Device::Cpu);
    // A sample's masks may take a hundred times the memory of its image, and so may a piece of video.
    let builder = builder.prefetch(if opened.annotations.contains(&"masks") {
        8
    } else if has_videos {
        32
    } else {
        64
    });
    let loader = builder.build(|sample| {
        let file = sample.field(&opened.file)?;
        let outputs = match has_videos {
            true => video_outputs(&file, &sample.apply(Constant::new([], &[0i64]), &[])?)?,
            false => image_outputs(file, options.max_pixels)?,
        };
        let label =
            opened.label.as_ref().map(|name| sample.field(name).map(|label| ("label", label))).transpose()?;
        let annotations =
            opened.annotations.iter().map(|&name| Ok((name, sample.field(name)?.apply(Shape::default())?)));
        let annotations = annotations.collect::<forebay::Result<Vec<_>>>()?;
        Ok(outputs.into_iter().chain(label).chain(annotations))
    })?;

    let (bar, mut summary, mut unusable) = (progress_bar("checking", loader.steps()), Summary::default(), 0);
    for batch in loader.epoch() {
        match batch.and_then(|batch| with_later_pieces(&opened, batch)) {
            Ok(batch) => summary.add(&batch)?,
            Err(Error::Sample(error)) => {
                unusable += 1;
                let path =
                    error.path.map_or(format!("sample {}", error.index), |path| path.display().to_string());
                bar.suspend(|| writeln!(out, "{}", printable(format!("{path}: {}", error.reason))))?;
                bar.set_message(format!("{unusable} unusable"));
            }
            // Any other error, such as an outage of storage, is no sample's fault and ends the check.
            Err(error) => return Err(error.into()),
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    let samples = loader.steps();
    writeln!(
        out,
        "{}samples  {samples}, of which {unusable} unusable",
        if unusable > 0 { "\n" } else { "" }
    )?;
    summary.write(&opened, out)?;
    if unusable > 0 {
        bail!(
            "{unusable} of {samples} samples cannot be used; mend or remove them, or pass on_error=\"replace\""
        );
    }
    Ok(())
}
