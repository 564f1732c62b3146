//! `prefetch`, `pin_memory` and `to_device`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use forebay::extend::{Memory, Stream};
use forebay::{Error, MemoryKind, Prefetch, Result, TensorList, pin_memory, prefetch, to_device};
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::samples;
use forebay_tests::harness::TestBackend;

forebay_tests::trials! {
    CPU: items_arrive_in_order_and_the_length_is_forwarded, the_queue_is_bounded, an_error_ends_the_fetching,
        the_controls_work_in_every_state;
    ALL: batches_are_pinned_and_moved;
    CHECKER: only_the_outermost_consumer_records_the_fence;
}

/// Counts from 0 to 9, and tells how many items have been fetched in all.
fn counting(depth: usize) -> (Prefetch<usize>, Arc<AtomicUsize>) {
    let fetched = Arc::new(AtomicUsize::new(0));
    let counter = fetched.clone();
    let open = move || {
        let counter = counter.clone();
        Ok((0..10).map(move |item| Ok(item).inspect(|_| _ = counter.fetch_add(1, Ordering::SeqCst))))
    };
    (Prefetch::new(depth, open).unwrap(), fetched)
}

fn until(holds: impl Fn() -> bool) {
    while !holds() {
        std::thread::yield_now();
    }
}

fn rest(items: &mut Prefetch<usize>) -> Vec<usize> {
    items.map(Result::unwrap).collect()
}

fn items_arrive_in_order_and_the_length_is_forwarded(_: &TestBackend) {
    for depth in [1, 3, 50] {
        let (mut items, _) = counting(depth);
        for item in 0..10 {
            assert_eq!(items.size_hint(), (10 - item, Some(10 - item)));
            assert_eq!(items.next().unwrap().unwrap(), item);
        }
        assert!(items.next().is_none() && items.next().is_none());
    }
    assert!(matches!(prefetch([Ok::<_, Error>(1)], 0), Err(Error::Argument(_))));
}

fn the_queue_is_bounded(_: &TestBackend) {
    let (mut items, fetched) = counting(3);
    for taken in 0..5 {
        until(|| fetched.load(Ordering::SeqCst) >= taken + 3);
        std::thread::sleep(std::time::Duration::from_millis(10));
        assert_eq!(fetched.load(Ordering::SeqCst), taken + 3);
        items.next();
    }
}

fn an_error_ends_the_fetching(_: &TestBackend) {
    let outcomes =
        |items: Prefetch<usize>| Vec::from_iter(items.map(|item| item.map_err(|error| error.to_string())));
    let (asked, asked_for) = mpsc::channel();
    let source = (0..).map(move |item| {
        asked.send(item).ok().filter(|()| item != 2).map(|()| item).ok_or(Error::Device("lost".into()))
    });
    assert_eq!(outcomes(prefetch(source, 8).unwrap()), [Ok(0), Ok(1), Err("lost".into())]);
    assert_eq!(Vec::from_iter(asked_for), [0, 1, 2]);

    let unopenable = Prefetch::new(2, || Err::<Vec<Result<usize>>, _>(Error::Device("absent".into())));
    assert_eq!(outcomes(unopenable.unwrap()), [Err("absent".into())]);
    let panicking = (0..)
        .map(|item| if item == 0 { Ok(item) } else { std::panic::resume_unwind(Box::new("on purpose")) });
    assert_eq!(
        outcomes(prefetch(panicking, 2).unwrap()),
        [Ok(0), Err("internal error: panicked: on purpose".into())]
    );
}

fn the_controls_work_in_every_state(_: &TestBackend) {
    // Just started, full, half consumed, and drained.
    for (full, taken) in [(false, 0), (true, 0), (true, 5), (false, 10)] {
        let reach = || {
            let (mut items, fetched) = counting(3);
            items.by_ref().take(taken).for_each(drop);
            until(|| !full || fetched.load(Ordering::SeqCst) == taken + 3);
            (items, fetched)
        };
        let (mut items, fetched) = reach();
        items.pause();
        let paused_at = fetched.load(Ordering::SeqCst);
        for item in (taken..10).take(4) {
            assert_eq!(items.next().unwrap().unwrap(), item);
            assert_eq!(fetched.load(Ordering::SeqCst), paused_at.max(item + 1));
        }
        items.resume();
        until(|| fetched.load(Ordering::SeqCst) == (taken + 7).min(10));
        assert_eq!(rest(&mut items), Vec::from_iter(taken + 4..10));

        let (mut items, _) = reach();
        items.pause();
        items.reset().unwrap();
        assert_eq!(rest(&mut items), Vec::from_iter(0..10));

        let (mut items, _) = reach();
        items.close();
        assert!(items.next().is_none());
    }
}

fn batches_are_pinned_and_moved(on: &TestBackend) {
    let device = on.device();
    let numbers = TensorList::from_arrays(&[(&[2], &[1f32, 2.0]), (&[1], &[3.0])]).unwrap();
    let source = vec![(numbers.clone(), TensorList::from_files(&["left alone"]).unwrap()); 5]
        .into_iter()
        .map(Ok::<_, Error>);
    let check = |items: Prefetch<(TensorList, TensorList)>, kind| {
        assert_eq!(items.size_hint(), (5, Some(5)));
        for (moved, files) in items.map(Result::unwrap) {
            let kind = if on.is_gpu() { kind } else { MemoryKind::Pageable };
            assert_eq!(
                (moved.memory_kind(), files.memory_kind(), samples(&moved)),
                (kind, MemoryKind::Pageable, samples(&numbers))
            );
        }
    };
    check(prefetch(pin_memory(source.clone(), &device).unwrap(), 2).unwrap(), MemoryKind::Pinned);
    check(prefetch(to_device(source, &device).unwrap(), 2).unwrap(), MemoryKind::Device);
}

fn only_the_outermost_consumer_records_the_fence(on: &TestBackend) {
    let checker = on.checker(Settings::default());
    let memory = Memory::new(checker.clone());
    // What a loader does for each batch, whose predecessor another library has dropped.
    let source = (0..20).map(move |_| {
        Stream::new(&memory)?.upload(&[0u8; 8])?.export()?;
        memory.maintain()
    });
    let nested = prefetch(prefetch(source, 2).unwrap(), 2).unwrap();
    assert_eq!(nested.map(Result::unwrap).count(), 20);
    let fences = checker.report().fences;
    assert!(
        !fences.is_empty() && fences.iter().all(|name| name.as_deref() != Some("fb-prefetch")),
        "{fences:?}"
    );
}
