//! JPEG decoding on the CPU and on the GPU, with the same pixels as libjpeg.
//!
//! # The format
//!
//! An image has one component (gray) or three (luma, and blue and red chroma). Chroma may have half the
//! resolution along either axis. These are the terms that the code uses:
//!
//! | Term | Meaning |
//! |---|---|
//! | block | 8 x 8 samples of one component, stored as 64 DCT coefficients in zigzag order |
//! | DC, AC | A block's first coefficient, stored as the difference from the component's last one; the other 63 |
//! | MCU | The blocks of all components that cover the same pixels. A block's place in its MCU is its slot |
//! | scan | The Huffman-coded coefficients of all MCUs, row by row |
//! | symbol | A code word and the value bits after it: one coefficient, a run of zeros, or the end of a block |
//! | stuffing | The zero byte after each 0xFF in a scan, which tells that byte from a marker |
//! | segment | The part of a scan between two restart markers. It starts on a byte, with DC values of zero |
//! | walk | A pass over a scan's symbols, to find where blocks start |
//! | plane | One component's decoded samples, for the MCUs that the crop needs |
//!
//! Symbols vary in length, so a block can only be found by walking all the symbols before it.
//!
//! # Baseline files
//!
//! The kernels take 8-bit sequential Huffman files in gray, 4:4:4, 4:2:2, 4:4:0 and 4:2:0. The host parses
//! the header ([`header`]), and makes a [`descriptor`] of the file and the crop. For a GPU, [`gpu`] uploads
//! the files as they are, and eight kernels do the rest:
//!
//! | Kernel | Rust twin in | Does |
//! |---|---|---|
//! | `jpeg_tables` | [`tables`] | Expands each Huffman code into a lookup table, and sums runs of AC symbols into skips |
//! | `jpeg_count`, `jpeg_unstuff` | [`unstuff`] | Remove the stuffing and the restart markers |
//! | `jpeg_sync`, `jpeg_stitch` | [`sync`] | Walk the bits in parallel spans, from guessed states, until neighboring spans agree. Then sum the blocks and the DC differences before each span |
//! | `jpeg_index` | [`sync`] | Records where each block in the crop's rows starts, and its DC value |
//! | `jpeg_blocks` | [`blocks`] | One thread decodes one block of the crop, and inverts its DCT into a plane |
//! | `jpeg_colour` | [`color`] | Upsamples chroma, converts to RGB and applies the orientation |
//!
//! Their code is in `cuda/` and `wgsl/`. A large image spreads over many tiles in every kernel but the short
//! `jpeg_tables` and `jpeg_stitch`.
//!
//! Indexing blocks instead of storing their coefficients costs one more pass over the crop's bits. In return
//! a block takes 8 bytes of scratch instead of 128, nothing has to be zeroed, and no two threads write to one
//! word.
//!
//! The CPU ([`cpu`]) runs the twins' own code in a single walk ([`scan`]), which decodes the crop's blocks as
//! it meets them and skips the others.
//!
//! # Files of several scans
//!
//! For progressive files of the same layouts, three kernels take the place of `jpeg_tables` and of `jpeg_sync` to
//! `jpeg_blocks`. [`multi_scan`] describes them. [`frame`] reads the components, and [`script`] lists the scans and
//! checks that they fit together. [`bands`] walks a scan, for the twins and for the CPU.
//!
//! # All other files
//!
//! The kernels stay in bounds and end, whatever the bytes are. They flag any file that is not flawless, and
//! the caller decodes that file on the CPU. There [`general`] takes every Huffman-coded file but a flawless
//! baseline one, CMYK and slightly flawed files too, and names the damage in those that it refuses. Arithmetic coding
//! is left to a library ([`arithmetic`]).
//!
//! The whole scan is always walked, however small the crop. So every backend accepts the same files and gives
//! the same pixels, whatever the crop.

mod arithmetic;
mod bands;
mod bit_reader;
mod blocks;
mod color;
mod cpu;
mod definitions;
mod descriptor;
mod frame;
mod general;
mod gpu;
mod header;
mod huffman;
mod idct;
mod kernels;
mod markers;
mod multi_scan;
mod regular;
mod scan;
mod script;
mod sync;
mod tables;
mod unstuff;
mod upsampling;

pub(crate) use self::color::from_ycbcr;
pub(crate) use self::gpu::{GpuFile, GpuImage, start};
pub(crate) use self::header::Jpeg;
pub(crate) use self::multi_scan::MultiScan;
pub use self::regular::regular_jpeg_size;
