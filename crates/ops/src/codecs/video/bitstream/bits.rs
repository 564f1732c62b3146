//! Reads the fields of a header. Each method gives `None` past the end.

pub(super) struct Bits {
    bytes: Vec<u8>,
    at: usize,
}

impl Bits {
    /// The headers that are read here end well within this many bytes.
    const MAX_BYTES: usize = 4096;

    pub(super) fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes[..bytes.len().min(Self::MAX_BYTES)].to_vec(), at: 0 }
    }

    /// For H.264 and HEVC, which insert a 3 after each two zeros.
    pub(super) fn escaped(bytes: &[u8]) -> Self {
        let mut bits = Self::new(bytes);
        let mut zeros = 0;
        bits.bytes.retain(|&byte| {
            let is_inserted = zeros >= 2 && byte == 3;
            zeros = if byte == 0 { zeros + 1 } else { 0 };
            !is_inserted
        });
        bits
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        self.at += 1;
        Some(self.bytes.get((self.at - 1) / 8)? >> (7 - (self.at - 1) % 8) & 1 == 1)
    }

    /// A number of up to 32 bits.
    pub(super) fn number(&mut self, bits: u32) -> Option<u32> {
        (0..bits).try_fold(0, |number: u32, _| Some(number << 1 | u32::from(self.flag()?)))
    }

    pub(super) fn skip(&mut self, bits: u32) {
        self.at += bits as usize;
    }

    /// Reads a flag, and skips `bits` if it is set.
    pub(super) fn skip_optional(&mut self, bits: u32) -> Option<()> {
        self.flag().map(|is_present| self.skip(bits * u32::from(is_present)))
    }

    /// An unsigned Exp-Golomb code. A signed one has the same length.
    pub(super) fn golomb(&mut self) -> Option<u32> {
        let zeros =
            (0..32).find_map(|zeros| self.flag().map_or(Some(None), |one| one.then_some(Some(zeros))))??;
        Some((1 << zeros) - 1 + self.number(zeros)?)
    }

    pub(super) fn golomb_up_to(&mut self, most: u32) -> Option<u32> {
        self.golomb().filter(|&number| number <= most)
    }

    pub(super) fn skip_golombs(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.golomb().map(drop))
    }
}
