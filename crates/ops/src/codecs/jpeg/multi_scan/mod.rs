//! Decodes files of several scans on the GPU: progressive ones, and sequential ones that send their components
//! apart.
//!
//! A refinement does not synchronize itself, as the length of a block's bits depends on which of its coefficients
//! are already nonzero. But it depends on nothing else. So a serial walk over each scan, which keeps a 64-bit mask
//! for each block and reads no AC value, finds where the blocks start. All else is parallel over blocks.
//!
//! | Kernel | Rust twin in | Does |
//! |---|---|---|
//! | `jpeg_code_tables` | [`tables`](super::tables) | Expands each Huffman code into a lookup table |
//! | `jpeg_walk` | [`twins`] | Walks every scan to its end. For each block of the crop it records the DC bits, or where the AC bits start |
//! | `jpeg_assemble` | [`twins`] | One thread decodes one block of the crop from all scans, and inverts its DCT into a plane |
//!
//! A chain is the scans that one tile of `jpeg_walk` takes: the AC scans of one component, or all scans that have
//! DC values. Each scan gets a warp, which follows the scan before it by 32 blocks. So a file takes about as long as
//! its longest scan, and a batch as long as its slowest file.

mod descriptors;
pub(super) mod twins;

pub(crate) use self::descriptors::MultiScan;
pub(super) use self::descriptors::{CHAIN_THREADS, MultiScanBatch};
