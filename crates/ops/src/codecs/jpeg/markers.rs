//! Splits a JPEG file into marker segments, such as its tables and its frame header.

use std::ops::Range;

// Markers, by their names in the standard. SOF starts the frame header, and says how the image is coded. DAC,
// DHT and DQT define arithmetic, Huffman and quantization tables, and DRI the restart interval.
pub(super) const SOF_BASELINE: u8 = 0xC0;
pub(super) const SOF_EXTENDED: u8 = 0xC1;
pub(super) const SOF_PROGRESSIVE: u8 = 0xC2;
pub(super) const SOF_ARITHMETIC: u8 = 0xC9;
pub(super) const SOF_PROGRESSIVE_ARITHMETIC: u8 = 0xCA;
pub(super) const DAC: u8 = 0xCC;
pub(super) const DHT: u8 = 0xC4;
pub(super) const DQT: u8 = 0xDB;
pub(super) const DRI: u8 = 0xDD;
pub(super) const APP0: u8 = 0xE0;
pub(super) const APP1: u8 = 0xE1;
pub(super) const APP14: u8 = 0xEE;
pub(super) const SOF_LS: u8 = 0xF7;
/// A comment.
pub(super) const COM: u8 = 0xFE;
/// The marker at the end of the image.
pub(super) const EOI: u8 = 0xD9;
/// The marker at the start of a scan.
pub(super) const SOS: u8 = 0xDA;

pub(super) struct MarkerSegment<'a> {
    pub(super) marker: u8,
    /// The bytes after the marker and the length field.
    pub(super) body: &'a [u8],
    /// The segment's bytes in the file, with the marker.
    pub(super) range: Range<usize>,
}

/// The marker segments after the start marker, as far as the file goes. Like libjpeg, the iterator passes
/// over stray bytes and fill bytes, and therefore over the data of scans too.
pub(super) struct MarkerSegments<'a> {
    file: &'a [u8],
    at: usize,
}

/// The big-endian number in the first two bytes.
pub(super) fn be16(bytes: &[u8]) -> usize {
    usize::from(u16::from_be_bytes([bytes[0], bytes[1]]))
}

impl<'a> MarkerSegments<'a> {
    pub(super) fn new(file: &'a [u8]) -> Self {
        Self { file, at: 2 }
    }
}

impl<'a> Iterator for MarkerSegments<'a> {
    type Item = MarkerSegment<'a>;

    fn next(&mut self) -> Option<MarkerSegment<'a>> {
        loop {
            let start = self.at + memchr::memchr(0xFF, self.file.get(self.at..)?)?;
            let marker = *self.file.get(start + 1)?;
            let body = match marker {
                0xFF | 0x00 | 0x01 | 0xD0..=0xD8 => {
                    self.at = start + 1;
                    continue;
                }
                EOI => start + 2..start + 2,
                _ => start + 4..start + 2 + be16(self.file.get(start + 2..start + 4)?).max(2),
            };
            self.at = body.end;
            return Some(MarkerSegment { marker, body: self.file.get(body)?, range: start..self.at });
        }
    }
}
