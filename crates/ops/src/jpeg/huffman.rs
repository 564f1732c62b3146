//! Huffman codes, and the tables that decode a symbol with one lookup.

use bytemuck::{Pod, Zeroable};
use forebay_core::Twin;

use super::image::Image;

/// A DC and an AC code for each of three components.
pub(super) const MAX_CODES: usize = 6;

/// 16-bit prefixes from here on index the second half of a table with their low 10 bits; the others
/// index the first half with their high 10 bits. Long codes are the highest, so this covers nearly
/// all of them without a dependent load.
const TAIL: u32 = 0xFC00;

/// A code as the file gives it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Code {
    is_ac: u32,
    /// How many code words there are of each length from 1 to 16.
    counts: [u8; 16],
    symbols: [u8; 256],
}

/// What a symbol means: its bits with those of its value (5 bits), the bits of its value (4), and
/// how far it advances within the block (7). A table holds 0 where it cannot tell.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Entry(u16);

impl Entry {
    /// The advance of the end-of-block symbol.
    pub(super) const END_OF_BLOCK: u32 = 64;
    /// It runs past the end of any block, which is how a walk notices it.
    const INVALID: Self = Self::new(16, 0, 127);

    const fn new(code_bits: u32, value_bits: u32, advance: u32) -> Self {
        Self(((code_bits + value_bits) | value_bits << 5 | advance << 9) as u16)
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        u32::from(self.0) & 31
    }

    #[inline(always)]
    pub(super) fn value_bits(self) -> u32 {
        u32::from(self.0) >> 5 & 15
    }

    #[inline(always)]
    pub(super) fn advance(self) -> u32 {
        u32::from(self.0) >> 9
    }

    /// The signed value of the symbol that `window` starts with.
    #[inline(always)]
    pub(super) fn value(self, window: u32) -> i32 {
        let mask = (1 << self.value_bits()) - 1;
        let raw = (window >> (32 - self.bits())) as i32 & mask;
        if raw > mask >> 1 { raw } else { raw - mask }
    }
}

impl Code {
    /// Takes 16 counts and the symbols. `None` if they are no prefix code that libjpeg accepts.
    pub(super) fn new(is_ac: bool, bytes: &[u8]) -> Option<Self> {
        let (counts, symbols) = bytes.split_first_chunk::<16>()?;
        let mut code = Self { is_ac: is_ac.into(), counts: *counts, symbols: [0; 256] };
        code.symbols.get_mut(..symbols.len())?.copy_from_slice(symbols);
        // The word of all ones stays unused, so the padding after a segment is never a symbol.
        let used: u32 = (1..=16).zip(counts).map(|(len, &count)| u32::from(count) << (16 - len)).sum();
        (used < 1 << 16).then_some(code)
    }

    fn entry(&self, code_bits: u32, symbol: u8) -> Entry {
        match (self.is_ac != 0, u32::from(symbol >> 4), u32::from(symbol & 15)) {
            (false, 0, size @ 0..=11) => Entry::new(code_bits, size, 1),
            (true, 0, 0) => Entry::new(code_bits, 0, Entry::END_OF_BLOCK),
            (true, run @ 15, size @ 0) | (true, run, size @ 1..=10) => Entry::new(code_bits, size, run + 1),
            _ => Entry::INVALID,
        }
    }

    /// Each code word's 16-bit prefixes, its length and its meaning, in rising order.
    fn words(&self) -> impl Iterator<Item = (std::ops::Range<u32>, u32, Entry)> {
        let lengths =
            (1..=16).zip(self.counts).flat_map(|(len, count)| std::iter::repeat_n(len, count.into()));
        lengths.zip(&self.symbols).scan(0, |next, (len, &symbol)| {
            let start = std::mem::replace(next, *next + (1 << (16 - len)));
            Some((start..*next, len, self.entry(len, symbol)))
        })
    }

    #[cold]
    fn search(&self, prefix: u32) -> Entry {
        self.words()
            .find(|(prefixes, ..)| prefixes.contains(&prefix))
            .map_or(Entry::INVALID, |(.., entry)| entry)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Table([Entry; 2048]);

impl Table {
    pub(super) fn new(code: &Code) -> Self {
        let mut table = Self::zeroed();
        let (head, tail) = table.0.split_at_mut(1024);
        tail.fill(Entry::INVALID);
        for (prefixes, len, entry) in code.words() {
            if len <= 10 {
                head[prefixes.start as usize >> 6..prefixes.end as usize >> 6].fill(entry);
            }
            tail[prefixes.start.saturating_sub(TAIL) as usize..prefixes.end.saturating_sub(TAIL) as usize]
                .fill(entry);
        }
        table
    }

    /// The symbol that `window` starts with. The table must have been built from `code`.
    #[inline(always)]
    pub(super) fn decode(&self, code: &Code, window: u32) -> Entry {
        let prefix = window >> 16;
        let at = if prefix >= TAIL { prefix & 2047 } else { prefix >> 6 };
        match self.0[at as usize] {
            Entry(0) => code.search(prefix),
            entry => entry,
        }
    }
}

/// The twin of `jpeg_tables`.
pub(super) fn tables_twin(mut launch: Twin<'_>) {
    let (images, tables, status) =
        (launch.read::<Image>(), launch.write::<[Table; MAX_CODES]>(), launch.write::<u32>());
    for (sample, image) in images.iter().enumerate() {
        status[sample] = 0;
        for (table, code) in tables[sample].iter_mut().zip(image.codes()) {
            *table = Table::new(code);
        }
    }
}

/// Reads bits from the most significant on, and may load a few bytes past the last that is used.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    next: usize,
    buffer: u64,
    available: u32,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a [u8], position: u32) -> Self {
        let mut reader = Self { bytes, next: position as usize / 8, buffer: 0, available: 0 };
        reader.window();
        reader.skip(position % 8);
        reader
    }

    /// The next 32 bits.
    #[inline(always)]
    pub(super) fn window(&mut self) -> u32 {
        if self.available < 32 {
            let word: [u8; 4] = self.bytes[self.next..self.next + 4].try_into().unwrap_or_default();
            self.buffer |= u64::from(u32::from_be_bytes(word)) << (32 - self.available);
            self.next += 4;
            self.available += 32;
        }
        (self.buffer >> 32) as u32
    }

    /// Passes at most 32 bits, after a call of [`window`](Self::window).
    #[inline(always)]
    pub(super) fn skip(&mut self, bits: u32) {
        self.buffer <<= bits;
        self.available -= bits;
    }
}
