//! The ImageNet workload, which `bench` and `soak` run.

use std::path::PathBuf;

use anyhow::{Context, Result};
use forebay::ops::{CenterCrop, DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize};
use forebay::{Device, ImageFolder, Loader, Sample, Value};
use tempfile::TempDir;

use crate::synthetic;

#[derive(clap::Args)]
pub struct Workload {
    /// A folder with JPEGs anywhere below it [default: generated samples]
    pub dir: Option<PathBuf>,
    /// auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    pub device: Device,
    /// What is done to each image
    #[arg(long, value_enum, default_value = "train")]
    recipe: Recipe,
    /// Images in a batch
    #[arg(long, default_value_t = 256)]
    pub batch_size: usize,
    /// Threads that compute on the CPU [default: one for each core]
    #[arg(long)]
    threads: Option<usize>,
    /// Batches made ahead [default: 2 on the CPU; on a GPU 4, or more while they are waited for]
    #[arg(long)]
    pub prefetch: Option<usize>,
}

impl Workload {
    /// The dataset. For generated samples, also their temporary folder, which the caller keeps for as long as
    /// it reads them.
    pub fn files(&self) -> Result<(ImageFolder, Option<TempDir>)> {
        let generated = self.dir.is_none().then(synthetic::generate).transpose()?;
        let folder = self.dir.as_deref().or(generated.as_ref().map(AsRef::as_ref)).context("no samples")?;
        Ok((ImageFolder::unlabelled(folder)?, generated))
    }

    pub fn loader(&self, files: ImageFolder, device: Device) -> forebay::Result<Loader> {
        let mut builder = Loader::builder(files, self.batch_size).device(device).shuffle(true);
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(prefetch) = self.prefetch {
            builder = builder.prefetch(prefetch);
        }
        builder.build(|sample| transform(self.recipe, sample))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Recipe {
    /// Random resized crop to 224, random flip
    Train,
    /// Resize to 256, centre crop to 224
    Validation,
}

impl Recipe {
    /// The height and width of its images.
    pub const SIDE: usize = 224;

    /// What becomes of a decoded image or clip, before it is normalized.
    pub fn augment(self, image: &Value) -> forebay::Result<Value> {
        match self {
            Self::Train => {
                image.apply(RandomResizedCrop::new(Self::SIDE))?.apply(RandomHorizontalFlip::default())
            }
            Self::Validation => image.apply(Resize::new(256))?.apply(CenterCrop::new(Self::SIDE)),
        }
    }
}

fn transform(recipe: Recipe, sample: &Sample) -> forebay::Result<[(&'static str, Value); 2]> {
    let image = recipe
        .augment(&sample.field("image")?.apply(DecodeImage::default())?)?
        .apply(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))?;
    Ok([("image", image), ("label", sample.field("label")?)])
}
