//! What the GPU host logic of all operators shares.

mod chunks;
#[cfg(test)]
pub(crate) mod mirror;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use bytemuck::Pod;
use forebay_core::backend::ALIGNMENT;
use forebay_core::{Binding, Buffer, MemoryKind, Result, Stream};

pub(crate) use self::chunks::{Chunk, Footprint, chunks};

/// The parts of WGSL that kernels share.
pub(crate) mod wgsl {
    pub(crate) static BYTES: &str = include_str!("bytes.wgsl");
    /// Integers and floating-point numbers of 64 bits.
    pub(crate) static NUMBERS: &str = concat!(include_str!("wide.wgsl"), include_str!("real.wgsl"));
    pub(crate) static TILES: &str = include_str!("tiles.wgsl");
    pub(crate) static VOTES: &str = include_str!("votes.wgsl");
}

/// Gathers an operator's descriptors and lookup tables, so that one copy uploads them all.
#[derive(Default)]
pub(crate) struct Tables<'a> {
    /// With the offset of each. They are copied only once, into pinned memory.
    parts: Vec<(usize, Cow<'a, [u8]>)>,
    len: usize,
}

/// One table among [`Tables`].
#[derive(Clone)]
pub(crate) struct Table(Range<usize>);

impl<'a> Tables<'a> {
    pub(crate) fn push<T: Pod>(&mut self, items: &'a [T]) -> Table {
        self.join([Cow::from(bytemuck::cast_slice(items))])
    }

    pub(crate) fn push_words(&mut self, words: Words<'a>) -> Table {
        self.join(words.tables.into_iter().map(|table| Cow::from(bytemuck::cast_slice(table))))
    }

    fn join(&mut self, parts: impl IntoIterator<Item = Cow<'a, [u8]>>) -> Table {
        let start = self.len.next_multiple_of(ALIGNMENT);
        self.len = start;
        for part in parts {
            self.len += part.len();
            self.parts.push((self.len - part.len(), part));
        }
        Table(start..self.len)
    }

    /// Adds the first tile of each sample, given how many tiles each takes. A tile finds its sample
    /// there, so one launch serves a ragged batch.
    pub(crate) fn push_grid(&mut self, tiles: impl IntoIterator<Item = u32>) -> Grid {
        let mut total = Offsets::default();
        let firsts = tiles.into_iter().flat_map(|count| total.take(count as usize).to_ne_bytes()).collect();
        Grid { firsts: self.join([Cow::Owned(firsts)]), tiles: total.end() as u32 }
    }

    pub(crate) fn upload(&self, stream: &mut Stream) -> Result<Buffer> {
        let mut staged = stream.memory().allocate(MemoryKind::Pinned, self.len)?;
        let bytes = staged.bytes_mut()?;
        self.parts.iter().for_each(|(at, part)| bytes[*at..][..part.len()].copy_from_slice(part));
        stream.duplicate(&staged, MemoryKind::Device)
    }
}

impl Table {
    pub(crate) fn bind<'a>(&self, uploaded: &'a Buffer) -> Binding<'a> {
        Binding::read(uploaded).within(self.0.clone())
    }
}

/// The lookup tables of a batch, end to end. One that several samples share is stored once.
#[derive(Default)]
pub(crate) struct Words<'a> {
    tables: Vec<&'a [u32]>,
    offsets: HashMap<*const u32, u32>,
    total: Offsets,
}

impl<'a> Words<'a> {
    /// Gives the table's offset in words.
    pub(crate) fn add(&mut self, table: &'a [u32]) -> u32 {
        *self.offsets.entry(table.as_ptr()).or_insert_with(|| {
            self.tables.push(table);
            self.total.take(table.len())
        })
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
