//! Reads unstuffed bits on the CPU.

/// Reads each byte from its highest bit down. It loads up to 16 bytes past its position.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    /// The next byte to load.
    next: usize,
    /// The bits from `position` on, at the top of the word. `available` of them are valid.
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

    /// Loads enough bits for one symbol of any kind, or for two baseline symbols or skips. It has no branch, as the processor
    /// could not predict one.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        let word: [u8; 8] = self.bytes[self.next..self.next + 8].try_into().unwrap_or_default();
        self.buffer |= u64::from_be_bytes(word) >> self.available;
        self.next += (63 - self.available) as usize / 8;
        self.available |= 56;
    }

    /// The next 32 bits, with the first at the top.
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
