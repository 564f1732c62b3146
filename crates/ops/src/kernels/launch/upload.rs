//! Sending descriptors and lookup tables to the GPU.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use bytemuck::Pod;
use forebay_core::backend::ALIGNMENT;
use forebay_core::{Binding, Buffer, MemoryKind, Result, Stream};

use super::offsets::Offsets;

/// Gathers the descriptors and lookup tables of an operator's launches, so that one copy uploads them all.
#[derive(Default)]
pub(crate) struct Upload<'a> {
    /// The bytes to upload, each with its offset. They are borrowed, so their only copy is into pinned
    /// memory.
    parts: Vec<(usize, Cow<'a, [u8]>)>,
    len: usize,
}

/// The bytes of an [`Upload`] that make up one binding.
#[derive(Clone)]
pub(crate) struct UploadPart(Range<usize>);

impl<'a> Upload<'a> {
    pub(crate) fn push<T: Pod>(&mut self, items: &'a [T]) -> UploadPart {
        self.join([Cow::from(bytemuck::cast_slice(items))])
    }

    pub(crate) fn push_lookup_tables(&mut self, words: LookupTables<'a>) -> UploadPart {
        self.join(words.tables.into_iter().map(|table| Cow::from(bytemuck::cast_slice(table))))
    }

    fn join(&mut self, parts: impl IntoIterator<Item = Cow<'a, [u8]>>) -> UploadPart {
        let start = self.len.next_multiple_of(ALIGNMENT);
        self.len = start;
        for part in parts {
            self.len += part.len();
            self.parts.push((self.len - part.len(), part));
        }
        UploadPart(start..self.len)
    }

    /// Takes the number of tiles of each sample, and adds the index of each sample's first tile.
    pub(crate) fn push_grid(&mut self, tiles: impl IntoIterator<Item = u32>) -> Grid {
        let mut total = Offsets::default();
        let first_tiles: Vec<u8> =
            tiles.into_iter().flat_map(|count| total.take(count as usize).to_ne_bytes()).collect();
        let samples = (first_tiles.len() / 4) as u32;
        Grid { first_tiles: self.join([Cow::Owned(first_tiles)]), tiles: total.end() as u32, samples }
    }

    /// Queues the copy, and gives the device buffer that [`UploadPart::bind`] takes.
    pub(crate) fn send(&self, stream: &mut Stream) -> Result<Buffer> {
        let mut staged = stream.memory().allocate(MemoryKind::Pinned, self.len)?;
        let bytes = staged.bytes_mut()?;
        self.parts.iter().for_each(|(at, part)| bytes[*at..][..part.len()].copy_from_slice(part));
        stream.duplicate(&staged, MemoryKind::Device)
    }
}

impl UploadPart {
    pub(crate) fn bind<'a>(&self, uploaded: &'a Buffer) -> Binding<'a> {
        Binding::read(uploaded).within(self.0.clone())
    }
}

/// The lookup tables of a batch, end to end. A table that several samples share is stored once.
#[derive(Default)]
pub(crate) struct LookupTables<'a> {
    tables: Vec<&'a [u32]>,
    /// The offset of each table, by the table's address.
    offsets: HashMap<*const u32, u32>,
    total: Offsets,
}

impl<'a> LookupTables<'a> {
    /// Adds the table unless it is there already, and gives its offset in words.
    pub(crate) fn add(&mut self, table: &'a [u32]) -> u32 {
        *self.offsets.entry(table.as_ptr()).or_insert_with(|| {
            self.tables.push(table);
            self.total.take(table.len())
        })
    }
}

/// The tiles of one launch.
pub(crate) struct Grid {
    /// The index of each sample's first tile, by which a tile finds its sample.
    pub(crate) first_tiles: UploadPart,
    /// The number of tiles to launch.
    pub(crate) tiles: u32,
    pub(crate) samples: u32,
}
