//! Fusing never changes a result.

use forebay::ops::{
    CenterCrop, DecodeImage, HorizontalFlip, Interpolation, Mode, Normalize, RandomHorizontalFlip,
    RandomResizedCrop, Resize, ResizedCrop,
};
use forebay::{DType, Device, Result, Value};
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::{Photo, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: fused_equals_unfused;
    CHECKER: the_training_recipe_is_one_operator, a_value_with_two_readers_is_decoded_once;
}

#[derive(Clone, Debug)]
enum Step {
    Resize([u32; 2], Interpolation),
    ResizeShortSide(u32, Interpolation),
    CenterCrop([u32; 2]),
    ResizedCrop([i32; 2], [u32; 2], [u32; 2], Interpolation),
    /// A crop that is "resized" to its own size.
    Crop([i32; 2], [u32; 2]),
    RandomResizedCrop([u32; 2], Interpolation),
    Flip,
    RandomFlip,
}

impl Step {
    fn any() -> impl Strategy<Value = Self> {
        let size = || [1..90u32, 1..90u32];
        let corner = || [-20..100i32, -20..100i32];
        let filter = || {
            prop::sample::select(vec![
                Interpolation::Nearest,
                Interpolation::Bilinear,
                Interpolation::Bicubic,
            ])
        };
        prop_oneof![
            (size(), filter()).prop_map(|(size, filter)| Self::Resize(size, filter)),
            (1..12u32, filter()).prop_map(|(side, filter)| Self::ResizeShortSide(side, filter)),
            size().prop_map(Self::CenterCrop),
            (corner(), size(), size(), filter())
                .prop_map(|(corner, crop, size, filter)| Self::ResizedCrop(corner, crop, size, filter)),
            (corner(), size()).prop_map(|(corner, size)| Self::Crop(corner, size)),
            (size(), filter()).prop_map(|(size, filter)| Self::RandomResizedCrop(size, filter)),
            Just(Self::Flip),
            Just(Self::RandomFlip),
        ]
    }

    fn apply(&self, image: Value) -> Result<Value> {
        match *self {
            Self::Resize(size, filter) => image.apply(Resize::new(size).interpolation(filter)),
            Self::ResizeShortSide(side, filter) => image.apply(Resize::new(side).interpolation(filter)),
            Self::CenterCrop(size) => image.apply(CenterCrop::new(size)),
            Self::ResizedCrop([top, left], [height, width], size, filter) => {
                image.apply(ResizedCrop::new(top, left, height, width, size).interpolation(filter))
            }
            Self::Crop(corner, size) => {
                Self::ResizedCrop(corner, size, size, Interpolation::Bilinear).apply(image)
            }
            Self::RandomResizedCrop(size, filter) => {
                image.apply(RandomResizedCrop::new(size).interpolation(filter))
            }
            Self::Flip => image.apply(HorizontalFlip::default()),
            Self::RandomFlip => image.apply(RandomHorizontalFlip::default()),
        }
    }
}

fn fused_equals_unfused(on: &TestBackend) {
    let photos = prop::collection::vec((Photo::any(200), prop::bool::weighted(0.1)), 1..6);
    let normalize =
        prop::option::of((prop::sample::select(vec![DType::F32, DType::F16, DType::BF16]), any::<bool>()));
    let mode = prop_oneof![4 => Just(Mode::Rgb), 1 => Just(Mode::L)];
    for_all(
        200,
        (photos, mode, prop::collection::vec(Step::any(), 1..4), normalize),
        |(photos, mode, steps, normalize)| {
            let recipe = |file: Value| {
                let image = file.apply(DecodeImage::default().mode(mode))?;
                let image = steps.iter().try_fold(image, |image, step| step.apply(image))?;
                let Some((dtype, channels_last)) = normalize else { return Ok(image) };
                let mean = [0.4, 0.5, 0.6][..if mode == Mode::L { 1 } else { 3 }].to_vec();
                image.apply(Normalize::new(mean, 0.23).dtype(dtype).channels_last(channels_last))
            };
            let files: Vec<_> =
                photos.iter().map(|&(photo, progressive)| Photo { progressive, ..photo }.encode()).collect();
            let run = |device, fuse| run_files(&file_pipeline(device, fuse, recipe), &files).unwrap();
            let expected = run(Device::Cpu, false);
            assert_eq!(run(on.device(), true), expected);
            if on.is_gpu() {
                assert_eq!(run(on.device(), false), expected);
            }
            on.assert_clean();
        },
    );
}

fn the_training_recipe_is_one_operator(on: &TestBackend) {
    let checker = on.checker(Settings::default());
    let pipeline = file_pipeline(Device::Custom(checker.clone()), true, |file| {
        let _unused = file.apply(DecodeImage::default())?;
        let image = file.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(24))?;
        image.apply(RandomHorizontalFlip::default())?.apply(Normalize::new(0.5, 0.2))
    });
    let expected = r#"on checker (runs the kernels' twins)
cpu  %0 = read("file") -> bytes [pinned]
gpu  %1 = decode_image + random_resized_crop + random_horizontal_flip + normalize(%0) -> float32 CHW [device]; reads its status back; last use of %0
out  out = %1, as a list
"#;
    assert_eq!(pipeline.explain(), expected);
    run_files(&pipeline, &[Photo::new(200, 300, 1).encode(), Photo::new(320, 240, 2).encode()]).unwrap();
    let launches = checker.report().launches;
    assert_eq!((launches.len(), &launches[8..]), (10, &["resample"; 2][..]));
}

fn a_value_with_two_readers_is_decoded_once(on: &TestBackend) {
    let builder = forebay::Pipeline::builder().device(on.device()).input("file", forebay::Spec::bytes());
    let pipeline = builder.build(|sample| {
        let image = sample.field("file")?.apply(DecodeImage::default())?;
        Ok([("small", image.apply(Resize::new([8, 8]))?), ("large", image.apply(Resize::new([9, 9]))?)])
    });
    assert_eq!(pipeline.unwrap().explain().matches("decode_image").count(), 1);
}
