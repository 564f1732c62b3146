//! Tells, without decoding, that a JPEG is of a common kind and that libjpeg will read it to its end.
//!
//! libjpeg passes over damage within a scan. It stops only at a marker that it does not expect, or at a
//! table or a header that makes no sense. So those are all that is checked here.

use super::huffman::HuffmanCode;
use super::markers::{COM, DHT, DQT, DRI, EOI, SOF_BASELINE, SOF_EXTENDED, SOS, be16};

/// The height and width of a whole 8-bit sequential Huffman JPEG in gray, 4:4:4, 4:2:2, 4:4:0 or 4:2:0.
///
/// `None` is no verdict on a file, which may be unusual and yet sound.
pub fn regular_jpeg_size(file: &[u8]) -> Option<[usize; 2]> {
    let mut rest = file.strip_prefix(b"\xFF\xD8")?;
    let mut header = Header::default();
    loop {
        let [0xFF, marker, after @ ..] = rest else { return None };
        if *marker == EOI {
            return (header.scans > 0).then_some(header.size);
        }
        let (segment, after) = after.split_at_checked(be16(after.get(..2)?))?;
        header.read(*marker, segment.get(2..)?)?;
        rest = if *marker == SOS { after_scan(after)? } else { after };
    }
}

/// Skips stuffed bytes, fill bytes and restart markers.
fn after_scan(data: &[u8]) -> Option<&[u8]> {
    let is_marker = |&at: &usize| !matches!(data.get(at + 1), Some(0x00 | 0xD0..=0xD7 | 0xFF));
    memchr::memchr_iter(0xFF, data).find(is_marker).map(|at| &data[at..])
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// What the segments have defined so far.
#[derive(Default)]
struct Header<'a> {
    size: [usize; 2],
    /// The id, the sampling factors and the quantization table of each component.
    components: &'a [[u8; 3]],
    has_quantization: [bool; 4],
    /// By class (DC, AC) and number.
    has_code: [[bool; 4]; 2],
    scans: usize,
}

impl<'a> Header<'a> {
    fn read(&mut self, marker: u8, body: &'a [u8]) -> Option<()> {
        match marker {
            SOF_BASELINE | SOF_EXTENDED => self.read_frame(body),
            DHT => self.read_codes(body),
            DQT if self.scans == 0 => self.read_quantization(body),
            DRI => require(body.len() == 2),
            SOS => self.read_scan(body),
            0xE0..=0xEF | COM => require(self.scans == 0),
            _ => None,
        }
    }

    fn read_frame(&mut self, body: &'a [u8]) -> Option<()> {
        let [8, _, _, _, _, count, components @ ..] = body else { return None };
        let (components, []) = components.as_chunks::<3>() else { return None };
        require(self.components.is_empty() && components.len() == usize::from(*count))?;
        require(match *components {
            [[_, 0x11 | 0x12 | 0x21 | 0x22, _]] => true,
            [[y, 0x11 | 0x12 | 0x21 | 0x22, _], [cb, 0x11, _], [cr, 0x11, _]] => {
                y != cb && y != cr && cb != cr
            }
            _ => false,
        })?;
        self.components = components;
        self.size = [be16(&body[1..]), be16(&body[3..])];
        // libjpeg's largest side.
        require(self.size.iter().all(|side| (1..=65_500).contains(side)))
    }

    fn read_quantization(&mut self, mut body: &[u8]) -> Option<()> {
        while let [id, rest @ ..] = body {
            *self.has_quantization.get_mut(usize::from(id & 15))? = true;
            body = rest.get(*[64, 128].get(usize::from(id >> 4))?..)?;
        }
        Some(())
    }

    fn read_codes(&mut self, mut body: &[u8]) -> Option<()> {
        while let [id, rest @ ..] = body {
            let symbols: usize = rest.get(..16)?.iter().copied().map(usize::from).sum();
            let (code, rest) = rest.split_at_checked(16 + symbols)?;
            let is_ac = id >> 4 != 0;
            HuffmanCode::new(is_ac, code)?;
            // A DC symbol is a number of bits.
            require(is_ac || code[16..].iter().all(|&bits| bits <= 15))?;
            *self.has_code.get_mut(usize::from(id >> 4))?.get_mut(usize::from(id & 15))? = true;
            body = rest;
        }
        Some(())
    }

    fn read_scan(&mut self, body: &[u8]) -> Option<()> {
        // The last three bytes say that the scan has all coefficients, in full precision.
        let [count @ 1..=3, selectors @ .., 0, 63, 0] = body else { return None };
        let (selectors, []) = selectors.as_chunks::<2>() else { return None };
        require(selectors.len() == usize::from(*count))?;
        require(self.scans == 0 && selectors.len() == self.components.len())?;
        // A scan names its components in the frame's order.
        let mut components = self.components.iter();
        for [id, codes] in selectors {
            let [.., quantization] = components.find(|component| component[0] == *id)?;
            require(*self.has_quantization.get(usize::from(*quantization))?)?;
            let has_dc_code = *self.has_code[0].get(usize::from(codes >> 4))?;
            let has_ac_code = *self.has_code[1].get(usize::from(codes & 15))?;
            require(has_dc_code && has_ac_code)?;
        }
        self.scans += 1;
        Some(())
    }
}
