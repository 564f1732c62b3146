//! Generated files, and helpers for comparing batches.

use std::path::Path;

use forebay::extend::Rng;
use forebay::{Batch, Device, Pipeline, Result, Spec, TensorList, Value};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use proptest::prelude::*;

/// A JPEG to generate.
#[derive(Clone, Copy, Debug)]
pub struct Photo {
    /// The height and the width.
    pub size: [u16; 2],
    /// The luma sampling factors, horizontal and vertical; `None` for grayscale.
    pub sampling: Option<(u8, u8)>,
    /// From 1 to 100.
    pub quality: u8,
    /// The MCUs between restart markers, or 0.
    pub restart_interval: u16,
    /// Whether it is progressive.
    pub progressive: bool,
    /// The EXIF orientation, or 0 for no EXIF.
    pub orientation: u16,
    /// How strong the noise is; 0 gives a flat image.
    pub noise: u8,
    /// Decides the pixels.
    pub seed: u64,
}

impl Photo {
    /// An ordinary 4:2:0 photo.
    pub fn new(height: u16, width: u16, seed: u64) -> Self {
        let size = [height, width];
        Self {
            size,
            sampling: Some((2, 2)),
            quality: 90,
            restart_interval: 0,
            progressive: false,
            orientation: 0,
            noise: 60,
            seed,
        }
    }

    /// Generates photos that the GPU kernels can decode, with sides of up to `longest` pixels.
    pub fn any(longest: u16) -> impl Strategy<Value = Self> {
        let side = move || prop_oneof![1..=18u16, 1..=longest];
        let sampling =
            prop::sample::select(vec![None, Some((1, 1)), Some((2, 1)), Some((1, 2)), Some((2, 2))]);
        let restart_interval = prop_oneof![2 => Just(0u16), 1 => 1..4u16, 1 => 1..60u16];
        ([side(), side()], sampling, 20..=100u8, restart_interval, 0..=8u16, any::<u8>(), any::<u64>())
            .prop_map(|(size, sampling, quality, restart_interval, orientation, noise, seed)| Self {
                size,
                sampling,
                quality,
                restart_interval,
                progressive: false,
                orientation,
                noise,
                seed,
            })
    }

    /// Encodes the photo as a JPEG file.
    pub fn encode(&self) -> Vec<u8> {
        let [height, width] = self.size.map(usize::from);
        let channels = if self.sampling.is_some() { 3 } else { 1 };
        let mut rng = Rng::new(self.seed, 0, 0, 0);
        let noise: Vec<usize> = (0..4099).map(|_| rng.below(u64::from(self.noise) + 1) as usize).collect();
        let level = |at: usize| {
            let (y, x, channel) = (at / channels / width, at / channels % width, at % channels);
            if self.noise == 0 {
                255
            } else {
                (x * (channel + 1) + y * 2 + (x / 13 + y / 9) % 3 * 70 + noise[at % 4099]) as u8
            }
        };
        let pixels: Vec<u8> = (0..height * width * channels).map(level).collect();

        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, self.quality);
        let (across, down) = self.sampling.unwrap_or((1, 1));
        encoder.set_sampling_factor(SamplingFactor::from_factors(across, down).unwrap());
        encoder.set_restart_interval(self.restart_interval);
        encoder.set_progressive(self.progressive);
        if self.orientation != 0 {
            let entry = [
                &b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01"[..],
                &self.orientation.to_be_bytes(),
                &[0; 6],
            ];
            encoder.add_exif_metadata(&entry.concat()).unwrap();
        }
        let color = if channels == 3 { ColorType::Rgb } else { ColorType::Luma };
        encoder.encode(&pixels, self.size[1], self.size[0], color).unwrap();
        file
    }
}

/// Writes `count` small photos of differing sizes into three class folders. Sample `i` is `path_of(i)`.
pub fn photo_folder(count: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for index in 0..count {
        let path = path_of(folder.path(), index, count);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(
            path,
            Photo::new(40 + index as u16 % 7 * 5, 64 - index as u16 % 5 * 3, index as u64).encode(),
        )
        .unwrap();
    }
    folder
}

/// The file of sample `index` in a [`photo_folder`] of `count`.
pub fn path_of(root: &Path, index: usize, count: usize) -> std::path::PathBuf {
    root.join(format!("class{}/{index:04}.jpg", index * 3 / count))
}

/// A pipeline from the encoded files `file` to the ragged output `out`.
pub fn file_pipeline(device: Device, fuse: bool, transform: impl FnOnce(Value) -> Result<Value>) -> Pipeline {
    let builder = Pipeline::builder().device(device).fuse(fuse).threads(2).input("file", Spec::bytes());
    builder.build(|sample| Ok([("out", transform(sample.field("file")?)?.ragged())])).unwrap()
}

/// Runs a [`file_pipeline`].
pub fn run_files(pipeline: &Pipeline, files: &[impl AsRef<[u8]>]) -> Result<Vec<Sample>> {
    Ok(samples(pipeline.run([("file", TensorList::from_files(files)?)])?.get("out")?))
}

/// One sample on the host. Its `Debug` output is short, so that a failed comparison is readable.
#[derive(Clone, PartialEq, Eq)]
pub struct Sample {
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its bytes.
    pub bytes: Vec<u8>,
}

impl std::fmt::Debug for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hash =
            self.bytes.iter().fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        write!(f, "{:?} {:?}.. #{hash:08x}", self.shape, &self.bytes[..self.bytes.len().min(8)])
    }
}

/// Copies a list to the host.
pub fn samples(list: &TensorList) -> Vec<Sample> {
    let list = list.to_host().unwrap();
    let host = list.host().unwrap();
    host.iter()
        .zip(list.shapes().iter())
        .map(|(bytes, shape)| Sample { shape: shape.to_vec(), bytes: bytes.to_vec() })
        .collect()
}

/// Copies every output of a batch to the host.
pub fn contents(batch: &Batch) -> Vec<Vec<Sample>> {
    batch.iter().map(|(_, list)| samples(list)).collect()
}

/// The numbers of one output, sample after sample.
pub fn numbers(batch: &Batch, name: &str) -> Vec<f64> {
    let list = batch.get(name).unwrap().to_host().unwrap();
    let host = list.host().unwrap();
    (0..list.len()).flat_map(|row| host.numbers(row)).collect()
}
