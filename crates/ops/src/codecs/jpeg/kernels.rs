//! The JPEG kernels, each with its code for every backend.
#![allow(unsafe_code)]

use forebay_core::Access::{Read, Write};
use forebay_core::Kernel;

use super::multi_scan::{CHAIN_THREADS, twins};
use super::sync::{self, TILE_THREADS};
use super::{blocks, color, tables, unstuff};
use crate::codecs::shared::DECODING_WGSL as DECODING;
use crate::kernels::launch::wgsl::{BYTES, SUMS, TILES, VIEW, VOTES};

static PTX: &str = include_str!("cuda/jpeg.ptx");
static COMMON: &str = include_str!("wgsl/common.wgsl");
static DESCRIPTOR: &str = concat!(include_str!("wgsl/common.wgsl"), include_str!("wgsl/descriptor.wgsl"));
static HUFFMAN: &str = concat!(include_str!("wgsl/huffman.wgsl"), include_str!("wgsl/component_tables.wgsl"));
static MULTI_SCAN: &str = concat!(include_str!("wgsl/huffman.wgsl"), include_str!("wgsl/multi_scan.wgsl"));
static PIECES: &str = include_str!("wgsl/pieces.wgsl");
static BIT_READER: &str = include_str!("wgsl/bit_reader.wgsl");
static SCAN: &str = include_str!("wgsl/scan.wgsl");
static PLANES: &str = include_str!("wgsl/planes.wgsl");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static TABLES: Kernel =
    unsafe { Kernel::new("jpeg_tables", 256, &[Read, Write], tables::tables_twin).with_ptx(PTX) }
        .with_wgsl(&[DECODING, VIEW, DESCRIPTOR, HUFFMAN, include_str!("wgsl/tables.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COUNT: Kernel = unsafe {
    Kernel::new("jpeg_count", 256, &[Read, Read, Read, Write, Write], unstuff::count_twin).with_ptx(PTX)
}
.with_wgsl(&[DECODING, COMMON, TILES, SUMS, PIECES, include_str!("wgsl/count.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static UNSTUFF: Kernel = unsafe {
    Kernel::new("jpeg_unstuff", 256, &[Read, Read, Read, Read, Write, Write, Write], unstuff::unstuff_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[DECODING, COMMON, TILES, BYTES, SUMS, PIECES, include_str!("wgsl/unstuff.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static SYNC: Kernel = unsafe {
    Kernel::new("jpeg_sync", TILE_THREADS, &[Read, Read, Read, Read, Read, Write, Write], sync::sync_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[
    DECODING,
    VIEW,
    DESCRIPTOR,
    TILES,
    VOTES,
    HUFFMAN,
    BIT_READER,
    SCAN,
    include_str!("wgsl/sync.wgsl"),
]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static STITCH: Kernel = unsafe {
    Kernel::new("jpeg_stitch", 256, &[Read, Read, Read, Read, Write, Write], sync::stitch_twin).with_ptx(PTX)
}
.with_wgsl(&[DECODING, VIEW, DESCRIPTOR, VOTES, HUFFMAN, BIT_READER, SCAN, include_str!("wgsl/stitch.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static INDEX: Kernel = unsafe {
    Kernel::new(
        "jpeg_index",
        TILE_THREADS,
        &[Read, Read, Read, Read, Read, Read, Write, Write],
        sync::index_twin,
    )
    .with_ptx(PTX)
}
.with_wgsl(&[DECODING, VIEW, DESCRIPTOR, TILES, HUFFMAN, BIT_READER, SCAN, include_str!("wgsl/index.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static BLOCKS: Kernel = unsafe {
    Kernel::new(
        "jpeg_blocks",
        blocks::TILE_BLOCKS,
        &[Read, Read, Read, Read, Read, Read, Write],
        blocks::blocks_twin,
    )
    .with_ptx(PTX)
}
.with_wgsl(&[
    DECODING,
    VIEW,
    DESCRIPTOR,
    TILES,
    HUFFMAN,
    BIT_READER,
    PLANES,
    include_str!("wgsl/blocks.wgsl"),
]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static CODE_TABLES: Kernel =
    unsafe { Kernel::new("jpeg_code_tables", 256, &[Read, Write], tables::code_tables_twin).with_ptx(PTX) }
        .with_wgsl(&[DECODING, COMMON, MULTI_SCAN, include_str!("wgsl/code_tables.wgsl")]);

// SAFETY: the PTX writes what its twin writes, which is checked. It reads ahead of its twin, but never past a scan's
// bits. The kernel is private.
pub(super) static WALK: Kernel = unsafe {
    Kernel::new(
        "jpeg_walk",
        CHAIN_THREADS,
        &[Read, Read, Read, Read, Read, Write, Write, Write],
        twins::walk_twin,
    )
    .with_ptx(PTX)
}
.with_wgsl(&[DECODING, COMMON, VOTES, MULTI_SCAN, BIT_READER, include_str!("wgsl/walk.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static ASSEMBLE: Kernel = unsafe {
    Kernel::new(
        "jpeg_assemble",
        blocks::TILE_BLOCKS,
        &[Read, Read, Read, Read, Read, Read, Read, Write],
        twins::assemble_twin,
    )
    .with_ptx(PTX)
}
.with_wgsl(&[
    DECODING,
    VIEW,
    DESCRIPTOR,
    TILES,
    MULTI_SCAN,
    BIT_READER,
    PLANES,
    include_str!("wgsl/assemble.wgsl"),
]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COLOR: Kernel = unsafe {
    Kernel::new("jpeg_colour", 256, &[Read, Read, Read, Read, Write], color::color_twin).with_ptx(PTX)
}
.with_wgsl(&[DECODING, VIEW, DESCRIPTOR, TILES, BYTES, include_str!("wgsl/color.wgsl")]);
