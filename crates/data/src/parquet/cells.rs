//! The decoded form of a run of pages, in which any row is found at once.
//!
//! It is the bytes of the rows, followed by a table with each row's offset and length as two `u64`. A row of numbers
//! starts with its shape, as one `u64` for each axis. All is in the machine's byte order.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;

pub(super) const ENTRY: usize = 16;
/// A shorter value takes less room than remembering it would.
const MIN_SHARED: usize = 64;

/// Why a row has no value. In the table, its number takes the offset's place, and the length is `u64::MAX`.
#[derive(Clone, Copy)]
pub(super) enum Flaw {
    Null,
    NullInList,
    UnequalLists,
    TooLarge,
}

impl Flaw {
    const ALL: [Self; 4] = [Self::Null, Self::NullInList, Self::UnequalLists, Self::TooLarge];

    pub(super) fn clause(self) -> &'static str {
        match self {
            Self::Null => "is null",
            Self::NullInList => "has a null in a list",
            Self::UnequalLists => "has lists of differing lengths, which make no array",
            Self::TooLarge => "has a number that is too large for its type",
        }
    }
}

/// Where a row's bytes are.
pub(super) type Cell = Result<Range<u64>, Flaw>;

pub(super) fn entry_of(cell: &Cell) -> [u64; 2] {
    cell.as_ref().map_or_else(|&flaw| [flaw as u64, u64::MAX], |range| [range.start, range.end - range.start])
}

pub(super) fn cell_of(entry: &[u8]) -> Cell {
    match bytemuck::pod_read_unaligned::<[u64; 2]>(entry) {
        [flaw, u64::MAX] => Err(Flaw::ALL[flaw as usize % Flaw::ALL.len()]),
        [start, len] => Ok(start..start.saturating_add(len)),
    }
}

pub(super) struct CellWriter<'a> {
    to: &'a mut dyn Write,
    len: u64,
    table: Vec<[u64; 2]>,
    /// The offset of each long value by its address and its length.
    written: HashMap<(usize, usize), u64>,
}

impl<'a> CellWriter<'a> {
    pub(super) fn new(to: &'a mut dyn Write) -> Self {
        Self { to, len: 0, table: Vec::new(), written: HashMap::new() }
    }

    pub(super) fn push(&mut self, row: Result<&[u8], Flaw>) -> io::Result<()> {
        let start = self.len;
        if let Ok(bytes) = row {
            self.to.write_all(bytes)?;
            self.len += bytes.len() as u64;
        }
        self.table.push(entry_of(&row.map(|_| start..self.len)));
        Ok(())
    }

    /// As `push`, for a value that stays at its address until `finish`. Rows that share a dictionary's value then
    /// share one copy, however many they are.
    pub(super) fn push_lasting(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() >= MIN_SHARED {
            let start = *self.written.entry((bytes.as_ptr().addr(), bytes.len())).or_insert(self.len);
            if start != self.len {
                self.table.push([start, bytes.len() as u64]);
                return Ok(());
            }
        }
        self.push(Ok(bytes))
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.to.write_all(bytemuck::cast_slice(&self.table))?;
        self.to.flush()
    }
}
