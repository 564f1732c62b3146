//! The race checker can fail: for each kind of wait, leaving it out is caught, and making it is not.

use forebay::extend::backend::Region;
use forebay::extend::{Memory, Stream};
use forebay::ops::{Binary, BinaryOp};
use forebay::{DType, Device, MemoryKind, Pipeline, Spec, TensorList};
use forebay_tests::checker::{Checker, Omit, Settings};
use forebay_tests::harness::TestBackend;
use forebay_tests::operators::Probe;

forebay_tests::trials! {
    CHECKER: a_stream_reading_anothers_write, a_stream_overwriting_what_another_reads, a_host_operator_reading_a_download,
        the_consumer_reading_an_output, reusing_a_block_with_pending_work, freeing_a_block_with_pending_work,
        reusing_a_block_that_another_library_reads, reading_what_the_last_owner_left;
}

fn check(omit: Omit, finding: &str, scenario: impl Fn(&Memory)) {
    for (seed, omit) in (0..5).flat_map(|seed| [(seed, None), (seed, Some(omit))]) {
        let checker = Checker::new(Settings { seed, omit, ..Settings::default() });
        scenario(&Memory::new(checker.clone()));
        let violations = checker.report().violations;
        match omit {
            None => assert_eq!(violations, [""; 0]),
            Some(_) => assert!(violations.iter().any(|text| text.contains(finding)), "{violations:?}"),
        }
    }
}

fn streams(memory: &Memory) -> [Stream; 2] {
    [0, 1].map(|_| Stream::new(memory).unwrap())
}

fn a_stream_reading_anothers_write(_: &TestBackend) {
    check(Omit::StreamWait, "a copy has an unordered Read of device memory", |memory| {
        let [mut writer, mut reader] = streams(memory);
        let written = writer.upload(&[1u8; 64]).unwrap();
        reader.duplicate(&written, MemoryKind::Device).unwrap();
    });
}

fn a_stream_overwriting_what_another_reads(_: &TestBackend) {
    check(Omit::StreamWait, "a copy has an unordered Write of device memory", |memory| {
        let [mut writer, mut reader] = streams(memory);
        let (mut shared, newer) = (writer.upload(&[1u8; 64]).unwrap(), writer.upload(&[2u8; 64]).unwrap());
        writer.synchronize().unwrap();
        let _copy = reader.duplicate(&shared, MemoryKind::Device).unwrap();
        writer.copy(&newer, &mut shared, &[Region { from: 0, to: 0, len: 64 }]).unwrap();
    });
}

/// Adds on the GPU, and reads the result on the host: in an operator, or as an output.
fn add_and_read(memory: &Memory, in_operator: bool) {
    let builder = Pipeline::builder()
        .device(Device::Custom(memory.backend().clone()))
        .input("x", Spec::new(DType::I64, 0));
    let pipeline = builder.build(|sample| {
        let sum = sample.field("x")?.gpu()?.apply(Binary::with_right(BinaryOp::Add, 1))?.cpu()?;
        Ok([("y", if in_operator { sum.apply(Probe::new(|_| ()))? } else { sum })])
    });
    let batch =
        pipeline.as_ref().unwrap().run([("x", TensorList::from_arrays(&[(&[], &[1i64])]).unwrap())]).unwrap();
    if !in_operator {
        assert_eq!(batch.get("y").unwrap().stacked().unwrap().as_slice::<i64>().unwrap(), [2]);
    }
}

fn a_host_operator_reading_a_download(_: &TestBackend) {
    check(Omit::HostWait, "the host has an unordered Read of pinned memory", |memory| {
        add_and_read(memory, true)
    });
}

fn the_consumer_reading_an_output(_: &TestBackend) {
    check(Omit::HostWait, "the host has an unordered Read of pinned memory", |memory| {
        add_and_read(memory, false)
    });
}

fn reusing_a_block_with_pending_work(_: &TestBackend) {
    check(Omit::Query, "the host has an unordered reuse of pinned memory", |memory| {
        let [mut stream, _] = streams(memory);
        let _uploads = [1u8, 2].map(|byte| stream.upload(&[byte; 64]).unwrap());
    });
}

fn freeing_a_block_with_pending_work(_: &TestBackend) {
    check(Omit::HostWait, "the host has an unordered free", |memory| {
        let [mut stream, _] = streams(memory);
        stream.upload(&[1u8; 64]).unwrap();
        memory.close();
    });
}

#[allow(unsafe_code)]
fn reusing_a_block_that_another_library_reads(_: &TestBackend) {
    check(Omit::Fence, "a copy has an unordered Write of device memory", |memory| {
        let [mut stream, _] = streams(memory);
        let batch = stream.upload(&[1u8; 64]).unwrap();
        batch.export().unwrap();
        let (mut foreign, target) = (
            memory.backend().queue().unwrap(),
            memory.backend().allocate(MemoryKind::Device, 64).unwrap().unwrap(),
        );
        // SAFETY: the pool keeps the batch's block, and both outlive the wait below.
        unsafe { foreign.copy(batch.allocation(), &*target, &[Region { from: 0, to: 0, len: 64 }]).unwrap() };
        drop(batch);
        memory.maintain().unwrap();
        let _next = stream.upload(&[2u8; 64]).unwrap();
        foreign.record().unwrap().wait().unwrap();
    });
}

fn reading_what_the_last_owner_left(_: &TestBackend) {
    let checker = Checker::new(Settings::default());
    let [mut stream, _] = streams(&Memory::new(checker.clone()));
    drop(stream.upload(&[1u8; 64]).unwrap());
    let mut reused = stream.allocate(64).unwrap();
    stream.duplicate(&reused, MemoryKind::Pinned).unwrap();
    assert_eq!(checker.report().violations, ["a copy reads memory that its owner has not written"]);

    let one = stream.upload(&[2u8]).unwrap();
    stream.copy(&one, &mut reused, &[Region { from: 0, to: 0, len: 1 }]).unwrap();
    assert_eq!(stream.duplicate(&reused, MemoryKind::Pinned).unwrap().bytes().unwrap()[..3], [2, 0xA5, 0xA5]);
}
