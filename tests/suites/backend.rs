//! What every backend must do, and what streams and pools add to it.

use forebay::extend::backend::Region;
use forebay::extend::{Buffer, Memory, Stream};
use forebay::{Error, MemoryKind};
use forebay_tests::checker::Settings;
use forebay_tests::harness::{On, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    GPUS: copies_between_all_kinds, streams_follow_each_other, idle_blocks_are_reused, exported_blocks_wait_for_a_fence;
    CHECKER: running_out_of_memory_is_an_error, stale_blocks_are_freed, blocks_dropped_after_close_are_freed_later;
}

fn open(on: &On) -> (Memory, Stream) {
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

fn copies_between_all_kinds(on: &On) {
    let kind = || prop::sample::select(MemoryKind::ALL.to_vec());
    for_all(
        100,
        (kind(), kind(), 0..700usize, 0..700usize, 0..300usize),
        |(from_kind, to_kind, from, to, len)| {
            let (_, mut stream) = open(on);
            let (bytes, mut expected): (Vec<u8>, _) =
                ((0..1001).map(|at| (at % 251) as u8).collect(), vec![255; 1003]);
            let (source, mut target) =
                (filled(&mut stream, from_kind, &bytes), filled(&mut stream, to_kind, &expected));
            stream.copy(&source, &mut target, &[Region { from, to, len }]).unwrap();
            expected[to..to + len].copy_from_slice(&bytes[from..from + len]);
            assert_eq!(read(&mut stream, &target), expected);
            assert!(stream.copy(&source, &mut target, &[Region { from: 1001, to, len: len + 1 }]).is_err());
        },
    );
}

fn streams_follow_each_other(on: &On) {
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

fn idle_blocks_are_reused(on: &On) {
    let (memory, mut stream) = open(on);
    for len in (900_000..1_000_000).rev().step_by(7001) {
        let buffer = stream.upload(&vec![7u8; len]).unwrap();
        assert_eq!(read(&mut stream, &buffer).len(), len);
    }
    assert_eq!(memory.usage(MemoryKind::Device).allocations, 1);
    assert!(memory.usage(MemoryKind::Pinned).allocations <= 2);
    assert_eq!(memory.usage(MemoryKind::Device).in_use, 0);
}

fn exported_blocks_wait_for_a_fence(on: &On) {
    let (memory, mut stream) = open(on);
    let address = stream.upload(&[1u8; 1000]).unwrap().export().unwrap();
    let other = stream.allocate(1000).unwrap();
    assert_ne!(other.allocation().device_address(), Some(address));
    memory.maintain().unwrap();
    memory.backend().fence().unwrap().wait().unwrap();
    assert_eq!(stream.allocate(1000).unwrap().allocation().device_address(), Some(address));
}

fn running_out_of_memory_is_an_error(on: &On) {
    let memory = Memory::new(on.checker(Settings { device_memory: Some(3 << 20), ..Settings::default() }));
    let held = memory.allocate(MemoryKind::Device, 2 << 20).unwrap();
    let error = memory.allocate(MemoryKind::Device, 2 << 20).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { requested: 0x20_0000, in_use: 0x20_0000, .. }), "{error}");
    // An idle block that is too small gives way.
    drop(held);
    memory.allocate(MemoryKind::Device, 3 << 20).unwrap();
    assert!(matches!(memory.allocate(MemoryKind::Pageable, usize::MAX), Err(Error::OutOfMemory { .. })));
}

fn stale_blocks_are_freed(on: &On) {
    let (memory, stream) = open(on);
    drop(stream.allocate(64 << 20).unwrap());
    for _ in 0..200 {
        drop(stream.allocate(1 << 20).unwrap());
        memory.maintain().unwrap();
    }
    let usage = memory.usage(MemoryKind::Device);
    assert_eq!((usage.reserved, usage.peak, usage.allocations), (1 << 20, 64 << 20, 2));
}

fn blocks_dropped_after_close_are_freed_later(on: &On) {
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
