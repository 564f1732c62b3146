//! A file's footer: its schema, and where each column of each row group lies.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::{Fingerprint, printable};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::page_index::index_reader::decode_offset_index;

use super::pages::{self, Pages};
use super::panics::contained;
use super::schema::{Column, Conversion, FilePart, Schema, additions};
use super::thrift::{I32, LIST, Thrift};
use crate::storage::{FileVersion, Location, damaged};

const MAGIC: &[u8] = b"PAR1";
/// A footer ends in its length and the magic bytes.
const TAIL: u64 = 8;
const MAX_FOOTER: u64 = 256 << 20;
/// The most structs and lists around a column.
const MAX_NESTING: usize = 128;
/// pyarrow writes at most a quarter of this.
const MAX_GROUP_ROWS: u64 = 1 << 28;
/// Values that are smaller on average are quicker to read with their whole page.
const MIN_IN_PLACE_SIZE: u64 = 1024;

/// One column of one row group.
pub(super) struct Chunk {
    pub(super) bytes: Range<u64>,
    pub(super) compression: Compression,
    /// The bytes after decompressing.
    pub(super) size: u64,
    /// Whether each value lies in the file as it is, and is large enough to be read on its own.
    pub(super) is_verbatim: bool,
    /// How it is divided for decoding. `None` if that takes reading its pages' headers.
    pub(super) division: Option<Arc<[Pages]>>,
}

pub(super) struct RowGroup {
    pub(super) rows: u64,
    /// In the order of the schema's columns.
    pub(super) chunks: Vec<Chunk>,
}

pub(super) struct ParquetFile {
    pub(super) location: Location,
    pub(super) version: FileVersion,
    pub(super) schema: Arc<Schema>,
    /// Without the empty ones.
    pub(super) groups: Vec<RowGroup>,
    /// A hash of the footer, which has the size of every chunk and statistics of its values.
    pub(super) hash: u64,
    /// Whether any of Hugging Face's `struct<bytes, path>` has a path in place of bytes.
    pub(super) has_bare_paths: bool,
}

/// A footer that has been parsed, but not checked.
pub(super) struct Footer {
    location: Location,
    version: FileVersion,
    metadata: ParquetMetaData,
    /// Where the footer starts, and so where all else ends.
    start: u64,
    hash: u64,
}

fn bad_footer(why: impl std::fmt::Display) -> io::Error {
    damaged(printable(format_args!("its footer is damaged: {:.200}", why.to_string())))
}

/// Whether the schema is nested beyond the limit. The `parquet` crate would follow it until the stack overflows.
fn is_too_deep(footer: &[u8]) -> bool {
    // For each group around the current element, how many of its members are still to come.
    let mut left = Vec::<u64>::new();
    let mut read_element = |thrift: &mut Thrift<'_>| {
        let mut members = 0;
        thrift.fields(|thrift, number, kind| match (number, kind) {
            (5, I32) => thrift.count().map(|count| members = count),
            _ => thrift.skip(kind, 0),
        })?;
        while left.pop_if(|left| *left == 0).is_some() {}
        left.last_mut().into_iter().for_each(|left| *left -= 1);
        left.extend((members > 0).then_some(members));
        if left.len() > MAX_NESTING { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
    };
    // The walk ends with an error at the first list after the schema. Any damage is left for the crate to report.
    drop(Thrift(footer).fields(|thrift, number, kind| match (number, kind) {
        (2, LIST) => (0..thrift.list_len()?).try_for_each(|_| read_element(thrift)),
        _ => thrift.skip(kind, 0),
    }));
    left.len() > MAX_NESTING
}

/// Explains a file that does not end as Parquet does.
fn not_parquet(location: &Location, version: &FileVersion, tail: &[u8]) -> io::Result<io::Error> {
    let head = location.read_range(0..version.size.min(64), version)?;
    Ok(damaged(match &head[..] {
        [] => "the file is empty",
        _ if tail.ends_with(b"PARE") => "its footer is encrypted, which is not supported",
        _ if head.starts_with(MAGIC) => {
            "the file is truncated or still being written: it has no Parquet footer"
        }
        _ if head.starts_with(b"version https://git-lfs") => {
            "the file is a Git LFS pointer; run `git lfs pull`"
        }
        _ if head.starts_with(b"ARROW1") || head.starts_with(&[0xFF; 4]) => {
            "the file is in Arrow's format, not in Parquet's"
        }
        _ => "the file is not Parquet",
    }))
}

impl Footer {
    pub(super) fn read(location: &Location) -> io::Result<Self> {
        let version = location.version()?;
        let end = version.size.saturating_sub(TAIL);
        let tail = location.read_range(end..version.size, &version)?;
        let Some((&len, MAGIC)) = tail.split_first_chunk().filter(|_| end >= MAGIC.len() as u64) else {
            return Err(not_parquet(location, &version, &tail)?);
        };
        let len = u64::from(u32::from_le_bytes(len));
        if len > end.min(MAX_FOOTER) {
            let size = version.size;
            return Err(bad_footer(format!(
                "it claims {len} bytes in a file of {size}, and the limit is {MAX_FOOTER}"
            )));
        }
        let bytes = location.read_range(end - len..end, &version)?;
        if is_too_deep(&bytes) {
            return Err(damaged(format!("its schema is nested deeper than the limit of {MAX_NESTING}")));
        }
        let metadata = contained(|| ParquetMetaDataReader::decode_metadata(&bytes)).map_err(bad_footer)?;
        let hash = Fingerprint::default().bytes(&bytes).finish();
        Ok(Self { location: location.clone(), version, metadata, start: end - len, hash })
    }

    pub(super) fn schema(&self) -> Schema {
        Schema::of(self.metadata.file_metadata())
    }

    pub(super) fn has_schema_of(&self, other: &Self) -> bool {
        let (own, other) = (self.metadata.file_metadata(), other.metadata.file_metadata());
        own.schema() == other.schema() && additions(own) == additions(other)
    }

    /// The bytes that the footer claims, if they lie before it.
    fn range(&self, start: i64, len: i64) -> Option<Range<u64>> {
        let (start, len) = (u64::try_from(start).ok()?, u64::try_from(len).ok()?);
        (start >= MAGIC.len() as u64 && start + len <= self.start).then_some(start..start + len)
    }

    fn chunk(&self, chunk: &ColumnChunkMetaData, column: &Column, rows: u64) -> io::Result<Chunk> {
        let refuse = |why: &str| bad_footer(format!("the column {:?} {why}", column.field.name));
        if chunk.file_path().is_some() {
            return Err(damaged("it only refers to other files; give those"));
        }
        // Some writers give 0 as the offset of a dictionary that does not exist.
        let start =
            chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset());
        let bytes =
            self.range(start, chunk.compressed_size()).ok_or_else(|| refuse("lies outside the file"))?;
        let size = u64::try_from(chunk.uncompressed_size()).map_err(|_| refuse("has a negative size"))?;
        if size > pages::most_decompressed(chunk.compression(), bytes.end - bytes.start) {
            return Err(refuse(&format!(
                "claims {size} bytes, more than its {} stored ones can hold",
                bytes.end - bytes.start
            )));
        }
        let (values, is_flat) =
            (u64::try_from(chunk.num_values()).unwrap_or(0), column.list_levels.is_empty());
        if values < rows || (is_flat && values > rows) {
            return Err(refuse(&format!("has {values} values for {rows} rows")));
        }
        let is_simple = |encoding| {
            matches!(
                encoding,
                Encoding::PLAIN | Encoding::RLE | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
            )
        };
        let is_verbatim = is_flat
            && column.conversion == Conversion::Plain
            && chunk.column_type() == Physical::BYTE_ARRAY
            && chunk.compression() == Compression::UNCOMPRESSED
            && chunk.encodings().all(is_simple)
            && size / rows >= MIN_IN_PLACE_SIZE;
        let division = pages::undivided(&bytes, size, rows);
        Ok(Chunk { bytes, compression: chunk.compression(), size, is_verbatim, division })
    }

    /// Divides the large chunks that have an offset index. The indexes lie together, so they take one read.
    fn divide(
        &self,
        groups: &mut [RowGroup],
        stored: &[&RowGroupMetaData],
        schema: &Schema,
    ) -> io::Result<()> {
        let mut indexed = Vec::new();
        for (RowGroup { rows, chunks }, stored) in groups.iter_mut().zip(stored) {
            for (chunk, column) in
                chunks.iter_mut().zip(&schema.columns).filter(|(chunk, _)| chunk.division.is_none())
            {
                let stored = stored.column(column.leaf);
                if let Some((start, len)) = stored.offset_index_offset().zip(stored.offset_index_length()) {
                    let index = self
                        .range(start, len.into())
                        .ok_or_else(|| bad_footer("an index lies outside the file"))?;
                    indexed.push((index, chunk, *rows));
                }
            }
        }
        let all = indexed
            .iter()
            .map(|(index, ..)| index.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(all) = all.filter(|all| all.end - all.start <= MAX_FOOTER) else { return Ok(()) };
        let bytes = self.location.read_range(all.clone(), &self.version)?;
        for (index, chunk, rows) in indexed {
            let index = &bytes[(index.start - all.start) as usize..(index.end - all.start) as usize];
            let index = contained(|| decode_offset_index(index)).map_err(bad_footer)?;
            let starts =
                index.page_locations().iter().map(|page| (page.offset as u64, page.first_row_index as u64));
            chunk.division = Some(pages::divide(chunk, rows, &Vec::from_iter(starts)).map_err(bad_footer)?);
        }
        Ok(())
    }

    /// Checks the row groups, and keeps only what reading them needs. `schema` must be this file's.
    pub(super) fn check(&self, schema: Arc<Schema>) -> io::Result<ParquetFile> {
        let stored = Vec::from_iter(self.metadata.row_groups().iter().filter(|group| group.num_rows() != 0));
        let (mut groups, mut has_bare_paths) = (Vec::new(), false);
        for group in &stored {
            let rows = u64::try_from(group.num_rows())
                .ok()
                .filter(|&rows| rows <= MAX_GROUP_ROWS)
                .ok_or_else(|| {
                    bad_footer(format!(
                        "a row group claims {} rows, and the limit is {MAX_GROUP_ROWS}",
                        group.num_rows()
                    ))
                })?;
            let chunks =
                schema.columns.iter().map(|column| self.chunk(group.column(column.leaf), column, rows));
            groups.push(RowGroup { rows, chunks: chunks.collect::<io::Result<_>>()? });
            let nulls = |part| -> u64 {
                let columns = schema.columns.iter().filter(|column| column.file_part == Some(part));
                let counts =
                    columns.filter_map(|column| group.column(column.leaf).statistics()?.null_count_opt());
                counts.fold(0, u64::saturating_add)
            };
            has_bare_paths |= nulls(FilePart::Bytes) > nulls(FilePart::Path);
        }
        let (rows, claimed) =
            (groups.iter().map(|group| group.rows).sum::<u64>(), self.metadata.file_metadata().num_rows());
        if rows as i64 != claimed {
            return Err(bad_footer(format!("it claims {claimed} rows, and its row groups have {rows}")));
        }
        self.divide(&mut groups, &stored, &schema)?;
        let (location, version) = (self.location.clone(), self.version.clone());
        Ok(ParquetFile { location, version, schema, groups, hash: self.hash, has_bare_paths })
    }
}
