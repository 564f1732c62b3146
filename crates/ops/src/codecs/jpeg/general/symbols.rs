//! Reads the bits and the Huffman symbols of a scan.

use crate::codecs::jpeg::bit_reader::BitReader;
use crate::codecs::jpeg::huffman::HuffmanCode;

/// The zeros after a scan's bits. They outlast the longest block, so the position needs checking only between
/// blocks.
const PADDING: usize = 320;
/// A code word of up to this many bits takes one lookup.
const SHORT_BITS: u32 = 10;

/// A scan's data without stuffing and markers.
pub(super) struct Unstuffed {
    pub(super) bytes: Vec<u8>,
    /// The bit at which each segment ends. They stop at the first marker that is not the next restart marker.
    pub(super) segment_ends: Vec<u32>,
}

impl Unstuffed {
    pub(super) fn new(mut data: &[u8]) -> Self {
        let (mut bytes, mut segment_ends) = (Vec::with_capacity(data.len() + PADDING), Vec::new());
        loop {
            let (run, rest) = data.split_at(memchr::memchr(0xFF, data).unwrap_or(data.len()));
            bytes.extend_from_slice(run);
            // A marker may follow any number of 0xFF bytes.
            let Some(at) = rest.iter().position(|&byte| byte != 0xFF) else { break };
            match rest[at] {
                0 => bytes.push(0xFF),
                marker if marker == 0xD0 + (segment_ends.len() % 8) as u8 => {
                    segment_ends.push(bytes.len() as u32 * 8);
                }
                _ => break,
            }
            data = &rest[at + 1..];
        }
        segment_ends.push(bytes.len() as u32 * 8);
        bytes.resize(bytes.len() + PADDING, 0);
        Self { bytes, segment_ends }
    }
}

/// Decodes the code words of one Huffman code.
pub(super) struct Table {
    /// The length and the symbol of the short code word that starts with these bits. Else the length is 0.
    short: [[u8; 2]; 1 << SHORT_BITS],
    /// For each longer code word in rising order: the end of its prefixes, its length and its symbol.
    long: Vec<(u32, [u8; 2])>,
}

impl Table {
    /// Without a code, the table has no code words.
    pub(super) fn new(code: Option<&HuffmanCode>) -> Self {
        let mut table = Self { short: [[0; 2]; 1 << SHORT_BITS], long: Vec::new() };
        let index = |prefix: u32| (prefix >> (16 - SHORT_BITS)) as usize;
        for (prefixes, len, symbol) in code.into_iter().flat_map(HuffmanCode::words) {
            if len <= SHORT_BITS {
                table.short[index(prefixes.start)..index(prefixes.end)].fill([len as u8, symbol]);
            } else {
                table.long.push((prefixes.end, [len as u8, symbol]));
            }
        }
        table
    }

    /// Takes a code word, and gives the high and the low four bits of its symbol. Afterwards `reader` holds
    /// at least 40 more bits.
    #[inline(always)]
    pub(super) fn take(&self, reader: &mut BitReader<'_>) -> Option<(u32, u32)> {
        reader.refill();
        let [len, symbol] = match self.short[(reader.window() >> (32 - SHORT_BITS)) as usize] {
            [0, _] => self.search(reader.window() >> 16)?,
            entry => entry,
        };
        reader.skip(len.into());
        Some(((symbol >> 4).into(), (symbol & 15).into()))
    }

    #[cold]
    fn search(&self, prefix: u32) -> Option<[u8; 2]> {
        self.long.get(self.long.partition_point(|&(end, _)| end <= prefix)).map(|&(_, entry)| entry)
    }
}

/// Takes up to 32 bits, which `reader` must hold.
#[inline(always)]
pub(super) fn take_bits(reader: &mut BitReader<'_>, count: u32) -> u32 {
    let bits = (u64::from(reader.window()) >> (32 - count)) as u32;
    reader.skip(count);
    bits
}

/// Takes a signed value of `size` bits. It is negative if its first bit is 0.
#[inline(always)]
pub(super) fn take_value(reader: &mut BitReader<'_>, size: u32) -> i32 {
    let (raw, mask) = (take_bits(reader, size) as i32, (1 << size) - 1);
    raw - std::hint::select_unpredictable(raw > mask >> 1, 0, mask)
}
