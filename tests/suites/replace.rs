//! Stand-ins for bad samples.

use std::collections::BTreeMap;

use forebay::ops::{Binary, BinaryOp, DecodeImage, Normalize, OneHot, Random, RandomResizedCrop, Shape};
use forebay::{Array, Arrays, Device, Error, ImageFolder, Loader, LoaderBuilder, OnError};
use forebay_tests::fixtures::{Photo, Sample, contents, numbers, path_of, photo_folder};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;
use tempfile::TempDir;

forebay_tests::trials! {
    ALL: stand_ins_are_whole_samples_and_the_same_everywhere, failures_anywhere_in_a_graph_are_replaced;
    CPU: too_many_errors_stop_the_epoch;
}

const COUNT: usize = 24;
const BAD: [usize; 5] = [2, 3, 9, 16, 23];

/// The loader lists the files first, so that one can go missing.
fn spoiled(folder: &TempDir) -> std::sync::Arc<ImageFolder> {
    let dataset = ImageFolder::open(folder).unwrap();
    let (whole, paths) =
        (Photo::new(64, 64, 1).encode(), BAD.map(|index| path_of(folder.path(), index, COUNT)));
    let half = &whole[..whole.len() / 2];
    for (path, content) in paths.iter().zip([&b""[..], b"<html>", half, &[half, b"\xFF\xD9"].concat()]) {
        std::fs::write(path, content).unwrap();
    }
    std::fs::remove_file(&paths[4]).unwrap();
    dataset.into()
}

fn augmenting(builder: LoaderBuilder) -> Loader {
    let loader = builder.on_error(OnError::Replace).build(|sample| {
        let image = sample.field("image")?.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(8))?;
        let fields = ["label", "index", "valid", "path"].map(|name| (name, sample.field(name).unwrap()));
        Ok(fields.into_iter().chain([("image", image.apply(Normalize::new(0.5, 0.25))?)]))
    });
    loader.unwrap()
}

/// The outputs of each sample of an epoch.
fn rows(loader: &Loader) -> Vec<Vec<Sample>> {
    let of_batch = |outputs: Vec<Vec<Sample>>| {
        Vec::from_iter(
            (0..outputs[0].len()).map(|row| outputs.iter().map(|list| list[row].clone()).collect()),
        )
    };
    loader.epoch().flat_map(|batch| of_batch(contents(&batch.unwrap()))).collect()
}

fn stand_ins_are_whole_samples_and_the_same_everywhere(on: &TestBackend) {
    let folder = photo_folder(COUNT);
    let builder = |dataset, batch_size, device| {
        Loader::builder(dataset, batch_size).device(device).max_error_rate(0.25)
    };
    let clean = rows(&augmenting(builder(ImageFolder::open(&folder).unwrap().into(), COUNT, Device::Cpu)));
    let dataset = spoiled(&folder);
    let expected = rows(&augmenting(builder(dataset.clone(), COUNT, Device::Cpu)));
    for (at, row) in expected.iter().enumerate() {
        let index = usize::from(row[1].bytes[0]);
        if BAD.contains(&at) {
            assert!(row[2].bytes == [0] && !BAD.contains(&index));
            assert_eq!([&row[0], &row[3]], [&clean[index][0], &clean[index][3]]);
        } else {
            assert_eq!(*row, clean[at]);
        }
    }
    for batch_size in [1, 2, 7] {
        let loader = augmenting(builder(dataset.clone(), batch_size, on.device()));
        assert_eq!(rows(&loader), expected);
        assert_ne!(rows(&loader), expected);
        let reasons = BTreeMap::from_iter(
            loader.errors().unwrap().into_iter().map(|error| (error.index as usize, error.reason)),
        );
        assert_eq!(
            (Vec::from_iter(reasons.keys().copied()), loader.errors().unwrap().len()),
            (BAD.into(), 5)
        );
        for (reason, cause) in
            reasons.values().zip(["empty", "HTML", "truncated", "damaged", "does not exist"])
        {
            assert!(reason.contains(cause), "{reason}");
        }
    }
}

/// A sample fails in `one_hot` if its `x` is above 5 and it takes that branch, or later if it is 0.
fn failures_anywhere_in_a_graph_are_replaced(on: &TestBackend) {
    for_all(
        25,
        (prop::collection::vec(0..9i64, 1..20), 1..12usize, any::<u64>()),
        |(mut values, batch_size, seed)| {
            values.extend([2, 3, 4]);
            let dataset = Arrays::new([("x", Array::new(&[values.len()], values.clone()).unwrap())]).unwrap();
            let builder = Loader::builder(dataset, batch_size).device(on.device_with_seed(seed)).seed(seed);
            let loader = builder.on_error(OnError::Replace).max_error_rate(1.0).build(|sample| {
                let (x, coin) = (sample.field("x")?.gpu()?, sample.apply(Random::coin_flip(0.5), &[])?);
                let hot =
                    |classes| x.apply(OneHot::new(classes))?.apply(Shape::default()).map(|shape| [shape]);
                let [shape] = sample.cond(&coin, || hot(6), || hot(9))?;
                let quotient = x.apply(Binary::with_left(BinaryOp::FloorDivide, 24))?;
                Ok([
                    ("shape", shape),
                    ("coin", coin),
                    ("quotient", quotient),
                    ("index", sample.field("index")?),
                    ("valid", sample.field("valid")?),
                ])
            });
            let batches = Vec::from_iter(loader.unwrap().epoch().map(Result::unwrap));
            let [shape, coin, quotient, index, valid] = ["shape", "coin", "quotient", "index", "valid"]
                .map(|name| Vec::from_iter(batches.iter().flat_map(|batch| numbers(batch, name))));
            assert_eq!(valid.len(), values.len());
            for (at, &own) in values.iter().enumerate() {
                let fails = |x: i64| x == 0 || (x > 5 && coin[at] == 1.0);
                let delivered = values[index[at] as usize];
                assert_eq!(
                    (valid[at] == 1.0, index[at] as usize == at, fails(delivered)),
                    (!fails(own), !fails(own), false)
                );
                assert_eq!([shape[at], quotient[at]], [9.0 - 3.0 * coin[at], (24 / delivered) as f64]);
            }
        },
    );
}

fn too_many_errors_stop_the_epoch(on: &TestBackend) {
    let folder = photo_folder(COUNT);
    let dataset = spoiled(&folder);
    let outcomes = |batch_size, rate| {
        let loader =
            augmenting(Loader::builder(dataset.clone(), batch_size).device(on.device()).max_error_rate(rate));
        let outcome = |batch| match batch {
            Err(Error::Sample(error)) => !error.reason.contains("max_error_rate"),
            other => other.map(|_| true).unwrap(),
        };
        [(); 2].map(|()| Vec::from_iter(loader.epoch().map(outcome)))
    };
    assert_eq!(outcomes(6, 3.0 / 24.0), [[true, true, false, false]; 2]);
    assert_eq!(outcomes(6, 5.0 / 24.0), [[true; 4]; 2]);
    // One is always allowed.
    assert_eq!(outcomes(3, 0.0), [[true, false, true, false, true, false, true, false]; 2]);
}
