//! Loaders that are short of memory.

use forebay::ops::{Binary, BinaryOp, Reduce, ReduceOp};
use forebay::{
    Array, Arrays, DType, Device, Error, Loader, LoaderBuilder, Pipeline, Shortage, Spec, TensorList,
};
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::numbers;
use forebay_tests::harness::TestBackend;

forebay_tests::trials! {
    GPUS: a_limit_makes_the_loader_prefetch_less, only_the_user_can_free_what_the_user_holds, a_batch_that_can_never_fit_says_what_it_needs,
        runs_that_do_not_fit_together_take_turns, iterators_give_up_what_they_prefetched_for_each_other;
    CHECKER: a_full_device_makes_the_loader_prefetch_less;
}

/// The bytes of one value of a batch. Making a batch takes two on the device, and its output is one.
const VALUE: usize = 128 << 10;
const STEPS: usize = 12;

fn builder(device: Device) -> LoaderBuilder {
    let (rows, len) = (2 * STEPS, VALUE / 8);
    let values =
        Array::new(&[rows, len], Vec::from_iter((0..rows * len).map(|at| (at / len) as i32))).unwrap();
    Loader::builder(Arrays::new([("x", values)]).unwrap(), 2).device(device).prefetch(6)
}

fn adding(builder: LoaderBuilder) -> Loader {
    builder
        .build(|sample| Ok([("x", sample.field("x")?.gpu()?.apply(Binary::with_right(BinaryOp::Add, 1))?)]))
        .unwrap()
}

fn check_epochs(loader: &Loader) {
    for _ in 0..3 {
        let firsts = loader.epoch().map(|batch| numbers(&batch.unwrap(), "x")[0] as usize);
        assert_eq!(Vec::from_iter(firsts), Vec::from_iter((1..2 * STEPS).step_by(2)));
    }
}

fn a_limit_makes_the_loader_prefetch_less(on: &TestBackend) {
    for limit in [VALUE * 5 / 2, VALUE * 9 / 2] {
        let loader = adding(builder(on.device()).memory_limit(limit));
        check_epochs(&loader);
        let stats = loader.stats().unwrap();
        assert!(
            [stats.device, stats.pinned].iter().all(|usage| usage.peak.max(usage.reserved) <= limit),
            "{stats:?}"
        );
    }
}

fn a_full_device_makes_the_loader_prefetch_less(on: &TestBackend) {
    let checker = on.checker(Settings { device_memory: Some(VALUE * 7 / 2), ..Settings::default() });
    check_epochs(&adding(builder(Device::Custom(checker))));
}

fn iterators_give_up_what_they_prefetched_for_each_other(on: &TestBackend) {
    let loader = adding(builder(on.device()).memory_limit(VALUE * 5 / 2));
    let firsts = || loader.epoch().map(|batch| numbers(&batch.unwrap(), "x")[0] as usize);
    let expected = (1..2 * STEPS).step_by(2).map(|first| (first, first));
    assert_eq!(Vec::from_iter(firsts().zip(firsts())), Vec::from_iter(expected));
}

fn shortage(outcome: Option<forebay::Result<forebay::Batch>>) -> Shortage {
    let Some(Err(Error::OutOfMemory(shortage))) = outcome else { panic!("{outcome:?}") };
    shortage
}

fn only_the_user_can_free_what_the_user_holds(on: &TestBackend) {
    let loader = adding(builder(on.device()).memory_limit(VALUE * 9 / 2));
    let mut epoch = loader.epoch();
    let held = Vec::from_iter(epoch.by_ref().take(3).map(Result::unwrap));
    for _ in 0..2 {
        let shortage = shortage(epoch.next());
        assert!(
            shortage.to_string().contains(&format!("batches that you hold take {}", 3 * VALUE)),
            "{shortage}"
        );
    }
    drop(held);
    let firsts = epoch.map(|batch| numbers(&batch.unwrap(), "x")[0] as usize);
    assert_eq!(Vec::from_iter(firsts), Vec::from_iter((7..2 * STEPS).step_by(2)));
}

fn a_batch_that_can_never_fit_says_what_it_needs(on: &TestBackend) {
    let loader = adding(builder(on.device()).memory_limit(VALUE * 3 / 2));
    let mut epoch = loader.epoch();
    let text = shortage(epoch.next()).to_string();
    assert!(
        text.contains(&format!("needs at least {}", 2 * VALUE)) && text.contains("Raise memory_limit"),
        "{text}"
    );
    assert_eq!(epoch.count(), STEPS - 1);
}

fn runs_that_do_not_fit_together_take_turns(on: &TestBackend) {
    let builder = Pipeline::builder().device(on.device()).memory_limit(VALUE * 5 / 2);
    let pipeline = builder.input("x", Spec::new(DType::I32, 1)).build(|sample| {
        let sums = sample.field("x")?.gpu()?.apply(Binary::with_right(BinaryOp::Add, 1))?;
        Ok([("x", sums.apply(Reduce::new(ReduceOp::Max))?)])
    });
    let pipeline = pipeline.unwrap();
    let start = |value| {
        let input = TensorList::from_arrays(&[(&[VALUE / 4][..], &vec![value; VALUE / 4][..])]).unwrap();
        pipeline.start([("x", input)]).unwrap()
    };
    for (value, running) in (1..).zip(Vec::from_iter((0..24i32).map(start))) {
        assert_eq!(numbers(&running.wait().unwrap(), "x"), [f64::from(value)]);
    }
}
