//! Removes the stuffing and the restart markers from a scan, and finds where each segment ends.
//!
//! On a GPU the scan is cut into sections. `jpeg_count` counts each section's data bytes, so that
//! `jpeg_unstuff` knows where each section's data goes.

use forebay_core::Twin;

use super::descriptor::{BAD_MARKERS, Image};
use crate::kernels::launch::with_tiles;

/// The bytes in a section, which is one tile's share. Sections start at multiples of 16 in the uploaded
/// files.
pub(super) const SECTION_BYTES: u32 = 4096;

/// The number of sections that cover an image's scan.
pub(super) fn sections(image: &Image) -> u32 {
    (image.scan_end - (image.scan_begin & !15)).div_ceil(SECTION_BYTES)
}

/// Writes the scan's data to `bits`, and the bit at which each segment ends to `segment_ends`. Gives `None`
/// unless the only markers are one restart between each two segments, numbered in order, and the end marker.
pub(super) fn unstuff(mut scan: &[u8], bits: &mut [u8], segment_ends: &mut [u32]) -> Option<()> {
    let (mut len, mut segment) = (0, 0);
    loop {
        let run = memchr::memchr(0xFF, scan)?;
        bits[len..=len + run].copy_from_slice(&scan[..=run]);
        len += run;
        match *scan.get(run + 1)? {
            0 => len += 1,
            marker => {
                segment_ends[segment] = len as u32 * 8;
                if segment + 1 == segment_ends.len() {
                    return (marker == 0xD9).then_some(());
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
/// counted.
pub(super) fn count_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, files, counts) =
        (launch.read::<Image>(), launch.read(), launch.read::<u8>(), launch.write::<u32>());
    for (image, tiles) in with_tiles(images, first_tiles, launch.tiles()) {
        for (tile, start) in tiles.zip((image.scan_begin & !15..).step_by(SECTION_BYTES as usize)) {
            let mut count = 0;
            for at in
                start.max(image.scan_begin) as usize..(start + SECTION_BYTES).min(image.scan_end) as usize
            {
                count += match files[at..image.scan_end as usize] {
                    [0xFF, 0, ..] => 1,
                    [0xFF, 0xD0..=0xD7, ..] => 1 << 16,
                    [0xFF, ..] => 1 << 31,
                    _ => u32::from(at == image.scan_begin as usize || files[at - 1] != 0xFF),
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
    let (images, first_tiles, files, counts) =
        (launch.read::<Image>(), launch.read(), launch.read::<u8>(), launch.read::<u32>());
    let (bits, segment_ends, status) = (launch.write::<u8>(), launch.write::<u32>(), launch.write::<u32>());
    for (sample, (image, tiles)) in with_tiles(images, first_tiles, launch.tiles()).enumerate() {
        let scan = &files[image.scan_begin as usize..image.scan_end as usize];
        let segment_ends = &mut segment_ends[image.ends_offset as usize..][..image.segments as usize];
        if unstuff(scan, &mut bits[image.bits_offset as usize..], segment_ends).is_none() {
            status[sample] = BAD_MARKERS;
            continue;
        }
        let counts = &counts[tiles.start as usize..tiles.end as usize];
        let counts = counts.split_inclusive(|count| count >> 31 == 1).next().unwrap_or_default();
        assert_eq!(Some(&(8 * counts.iter().map(|count| count & 0xFFFF).sum::<u32>())), segment_ends.last());
    }
}
