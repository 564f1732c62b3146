//! As much of Thrift as it takes to check a file before the `parquet` crate reads it.

use std::io;

use crate::storage::damaged;

/// The numbers of some types.
pub(super) const I32: u8 = 5;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// The most structs around a value. Parquet has four.
const MAX_DEPTH: u8 = 8;

/// Reads Thrift's compact protocol. Running out of bytes is an error of the kind `UnexpectedEof`.
pub(super) struct Thrift<'a>(pub(super) &'a [u8]);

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
        Err(malformed())
    }

    /// An `i32` that must not be negative.
    pub(super) fn count(&mut self) -> io::Result<u64> {
        Some(self.varint()?)
            .filter(|&zigzag| zigzag % 2 == 0 && zigzag <= u32::MAX.into())
            .map(|zigzag| zigzag / 2)
            .ok_or_else(malformed)
    }

    /// The start of a list, which gives the number of its elements.
    pub(super) fn list_len(&mut self) -> io::Result<u64> {
        let short = self.byte()? >> 4;
        if short < 15 { Ok(short.into()) } else { self.varint() }
    }

    /// Calls `read` with the number and the type of each field of a struct. It must consume the field's value.
    pub(super) fn fields(
        &mut self,
        mut read: impl FnMut(&mut Self, u64, u8) -> io::Result<()>,
    ) -> io::Result<()> {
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

    pub(super) fn skip(&mut self, kind: u8, depth: u8) -> io::Result<()> {
        match kind {
            1 | 2 => Ok(()),
            3 => self.skip_bytes(1),
            4..=6 => self.varint().map(drop),
            7 => self.skip_bytes(8),
            8 => self.varint().and_then(|len| self.skip_bytes(len)),
            STRUCT if depth < MAX_DEPTH => self.fields(|thrift, _, kind| thrift.skip(kind, depth + 1)),
            _ => Err(malformed()),
        }
    }
}

pub(super) fn malformed() -> io::Error {
    damaged("a header is damaged")
}
