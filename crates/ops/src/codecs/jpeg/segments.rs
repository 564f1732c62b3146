//! Splits a JPEG file into its marked segments.

use std::ops::Range;

pub(super) const EOI: u8 = 0xD9;
pub(super) const SOS: u8 = 0xDA;

pub(super) struct Segment<'a> {
    pub(super) marker: u8,
    /// What follows the length.
    pub(super) body: &'a [u8],
    /// Its bytes in the file, with the marker.
    pub(super) range: Range<usize>,
}

/// The segments after the start marker, as far as the file goes. Like libjpeg it passes over stray
/// bytes and fill bytes, and so over the data of scans too.
pub(super) struct Segments<'a> {
    file: &'a [u8],
    at: usize,
}

pub(super) fn be16(bytes: &[u8]) -> usize {
    usize::from(u16::from_be_bytes([bytes[0], bytes[1]]))
}

impl<'a> Segments<'a> {
    pub(super) fn new(file: &'a [u8]) -> Self {
        Self { file, at: 2 }
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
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
            return Some(Segment { marker, body: self.file.get(body)?, range: start..self.at });
        }
    }
}
