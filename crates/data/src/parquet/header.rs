//! The header of a page.
//!
//! The `parquet` crate keeps its own parser private, and allocates whatever a header claims. Reading headers here
//! lets their sizes be checked first, and lets values be found in a file without reading them.

use std::io;

use crate::storage::damaged;

/// The most structs and lists around a value. Real headers have three.
const MAX_DEPTH: u8 = 8;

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

/// Reads Thrift's compact protocol. Running out of bytes is an error of the kind `UnexpectedEof`.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn skip_bytes(&mut self, len: u64) -> io::Result<()> {
        let rest = usize::try_from(len).ok().and_then(|len| self.0.get(len..));
        self.0 = rest.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(())
    }

    fn byte(&mut self) -> io::Result<u8> {
        self.0.split_off_first().copied().ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(bad_header())
    }

    /// An `i32` that must not be negative.
    fn count(&mut self) -> io::Result<u64> {
        Some(self.varint()?)
            .filter(|&zigzag| zigzag % 2 == 0 && zigzag <= u32::MAX.into())
            .map(|zigzag| zigzag / 2)
            .ok_or_else(bad_header)
    }

    /// Calls `read` with the number and the type of each field of a struct. It must consume the field's value.
    fn fields(&mut self, mut read: impl FnMut(&mut Self, u64, u8) -> io::Result<()>) -> io::Result<()> {
        let mut number = 0;
        loop {
            let byte = self.byte()?;
            number = match byte >> 4 {
                _ if byte & 0xF == 0 => return Ok(()),
                0 => self.count()?,
                step => number + u64::from(step),
            };
            read(self, number, byte & 0xF)?;
        }
    }

    fn skip(&mut self, kind: u8, depth: u8) -> io::Result<()> {
        match kind {
            1 | 2 => Ok(()),
            3 => self.skip_bytes(1),
            4..=6 => self.varint().map(drop),
            7 => self.skip_bytes(8),
            8 => self.varint().and_then(|len| self.skip_bytes(len)),
            12 if depth < MAX_DEPTH => self.fields(|thrift, _, kind| thrift.skip(kind, depth + 1)),
            _ => Err(bad_header()),
        }
    }
}

fn bad_header() -> io::Error {
    damaged("a page's header is damaged")
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> io::Result<Self> {
        use PageKind::*;
        const I32: u8 = 5;
        const STRUCT: u8 = 12;
        let (mut header, mut thrift, mut details) = (Self::default(), Thrift(bytes), Vec::new());
        thrift.fields(|thrift, number, kind| {
            match (number, kind) {
                (1, I32) => {
                    header.kind = [Data, Other, Dictionary, DataV2]
                        .get(thrift.count()? as usize)
                        .copied()
                        .ok_or_else(bad_header)?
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
                            (5 | 7, 1 | 2, _) | (8, 1..=6, _) => return Err(bad_header()),
                            _ => thrift.skip(kind, 1)?,
                        }
                        Ok(())
                    })?;
                }
                (1..=3 | 5 | 7 | 8, _) => return Err(bad_header()),
                _ => thrift.skip(kind, 0)?,
            }
            Ok(())
        })?;
        if details != [header.kind]
            || header.levels_size > header.size.min(header.stored_size)
            || header.nulls > header.values
        {
            return Err(bad_header());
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
