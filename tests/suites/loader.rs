//! Epochs, lanes and delivery.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use forebay::ops::{DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop};
use forebay::{Batch, Device, Error, ImageFolder, LastBatch, Loader, LoaderBuilder, MemoryKind, Result};
use forebay_tests::fixtures::{contents, numbers, path_of, photo_folder};
use forebay_tests::harness::TestBackend;
use forebay_tests::operators::Probe;
use tempfile::TempDir;

forebay_tests::trials! {
    ALL: batches_are_a_pure_function, a_held_epoch_stays_unchanged, errors_come_after_the_good_batches,
        steady_state_allocates_nothing, outputs_are_where_the_loader_is, one_value_as_two_outputs_is_two_buffers;
    CPU: epochs_have_the_stated_sizes, each_iterator_runs_a_new_epoch, iterators_on_several_threads_share_no_epoch,
        padding_has_a_limit, batches_overlap_and_arrive_in_order,
        a_panic_is_an_error, mistakes_are_explained, a_closed_loader_says_so;
    GPUS: batches_that_wait_for_their_turn_hold_up_no_other_iterator, a_slow_consumer_gets_every_batch;
}

fn builder(folder: &TempDir, batch_size: usize, device: Device) -> LoaderBuilder {
    Loader::builder(ImageFolder::open(folder).unwrap(), batch_size).device(device)
}

fn augmenting(builder: LoaderBuilder) -> Loader {
    let loader = builder.build(|sample| {
        let image =
            sample.field("image")?.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(16))?;
        let image = image.apply(RandomHorizontalFlip::default())?.apply(Normalize::new(0.5, 0.25))?;
        Ok([("image", image), ("label", sample.field("label")?), ("index", sample.field("index")?)])
    });
    loader.unwrap()
}

fn indices(batches: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<f64>> {
    batches.map(|batch| numbers(&batch.unwrap(), "index")).collect()
}

fn batches_are_a_pure_function(on: &TestBackend) {
    let folder = photo_folder(23);
    let two_epochs = |builder: LoaderBuilder| {
        let loader = augmenting(builder.shuffle(true).seed(5));
        let batches: Vec<_> = loader
            .epoch()
            .chain(std::iter::once(()).flat_map(|()| loader.epoch()))
            .map(|batch| contents(&batch.unwrap()))
            .collect();
        [0, 1, 2].map(|output| batches.iter().flat_map(|batch| batch[output].clone()).collect::<Vec<_>>())
    };
    let expected = two_epochs(builder(&folder, 23, Device::Cpu).threads(1).prefetch(1));
    assert_ne!(expected[0][..23], expected[0][23..]);
    for (batch_size, threads, prefetch) in [(1, 2, 7), (5, 3, 1), (8, 1, 3)] {
        assert_eq!(
            two_epochs(builder(&folder, batch_size, on.device()).threads(threads).prefetch(prefetch)),
            expected
        );
    }
}

fn batches_that_wait_for_their_turn_hold_up_no_other_iterator(on: &TestBackend) {
    let folder = photo_folder(60);
    // A consumer that does nothing makes the depth grow, and each of these iterators then leaves batches waiting.
    let six_epochs = |device| {
        let loader = augmenting(builder(&folder, 1, device));
        let mut epochs = Vec::from_iter((0..6).map(|_| loader.epoch()));
        let mut images = Vec::new();
        for count in [30, 15] {
            for epoch in &mut epochs {
                images.extend(epoch.take(count).map(|batch| contents(&batch.unwrap())));
            }
        }
        images
    };
    assert_eq!(six_epochs(on.device()), six_epochs(Device::Cpu));
}

fn a_slow_consumer_gets_every_batch(on: &TestBackend) {
    // Its batches start in pairs, so an epoch of odd length also ends in the middle of one.
    let folder = photo_folder(15);
    let three_epochs = |device, pause| {
        let loader = augmenting(builder(&folder, 1, device).shuffle(true));
        let batches = (0..3).flat_map(|_| loader.epoch()).inspect(|_| std::thread::sleep(pause));
        Vec::from_iter(batches.map(|batch| contents(&batch.unwrap())))
    };
    assert_eq!(
        three_epochs(on.device(), Duration::from_millis(20)),
        three_epochs(Device::Cpu, Duration::ZERO)
    );
}

fn a_held_epoch_stays_unchanged(on: &TestBackend) {
    let folder = photo_folder(20);
    let loader = augmenting(builder(&folder, 3, on.device()));
    let held: Vec<_> = loader.epoch().map(Result::unwrap).map(|batch| (contents(&batch), batch)).collect();
    assert_eq!(loader.epoch().chain(loader.epoch()).count(), 14);
    drop(loader);
    for (then, batch) in held {
        assert_eq!(contents(&batch), then);
    }
}

fn errors_come_after_the_good_batches(on: &TestBackend) {
    let folder = photo_folder(12);
    let loader = augmenting(builder(&folder, 2, on.device()).prefetch(6));
    let (html, gone) = (path_of(folder.path(), 5, 12), path_of(folder.path(), 8, 12));
    std::fs::write(&html, "<html>").unwrap();
    std::fs::remove_file(&gone).unwrap();

    let outcomes: Vec<_> = loader.epoch().collect();
    assert_eq!(
        outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, true, false, true, false, true]
    );
    let [Err(Error::Sample(first)), _, Err(Error::Sample(second))] = &outcomes[2..5] else { panic!() };
    assert_eq!((first.index, first.path.as_ref()), (5, Some(&html)));
    let text = first.to_string();
    assert!(text.starts_with(&format!("decode_image (at {}:", file!())), "{text}");
    assert!(
        text.ends_with(&format!("failed on {} (sample 5): the file is HTML, not an image", html.display())),
        "{text}"
    );
    assert_eq!(
        second.to_string(),
        format!("cannot read {} (sample 8): the file does not exist", gone.display())
    );
}

fn steady_state_allocates_nothing(on: &TestBackend) {
    let folder = photo_folder(16);
    let loader = augmenting(builder(&folder, 8, on.device()).shuffle(true).prefetch(1));
    let allocations_after = |epochs| {
        (0..epochs).for_each(|_| loader.epoch().for_each(|batch| drop(batch.unwrap())));
        let stats = loader.stats().unwrap();
        stats.pageable.allocations + stats.pinned.allocations + stats.device.allocations
    };
    let (warm, later) = (allocations_after(40), allocations_after(80));
    // How far the lane and the consumer overlap is up to the scheduler, so one more set of outputs
    // may be needed at any time. Without pooling, these 160 batches would take 640 or more.
    assert!(later - warm <= 3, "{warm} allocations grew to {later}");
}

fn outputs_are_where_the_loader_is(on: &TestBackend) {
    let folder = photo_folder(4);
    let kinds = |builder: LoaderBuilder| {
        let loader = builder.build(|sample| {
            let image = sample.field("image")?.apply(DecodeImage::default())?.ragged();
            Ok([("image", image), ("label", sample.field("label")?), ("path", sample.field("path")?)])
        });
        let batch = loader.unwrap().epoch().next().unwrap().unwrap();
        assert_eq!(numbers(&batch, "label"), [0.0, 0.0, 1.0, 2.0]);
        batch.iter().map(|(_, list)| list.memory_kind()).collect::<Vec<_>>()
    };
    let [pageable, pinned, device] = MemoryKind::ALL;
    let expected = if on.is_gpu() {
        [[device, device, pageable], [pinned, pageable, pageable]]
    } else {
        [[pageable; 3]; 2]
    };
    assert_eq!(
        [false, true].map(|on_host| kinds(builder(&folder, 4, on.device()).deliver_on_host(on_host))),
        expected
    );
}

fn one_value_as_two_outputs_is_two_buffers(on: &TestBackend) {
    let folder = photo_folder(3);
    let loader = builder(&folder, 3, on.device())
        .build(|sample| Ok([("a", sample.field("label")?), ("b", sample.field("label")?)]));
    let batch = loader.unwrap().epoch().next().unwrap().unwrap();
    assert_eq!([numbers(&batch, "a"), numbers(&batch, "b")], [[0.0, 1.0, 2.0]; 2]);
    let [a, b] =
        ["a", "b"].map(|name| batch.get(name).unwrap().buffers()[0].allocation() as *const _ as *const ());
    assert_ne!(a, b);
}

fn epochs_have_the_stated_sizes(on: &TestBackend) {
    let folder = photo_folder(42);
    for (last_batch, sizes) in [(LastBatch::Partial, &[16, 16, 10][..]), (LastBatch::Drop, &[16, 16])] {
        let loader = augmenting(builder(&folder, 16, on.device()).last_batch(last_batch));
        assert_eq!(loader.steps(), sizes.len() as u64);
        for _ in 0..3 {
            assert_eq!(loader.epoch().map(|batch| batch.unwrap().len()).collect::<Vec<_>>(), sizes);
        }
    }
}

fn each_iterator_runs_a_new_epoch(on: &TestBackend) {
    let folder = photo_folder(12);
    let loader = augmenting(builder(&folder, 4, on.device()).shuffle(true));
    let epochs: Vec<_> = (0..3).map(|_| indices(loader.epoch())).collect();

    loader.set_epoch(0).unwrap();
    let _unbegun = loader.epoch(); // An epoch begins only with its first batch.
    let mut earlier = loader.epoch();
    assert_eq!(indices(earlier.by_ref().take(1)), epochs[0][..1]);
    assert_eq!(indices(loader.epoch()), epochs[1]);
    assert_eq!(indices(earlier), epochs[0][1..]);
    assert_eq!(indices(loader.epoch()), epochs[2]);
    loader.set_epoch(1).unwrap();
    assert_eq!([indices(loader.epoch()), indices(loader.epoch())], epochs[1..]);
}

fn iterators_on_several_threads_share_no_epoch(on: &TestBackend) {
    let folder = photo_folder(12);
    let loader = augmenting(builder(&folder, 4, on.device()).shuffle(true));
    let expected: Vec<_> = (0..12).map(|_| indices(loader.epoch())).collect();
    loader.set_epoch(0).unwrap();
    let seen: Vec<_> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| [(); 3].map(|()| indices(loader.epoch()))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(expected.iter().all(|epoch| seen.contains(epoch)), "{seen:?}");
}

fn padding_has_a_limit(on: &TestBackend) {
    let folder = photo_folder(3);
    let huge = || builder(&folder, 1 << 31, on.device());
    assert_eq!(indices(augmenting(huge()).epoch()), [[0.0, 1.0, 2.0]]);
    let refusal = huge().last_batch(LastBatch::Pad).build(|sample| Ok([("x", sample.field("label")?)]));
    assert!(refusal.is_err_and(|error| error.to_string().contains("at most 4194304 samples")));
}

fn probing(builder: LoaderBuilder, probe: impl Fn(f64) + Send + Sync + 'static) -> Loader {
    builder
        .build(|sample| {
            Ok([(
                "index",
                sample
                    .field("index")?
                    .apply(Probe::new(move |list| list.host().unwrap().numbers(0).for_each(&probe)))?,
            )])
        })
        .unwrap()
}

fn batches_overlap_and_arrive_in_order(on: &TestBackend) {
    let folder = photo_folder(30);
    // The first three batches pass only if all are inside the operator at once; then 0 comes last.
    let all_three = Arc::new(Barrier::new(3));
    let loader = probing(builder(&folder, 1, on.device()).prefetch(3), move |index| {
        if index < 3.0 {
            all_three.wait();
            std::thread::sleep(Duration::from_millis(30 * (2 - index as u64)));
        }
    });
    assert_eq!(indices(loader.epoch().take(5)).concat(), [0.0, 1.0, 2.0, 3.0, 4.0]);
}

fn a_panic_is_an_error(on: &TestBackend) {
    let folder = photo_folder(3);
    let loader = probing(builder(&folder, 1, on.device()), |index| {
        if index == 1.0 {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
    });
    let outcomes: Vec<_> =
        loader.epoch().map(|batch| batch.map(drop).map_err(|error| error.to_string())).collect();
    let [Ok(()), Err(text), Ok(())] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert!(text.contains("probe (at ") && text.contains("on purpose"), "{text}");
}

fn mistakes_are_explained(on: &TestBackend) {
    let folder = photo_folder(3);
    let check = |transform: fn(&forebay::Sample) -> Result<forebay::Value>, expected: &str| {
        let loader = builder(&folder, 3, on.device()).build(|sample| Ok([("x", transform(sample)?)]));
        let error = loader.and_then(|loader| loader.epoch().next().unwrap()).unwrap_err();
        assert!(matches!(error, Error::Graph(_)) && error.to_string().contains(expected), "{error}");
    };
    check(|s| s.field("lable"), r#""image", "label", "path", "index", "valid". Did you mean "label"?"#);
    check(|s| s.field("image")?.apply(RandomResizedCrop::new(8)), "call decode_image first");
    check(
        |s| s.field("image")?.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(0)),
        "size must be a whole number from 1",
    );
    check(
        |s| s.field("image")?.apply(DecodeImage::default())?.apply(Normalize::new(123.7, 58.4)),
        "0-255 units",
    );
    check(
        |s| s.field("image")?.apply(DecodeImage::default()),
        "the output x cannot be stacked: sample 0 has shape [40, 64, 3] and sample 1 has [45, 61, 3]",
    );
}

fn a_closed_loader_says_so(on: &TestBackend) {
    let folder = photo_folder(9);
    let loader = augmenting(builder(&folder, 2, on.device()));
    let mut epoch = loader.epoch();
    drop(epoch.next());
    loader.close();
    assert!(matches!(epoch.collect::<Vec<_>>()[..], [Err(Error::Closed)]));
    assert_eq!(loader.stats().unwrap().pageable.reserved, 0);
}
