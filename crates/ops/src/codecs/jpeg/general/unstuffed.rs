//! Removes the stuffing and the restart markers from a scan, however flawed.

use crate::codecs::jpeg::bands::PADDING;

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
