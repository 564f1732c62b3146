//! The JPEG kernels, each with its code for every backend.
#![allow(unsafe_code)]

use forebay_core::Access::{Read, Write};
use forebay_core::Kernel;

use super::sync::{self, TILE_THREADS};
use super::{blocks, color, huffman, unstuff};
use crate::kernels::launch::wgsl::{BYTES, TILES, VOTES};

static PTX: &str = include_str!("jpeg.ptx");
static IMAGE: &str = include_str!("image.wgsl");
static HUFFMAN: &str = include_str!("huffman.wgsl");
static PIECES: &str = include_str!("pieces.wgsl");
static READER: &str = include_str!("reader.wgsl");
static SCAN: &str = include_str!("scan.wgsl");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static TABLES: Kernel =
    unsafe { Kernel::new("jpeg_tables", 256, &[Read, Write, Write], huffman::tables_twin).with_ptx(PTX) }
        .with_wgsl(&[IMAGE, HUFFMAN, include_str!("tables.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COUNT: Kernel =
    unsafe { Kernel::new("jpeg_count", 256, &[Read, Read, Read, Write], unstuff::count_twin).with_ptx(PTX) }
        .with_wgsl(&[IMAGE, TILES, PIECES, include_str!("count.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static UNSTUFF: Kernel = unsafe {
    Kernel::new("jpeg_unstuff", 256, &[Read, Read, Read, Read, Write, Write, Write], unstuff::unstuff_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[IMAGE, TILES, BYTES, PIECES, include_str!("unstuff.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static SYNC: Kernel = unsafe {
    Kernel::new("jpeg_sync", TILE_THREADS, &[Read, Read, Read, Read, Read, Write, Write], sync::sync_twin)
        .with_ptx(PTX)
}
.with_wgsl(&[IMAGE, TILES, VOTES, HUFFMAN, READER, SCAN, include_str!("sync.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static STITCH: Kernel = unsafe {
    Kernel::new("jpeg_stitch", 256, &[Read, Read, Read, Read, Write, Write], sync::stitch_twin).with_ptx(PTX)
}
.with_wgsl(&[IMAGE, VOTES, HUFFMAN, READER, SCAN, include_str!("stitch.wgsl")]);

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
.with_wgsl(&[IMAGE, TILES, HUFFMAN, READER, SCAN, include_str!("index.wgsl")]);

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
.with_wgsl(&[IMAGE, TILES, HUFFMAN, READER, include_str!("blocks.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
pub(super) static COLOR: Kernel = unsafe {
    Kernel::new("jpeg_color", 256, &[Read, Read, Read, Read, Write], color::color_twin).with_ptx(PTX)
}
.with_wgsl(&[IMAGE, TILES, BYTES, include_str!("color.wgsl")]);
