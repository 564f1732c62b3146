//! JPEGs to measure on when the user names none. Like ImageNet's, they have about 0.2 megapixels
//! and 110 KB, and three in four are 4:4:4.

use anyhow::{Context, Result};
use forebay::extend::Rng;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tempfile::TempDir;

use crate::progress::progress_bar;

const PICTURES: u64 = 32;
/// The number of copies of each picture, so that an epoch has several batches.
const COPIES: usize = 32;
const SIZES: [(u16, u16); 4] = [(500, 375), (375, 500), (500, 333), (640, 427)];

/// Fills a temporary folder, which is removed on drop.
pub fn generate() -> Result<TempDir> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder for the samples")?;
    let bar = progress_bar("generating", PICTURES);
    for picture in 0..PICTURES {
        let file = encode(picture)?;
        for copy in 0..COPIES {
            let path = folder.path().join(format!("{picture}-{copy}.jpg"));
            std::fs::write(&path, &file)
                .map_err(|error| anyhow::anyhow!("cannot write {}: {error}", path.display()))?;
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    Ok(folder)
}

/// Waves of colour, under grain that is stronger in some parts than in others.
fn encode(picture: u64) -> Result<Vec<u8>> {
    let mut rng = Rng::new(0, 0, picture, 0);
    let (width, height) = SIZES[rng.below(4) as usize];
    let waves: [[f32; 2]; 4] = std::array::from_fn(|_| [0, 1].map(|_| rng.uniform(-0.05, 0.05) as f32));
    let mut pixels = Vec::new();
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (f32::from(y), f32::from(x)))) {
        let [red, green, blue, texture] = waves.map(|[across, down]| (x * across + y * down).sin());
        let grain = rng.uniform(-24.0, 24.0) as f32 * (1.0 + texture);
        pixels.extend([red, green, blue].map(|wave| (128.0 + 80.0 * wave + grain) as u8));
    }
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 95);
    encoder.set_sampling_factor(if picture.is_multiple_of(4) {
        SamplingFactor::R_4_2_0
    } else {
        SamplingFactor::R_4_4_4
    });
    encoder.encode(&pixels, width, height, ColorType::Rgb)?;
    Ok(file)
}
