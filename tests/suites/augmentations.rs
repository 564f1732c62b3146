//! Augmentations give the CPU's bits on every backend, also from a stored pipeline.

use forebay::ops::*;
use forebay::{Device, Pipeline, Result, Sample, Spec, TensorList, Value};
use forebay_tests::fixtures::{Photo, contents};
use forebay_tests::harness::{On, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: backends_agree;
}

fn everything(sample: &Sample) -> Result<Vec<(String, Value)>> {
    let image = sample.field("file")?.apply(DecodeImage::default())?;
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

fn backends_agree(on: &On) {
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
