//! What every kernel's launch is made from.
//!
//! A launch is a row of thread blocks, called tiles. A tile has at most 256 threads, which is what WebGPU
//! allows. One launch serves a batch whose samples differ in size:
//!
//! 1. [`chunks()`] splits the batch, if it would exceed a binding or the budget of scratch memory.
//! 2. The host makes a descriptor for each sample: a plain struct with its sizes and its offsets into the
//!    bound buffers. [`Offsets`] gives each sample its part of a scratch buffer.
//! 3. An [`Upload`] sends the descriptors to the GPU in one copy, with a [`Grid`] that holds the first tile
//!    of each sample.
//! 4. Each tile looks up its sample in the grid, with `find_tile` in CUDA and WGSL. A kernel's Rust twin uses
//!    [`with_tiles`].

mod chunks;
mod late_buffer;
#[cfg(test)]
pub(crate) mod mirror;
mod offsets;
mod tiles;
mod upload;

pub(crate) use self::chunks::{Chunk, Footprint, chunks, keep_together};
pub(crate) use self::late_buffer::LateBuffer;
pub(crate) use self::offsets::Offsets;
pub(crate) use self::tiles::with_tiles;
pub(crate) use self::upload::{Grid, LookupTables, Upload, UploadPart};

/// The WGSL that kernels share. WGSL has no includes, so a kernel lists the parts that it needs.
pub(crate) mod wgsl {
    /// Stores of less than a word.
    pub(crate) static BYTES: &str = include_str!("bytes.wgsl");
    /// Integers and floating-point numbers of 64 bits.
    pub(crate) static NUMBERS: &str = concat!(include_str!("wide.wgsl"), include_str!("real.wgsl"));
    /// `sum_before`.
    pub(crate) static SUMS: &str = include_str!("sums.wgsl");
    /// `find_tile`.
    pub(crate) static TILES: &str = include_str!("tiles.wgsl");
    /// [`View`](crate::pixels::View).
    pub(crate) static VIEW: &str = include_str!("view.wgsl");
    /// Decisions that all threads of a tile take together.
    pub(crate) static VOTES: &str = include_str!("votes.wgsl");
}
