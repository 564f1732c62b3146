//! Turns a scan's bytes into plain bits, and finds where each restart segment ends.

use forebay_core::Twin;

use super::image::{BAD_MARKERS, Image};
use crate::kernels::launch::with_tiles;

/// The bytes of the uploaded files that one tile covers. Tiles start at multiples of 16.
pub(super) const CHUNK: u32 = 4096;

/// The tiles that cover an image's scan.
pub(super) fn chunks(image: &Image) -> u32 {
    (image.scan_end - (image.scan_begin & !15)).div_ceil(CHUNK)
}

/// Writes the scan's data to `bits`, and the bit at which each segment ends to `ends`. `None` unless
/// the markers are one restart between each two segments, in order, and then the end marker.
pub(super) fn unstuff(mut scan: &[u8], bits: &mut [u8], ends: &mut [u32]) -> Option<()> {
    let (mut len, mut segment) = (0, 0);
    loop {
        let run = memchr::memchr(0xFF, scan)?;
        bits[len..=len + run].copy_from_slice(&scan[..=run]);
        len += run;
        match *scan.get(run + 1)? {
            0 => len += 1,
            marker => {
                ends[segment] = len as u32 * 8;
                if segment + 1 == ends.len() {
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

/// The twin of `jpeg_count`. A chunk's count is its data bytes, its restart markers shifted by 16,
/// and in the top bit whether another marker stops the scan there; what follows that is left out.
pub(super) fn count_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, files, counts) =
        (launch.read::<Image>(), launch.read(), launch.read::<u8>(), launch.write::<u32>());
    for (image, tiles) in with_tiles(images, first_tiles, launch.tiles()) {
        for (tile, start) in tiles.zip((image.scan_begin & !15..).step_by(CHUNK as usize)) {
            let mut count = 0;
            for at in start.max(image.scan_begin) as usize..(start + CHUNK).min(image.scan_end) as usize {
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

/// The twin of `jpeg_unstuff`. Being serial it has no need of the counts, so it checks them.
pub(super) fn unstuff_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, files, counts) =
        (launch.read::<Image>(), launch.read(), launch.read::<u8>(), launch.read::<u32>());
    let (bits, ends, status) = (launch.write::<u8>(), launch.write::<u32>(), launch.write::<u32>());
    for (sample, (image, tiles)) in with_tiles(images, first_tiles, launch.tiles()).enumerate() {
        let scan = &files[image.scan_begin as usize..image.scan_end as usize];
        let ends = &mut ends[image.ends_at as usize..][..image.segments as usize];
        if unstuff(scan, &mut bits[image.bits_at as usize..], ends).is_none() {
            status[sample] = BAD_MARKERS;
            continue;
        }
        let counts = &counts[tiles.start as usize..tiles.end as usize];
        let counts = counts.split_inclusive(|count| count >> 31 == 1).next().unwrap_or_default();
        assert_eq!(Some(&(8 * counts.iter().map(|count| count & 0xFFFF).sum::<u32>())), ends.last());
    }
}
