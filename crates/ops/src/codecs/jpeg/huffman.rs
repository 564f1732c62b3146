//! Huffman codes, and the tables that decode a symbol with one lookup.
//!
//! A window is the next 32 bits of the scan, with the first at the top. A prefix is a window's first 16 bits,
//! which is the length of the longest code word.

use bytemuck::{Pod, Zeroable};

pub(super) const MAX_COMPONENTS: usize = 3;
/// No coefficient of an 8-bit image has more bits.
pub(super) const COEFFICIENT_BITS: u32 = 11;

/// The bits that index [`ComponentTables::skips`].
const SKIP_BITS: u32 = 11;

/// A [`SymbolTable`] has two parts. In its tail, each prefix from this one up has an entry of its own. In its
/// head, the lower prefixes have an entry for each value of their first 10 bits. Long code words have the
/// highest prefixes, so one load decodes nearly every symbol, and no second table is needed.
const TAIL: u32 = 0xFC00;
/// The number of entries in a table's head.
const HEAD: usize = TAIL as usize >> 6;

/// A Huffman code as the file stores it, and which of its symbols are valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct HuffmanCode {
    is_ac: u32,
    /// The most bits that a value may have.
    largest_size: u32,
    /// Whether an end of block also counts the empty blocks that follow, as in a progressive file.
    counts_empty_blocks: u32,
    /// How many code words there are of each length from 1 to 16.
    counts: [u8; 16],
    symbols: [u8; 256],
}

/// What a symbol means. From the lowest bit up, the fields are the symbol's whole length in bits (5 bits),
/// the length of its value (4 bits), and the number of coefficients that it advances by (7 bits). A table
/// holds 0 for a code word that is too long for the head, which then has to be searched for.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Entry(u16);

impl Entry {
    /// The advance of the end-of-block symbol.
    pub(super) const END_OF_BLOCK: u32 = 64;
    /// An end of block that takes no bits.
    pub(super) const END: Self = Self::new(0, 0, Self::END_OF_BLOCK);
    /// Stands for bits that are no valid symbol. It advances past the end of any block, which is how a walk
    /// notices it.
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

    /// The blocks that the end of block at the start of `window` ends: its own, and the empty ones after it.
    #[inline(always)]
    pub(super) fn ended_blocks(self, window: u32) -> u32 {
        let least = 1 << self.value_bits();
        least + (window >> (32 - self.bits()) & (least - 1))
    }

    /// The signed value of the symbol that `window` starts with.
    #[inline(always)]
    pub(super) fn value(self, window: u32) -> i32 {
        let mask = (1 << self.value_bits()) - 1;
        let raw = (window >> (32 - self.bits())) as i32 & mask;
        raw - std::hint::select_unpredictable(raw > mask >> 1, 0, mask)
    }
}

impl HuffmanCode {
    /// Takes 16 counts and then the symbols. Gives `None` unless they form a prefix code that libjpeg
    /// accepts.
    pub(super) fn new(is_ac: bool, bytes: &[u8]) -> Option<Self> {
        let (counts, symbols) = bytes.split_first_chunk::<16>()?;
        let mut code =
            Self { is_ac: is_ac.into(), largest_size: COEFFICIENT_BITS, counts: *counts, ..Self::zeroed() };
        code.symbols.get_mut(..symbols.len())?.copy_from_slice(symbols);
        // The code word of all ones must stay unused, so that the 1-bits that pad a segment are never a
        // symbol.
        let used: u32 = (1..=16).zip(counts).map(|(len, &count)| u32::from(count) << (16 - len)).sum();
        // A DC symbol is a number of bits.
        (used < 1 << 16 && (is_ac || symbols.iter().all(|&bits| bits <= 15))).then_some(code)
    }

    /// This AC code as a progressive scan uses it, whose values have at most `largest_size` bits.
    pub(super) fn progressive(self, largest_size: u32) -> Self {
        Self { largest_size, counts_empty_blocks: 1, ..self }
    }

    /// An AC symbol is a run of zeros and the size of the value after it. With size 0, a run of 15 stands for 16
    /// zeros, and any other for the end of the block.
    fn entry(&self, code_bits: u32, symbol: u8) -> Entry {
        match (self.is_ac != 0, u32::from(symbol >> 4), u32::from(symbol & 15)) {
            (_, _, size) if size > self.largest_size => Entry::INVALID,
            (true, run @ ..15, 0) => {
                Entry::new(code_bits, run * self.counts_empty_blocks, Entry::END_OF_BLOCK)
            }
            (_, run, size) => Entry::new(code_bits, size, run + 1),
        }
    }

    /// For each code word in rising order: the prefixes that start with it, its length and its symbol.
    fn words(&self) -> impl Iterator<Item = (std::ops::Range<u32>, u32, u8)> {
        let lengths =
            (1..=16).zip(self.counts).flat_map(|(len, count)| std::iter::repeat_n(len, count.into()));
        lengths.zip(&self.symbols).scan(0, |next, (len, &symbol)| {
            let start = std::mem::replace(next, *next + (1 << (16 - len)));
            Some((start..*next, len, symbol))
        })
    }

    #[cold]
    fn search(&self, prefix: u32) -> Entry {
        self.words()
            .find(|(prefixes, ..)| prefixes.contains(&prefix))
            .map_or(Entry::INVALID, |(_, len, symbol)| self.entry(len, symbol))
    }
}

/// The entry for each prefix: first the head, then the tail. See [`TAIL`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct SymbolTable([Entry; 2048]);

impl SymbolTable {
    fn new(code: &HuffmanCode) -> Self {
        let mut table = Self::zeroed();
        let (head, tail) = table.0.split_at_mut(HEAD);
        tail.fill(Entry::INVALID);
        for (prefixes, len, symbol) in code.words() {
            let entry = code.entry(len, symbol);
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
    pub(super) fn decode(&self, code: &HuffmanCode, window: u32) -> Entry {
        match self.look_up(window) {
            Entry(0) => code.search(window >> 16),
            entry => entry,
        }
    }

    /// Builds the skip for a window that starts with these [`SKIP_BITS`] bits. A skip is one entry that
    /// passes all the AC symbols whose code words lie within those bits.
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

/// A code together with its table, for files of several scans.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CodeTable {
    symbols: SymbolTable,
    code: HuffmanCode,
    padding: u32,
}

impl CodeTable {
    pub(super) fn new(code: &HuffmanCode) -> Self {
        Self { symbols: SymbolTable::new(code), code: *code, padding: 0 }
    }

    /// The symbol that `window` starts with.
    #[inline(always)]
    pub(super) fn decode(&self, window: u32) -> Entry {
        self.symbols.decode(&self.code, window)
    }
}

/// The tables of one component of a baseline file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ComponentTables {
    pub(super) dc: SymbolTable,
    pub(super) ac: SymbolTable,
    /// Skips, for walks that need no AC values. One skip passes two symbols on average.
    skips: [Entry; 1 << SKIP_BITS],
}

impl ComponentTables {
    pub(super) fn new([dc, ac]: &[HuffmanCode; 2]) -> Self {
        let ac = SymbolTable::new(ac);
        Self { dc: SymbolTable::new(dc), ac, skips: std::array::from_fn(|prefix| ac.skip(prefix as u32)) }
    }

    /// The skip that `window` starts with. It may be taken only if it [fits](Entry::fits).
    #[inline(always)]
    pub(super) fn skip(&self, window: u32) -> Entry {
        self.skips[window as usize >> (32 - SKIP_BITS)]
    }
}
