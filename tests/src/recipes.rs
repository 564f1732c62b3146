//! The standard recipes, and the comparison of a device with the CPU on them.

use forebay::ops::{CenterCrop, DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize};
use forebay::{Device, Result, Value};

use crate::fixtures::{file_pipeline, run_files};
use crate::harness::corpus;

/// The recipe that only decodes.
pub fn decode(file: Value) -> Result<Value> {
    file.apply(DecodeImage::default())
}

/// The ImageNet training recipe.
pub fn training(file: Value) -> Result<Value> {
    let image = decode(file)?.apply(RandomResizedCrop::new(224))?.apply(RandomHorizontalFlip::default())?;
    image.apply(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
}

/// The ImageNet validation recipe.
pub fn validation(file: Value) -> Result<Value> {
    let image = decode(file)?.apply(Resize::new(256))?.apply(CenterCrop::new(224))?;
    image.apply(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
}

/// Checks that `device` gives the same bytes as the CPU. Returns how many files the GPU kernels decoded.
pub fn check(device: Device, recipe: fn(Value) -> Result<Value>, files: &[Vec<u8>]) -> u64 {
    let (cpu, other) = (file_pipeline(Device::Cpu, true, recipe), file_pipeline(device, true, recipe));
    let (expected, got) = (run_files(&cpu, files).unwrap(), run_files(&other, files).unwrap());
    for (at, (got, expected)) in got.iter().zip(&expected).enumerate() {
        let wrong = || got.bytes.iter().zip(&expected.bytes).enumerate().filter(|(_, (a, b))| a != b);
        assert!(
            got == expected,
            "file {at}, {expected:?}: {} bytes differ, first {:?}",
            wrong().count(),
            wrong().next()
        );
    }
    let stats = other.stats().unwrap();
    assert_eq!(stats.decoded_on_gpu + stats.decoded_on_cpu, files.len() as u64);
    stats.decoded_on_gpu
}

/// The JPEG files in a folder of the corpus.
pub fn read_all(folder: &str) -> Vec<Vec<u8>> {
    corpus_files(folder).into_iter().filter(|file| file.starts_with(b"\xFF\xD8")).collect()
}

/// The files in a folder of the corpus.
pub fn corpus_files(folder: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        corpus().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().filter(|path| path.is_file()).map(|path| std::fs::read(path).unwrap()).collect()
}
