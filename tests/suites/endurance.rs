//! What a long run meets: failures at any point, rare huge images, and iterators left behind.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use forebay::ops::{DecodeImage, Equalize, Normalize, RandomResizedCrop, Reduce, ReduceOp};
use forebay::{Device, ImageFolder, Loader, OnError, Result, Sample, Value};
use forebay_tests::faulty::{Fault, INJECTED};
use forebay_tests::fixtures::{self, Photo, contents, path_of, photo_folder};
use forebay_tests::harness::TestBackend;

forebay_tests::trials! {
    ALL: any_one_failure_is_an_error_and_loses_nothing, abandoned_iterators_hold_nothing;
    CHECKER: a_failure_is_never_taken_for_a_bad_sample, memory_returns_to_its_plateau_after_a_huge_image;
}

fn crop(sample: &Sample) -> Result<Value> {
    sample.field("image")?.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(16))
}

/// It decodes on both sides, uploads, waits for histograms and downloads.
fn job(on: &TestBackend, root: &Path, fault: &Arc<Fault>, on_error: OnError) -> Loader {
    let device = Device::Custom(Arc::new(fault.wrap(on.device().open().unwrap())));
    let builder = Loader::builder(fault.wrap(ImageFolder::open(root).unwrap()), 2).device(device).threads(1);
    let transform = |sample: &Sample| {
        let image = crop(sample)?.apply(Equalize::default())?.apply(Normalize::new([0.5], [0.25]))?;
        let mean = image.apply(Reduce::new(ReduceOp::Mean))?.cpu()?;
        Ok([("image", image), ("mean", mean), ("label", sample.field("label")?)])
    };
    builder.prefetch(2).on_error(on_error).build(transform).unwrap()
}

/// Fails each call of an epoch in turn, and gives the kinds of those calls.
fn fail_each_call(on: &TestBackend, root: &Path, on_error: OnError) -> BTreeSet<&'static str> {
    let clean = Fault::at(None);
    let batches = job(on, root, &clean, on_error).epoch().collect::<Result<Vec<_>>>().unwrap();
    let calls = clean.calls();
    let expected: Vec<Vec<Vec<fixtures::Sample>>> = batches.iter().map(contents).collect();
    drop(batches);

    let mut failed = BTreeSet::new();
    for (kind, at) in calls {
        let fault = Fault::at(Some((kind, at)));
        let loader = job(on, root, &fault, on_error);
        let outcomes = Vec::from_iter(loader.epoch());
        // Lanes share blocks and batches as timing allows, so a run may lack the last calls of a kind.
        if !fault.calls().contains(&(kind, at)) {
            continue;
        }
        let errors = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()));
        assert!(
            matches!(errors[..], [error] if error.to_string().contains(INJECTED)),
            "{kind} {at}: {errors:?}"
        );
        assert_eq!(outcomes.len(), expected.len());
        for (outcome, expected) in outcomes.into_iter().zip(&expected) {
            assert!(outcome.is_err() || contents(&outcome.unwrap()) == *expected, "after {kind} {at}");
        }

        loader.set_epoch(0).unwrap();
        let again = Vec::from_iter(loader.epoch().map(|batch| contents(&batch.unwrap())));
        assert_eq!(again, expected, "after {kind} {at}");
        loader.close();
        let stats = loader.stats().unwrap();
        assert_eq!(
            [stats.pageable, stats.pinned, stats.device].map(|usage| usage.in_use),
            [0; 3],
            "after {kind} {at}"
        );
        drop(loader);
        on.assert_clean();
        failed.insert(kind);
    }
    failed
}

fn any_one_failure_is_an_error_and_loses_nothing(on: &TestBackend) {
    let folder = photo_folder(4);
    let progressive = Photo { progressive: true, ..Photo::new(30, 40, 1) };
    std::fs::write(path_of(folder.path(), 1, 4), progressive.encode()).unwrap();
    let failed = fail_each_call(on, folder.path(), OnError::Raise);
    let wanted: &[_] = if on.is_gpu() {
        &["allocation", "copy", "event", "launch", "read", "stream"]
    } else {
        &["allocation", "read"]
    };
    assert!(wanted.iter().all(|kind| failed.contains(kind)), "{failed:?}");
}

fn a_failure_is_never_taken_for_a_bad_sample(on: &TestBackend) {
    let folder = photo_folder(4);
    std::fs::write(path_of(folder.path(), 2, 4), "<html>").unwrap();
    assert!(fail_each_call(on, folder.path(), OnError::Replace).contains("launch"));
}

fn cropping(on: &TestBackend, root: &Path) -> Loader {
    let builder = Loader::builder(ImageFolder::open(root).unwrap(), 2).device(on.device()).prefetch(2);
    builder.build(|sample| Ok([("image", crop(sample)?)])).unwrap()
}

fn reserved(loader: &Loader) -> usize {
    let stats = loader.stats().unwrap();
    stats.pageable.reserved + stats.pinned.reserved + stats.device.reserved
}

fn memory_returns_to_its_plateau_after_a_huge_image(on: &TestBackend) {
    let folder = photo_folder(8);
    let (loader, path) = (cropping(on, folder.path()), path_of(folder.path(), 7, 8));
    let after = |epochs: usize| {
        (0..epochs).flat_map(|_| loader.epoch()).for_each(|batch| drop(batch.unwrap()));
        reserved(&loader)
    };
    let (plateau, small) = (after(10), std::fs::read(&path).unwrap());
    let huge = Photo { quality: 100, noise: 255, ..Photo::new(2000, 2000, 3) }.encode();
    for _ in 0..2 {
        std::fs::write(&path, &huge).unwrap();
        assert!(after(1) > 4 * plateau);
        std::fs::write(&path, &small).unwrap();
        assert!(after(40) <= 2 * plateau);
    }
}

fn abandoned_iterators_hold_nothing(on: &TestBackend) {
    let folder = photo_folder(8);
    let loader = cropping(on, folder.path());
    let abandon = |count: usize| {
        (0..count).for_each(|_| drop(loader.epoch().next().unwrap().unwrap()));
        reserved(&loader)
    };
    let plateau = abandon(50);
    assert!(abandon(1000) <= 2 * plateau);
}
