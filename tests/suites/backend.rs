//! What every backend must do, and what streams and pools add to it.

use forebay::extend::backend::Region;
use forebay::extend::{Buffer, Memory, Stream};
use forebay::{DType, Error, MemoryKind, Pipeline, Spec, TensorList};
use forebay_custom_operator::Threshold;
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::contents;
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    GPUS: copies_between_all_kinds, long_copies_arrive_whole, a_download_can_be_copied_on_at_once, streams_follow_each_other,
        an_event_passes_when_only_asked, every_tile_of_a_large_launch_runs, idle_blocks_are_reused, exported_blocks_wait_for_a_fence,
        staging_memory_is_kept_apart;
    CHECKER: running_out_of_memory_is_an_error, stale_blocks_are_freed, blocks_dropped_after_close_are_freed_later,
        batches_share_a_fence_that_stalls_unless_memory_is_scarce;
}

fn open(on: &TestBackend) -> (Memory, Stream) {
    let memory = Memory::new(on.device().open().unwrap());
    (memory.clone(), Stream::new(&memory).unwrap())
}

fn filled(stream: &mut Stream, kind: MemoryKind, bytes: &[u8]) -> Buffer {
    let uploaded = stream.upload(bytes).unwrap();
    stream.duplicate(&uploaded, kind).unwrap()
}

fn read(stream: &mut Stream, buffer: &Buffer) -> Vec<u8> {
    stream.duplicate(buffer, MemoryKind::Pinned).unwrap().bytes().unwrap().to_vec()
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Copies `regions` between buffers of `len` bytes, and checks every byte of the destination.
fn check_copy(stream: &mut Stream, kinds: [MemoryKind; 2], len: usize, regions: &[Region]) {
    let (bytes, mut expected) = (pattern(len), vec![255; len]);
    let (source, mut target) = (filled(stream, kinds[0], &bytes), filled(stream, kinds[1], &expected));
    stream.copy(&source, &mut target, regions).unwrap();
    for &Region { from, to, len } in regions {
        expected[to..to + len].copy_from_slice(&bytes[from..from + len]);
    }
    assert!(read(stream, &target) == expected, "{kinds:?}");
    assert!(stream.copy(&source, &mut target, &[Region { from: len, to: 0, len: 1 }]).is_err());
}

fn copies_between_all_kinds(on: &TestBackend) {
    let kind = || prop::sample::select(MemoryKind::ALL.to_vec());
    // Each region's start in the source, the gap before it in the destination, and its length.
    let regions =
        prop::collection::vec((0..700usize, 0..3usize, prop_oneof![0..6usize, 0..300usize]), 1..300);
    for_all(100, ([kind(), kind()], regions), |(kinds, regions)| {
        let mut end = 0;
        let region = |(from, gap, len)| {
            end += gap + len;
            Region { from, to: end - len, len }
        };
        let regions: Vec<_> = regions.into_iter().map(region).collect();
        check_copy(&mut open(on).1, kinds, end + 1001, &regions);
    });
}

fn long_copies_arrive_whole(on: &TestBackend) {
    let (_, mut stream) = open(on);
    let len = (80 << 20) + 3;
    for from in [MemoryKind::Pinned, MemoryKind::Device] {
        check_copy(&mut stream, [from, MemoryKind::Device], len, &[Region { from: 2, to: 1, len: len - 5 }]);
    }
}

fn a_download_can_be_copied_on_at_once(on: &TestBackend) {
    let (memory, mut first) = open(on);
    let mut second = Stream::new(&memory).unwrap();
    for (round, kind) in (1..).zip(MemoryKind::ALL) {
        let downloaded = filled(&mut first, MemoryKind::Pinned, &[round; 999]);
        let [own, other] =
            [&mut first, &mut second].map(|stream| stream.duplicate(&downloaded, kind).unwrap());
        assert_eq!([read(&mut second, &own), read(&mut first, &other)], [[round; 999]; 2]);
    }
}

fn an_event_passes_when_only_asked(on: &TestBackend) {
    let backend = on.device().open().unwrap();
    let (mut first, mut second) = (backend.queue().unwrap(), backend.queue().unwrap());
    second.wait(&*first.record().unwrap()).unwrap();
    for event in [second.record().unwrap(), backend.fence().unwrap()] {
        while !event.has_passed().unwrap() {
            std::thread::yield_now();
        }
        event.wait().unwrap();
    }
}

/// WebGPU allows 65,535 workgroups along a dimension.
fn every_tile_of_a_large_launch_runs(on: &TestBackend) {
    let bytes = pattern(70_001 * 256 - 3);
    let builder = Pipeline::builder().device(on.device()).input("x", Spec::new(DType::U8, 1));
    let pipeline = builder.build(|sample| Ok([("out", sample.field("x")?.apply(Threshold(100))?)])).unwrap();
    let batch = pipeline.run([("x", TensorList::from_arrays(&[(&[bytes.len()], &bytes)]).unwrap())]).unwrap();
    let expected = bytes.iter().map(|&byte| if byte >= 100 { 255 } else { 0 });
    assert!(contents(&batch)[0][0].bytes.iter().copied().eq(expected));
}

fn streams_follow_each_other(on: &TestBackend) {
    let (memory, mut first) = open(on);
    let mut second = Stream::new(&memory).unwrap();
    let whole = [Region { from: 0, to: 0, len: 4 << 20 }];
    let mut shared = filled(&mut first, MemoryKind::Device, &vec![0; 4 << 20]);
    let mut seen = Vec::new();
    for round in 1..=8 {
        // A write after the other stream's read, then a read after that write.
        let fresh = filled(&mut first, MemoryKind::Device, &vec![round; 4 << 20]);
        first.copy(&fresh, &mut shared, &whole).unwrap();
        seen.push(second.duplicate(&shared, MemoryKind::Pinned).unwrap());
    }
    for (round, buffer) in (1..).zip(seen) {
        assert!(buffer.bytes().unwrap().iter().all(|&byte| byte == round));
    }
}

fn idle_blocks_are_reused(on: &TestBackend) {
    let (memory, mut stream) = open(on);
    for len in (900_000..1_000_000).rev().step_by(7001) {
        let buffer = stream.upload(&vec![7u8; len]).unwrap();
        assert_eq!(read(&mut stream, &buffer).len(), len);
    }
    assert_eq!(memory.usage(MemoryKind::Device).allocations, 1);
    assert!(memory.usage(MemoryKind::Pinned).allocations <= 2);
    assert_eq!(memory.usage(MemoryKind::Device).in_use, 0);
}

fn exported_blocks_wait_for_a_fence(on: &TestBackend) {
    let (memory, stream) = open(on);
    let allocate = || memory.allocate(MemoryKind::Pinned, 1000).unwrap();
    let address = |buffer: &Buffer| buffer.bytes().unwrap().as_ptr().addr() as u64;
    let on_device = stream.allocate(1000).unwrap();
    // Only some devices' memory can be exported.
    let exported = (allocate().export().unwrap(), on_device.export().ok());
    drop(on_device);
    let others = (allocate(), stream.allocate(1000).unwrap());
    assert_ne!(address(&others.0), exported.0);
    assert!(exported.1.is_none() || others.1.allocation().device_address() != exported.1);
    memory.maintain().unwrap();
    memory.backend().fence().unwrap().wait().unwrap();
    assert_eq!(
        (address(&allocate()), stream.allocate(1000).unwrap().allocation().device_address()),
        exported
    );
}

fn batches_share_a_fence_that_stalls_unless_memory_is_scarce(on: &TestBackend) {
    for (limit, fences) in [(None, 2), (Some(1 << 20), 70)] {
        let checker = on.checker(Settings { fence_waits: true, ..Settings::default() });
        let memory = Memory::with_limit(checker.clone(), limit);
        for _ in 0..70 {
            memory.allocate(MemoryKind::Pinned, 1000).unwrap().export().unwrap();
            memory.maintain().unwrap();
        }
        assert_eq!(checker.report().fences.len(), fences);
        memory.close();
    }
}

fn staging_memory_is_kept_apart(on: &TestBackend) {
    let ((memory, mut stream), bytes) = (open(on), pattern(3 << 20));
    for _ in 0..2 {
        let mut staged = memory.allocate_staging(MemoryKind::Pinned, bytes.len()).unwrap();
        staged.bytes_mut().unwrap().copy_from_slice(&bytes);
        let uploaded = stream.duplicate(&staged, MemoryKind::Device).unwrap();
        stream.synchronize().unwrap();
        drop(staged);
        assert!(read(&mut stream, &uploaded) == bytes);
    }
    assert_eq!(memory.usage(MemoryKind::Pinned).allocations, 2);
}

fn running_out_of_memory_is_an_error(on: &TestBackend) {
    let memory = Memory::new(on.checker(Settings { device_memory: Some(3 << 20), ..Settings::default() }));
    let held = memory.allocate(MemoryKind::Device, 2 << 20).unwrap();
    let error = memory.allocate(MemoryKind::Device, 2 << 20).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory(shortage) if shortage.needed == 0x40_0000), "{error}");
    // An idle block that is too small gives way.
    drop(held);
    memory.allocate(MemoryKind::Device, 3 << 20).unwrap();
    assert!(matches!(memory.allocate(MemoryKind::Pageable, usize::MAX), Err(Error::OutOfMemory { .. })));
}

fn stale_blocks_are_freed(on: &TestBackend) {
    let (memory, stream) = open(on);
    drop(stream.allocate(64 << 20).unwrap());
    for _ in 0..200 {
        drop(stream.allocate(1 << 20).unwrap());
        memory.maintain().unwrap();
    }
    let usage = memory.usage(MemoryKind::Device);
    assert_eq!((usage.reserved, usage.peak, usage.allocations), (1 << 20, 64 << 20, 2));
}

fn blocks_dropped_after_close_are_freed_later(on: &TestBackend) {
    let checker = on.checker(Settings::default());
    let memory = Memory::new(checker.clone());
    let mut stream = Stream::new(&memory).unwrap();
    let held = stream.upload(&[9u8; 100]).unwrap();
    held.export().unwrap();
    memory.close();
    assert_eq!(checker.report().live_allocations, 1);
    assert_eq!(read(&mut stream, &held), [9; 100]);
    // The harness then checks that nothing is left.
}
