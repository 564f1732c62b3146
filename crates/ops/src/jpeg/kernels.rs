//! The JPEG kernels, each with its code for every backend.

use forebay_core::Access::{Read, Write};
use forebay_core::Kernel;

use super::sync::{self, TILE_THREADS};
use super::{blocks, colour, huffman, unstuff};
use crate::gpu::wgsl::{BYTES, TILES, VOTES};

static PTX: &str = include_str!("jpeg.ptx");
static IMAGE: &str = include_str!("image.wgsl");
static HUFFMAN: &str = include_str!("huffman.wgsl");
static PIECES: &str = include_str!("pieces.wgsl");
static READER: &str = include_str!("reader.wgsl");
static SCAN: &str = include_str!("scan.wgsl");

pub(super) static TABLES: Kernel =
    Kernel::new("jpeg_tables", 256, &[Read, Write, Write], huffman::tables_twin).with_ptx(PTX).with_wgsl(&[
        IMAGE,
        HUFFMAN,
        include_str!("tables.wgsl"),
    ]);

pub(super) static COUNT: Kernel =
    Kernel::new("jpeg_count", 256, &[Read, Read, Read, Write], unstuff::count_twin)
        .with_ptx(PTX)
        .with_wgsl(&[IMAGE, TILES, PIECES, include_str!("count.wgsl")]);

pub(super) static UNSTUFF: Kernel =
    Kernel::new("jpeg_unstuff", 256, &[Read, Read, Read, Read, Write, Write, Write], unstuff::unstuff_twin)
        .with_ptx(PTX)
        .with_wgsl(&[IMAGE, TILES, BYTES, PIECES, include_str!("unstuff.wgsl")]);

pub(super) static SYNC: Kernel =
    Kernel::new("jpeg_sync", TILE_THREADS, &[Read, Read, Read, Read, Read, Write, Write], sync::sync_twin)
        .with_ptx(PTX)
        .with_wgsl(&[IMAGE, TILES, VOTES, HUFFMAN, READER, SCAN, include_str!("sync.wgsl")]);

pub(super) static STITCH: Kernel =
    Kernel::new("jpeg_stitch", 256, &[Read, Read, Read, Read, Write, Write], sync::stitch_twin)
        .with_ptx(PTX)
        .with_wgsl(&[IMAGE, VOTES, HUFFMAN, READER, SCAN, include_str!("stitch.wgsl")]);

pub(super) static INDEX: Kernel = Kernel::new(
    "jpeg_index",
    TILE_THREADS,
    &[Read, Read, Read, Read, Read, Read, Write, Write],
    sync::index_twin,
)
.with_ptx(PTX)
.with_wgsl(&[IMAGE, TILES, HUFFMAN, READER, SCAN, include_str!("index.wgsl")]);

pub(super) static BLOCKS: Kernel = Kernel::new(
    "jpeg_blocks",
    blocks::TILE_BLOCKS,
    &[Read, Read, Read, Read, Read, Read, Write],
    blocks::blocks_twin,
)
.with_ptx(PTX)
.with_wgsl(&[IMAGE, TILES, HUFFMAN, READER, include_str!("blocks.wgsl")]);

pub(super) static COLOUR: Kernel =
    Kernel::new("jpeg_colour", 256, &[Read, Read, Read, Read, Write], colour::colour_twin)
        .with_ptx(PTX)
        .with_wgsl(&[IMAGE, TILES, BYTES, include_str!("colour.wgsl")]);
