//! Dividing a chunk into runs of pages, each of which is fetched and decoded as one block.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Compression;

use super::footer::{Chunk, ParquetFile};
use super::header::{Header, PageKind};
use crate::storage::damaged;

/// A run ends with the page that brings it to this many bytes after decompressing, or to this many rows.
pub(super) const RUN_SIZE: u64 = 12 << 20;
pub(super) const RUN_ROWS: u64 = 1 << 14;

/// Consecutive data pages of a chunk, which hold whole rows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pages {
    /// Counted from the start of the row group.
    pub(super) rows: Range<u64>,
    pub(super) bytes: Range<u64>,
    /// The chunk's dictionary page. It is empty if there is none, or if `bytes` includes it.
    pub(super) dictionary: Range<u64>,
    /// An estimate of the bytes after decompressing.
    pub(super) size: u64,
}

/// The most bytes that `stored` ones can be decompressed to.
pub(super) fn most_decompressed(compression: Compression, stored: u64) -> u64 {
    stored.saturating_mul(match compression {
        Compression::UNCOMPRESSED => 1,
        Compression::SNAPPY => 32,
        Compression::LZ4 | Compression::LZ4_RAW => 256,
        Compression::GZIP(_) => 1032,
        Compression::ZSTD(_) => 1 << 16,
        _ => 1 << 24,
    })
}

fn whole(bytes: &Range<u64>, size: u64, rows: u64) -> Arc<[Pages]> {
    Arc::new([Pages { rows: 0..rows, bytes: bytes.clone(), dictionary: 0..0, size }])
}

/// A chunk as a single run, if it is small enough for that.
pub(super) fn undivided(bytes: &Range<u64>, size: u64, rows: u64) -> Option<Arc<[Pages]>> {
    (size <= 2 * RUN_SIZE && rows <= 2 * RUN_ROWS).then(|| whole(bytes, size, rows))
}

/// Divides a chunk, given the offset and the first row of each data page.
pub(super) fn divide(chunk: &Chunk, rows: u64, starts: &[(u64, u64)]) -> io::Result<Arc<[Pages]>> {
    let starts = [starts, &[(chunk.bytes.end, rows)]].concat();
    let is_ordered = starts.array_windows().all(|[a, b]| a.0 < b.0 && a.1 <= b.1);
    if !is_ordered || starts[0].0 < chunk.bytes.start || starts[0].1 != 0 {
        return Err(damaged("the pages of a column do not fit its rows and its bytes"));
    }
    let growth = chunk.size as f64 / (chunk.bytes.end - chunk.bytes.start) as f64;
    let (dictionary, mut first, mut runs) = (chunk.bytes.start..starts[0].0, starts[0], Vec::new());
    for &(offset, row) in &starts[1..] {
        // The dictionary counts towards the first run, whose values it often holds.
        let stored = offset - if runs.is_empty() { dictionary.start } else { first.0 };
        let size = (stored as f64 * growth) as u64;
        if row > first.1 && (size >= RUN_SIZE || row - first.1 >= RUN_ROWS || row == rows) {
            runs.push(Pages {
                rows: first.1..row,
                bytes: first.0..offset,
                dictionary: dictionary.clone(),
                size,
            });
            first = (offset, row);
        }
    }
    Ok(runs.into())
}

/// Divides a chunk that has no offset index, by reading the header of each page.
pub(super) fn divide_by_headers(file: &ParquetFile, group: usize, column: usize) -> io::Result<Arc<[Pages]>> {
    let (rows, chunk) = (file.groups[group].rows, &file.groups[group].chunks[column]);
    let (mut starts, mut offset, mut row) = (Vec::new(), chunk.bytes.start, 0);
    while offset < chunk.bytes.end {
        let header = Header::read(chunk.bytes.end - offset, |len| {
            file.location.read_range(offset..offset + len, &file.version)
        })?;
        let own_rows = match header.kind {
            PageKind::Data if !file.schema.columns[column].list_levels.is_empty() => {
                return Ok(whole(&chunk.bytes, chunk.size, rows));
            }
            PageKind::Data => Some(header.values),
            PageKind::DataV2 => Some(header.rows),
            _ => None,
        };
        starts.extend(own_rows.map(|_| (offset, row)));
        (offset, row) = (offset + header.page_len(), row + own_rows.unwrap_or(0));
    }
    if row != rows {
        return Err(damaged(format!("its pages have {row} rows, and the footer claims {rows}")));
    }
    divide(chunk, rows, &starts)
}
