//! The header of a page.
//!
//! The `parquet` crate keeps its own parser private, and allocates whatever a header claims. Reading headers here
//! lets their sizes be checked first, and lets values be found in a file without reading them.

use std::io;

use super::thrift::{I32, STRUCT, Thrift, malformed};
use crate::storage::damaged;

/// The numbers of the encodings that matter here.
pub(super) const PLAIN: u64 = 0;
pub(super) const RLE: u64 = 3;
const DICTIONARY_ENCODINGS: [u64; 2] = [2, 8];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum PageKind {
    /// A page of the first version. In a column with lists, it may start and end within a row.
    Data,
    DataV2,
    Dictionary,
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct Header {
    pub(super) kind: PageKind,
    /// The bytes of the header itself.
    pub(super) len: u64,
    /// The bytes that follow the header, as stored and after decompressing.
    pub(super) stored_size: u64,
    pub(super) size: u64,
    /// The number of values, with nulls and empty lists.
    pub(super) values: u64,
    pub(super) encoding: u64,
    /// Of version 1 only.
    pub(super) level_encoding: u64,
    /// Of version 2 only.
    pub(super) rows: u64,
    pub(super) nulls: u64,
    pub(super) levels_size: u64,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> io::Result<Self> {
        use PageKind::*;
        let (mut header, mut thrift, mut details) = (Self::default(), Thrift(bytes), Vec::new());
        thrift.fields(|thrift, number, kind| {
            match (number, kind) {
                (1, I32) => {
                    header.kind = [Data, Other, Dictionary, DataV2]
                        .get(thrift.count()? as usize)
                        .copied()
                        .ok_or_else(malformed)?
                }
                (2, I32) => header.size = thrift.count()?,
                (3, I32) => header.stored_size = thrift.count()?,
                (5 | 7 | 8, STRUCT) => {
                    details.push(match number {
                        5 => Data,
                        7 => Dictionary,
                        _ => DataV2,
                    });
                    thrift.fields(|thrift, inner, kind| {
                        match (number, inner, kind) {
                            (_, 1, I32) => header.values = thrift.count()?,
                            (5 | 7, 2, I32) | (8, 4, I32) => header.encoding = thrift.count()?,
                            (5, 3, I32) => header.level_encoding = thrift.count()?,
                            (8, 2, I32) => header.nulls = thrift.count()?,
                            (8, 3, I32) => header.rows = thrift.count()?,
                            (8, 5 | 6, I32) => header.levels_size += thrift.count()?,
                            (5 | 7, 1 | 2, _) | (8, 1..=6, _) => return Err(malformed()),
                            _ => thrift.skip(kind, 1)?,
                        }
                        Ok(())
                    })?;
                }
                (1..=3 | 5 | 7 | 8, _) => return Err(malformed()),
                _ => thrift.skip(kind, 0)?,
            }
            Ok(())
        })?;
        if details != [header.kind]
            || header.levels_size > header.size.min(header.stored_size)
            || header.nulls > header.values
        {
            return Err(malformed());
        }
        Ok(Self { len: (bytes.len() - thrift.0.len()) as u64, ..header })
    }

    /// Parses the header at the start of `available` bytes, of which `read` gives as many as it is asked for. The page
    /// must end within those bytes.
    pub(super) fn read<B: AsRef<[u8]>>(
        available: u64,
        read: impl Fn(u64) -> io::Result<B>,
    ) -> io::Result<Self> {
        // Most headers have a few dozen bytes, but statistics may hold whole values.
        let mut len = 256;
        loop {
            match Self::parse(read(available.min(len))?.as_ref()) {
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                Err(_) if len < available.min(64 << 20) => len *= 16,
                Ok(header) if header.page_len() <= available => return Ok(header),
                _ => return Err(damaged("a page reaches past the end of its column")),
            }
        }
    }

    /// The bytes of the header and the page together.
    pub(super) fn page_len(&self) -> u64 {
        self.len + self.stored_size
    }

    pub(super) fn is_empty_data(&self) -> bool {
        self.kind != PageKind::Dictionary && self.values == 0
    }

    pub(super) fn uses_dictionary(&self) -> bool {
        self.kind != PageKind::Dictionary && DICTIONARY_ENCODINGS.contains(&self.encoding)
    }
}
