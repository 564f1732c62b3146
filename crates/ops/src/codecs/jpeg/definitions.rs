//! The tables and the restart interval that marker segments define. They may change between scans.

use super::huffman::HuffmanCode;
use super::markers::{DHT, DQT, DRI, be16};

/// The example codes of the standard's annex K, by class (DC, AC) and number (luma, chroma). Frames of
/// Motion JPEG, such as webcams write, use them without defining them.
#[rustfmt::skip]
const USUAL_CODES: [[&[u8]; 2]; 2] = [
    [b"\x00\x01\x05\x01\x01\x01\x01\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x01\x02\x03\x04\x05\x06\x07\
      \x08\x09\x0A\x0B",
     b"\x00\x03\x01\x01\x01\x01\x01\x01\x01\x01\x01\x00\x00\x00\x00\x00\x00\x01\x02\x03\x04\x05\x06\x07\
      \x08\x09\x0A\x0B"],
    [b"\x00\x02\x01\x03\x03\x02\x04\x03\x05\x05\x04\x04\x00\x00\x01\x7D\x01\x02\x03\x00\x04\x11\x05\x12\
      \x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\x81\x91\xA1\x08\x23\x42\xB1\xC1\x15\x52\xD1\xF0\
      \x24\x33\x62\x72\x82\x09\x0A\x16\x17\x18\x19\x1A\x25\x26\x27\x28\x29\x2A\x34\x35\x36\x37\x38\x39\
      \x3A\x43\x44\x45\x46\x47\x48\x49\x4A\x53\x54\x55\x56\x57\x58\x59\x5A\x63\x64\x65\x66\x67\x68\x69\
      \x6A\x73\x74\x75\x76\x77\x78\x79\x7A\x83\x84\x85\x86\x87\x88\x89\x8A\x92\x93\x94\x95\x96\x97\x98\
      \x99\x9A\xA2\xA3\xA4\xA5\xA6\xA7\xA8\xA9\xAA\xB2\xB3\xB4\xB5\xB6\xB7\xB8\xB9\xBA\xC2\xC3\xC4\xC5\
      \xC6\xC7\xC8\xC9\xCA\xD2\xD3\xD4\xD5\xD6\xD7\xD8\xD9\xDA\xE1\xE2\xE3\xE4\xE5\xE6\xE7\xE8\xE9\xEA\
      \xF1\xF2\xF3\xF4\xF5\xF6\xF7\xF8\xF9\xFA",
     b"\x00\x02\x01\x02\x04\x04\x03\x04\x07\x05\x04\x04\x00\x01\x02\x77\x00\x01\x02\x03\x11\x04\x05\x21\
      \x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\x08\x14\x42\x91\xA1\xB1\xC1\x09\x23\x33\x52\xF0\
      \x15\x62\x72\xD1\x0A\x16\x24\x34\xE1\x25\xF1\x17\x18\x19\x1A\x26\x27\x28\x29\x2A\x35\x36\x37\x38\
      \x39\x3A\x43\x44\x45\x46\x47\x48\x49\x4A\x53\x54\x55\x56\x57\x58\x59\x5A\x63\x64\x65\x66\x67\x68\
      \x69\x6A\x73\x74\x75\x76\x77\x78\x79\x7A\x82\x83\x84\x85\x86\x87\x88\x89\x8A\x92\x93\x94\x95\x96\
      \x97\x98\x99\x9A\xA2\xA3\xA4\xA5\xA6\xA7\xA8\xA9\xAA\xB2\xB3\xB4\xB5\xB6\xB7\xB8\xB9\xBA\xC2\xC3\
      \xC4\xC5\xC6\xC7\xC8\xC9\xCA\xD2\xD3\xD4\xD5\xD6\xD7\xD8\xD9\xDA\xE2\xE3\xE4\xE5\xE6\xE7\xE8\xE9\
      \xEA\xF2\xF3\xF4\xF5\xF6\xF7\xF8\xF9\xFA"],
];

/// What has been defined so far.
#[derive(Default)]
pub(super) struct Definitions<'a> {
    quantization: [Option<&'a [u8]>; 4],
    /// Huffman codes by class (DC, AC) and number. Each is 16 counts, then the symbols.
    codes: [[Option<&'a [u8]>; 4]; 2],
    /// The MCUs between restart markers, or 0.
    pub(super) restart_interval: u32,
}

impl<'a> Definitions<'a> {
    /// Reads a DQT, DHT or DRI segment. Gives `None` if it is malformed, or of another kind.
    pub(super) fn read(&mut self, marker: u8, body: &'a [u8]) -> Option<()> {
        match marker {
            DQT => self.read_quantization(body),
            DHT => self.read_codes(body),
            DRI => (body.len() == 2).then(|| self.restart_interval = be16(body) as u32),
            _ => None,
        }
    }

    /// 64 big-endian values of one or two bytes, in zigzag order. See [`quantization_steps`].
    pub(super) fn quantization(&self, number: u8) -> Option<&'a [u8]> {
        *self.quantization.get(usize::from(number))?
    }

    pub(super) fn defines_code(&self, is_ac: bool, number: u8) -> bool {
        self.codes[usize::from(is_ac)].get(usize::from(number)).is_some_and(Option::is_some)
    }

    /// The file's own code, or else the usual one. Gives `None` if there is neither, or the code is invalid.
    pub(super) fn code(&self, is_ac: bool, number: u8) -> Option<HuffmanCode> {
        let (class, number) = (usize::from(is_ac), usize::from(number));
        HuffmanCode::new(is_ac, self.codes[class].get(number)?.or(USUAL_CODES[class].get(number).copied())?)
    }

    fn read_quantization(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&id, rest)) = body.split_first() {
            let (table, rest) = rest.split_at_checked(*[64, 128].get(usize::from(id >> 4))?)?;
            *self.quantization.get_mut(usize::from(id & 15))? = Some(table);
            body = rest;
        }
        Some(())
    }

    fn read_codes(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&id, rest)) = body.split_first() {
            let symbols: usize = rest.get(..16)?.iter().copied().map(usize::from).sum();
            let (code, rest) = rest.split_at_checked(16 + symbols).filter(|_| symbols <= 256)?;
            *self.codes.get_mut(usize::from(id >> 4))?.get_mut(usize::from(id & 15))? = Some(code);
            body = rest;
        }
        Some(())
    }
}

/// The values of a stored quantization table, in zigzag order.
pub(super) fn quantization_steps(table: &[u8]) -> [u16; 64] {
    match table.len() {
        64 => std::array::from_fn(|at| table[at].into()),
        _ => std::array::from_fn(|at| be16(&table[2 * at..]) as u16),
    }
}
