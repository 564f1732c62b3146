//! How programs are run. tests/python/test_programs.py compares their pixels with Pillow's.

use forebay::ops::*;
use forebay::{Device, Result, Value};
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::{Photo, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: any_order_of_steps_fuses_without_changing_a_result;
    CHECKER: neighbouring_lookups_take_one_pass, launches_do_not_grow_with_the_batch,
        small_bindings_split_a_batch_of_differing_programs;
}

const STEPS: usize = 13;

/// One of [`STEPS`] operators, which between them make every kind of stage.
fn step(image: Value, which: usize) -> Result<Value> {
    match which {
        0 => image.apply(RandomResizedCrop::new([17, 23])),
        1 => image.apply(Resize::new([31, 12]).interpolation(Interpolation::Bicubic)),
        2 => image.apply(RandomHorizontalFlip::default()),
        3 => image.apply(RandomCrop::new(20).pad_if_needed(true).padding_mode(PaddingMode::Reflect)),
        4 => image.apply(CenterCrop::new(25)),
        5 => image.apply(Solarize::new(100).p(0.5)),
        6 => image.apply(AdjustBrightness::new(1.3)),
        7 => image.apply(Equalize::default().p(0.5)),
        8 => image.apply(RandomRotation::new(40).expand(true).interpolation(Interpolation::Bilinear)),
        9 => image.apply(RandAugment::default()),
        10 => image.apply(Grayscale::default()),
        11 => image.apply(GaussianNoise::default()),
        _ => image.apply(ColorJitter::default().brightness(0.4).contrast(0.4).hue(0.1)),
    }
}

fn photos(count: u64) -> Vec<Vec<u8>> {
    (0..count).map(|seed| Photo::new(40, 50, seed).encode()).collect()
}

fn any_order_of_steps_fuses_without_changing_a_result(on: &TestBackend) {
    let mode = prop::sample::select(vec![Mode::Rgb, Mode::Rgb, Mode::L, Mode::Rgba]);
    let steps = prop::collection::vec(0..STEPS, 1..6);
    for_all(
        60,
        (prop::collection::vec(Photo::any(60), 1..6), mode, steps, any::<bool>()),
        |(photos, mode, steps, normalizes)| {
            let recipe = |file: Value| {
                let image =
                    steps.iter().copied().try_fold(file.apply(DecodeImage::default().mode(mode))?, step)?;
                if normalizes { image.apply(Normalize::new(0.4, 0.2)) } else { Ok(image) }
            };
            let (files, fused) =
                (Vec::from_iter(photos.iter().map(Photo::encode)), file_pipeline(on.device(), true, recipe));
            assert_eq!(fused.explain().matches(" + ").count(), steps.len() + usize::from(normalizes));
            assert_eq!(
                run_files(&fused, &files).unwrap(),
                run_files(&file_pipeline(Device::Cpu, false, recipe), &files).unwrap()
            );
            drop(fused);
            on.assert_clean();
        },
    );
}

/// The kernels that `recipe` launches on decoded images, without the decoder's.
fn launches(on: &TestBackend, images: u64, recipe: impl Fn(Value) -> Result<Value>) -> Vec<&'static str> {
    let checker = on.checker(Settings::default());
    let pipeline = file_pipeline(Device::Custom(checker.clone()), true, |file| {
        recipe(file.apply(DecodeImage::default())?)
    });
    run_files(&pipeline, &photos(images)).unwrap();
    checker.report().launches.into_iter().filter(|name| !name.starts_with("jpeg")).collect()
}

fn neighbouring_lookups_take_one_pass(on: &TestBackend) {
    let lookups = |image: Value| {
        image.apply(Invert::default())?.apply(AdjustBrightness::new(0.7))?.apply(Posterize::new(3))
    };
    assert_eq!(launches(on, 2, lookups), ["effect"]);
    assert_eq!(launches(on, 2, |image| lookups(image.apply(Equalize::default())?)), ["histogram", "effect"]);
    let recipe = |image: Value| lookups(image.apply(Resize::new([9, 9]))?)?.apply(Normalize::new(0.5, 0.2));
    assert_eq!(launches(on, 2, recipe), ["resample"; 2]);
}

fn launches_do_not_grow_with_the_batch(on: &TestBackend) {
    let recipe = |image: Value| {
        let image = image.apply(RandomResizedCrop::new(16))?.apply(RandAugment::default())?;
        image.apply(Normalize::new(0.5, 0.2))
    };
    // The resize takes two passes into scratch, or into the output. Each of the policy's two operations takes a
    // histogram and an effect, and the output is written after the first of them or after the second.
    assert!(launches(on, 200, recipe).len() <= 2 * 3 + 2 * 2 + 2);
}

fn small_bindings_split_a_batch_of_differing_programs(on: &TestBackend) {
    let recipe = |file: Value| [9, 8, 1, 7].into_iter().try_fold(file.apply(DecodeImage::default())?, step);
    let checker = on.checker(Settings { max_binding: Some(100_000), ..Settings::default() });
    let run = |device| run_files(&file_pipeline(device, true, recipe), &photos(30)).unwrap();
    assert_eq!(run(Device::Custom(checker.clone())), run(Device::Cpu));
    assert!(checker.report().launches.iter().filter(|name| **name == "jpeg_blocks").count() > 2);
}
