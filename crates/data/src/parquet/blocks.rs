//! Fetching and decoding a run of pages, and reading one row from the result.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::cells::{Cell, ENTRY, cell_of};
use super::footer::{Chunk, ParquetFile};
use super::header::{Header, PageKind};
use super::pages::{self, Pages};
use super::schema::Column;
use super::{in_place, values};
use crate::cache::{BlockCache, Fetched, Origin};
use crate::storage::{Location, archive_error, check_size, damaged, open_version, read_exact_at};

/// Reading such short rows from a file one by one would take longer than all else, so their blocks stay in memory
/// while there is room.
const MAX_NARROW_ROW: u64 = 512;
const MAX_NARROW_BLOCK: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ChunkId {
    pub(super) file: usize,
    pub(super) group: usize,
    pub(super) column: usize,
}

/// The files of a dataset, as the origin of its blocks.
pub(super) struct Store {
    pub(super) files: Vec<ParquetFile>,
    /// `None` if the files are local and all columns are small.
    pub(super) cache: Option<BlockCache>,
    /// For each column, whether all of its blocks fit into memory.
    pub(super) is_small: Vec<bool>,
    /// The most bytes that are decoded at once.
    pub(super) max_run_size: u64,
}

/// Where a run's [cells](super::cells) are.
pub(super) enum Block {
    InMemory {
        bytes: Vec<u8>,
        table_start: usize,
    },
    /// In the file that comes with the block.
    Cached {
        table_start: u64,
    },
    /// Only the table, whose offsets are those in the Parquet file itself.
    InPlace(Vec<u8>),
}

/// The bytes of one row, before they are copied.
pub(super) enum RowBytes<'a> {
    InMemory(&'a [u8]),
    InFile(Arc<File>, Range<u64>),
}

impl RowBytes<'_> {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::InMemory(bytes) => bytes.len() as u64,
            Self::InFile(_, range) => range.end - range.start,
        }
    }

    /// Fills `to` with the bytes from `at` on.
    pub(super) fn copy_to(&self, at: usize, to: &mut [u8]) -> io::Result<()> {
        match self {
            Self::InMemory(bytes) => to.copy_from_slice(&bytes[at..][..to.len()]),
            Self::InFile(file, range) => read_exact_at(file, range.start + at as u64, to)?,
        }
        Ok(())
    }
}

fn damaged_block() -> io::Error {
    damaged("its block in the cache is damaged; delete the cache")
}

impl Block {
    fn in_memory(bytes: Vec<u8>, table_len: usize) -> io::Result<Fetched<Self>> {
        let (memory, table_start) =
            (bytes.capacity(), bytes.len().checked_sub(table_len).ok_or_else(damaged_block)?);
        Ok(Fetched { value: Self::InMemory { bytes, table_start }, memory, block: None })
    }

    pub(super) fn cell(&self, cached: Option<&File>, row: usize) -> io::Result<Cell> {
        match self {
            Self::InMemory { bytes, table_start } => {
                Ok(cell_of(&bytes[table_start + row * ENTRY..][..ENTRY]))
            }
            Self::InPlace(table) => Ok(cell_of(&table[row * ENTRY..][..ENTRY])),
            Self::Cached { table_start } => {
                let mut entry = [0; ENTRY];
                read_exact_at(
                    cached.ok_or_else(damaged_block)?,
                    table_start + (row * ENTRY) as u64,
                    &mut entry,
                )?;
                Ok(cell_of(&entry))
            }
        }
    }

    /// The bytes at `range`, which one of the block's cells gave.
    pub(super) fn bytes(
        &self,
        cached: Option<Arc<File>>,
        source: &ParquetFile,
        range: Range<u64>,
    ) -> io::Result<RowBytes<'_>> {
        Ok(match (self, &source.location) {
            (Self::InMemory { bytes, .. }, _) => RowBytes::InMemory(
                bytes.get(range.start as usize..range.end as usize).ok_or_else(damaged_block)?,
            ),
            (Self::InPlace(_), Location::Local { absolute, .. }) => {
                let file = open_version(absolute, &source.version).map_err(archive_error)?;
                RowBytes::InFile(Arc::new(file), range)
            }
            _ => RowBytes::InFile(cached.ok_or_else(damaged_block)?, range),
        })
    }
}

impl Store {
    pub(super) fn get(&self, ChunkId { file, group, column }: ChunkId) -> (&ParquetFile, &Chunk, &Column) {
        let file = &self.files[file];
        (file, &file.groups[group].chunks[column], &file.schema.columns[column])
    }

    /// Refuses pages that would take more memory than their stored bytes can account for, or than the limit allows.
    /// Removes the empty ones, at which the `parquet` crate would stop. Returns whether any uses the dictionary.
    fn prepare(&self, chunk: &Chunk, bytes: &mut Vec<u8>) -> io::Result<bool> {
        let (mut uses_dictionary, mut size, mut values) = (false, 0, 0);
        let (mut start, mut kept) = (0, 0);
        while start < bytes.len() {
            let header =
                Header::read((bytes.len() - start) as u64, |len| Ok(&bytes[start..][..len as usize]))?;
            (size, values) = (size + header.size, values + header.values);
            if header.size > pages::most_decompressed(chunk.compression, header.stored_size)
                || size > chunk.size
                || (header.kind == PageKind::Dictionary && header.values > header.size)
            {
                return Err(damaged("a page claims more bytes or values than it can hold"));
            }
            // A value takes up to 32 bytes while it is decoded.
            if size.max(values * 32) > self.max_run_size {
                return Err(damaged(format!(
                    "its pages hold {values} values in {size} bytes, which is too much to decode at once; write smaller \
                     row groups, or raise max_file_size if that is real"
                )));
            }
            uses_dictionary |= header.uses_dictionary();
            let page = start..start + header.page_len() as usize;
            start = page.end;
            if !header.is_empty_data() {
                if kept < page.start {
                    bytes.copy_within(page.clone(), kept);
                }
                kept += page.len();
            }
        }
        bytes.truncate(kept);
        Ok(uses_dictionary)
    }

    fn decode(&self, id: ChunkId, run: &Pages, to: &mut dyn Write) -> io::Result<()> {
        let (file, chunk, column) = self.get(id);
        let read = |range: &Range<u64>| {
            check_size(range.end - range.start, self.max_run_size)?;
            file.location.read_range(range.clone(), &file.version)
        };
        let mut bytes = read(&run.bytes)?;
        if self.prepare(chunk, &mut bytes)? && !run.dictionary.is_empty() {
            let mut dictionary = read(&run.dictionary)?;
            self.prepare(chunk, &mut dictionary)?;
            dictionary.extend(bytes);
            bytes = dictionary;
        }
        let rows = (run.rows.end - run.rows.start) as usize;
        let metadata = ColumnChunkMetaData::builder(column.descriptor.clone())
            .set_compression(chunk.compression)
            .set_total_compressed_size(bytes.len() as i64)
            .build();
        let pages = metadata.and_then(|metadata| {
            SerializedPageReader::new(Arc::new(Bytes::from(bytes)), &metadata, rows, None)
        });
        values::write_cells(column, Box::new(pages.map_err(values::damaged_page)?), rows, to)
    }

    fn load(&self, id: ChunkId, run: &Pages, has_room: bool) -> io::Result<Fetched<Block>> {
        let ((file, chunk, column), table_len) =
            (self.get(id), (run.rows.end - run.rows.start) as usize * ENTRY);
        if let (true, Location::Local { absolute, .. }) = (chunk.is_verbatim, &file.location) {
            let table = in_place::find_values(&open_version(absolute, &file.version)?, column, run)?;
            return Ok(Fetched { memory: table.capacity(), value: Block::InPlace(table), block: None });
        }
        let rows = run.rows.end - run.rows.start;
        let is_narrow = run.size <= rows * MAX_NARROW_ROW && run.size + table_len as u64 <= MAX_NARROW_BLOCK;
        let is_small = self.is_small[id.column] || (has_room && is_narrow);
        let Some(cache) = self.cache.as_ref().filter(|_| !is_small || file.location.is_remote()) else {
            let mut bytes = Vec::new();
            self.decode(id, run, &mut bytes)?;
            bytes.shrink_to_fit();
            return Block::in_memory(bytes, table_len);
        };
        // The release is part of the name, since another may decode a column into other cells.
        let (place, release) =
            (file.location.identity().escape_ascii().to_string(), env!("CARGO_PKG_VERSION"));
        let key = format!(
            "{release} {place} {:?} {} {:?}",
            (file.version.size, &file.version.version),
            file.hash,
            run.bytes
        );
        let block = cache.open_or_fill(&key, |block| self.decode(id, run, &mut BufWriter::new(block)))?;
        let len = block.file.metadata()?.len();
        if is_small {
            let mut bytes = vec![0; len as usize];
            read_exact_at(&block.file, 0, &mut bytes)?;
            return Block::in_memory(bytes, table_len);
        }
        let table_start = len.checked_sub(table_len as u64).ok_or_else(damaged_block)?;
        Ok(Fetched { value: Block::Cached { table_start }, memory: 0, block: Some(block) })
    }

    /// Says which chunk is damaged.
    fn in_chunk(&self, id: ChunkId, error: io::Error) -> io::Error {
        if error.kind() != io::ErrorKind::InvalidData {
            return error;
        }
        damaged(format!("in the column {:?} of row group {}, {error}", self.get(id).2.field.name, id.group))
    }
}

impl Origin for Store {
    type Key = (ChunkId, Pages);
    type Value = Block;

    fn size(&self, (id, run): &Self::Key) -> u64 {
        let (file, chunk, _) = self.get(*id);
        if chunk.is_verbatim && !file.location.is_remote() { 0 } else { run.size.min(u32::MAX.into()) }
    }

    fn fetch(&self, (id, run): &Self::Key, has_room: bool) -> io::Result<Fetched<Block>> {
        self.load(*id, run, has_room).map_err(|error| self.in_chunk(*id, error))
    }
}

/// The origin of the divisions that the footers do not give.
pub(super) struct Divisions(pub(super) Arc<Store>);

impl Origin for Divisions {
    type Key = ChunkId;
    type Value = Arc<[Pages]>;

    fn size(&self, _: &ChunkId) -> u64 {
        0
    }

    fn fetch(&self, &id: &ChunkId, _: bool) -> io::Result<Fetched<Self::Value>> {
        let value = pages::divide_by_headers(&self.0.files[id.file], id.group, id.column);
        let value = value.map_err(|error| self.0.in_chunk(id, error))?;
        Ok(Fetched { memory: size_of_val(&*value), value, block: None })
    }
}
