//! What the GPU host logic of all operators shares.

mod chunks;
#[cfg(test)]
pub(crate) mod mirror;

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::Pod;
use forebay_core::backend::ALIGNMENT;
use forebay_core::{Binding, Buffer, Result, Stream};

pub(crate) use self::chunks::{Chunk, Footprint, chunks};

/// The parts of WGSL that kernels share.
pub(crate) mod wgsl {
    pub(crate) static BYTES: &str = include_str!("bytes.wgsl");
    pub(crate) static TILES: &str = include_str!("tiles.wgsl");
    pub(crate) static VOTES: &str = include_str!("votes.wgsl");
}

/// Gathers an operator's descriptors and lookup tables, so that one copy uploads them all.
#[derive(Default)]
pub(crate) struct Tables(Vec<u8>);

/// One table among [`Tables`].
#[derive(Clone)]
pub(crate) struct Table(Range<usize>);

impl Tables {
    pub(crate) fn push<T: Pod>(&mut self, items: &[T]) -> Table {
        let start = self.0.len().next_multiple_of(ALIGNMENT);
        self.0.resize(start, 0);
        self.0.extend_from_slice(bytemuck::cast_slice(items));
        Table(start..self.0.len())
    }

    /// Adds the first tile of each sample, given how many tiles each takes. A tile finds its sample
    /// there, so one launch serves a ragged batch.
    pub(crate) fn push_grid(&mut self, tiles: impl IntoIterator<Item = u32>) -> Grid {
        let mut total = Offsets::default();
        let firsts: Vec<u32> = tiles.into_iter().map(|count| total.take(count as usize)).collect();
        Grid { firsts: self.push(&firsts), tiles: total.end() as u32 }
    }

    pub(crate) fn upload(&self, stream: &mut Stream) -> Result<Buffer> {
        stream.upload(&self.0)
    }
}

impl Table {
    pub(crate) fn bind<'a>(&self, uploaded: &'a Buffer) -> Binding<'a> {
        Binding::read(uploaded).within(self.0.clone())
    }
}

/// The lookup tables of a batch, end to end. One that several samples share is stored once, so all have
/// to stay alive while they are added.
#[derive(Default)]
pub(crate) struct Words {
    words: Vec<u32>,
    offsets: HashMap<*const u32, u32>,
}

impl Words {
    /// Gives the table's offset in words.
    pub(crate) fn add(&mut self, table: &[u32]) -> u32 {
        *self.offsets.entry(table.as_ptr()).or_insert_with(|| {
            self.words.extend_from_slice(table);
            (self.words.len() - table.len()) as u32
        })
    }

    pub(crate) fn all(&self) -> &[u32] {
        &self.words
    }
}

/// The tiles of one launch.
pub(crate) struct Grid {
    pub(crate) firsts: Table,
    pub(crate) tiles: u32,
}

/// Deals out consecutive parts of a scratch buffer. Chunking keeps their sum within 32 bits.
#[derive(Default)]
pub(crate) struct Offsets(usize);

impl Offsets {
    pub(crate) fn take(&mut self, len: usize) -> u32 {
        self.0 += len;
        (self.0 - len) as u32
    }

    pub(crate) fn end(&self) -> usize {
        self.0
    }
}

/// For twins: each sample's descriptor with its tiles. The counterpart of `find_tile` in CUDA.
pub(crate) fn with_tiles<'a, T>(
    descriptors: &'a [T],
    firsts: &'a [u32],
    tiles: u32,
) -> impl Iterator<Item = (&'a T, Range<u32>)> {
    let ends = firsts.iter().skip(1).copied().chain([tiles]);
    descriptors.iter().zip(firsts.iter().zip(ends).map(|(&first, end)| first..end))
}
