//! Augmentations give the CPU's bits on every backend, also from a stored pipeline.

use forebay::ops::*;
use forebay::{Device, Pipeline, Result, Sample, Spec, TensorList, Value};
use forebay_tests::fixtures::{Photo, contents, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: backends_agree, backends_agree_on_alpha_and_indices;
}

fn everything(sample: &Sample) -> Result<Vec<(String, Value)>> {
    let image = sample.field("file")?.apply(DecodeImage::default().exif_transpose(true))?;
    let square = image.apply(RandomCrop::new(12).pad_if_needed(true).padding_mode(PaddingMode::Edge))?;
    let floats = square.apply(Normalize::new(0.5, 0.25))?;
    let label = sample.apply(Random::integers(0, 5), &[])?;
    let boxes = sample
        .apply(Constant::new([2, 4], &[1f32, 1.0, 9.0, 11.0, 4.0, 0.0, 7.0, 3.0]), &[])?
        .apply(Annotate::boxes())?;
    let masks = square.apply(Permute::new([2, 0, 1]))?.apply(Annotate::masks())?;
    let cropped = sample.together(RandomIouCrop::default(), [&square, &boxes], &[])?;
    let mut results = vec![
        image.apply(RandAugment::default().num_ops(3))?,
        image.apply(TrivialAugmentWide::default().interpolation(Interpolation::Bilinear))?,
        image.apply(AutoAugment::default().interpolation(Interpolation::Bicubic).fill([1, 2, 3]))?,
        image.apply(ColorJitter::default().brightness(0.5).contrast(0.5).saturation(0.5).hue(0.3))?,
        image.apply(RandomPerspective::default())?.apply(RandomVerticalFlip::default())?,
        image.apply(RandomRotation::new(180).expand(true))?.apply(Grayscale::default())?,
        image
            .apply(Pad::new([1, 2, 3, 4]).padding_mode(PaddingMode::Symmetric))?
            .apply(GaussianNoise::default())?,
        square.apply(RandomGaussianBlur::new([3, 7]))?,
        floats.apply(RandomErasing::default().noise(true))?,
    ];
    results.extend(sample.together(CutMix::default().num_classes(5), [&floats, &label], &[])?);
    results.extend(sample.together(MixUp::default().num_classes(5), [&floats, &label], &[])?);
    results.extend(sample.together(
        RandomAffine::new(30).translate([0.2, 0.2]),
        [&square, &boxes, &masks],
        &[],
    )?);
    results.extend(sample.together(SanitizeBoundingBoxes::default(), cropped.each_ref(), &[])?);
    Ok(results.into_iter().enumerate().map(|(at, value)| (format!("result{at}"), value.ragged())).collect())
}

fn backends_agree(on: &TestBackend) {
    let reference =
        Pipeline::builder().device(Device::Cpu).input("file", Spec::bytes()).build(everything).unwrap();
    let tested =
        Pipeline::builder().device(on.device()).deserialize(&reference.serialize().unwrap()).unwrap();
    for_all(20, prop::collection::vec(Photo::any(90), 1..8).no_shrink(), |photos| {
        let files = TensorList::from_files(&Vec::from_iter(photos.iter().map(Photo::encode))).unwrap();
        let [ours, expected] =
            [&tested, &reference].map(|pipeline| contents(&pipeline.run([("file", files.clone())]).unwrap()));
        assert_eq!(ours, expected);
    });
}

/// A PNG of noise whose bytes all have the bits of `kept`, or fewer.
fn noise_png([height, width]: [u32; 2], color: png::ColorType, kept: u8) -> Vec<u8> {
    let mut rng = forebay::extend::Rng::new(height.into(), width.into(), 0, 0);
    let bytes =
        Vec::from_iter((0..(height * width) as usize * color.samples()).map(|_| rng.bits() as u8 & kept));
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(color);
    encoder.write_header().unwrap().write_image_data(&bytes).unwrap();
    file
}

fn backends_agree_on_alpha_and_indices(on: &TestBackend) {
    let sizes = [[1, 1], [9, 31], [40, 31], [70, 12], [33, 50]];
    for (mode, color, kept) in
        [(Mode::Rgba, png::ColorType::Rgba, 255), (Mode::P, png::ColorType::Grayscale, 0x90)]
    {
        let recipe = |file: Value| {
            file.apply(DecodeImage::default().mode(mode))?
                .apply(RandomCrop::new([40, 31]).pad_if_needed(true))?
                .apply(RandomResizedCrop::new([21, 31]).interpolation(Interpolation::Bicubic))?
                .apply(RandomHorizontalFlip::default())?
                .apply(RandAugment::default().num_ops(3).interpolation(Interpolation::Bilinear))?
                .apply(Resize::new([30, 31]))
        };
        let files = sizes.map(|size| noise_png(size, color, kept));
        let run = |device, fuse| run_files(&file_pipeline(device, fuse, recipe), &files).unwrap();
        let expected = run(Device::Cpu, false);
        assert_eq!(run(on.device(), true), expected);
        assert!(expected.iter().flat_map(|sample| &sample.bytes).all(|byte| byte & !kept == 0));
        on.assert_clean();
    }
}
