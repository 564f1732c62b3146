//! Huffman codes, and the tables that decode a symbol with one lookup.

use bytemuck::{Pod, Zeroable};
use forebay_core::Twin;

use super::image::Image;

pub(super) const MAX_COMPONENTS: usize = 3;

/// The bits that index [`Tables::skips`].
const SKIP_BITS: u32 = 11;

/// 16-bit prefixes from here on have an entry each, and the others one for their high 10 bits. Long
/// codes are the highest, so this covers nearly all of them without a dependent load.
const TAIL: u32 = 0xFC00;
/// The entries before those of the tail.
const HEAD: usize = TAIL as usize >> 6;

/// A code as the file gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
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
    /// An end of block, of no bits.
    pub(super) const END: Self = Self::new(0, 0, Self::END_OF_BLOCK);
    /// It runs past the end of any block, which is how a walk notices it.
    const INVALID: Self = Self::new(16, 0, 127);

    /// A skip that fits no block.
    const NO_SKIP: Self = Self::new(0, 0, 63);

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

    /// Whether this skip, taken at `zigzag`, stays within the block.
    #[inline(always)]
    pub(super) fn fits(self, zigzag: u32) -> bool {
        zigzag + self.advance() % Self::END_OF_BLOCK < 64
    }

    /// The signed value of the symbol that `window` starts with.
    #[inline(always)]
    pub(super) fn value(self, window: u32) -> i32 {
        let mask = (1 << self.value_bits()) - 1;
        let raw = (window >> (32 - self.bits())) as i32 & mask;
        raw - std::hint::select_unpredictable(raw > mask >> 1, 0, mask)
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
    fn new(code: &Code) -> Self {
        let mut table = Self::zeroed();
        let (head, tail) = table.0.split_at_mut(HEAD);
        tail.fill(Entry::INVALID);
        for (prefixes, len, entry) in code.words() {
            if len <= 10 {
                head[prefixes.start.min(TAIL) as usize >> 6..prefixes.end.min(TAIL) as usize >> 6]
                    .fill(entry);
            }
            tail[prefixes.start.saturating_sub(TAIL) as usize..prefixes.end.saturating_sub(TAIL) as usize]
                .fill(entry);
        }
        table
    }

    #[inline(always)]
    fn look_up(&self, window: u32) -> Entry {
        if window < TAIL << 16 {
            return self.0[window as usize >> 22];
        }
        std::hint::cold_path();
        self.0[HEAD + ((window >> 16) - TAIL) as usize]
    }

    /// The symbol that `window` starts with. The table must have been built from `code`.
    #[inline(always)]
    pub(super) fn decode(&self, code: &Code, window: u32) -> Entry {
        match self.look_up(window) {
            Entry(0) => code.search(window >> 16),
            entry => entry,
        }
    }

    /// All the AC symbols whose code words lie within `prefix`, as one.
    fn skip(&self, prefix: u32) -> Entry {
        let (mut bits, mut advance) = (0, 0);
        while bits < SKIP_BITS && advance < Entry::END_OF_BLOCK {
            let entry = self.look_up(prefix << (32 - SKIP_BITS + bits));
            let is_known = entry != Entry(0) && bits + entry.bits() - entry.value_bits() <= SKIP_BITS;
            if !is_known || advance + entry.advance() % Entry::END_OF_BLOCK >= 63 {
                break;
            }
            (bits, advance) = (bits + entry.bits(), advance + entry.advance());
        }
        if bits == 0 { Entry::NO_SKIP } else { Entry::new(bits, 0, advance) }
    }
}

/// The tables of one component.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tables {
    pub(super) dc: Table,
    pub(super) ac: Table,
    /// Sums of the next few AC symbols, for walks that need no values. One step passes two on average.
    skips: [Entry; 1 << SKIP_BITS],
}

impl Tables {
    pub(super) fn new([dc, ac]: &[Code; 2]) -> Self {
        let ac = Table::new(ac);
        Self { dc: Table::new(dc), ac, skips: std::array::from_fn(|prefix| ac.skip(prefix as u32)) }
    }

    /// The skip that `window` starts with. It counts only if it [fits](Entry::fits).
    #[inline(always)]
    pub(super) fn skip(&self, window: u32) -> Entry {
        self.skips[window as usize >> (32 - SKIP_BITS)]
    }
}

/// The twin of `jpeg_tables`.
pub(super) fn tables_twin(mut launch: Twin<'_>) {
    let (images, tables, status) =
        (launch.read::<Image>(), launch.write::<[Tables; MAX_COMPONENTS]>(), launch.write::<u32>());
    for (sample, image) in images.iter().enumerate() {
        status[sample] = 0;
        for (tables, codes) in tables[sample].iter_mut().zip(image.codes()) {
            *tables = Tables::new(codes);
        }
    }
}

/// Reads bits from the most significant on, and loads up to 16 bytes past its position.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    next: usize,
    buffer: u64,
    available: u32,
    position: u32,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a [u8], position: u32) -> Self {
        let next = position as usize / 8;
        let mut reader = Self { bytes, next, buffer: 0, available: 0, position: position & !7 };
        reader.refill();
        reader.skip(position % 8);
        reader
    }

    #[inline(always)]
    pub(super) fn position(&self) -> u32 {
        self.position
    }

    /// Makes room for two steps of up to 28 bits. It has no branch, which could not be predicted.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        let word: [u8; 8] = self.bytes[self.next..self.next + 8].try_into().unwrap_or_default();
        self.buffer |= u64::from_be_bytes(word) >> self.available;
        self.next += (63 - self.available) as usize / 8;
        self.available |= 56;
    }

    /// The bits of the next step.
    #[inline(always)]
    pub(super) fn window(&self) -> u32 {
        (self.buffer >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, bits: u32) {
        self.buffer <<= bits;
        self.available -= bits;
        self.position += bits;
    }
}
