//! The JPEG kernels, each with its code for every backend.
#![allow(unsafe_code)]

use forebay_core::Access::{Read, Write};
use forebay_core::Kernel;

use super::sync::{self, TILE_THREADS};
use super::{blocks, color, tables, unstuff};
use crate::kernels::launch::wgsl::{BYTES, TILES, VOTES};

static PTX: &str = include_str!("cuda/jpeg.ptx");
static DESCRIPTOR: &str = include_str!("wgsl/descriptor.wgsl");
static HUFFMAN: &str = include_str!("wgsl/huffman.wgsl");
static PIECES: &str = include_str!("wgsl/pieces.wgsl");
static BIT_READER: &str = include_str!("wgsl/bit_reader.wgsl");
static SCAN: &str = include_str!("wgsl/scan.wgsl");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static TABLES: Kernel =
    unsafe { Kernel::new("jpeg_tables", 256, &[Read, Write, Write], tables::tables_twin).with_ptx(PTX) }
        .with_wgsl(&[DESCRIPTOR, HUFFMAN, include_str!("wgsl/tables.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COUNT: Kernel =
    unsafe { Kernel::new("jpeg_count", 256, &[Read, Read, Read, Write], unstuff::count_twin).with_ptx(PTX) }
        .with_wgsl(&[DESCRIPTOR, TILES, PIECES, include_str!("wgsl/count.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static UNSTUFF: Kernel = unsafe {
    Kernel::new("jpeg_unstuff", 256, &[Read, Read, Read, Read, Write, Write, Write], unstuff::unstuff_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[DESCRIPTOR, TILES, BYTES, PIECES, include_str!("wgsl/unstuff.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static SYNC: Kernel = unsafe {
    Kernel::new("jpeg_sync", TILE_THREADS, &[Read, Read, Read, Read, Read, Write, Write], sync::sync_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[DESCRIPTOR, TILES, VOTES, HUFFMAN, BIT_READER, SCAN, include_str!("wgsl/sync.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static STITCH: Kernel = unsafe {
    Kernel::new("jpeg_stitch", 256, &[Read, Read, Read, Read, Write, Write], sync::stitch_twin).with_ptx(PTX)
}
.with_wgsl(&[DESCRIPTOR, VOTES, HUFFMAN, BIT_READER, SCAN, include_str!("wgsl/stitch.wgsl")]);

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
.with_wgsl(&[DESCRIPTOR, TILES, HUFFMAN, BIT_READER, SCAN, include_str!("wgsl/index.wgsl")]);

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
.with_wgsl(&[DESCRIPTOR, TILES, HUFFMAN, BIT_READER, include_str!("wgsl/blocks.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COLOR: Kernel = unsafe {
    Kernel::new("jpeg_colour", 256, &[Read, Read, Read, Read, Write], color::color_twin).with_ptx(PTX)
}
.with_wgsl(&[DESCRIPTOR, TILES, BYTES, include_str!("wgsl/color.wgsl")]);
