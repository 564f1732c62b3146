//! `forebay check`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::{Result, bail};
use forebay::internal::printable;
use forebay::ops::{CenterCrop, DecodeImage, ImageFormat, PeekImageShape, Shape};
use forebay::{Batch, Device, Error, Loader};

use crate::dataset::{self, Opened};
use crate::progress::progress_bar;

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
    /// The heights, the widths and the files' sizes.
    sizes: [Vec<u32>; 3],
}

impl Summary {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        let (file, shape) = (batch.get("file")?.sample(0), batch.get("shape")?.sample(0));
        let (file, shape) = (file.bytes()?, shape.as_slice::<i64>()?);
        *self.formats.entry(ImageFormat::of(file).map_err(anyhow::Error::msg)?).or_default() += 1;
        for (sizes, size) in self.sizes.iter_mut().zip([shape[0] as u32, shape[1] as u32, file.len() as u32])
        {
            sizes.push(size);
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
        if self.formats.is_empty() {
            return Ok(());
        }
        let formats = Vec::from_iter(self.formats.iter().map(|(format, count)| format!("{count} {format}")));
        writeln!(out, "formats  {}", formats.join(", "))?;
        for (what, mut sizes) in ["height", "width", "bytes"].into_iter().zip(self.sizes) {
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

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let opened = options.dataset.open()?;
    // With batches of one, each error belongs to one sample. Deep prefetching hides the latency of storage.
    let builder = Loader::builder(opened.dataset.clone(), 1).device(Device::Cpu);
    // A sample's masks may take a hundred times the memory of its image.
    let builder = builder.prefetch(if opened.annotations.contains(&"masks") { 8 } else { 64 });
    let loader = builder.build(|sample| {
        let (file, decoder) =
            (sample.field(&opened.image)?, DecodeImage::default().max_pixels(options.max_pixels));
        // Whether a file decodes never depends on the crop, and decoding a small crop is quicker.
        let pixel = file.apply(decoder.clone())?.apply(CenterCrop::new(1))?;
        let label =
            opened.label.as_ref().map(|name| sample.field(name).map(|label| ("label", label))).transpose()?;
        let annotations =
            opened.annotations.iter().map(|&name| Ok((name, sample.field(name)?.apply(Shape::default())?)));
        let annotations = annotations.collect::<forebay::Result<Vec<_>>>()?;
        Ok([("pixel", pixel), ("shape", file.apply(PeekImageShape::new(decoder))?), ("file", file)]
            .into_iter()
            .chain(label)
            .chain(annotations))
    })?;

    let (bar, mut summary, mut unusable) = (progress_bar("checking", loader.steps()), Summary::default(), 0);
    for batch in loader.epoch() {
        match batch {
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
