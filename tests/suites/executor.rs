//! Transfers, metadata edges, pinning and conditionals, one behaviour at a time.

use std::sync::Arc;

use forebay::MemoryKind::{Device as OnDevice, Pageable, Pinned};
use forebay::ops::{Arg, Binary, BinaryOp, Cast, Index, Random, Reduce, ReduceOp, Reshape, Shape, Subscript};
use forebay::{
    Array, Arrays, Batch, DType, Device, Loader, MemoryKind, Pipeline, Result, Sample, Spec, TensorList,
    Value,
};
use forebay_custom_operator::Threshold;
use forebay_tests::checker::{Checker, Settings};
use forebay_tests::fixtures::numbers;
use forebay_tests::harness::TestBackend;
use forebay_tests::operators::Probe;
use parking_lot::Mutex;

forebay_tests::trials! {
    ALL: a_chain_goes_both_ways, downloads_work_as_arguments_and_in_branches, conditionals_nest_and_restore_the_order,
        an_operator_from_another_crate, strided_arrays_are_read_in_place;
    GPUS: only_the_shape_keeps_no_buffer_alive, views_are_pinned_back_to_their_producer, pinning_goes_through_split_and_merge,
        inputs_may_be_on_the_gpu_and_are_never_outputs;
    CHECKER: moves_copy_nothing_where_the_value_is, a_download_is_queued_without_waiting, the_shape_arrives_before_the_kernel,
        the_shape_of_a_gpu_input_needs_no_stream, nothing_is_staged_twice, a_host_graph_pins_nothing,
        a_split_copies_nothing_and_an_empty_branch_is_skipped, the_plan_says_all_of_it;
}

/// A pipeline over the vectors `x`, and the number of each `row`.
fn pipeline<const N: usize>(
    device: Device,
    transform: impl FnOnce(&Sample, Value) -> Result<[(&'static str, Value); N]>,
) -> Pipeline {
    let builder = Pipeline::builder()
        .device(device)
        .input("x", Spec::new(DType::I64, 1))
        .input("row", Spec::new(DType::I64, 0));
    builder.build(|sample| transform(sample, sample.field("x")?)).unwrap()
}

/// Runs it on four rows of `len` elements that count from 0.
fn run(pipeline: &Pipeline, len: usize) -> Batch {
    let (elements, shape) = (Vec::from_iter(0..4 * len as i64), [len]);
    let x =
        TensorList::from_arrays(&Vec::from_iter(elements.chunks(len).map(|row| (&shape[..], row)))).unwrap();
    let rows = TensorList::from_arrays(&[(&[], &[0i64]), (&[], &[1]), (&[], &[2]), (&[], &[3])]).unwrap();
    pipeline.run([("x", x), ("row", rows)]).unwrap()
}

fn with(x: &Value, op: BinaryOp, number: i64) -> Result<Value> {
    x.apply(Binary::with_right(op, number))
}

fn plus(x: &Value, number: i64) -> Result<Value> {
    with(x, BinaryOp::Add, number)
}

fn is_odd(x: &Value) -> Result<Value> {
    with(&with(x, BinaryOp::And, 1)?, BinaryOp::Eq, 1)
}

fn checked(on: &TestBackend) -> (Arc<Checker>, Device) {
    let checker = on.checker(Settings::default());
    (checker.clone(), Device::Custom(checker))
}

/// Records the real buffers of values, in the order that they are reached.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<(MemoryKind, usize, usize)>>>);

impl Seen {
    fn at(&self, value: &Value) -> Result<Value> {
        let seen = self.0.clone();
        value.apply(Probe::view(move |list| {
            seen.lock().push((list.memory_kind(), Arc::as_ptr(&list.buffers()[0]).addr(), list.len()))
        }))
    }

    fn kinds(&self) -> Vec<MemoryKind> {
        self.0.lock().iter().map(|(kind, ..)| *kind).collect()
    }
}

fn a_chain_goes_both_ways(on: &TestBackend) {
    let seen = Seen::default();
    let pipeline = pipeline(on.device(), |_, x| {
        let first = seen.at(&plus(&x.gpu()?, 10)?)?;
        let between = seen.at(&plus(&seen.at(&first.cpu()?)?, 100)?)?;
        let last = plus(&between.gpu()?, 1000)?;
        Ok([("gpu", last.clone()), ("cpu", last.cpu()?)])
    });
    let batch = run(&pipeline, 1);
    assert_eq!([numbers(&batch, "gpu"), numbers(&batch, "cpu")], [[1110.0, 1111.0, 1112.0, 1113.0]; 2]);
    let kinds = [seen.kinds(), batch.iter().map(|(_, list)| list.memory_kind()).collect()].concat();
    assert_eq!(kinds, if on.is_gpu() { [OnDevice, Pinned, Pinned, OnDevice, Pinned] } else { [Pageable; 5] });
}

fn downloads_work_as_arguments_and_in_branches(on: &TestBackend) {
    let pipeline = pipeline(on.device(), |sample, x| {
        let (x, row) = (plus(&x.gpu()?, 0)?, plus(&sample.field("row")?.gpu()?, 0)?);
        let picked = x.apply_with(Index::new([Subscript::At(Arg::input(0))]), &[&row])?;
        let [merged] = sample.cond(
            &is_odd(&row)?,
            || Ok([plus(&picked.cpu()?, 100)?]),
            || Ok([plus(&picked.cpu()?, 200)?.gpu()?]),
        )?;
        Ok([("y", merged)])
    });
    assert_eq!(numbers(&run(&pipeline, 4), "y"), [200.0, 105.0, 210.0, 115.0]);
}

fn conditionals_nest_and_restore_the_order(on: &TestBackend) {
    let pipeline = pipeline(on.device(), |sample, x| {
        let (x, row) = (x.gpu()?, sample.field("row")?);
        let inner =
            || sample.cond(&with(&row, BinaryOp::Gt, 1)?, || Ok([plus(&x, 30)?]), || Ok([plus(&x, 10)?]));
        let [merged] = sample.cond(&is_odd(&row)?, inner, || Ok([x.clone()]))?;
        Ok([("merged", merged.clone()), ("used", plus(&merged, 100)?)])
    });
    let batch = run(&pipeline, 1);
    assert_eq!(
        [numbers(&batch, "merged"), numbers(&batch, "used")],
        [[0.0, 11.0, 2.0, 33.0], [100.0, 111.0, 102.0, 133.0]]
    );
    assert!(batch.get("merged").unwrap().stacked().is_ok());
}

fn an_operator_from_another_crate(on: &TestBackend) {
    let pipeline = pipeline(on.device(), |sample, x| {
        let bytes = x.gpu()?.apply(Cast::new(DType::U8))?;
        let [y] = sample.cond(
            &is_odd(&sample.field("row")?)?,
            || Ok([bytes.apply(Threshold(3))?]),
            || Ok([bytes.clone()]),
        )?;
        Ok([("y", y)])
    });
    assert_eq!(numbers(&run(&pipeline, 2), "y"), [0.0, 1.0, 0.0, 255.0, 4.0, 5.0, 255.0, 255.0]);
    assert!(pipeline.serialize().unwrap_err().to_string().contains("threshold (at "));
}

fn strided_arrays_are_read_in_place(on: &TestBackend) {
    let backwards = Array::strided(Vec::from_iter(0..12u8), DType::U8, &[3, 2], 8, &[-4, 2]).unwrap();
    let dataset =
        Arrays::new([("a", Array::new(&[3], vec![0.5f32, 1.5, 2.5]).unwrap()), ("b", backwards)]).unwrap();
    let loader = Loader::builder(dataset, 3)
        .device(on.device())
        .build(|sample| Ok([("a", sample.field("a")?), ("b", sample.field("b")?)]));
    let batch = loader.unwrap().epoch().next().unwrap().unwrap();
    assert_eq!(
        (numbers(&batch, "a"), numbers(&batch, "b")),
        (vec![0.5, 1.5, 2.5], vec![8.0, 10.0, 4.0, 6.0, 0.0, 2.0])
    );
    assert!(Array::strided(vec![0; 12], DType::U8, &[3, 2], 7, &[-4, 2]).is_err());
}

fn moves_copy_nothing_where_the_value_is(on: &TestBackend) {
    let (checker, device) = checked(on);
    run(&pipeline(device, |_, x| Ok([("y", x.cpu()?.cpu()?.gpu()?.gpu()?.cpu()?.cpu()?)])), 2);
    assert_eq!(checker.report().copies, [(Pinned, OnDevice, 64), (OnDevice, Pinned, 64)]);
}

fn a_download_is_queued_without_waiting(on: &TestBackend) {
    let (checker, device) = checked(on);
    let watcher = checker.clone();
    // The kernel is held back until the lane has gone past the download and a view of it.
    checker.hold_kernels(true);
    let pipeline = pipeline(device, |_, x| {
        let downloaded = plus(&x.gpu()?, 1)?.cpu()?.apply(Reshape::new([-1]))?;
        let release = Probe::view(move |_| {
            assert_eq!(watcher.report().host_waits, 0);
            watcher.hold_kernels(false);
        });
        Ok([("y", plus(&downloaded.apply(release)?, 1)?)])
    });
    assert_eq!(numbers(&run(&pipeline, 1), "y"), [2.0, 3.0, 4.0, 5.0]);
    assert_eq!(checker.report().host_waits, 1);
}

fn the_shape_arrives_before_the_kernel(on: &TestBackend) {
    let (checker, device) = checked(on);
    checker.hold_kernels(true);
    let pipeline = pipeline(device, |sample, x| {
        let made = plus(&x.gpu()?, 1)?;
        let noise = sample.apply(Random::integers(7, 8).like(), &[&made])?;
        Ok([("shape", made.apply(Shape::default())?.cpu()?), ("noise", noise.cpu()?)])
    });
    let batch = run(&pipeline, 3);
    assert_eq!((numbers(&batch, "shape"), numbers(&batch, "noise")), (vec![3.0; 4], vec![7.0; 12]));
    let report = checker.report();
    assert_eq!((report.launches.len(), report.host_waits), (1, 0));
    assert!(report.copies.iter().all(|&(from, ..)| from != OnDevice));
    checker.hold_kernels(false);
}

fn the_shape_of_a_gpu_input_needs_no_stream(on: &TestBackend) {
    let (checker, device) = checked(on);
    let uploaded = run(&pipeline(device.clone(), |_, x| Ok([("x", x)])), 3).into_outputs().remove(0);
    let builder = Pipeline::builder().device(device).input("x", Spec::new(DType::I64, 1));
    let pipeline =
        builder.build(|sample| Ok([("shape", sample.field("x")?.apply(Shape::default())?.cpu()?)])).unwrap();
    let before = checker.report();
    assert_eq!(numbers(&pipeline.run([("x", uploaded)]).unwrap(), "shape"), [3.0; 4]);
    let after = checker.report();
    assert_eq!(
        (after.streams, after.copies, after.host_waits),
        (before.streams, before.copies, before.host_waits)
    );
}

fn only_the_shape_keeps_no_buffer_alive(on: &TestBackend) {
    let peak = |last_use: fn(&Value) -> Result<Value>| {
        let pipeline = pipeline(on.device(), |_, x| {
            let early = plus(&x.gpu()?, 1)?;
            let late = plus(&plus(&early, 1)?, 1)?.apply(Reduce::new(ReduceOp::Sum))?;
            Ok([("late", late), ("of early", last_use(&early)?)])
        });
        run(&pipeline, 1 << 15);
        pipeline.stats().unwrap().device.peak >> 20
    };
    assert_eq!(peak(|early| early.apply(Reduce::new(ReduceOp::Sum))), 3);
    assert_eq!(peak(|early| early.apply(Shape::default())), 2);
}

fn views_are_pinned_back_to_their_producer(on: &TestBackend) {
    let seen = Seen::default();
    let pipeline = pipeline(on.device(), |sample, x| {
        let uploaded = seen.at(&plus(&x, 1)?)?.apply(Reshape::new([1, -1]))?.gpu()?;
        let argument = seen.at(&plus(&sample.field("row")?, 0)?)?.apply(Reshape::new(Vec::<Arg>::new()))?;
        let picked =
            uploaded.apply_with(Index::new([Subscript::Rest, Subscript::At(Arg::input(0))]), &[&argument])?;
        let sibling = seen.at(&plus(&x, 2)?)?.apply(Reshape::new([-1]))?.cpu()?;
        Ok([("picked", picked), ("sibling", sibling)])
    });
    assert_eq!(numbers(&run(&pipeline, 4), "picked"), [1.0, 6.0, 11.0, 16.0]);
    assert_eq!(seen.kinds(), [Pinned, Pinned, Pageable]);
}

fn pinning_goes_through_split_and_merge(on: &TestBackend) {
    let seen = Seen::default();
    let pipeline = pipeline(on.device(), |sample, x| {
        let (outside, stays) = (seen.at(&plus(&x, 10)?)?, seen.at(&plus(&x, 20)?)?);
        let if_true = || Ok([outside.apply(Reshape::new([-1]))?, stays.clone()]);
        let if_false = || Ok([seen.at(&plus(&x, 30)?)?, seen.at(&plus(&x, 40)?)?]);
        let [uploaded, kept] = sample.cond(&is_odd(&sample.field("row")?)?, if_true, if_false)?;
        Ok([("uploaded", uploaded.gpu()?), ("kept", kept.cpu()?)])
    });
    assert_eq!(numbers(&run(&pipeline, 1), "uploaded"), [30.0, 11.0, 32.0, 13.0]);
    assert_eq!(seen.kinds(), [Pinned, Pageable, Pinned, Pageable]);
}

fn nothing_is_staged_twice(on: &TestBackend) {
    let (checker, device) = checked(on);
    run(&pipeline(device, |_, x| Ok([("y", plus(&x, 1)?.apply(Reshape::new([2, -1]))?.gpu()?)])), 4);
    let report = checker.report();
    assert_eq!((report.allocations, report.copies), (vec![Pinned, OnDevice], vec![(Pinned, OnDevice, 128)]));
}

fn a_host_graph_pins_nothing(on: &TestBackend) {
    let (checker, device) = checked(on);
    run(&pipeline(device, |_, x| Ok([("y", plus(&plus(&x.cpu()?, 1)?.apply(Reshape::new([-1]))?, 1)?)])), 4);
    let report = checker.report();
    assert_eq!((report.allocations, report.streams), (vec![Pageable; 2], 0));
}

fn a_split_copies_nothing_and_an_empty_branch_is_skipped(on: &TestBackend) {
    let ((checker, device), seen) = (checked(on), Seen::default());
    let pipeline = pipeline(device, |sample, x| {
        let (x, row) = (seen.at(&x.gpu()?)?, sample.field("row")?);
        let [x] = sample.cond(&with(&row, BinaryOp::Eq, 2)?, || Ok([seen.at(&x)?]), || Ok([seen.at(&x)?]))?;
        let [x] = sample.cond(
            &with(&row, BinaryOp::Lt, 0)?,
            || Ok([seen.at(&plus(&x, 1)?)?]),
            || Ok([x.clone()]),
        )?;
        Ok([("y", seen.at(&x)?)])
    });
    run(&pipeline, 1);
    let (seen, report) = (seen.0.lock().clone(), checker.report());
    assert_eq!(seen, [4, 1, 3, 4].map(|rows| (OnDevice, seen[0].1, rows)));
    assert_eq!((report.copies.len(), report.launches.len()), (1, 0));
}

fn inputs_may_be_on_the_gpu_and_are_never_outputs(on: &TestBackend) {
    let device = Device::Custom(on.device().open().unwrap());
    let uploaded = run(&pipeline(device.clone(), |_, x| Ok([("x", x)])), 1).into_outputs().remove(0);
    for device in [device, Device::Cpu] {
        let builder = Pipeline::builder().device(device).input("x", Spec::new(DType::I64, 1));
        let pipeline = builder
            .build(|sample| Ok([("same", sample.field("x")?), ("sum", plus(&sample.field("x")?, 1)?)]))
            .unwrap();
        let batch = pipeline.run([("x", uploaded.clone())]).unwrap();
        assert_eq!(
            [numbers(&batch, "same"), numbers(&batch, "sum")],
            [[0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 3.0, 4.0]]
        );
        assert!(!Arc::ptr_eq(&batch.get("same").unwrap().buffers()[0], &uploaded.buffers()[0]));
        assert!(!pipeline.explain().contains("upload"));
    }
}

fn the_plan_says_all_of_it(on: &TestBackend) {
    let pipeline = pipeline(on.device(), |sample, x| {
        let x = plus(&plus(&x, 1)?.apply(Reshape::new([-1]))?.gpu()?, 1)?;
        let large = with(&x.apply(Reduce::new(ReduceOp::Max))?, BinaryOp::Gt, 3)?;
        let [y] = sample.cond(&large, || Ok([plus(&x, 1)?]), || Ok([x.apply(Shape::default())?]))?;
        Ok([("y", y.cpu()?)])
    });
    let expected = r#"on checker (runs the kernels' twins)
cpu  %0 = read("x") -> int64 1-d [pageable]
cpu  %1 = add(%0) -> int64 1-d [pinned]; last use of %0
cpu  %2 = reshape(%1) -> int64 1-d [pinned]; a view of %1; last use of %1
bus  %3 = upload(%2) -> int64 1-d [device]; last use of %2
gpu  %4 = gpu(%3) -> int64 1-d [device]; a view of %3; last use of %3
gpu  %5 = add(%4) -> int64 1-d [device]; last use of %4
gpu  %6 = max(%5) -> int64 scalar [device]
gpu  %7 = gt(%6) -> bool scalar [device]; last use of %6
bus  %8 = download(%7) -> bool scalar [pinned]; last use of %7
cpu  %9 = cond(%8) -> bool scalar [pinned]; waits for %8; last use of %8, %9
gpu  %10 = add(%5) -> int64 1-d [device]; where %9 is true; last use of %5
cpu  %11 = shape(shape of %5) -> int64 1-d [pinned]; where %9 is false
bus  %12 = upload(%11) -> int64 1-d [device]; where %9 is false; last use of %11
gpu  %13 = merge(%9, %10, %12) -> int64 1-d [device]; a view of %10, %12; last use of %10, %12
bus  %14 = download(%13) -> int64 1-d [pinned]; last use of %13
cpu  %15 = cpu(%14) -> int64 1-d [pinned]; a view of %14; last use of %14
out  y = %15
"#;
    assert_eq!(pipeline.explain(), expected);
}
