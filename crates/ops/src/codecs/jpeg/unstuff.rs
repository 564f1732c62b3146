//! Removes the stuffing and the restart markers from a scan, and finds where each segment ends.
//!
//! On a GPU the scan is cut into sections. `jpeg_count` counts each section's data bytes, so that
//! `jpeg_unstuff` knows where each section's data goes.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use forebay_core::Twin;

use super::descriptor::BAD_MARKERS;
use crate::kernels::launch::{Offsets, with_tiles};

/// The bytes in a section, which is one tile's share. Sections start at multiples of 16 in the uploaded
/// files.
pub(super) const SECTION_BYTES: u32 = 4096;

/// One scan of any kind of file, for the two kernels.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StuffedScan {
    /// The scan's bytes in the uploaded files, including the marker that must end it.
    pub(super) begin: u32,
    pub(super) end: u32,
    /// Where its bits and the ends of its segments go.
    pub(super) bits_offset: u32,
    pub(super) ends_offset: u32,
    pub(super) segments: u32,
    /// The image whose status it sets.
    pub(super) sample: u32,
}

impl StuffedScan {
    /// The number of sections that cover the scan.
    pub(super) fn sections(&self) -> u32 {
        (self.end - (self.begin & !15)).div_ceil(SECTION_BYTES)
    }
}

/// The scans of a batch, and the sizes of their unstuffed form.
#[derive(Default)]
pub(super) struct ScanBatch {
    pub(super) scans: Vec<StuffedScan>,
    pub(super) bits: Offsets,
    pub(super) segment_ends: Offsets,
}

impl ScanBatch {
    /// Adds the scan at `bytes` of the uploaded files, with room for `bits_len` bytes of bits.
    pub(super) fn add(
        &mut self,
        sample: u32,
        bytes: Range<usize>,
        bits_len: usize,
        segments: usize,
    ) -> StuffedScan {
        let scan = StuffedScan {
            begin: bytes.start as u32,
            end: bytes.end as u32,
            bits_offset: self.bits.take(bits_len),
            ends_offset: self.segment_ends.take(segments),
            segments: segments as u32,
            sample,
        };
        self.scans.push(scan);
        scan
    }
}

/// Writes the scan's data to `bits`, and the bit at which each segment ends to `segment_ends`. Gives `None`
/// unless the only markers are one restart between each two segments, numbered in order, and then one that
/// is like the last of `scan`.
pub(super) fn unstuff(mut scan: &[u8], bits: &mut [u8], segment_ends: &mut [u32]) -> Option<()> {
    let (mut len, mut segment, ending) = (0, 0, *scan.last()?);
    loop {
        let run = memchr::memchr(0xFF, scan)?;
        bits[len..=len + run].copy_from_slice(&scan[..=run]);
        len += run;
        match *scan.get(run + 1)? {
            0 => len += 1,
            marker => {
                segment_ends[segment] = len as u32 * 8;
                if segment + 1 == segment_ends.len() {
                    return (marker == ending).then_some(());
                }
                if marker != 0xD0 + (segment % 8) as u8 {
                    return None;
                }
                segment += 1;
            }
        }
        scan = &scan[run + 2..];
    }
}

/// The twin of `jpeg_count`. A section's count is one word. Bits 0 to 15 count the data bytes, and bits 16 to
/// 30 the restart markers. Bit 31 says that another marker stops the scan there; nothing after that marker is
/// counted. As the first kernel, it also clears each image's status.
pub(super) fn count_twin(mut launch: Twin<'_>) {
    let (scans, first_tiles, files) = (launch.read::<StuffedScan>(), launch.read(), launch.read::<u8>());
    let (counts, status) = (launch.write::<u32>(), launch.write::<u32>());
    for (scan, tiles) in with_tiles(scans, first_tiles, launch.tiles()) {
        status[scan.sample as usize] = 0;
        for (tile, start) in tiles.zip((scan.begin & !15..).step_by(SECTION_BYTES as usize)) {
            let mut count = 0;
            for at in start.max(scan.begin) as usize..(start + SECTION_BYTES).min(scan.end) as usize {
                count += match files[at..scan.end as usize] {
                    [0xFF, 0, ..] => 1,
                    [0xFF, 0xD0..=0xD7, ..] => 1 << 16,
                    [0xFF, ..] => 1 << 31,
                    _ => u32::from(at == scan.begin as usize || files[at - 1] != 0xFF),
                };
                if count >= 1 << 31 {
                    break;
                }
            }
            counts[tile as usize] = count;
        }
    }
}

/// The twin of `jpeg_unstuff`. It works serially and does not need the counts, so it only checks them.
pub(super) fn unstuff_twin(mut launch: Twin<'_>) {
    let (scans, first_tiles, files, counts) =
        (launch.read::<StuffedScan>(), launch.read(), launch.read::<u8>(), launch.read::<u32>());
    let (bits, segment_ends, status) = (launch.write::<u8>(), launch.write::<u32>(), launch.write::<u32>());
    for (scan, tiles) in with_tiles(scans, first_tiles, launch.tiles()) {
        let stuffed = &files[scan.begin as usize..scan.end as usize];
        let segment_ends = &mut segment_ends[scan.ends_offset as usize..][..scan.segments as usize];
        if unstuff(stuffed, &mut bits[scan.bits_offset as usize..], segment_ends).is_none() {
            status[scan.sample as usize] = BAD_MARKERS;
            continue;
        }
        let counts = &counts[tiles.start as usize..tiles.end as usize];
        let counts = counts.split_inclusive(|count| count >> 31 == 1).next().unwrap_or_default();
        assert_eq!(Some(&(8 * counts.iter().map(|count| count & 0xFFFF).sum::<u32>())), segment_ends.last());
    }
}
