//! The twins' counterpart of `find_tile` in CUDA and WGSL.

use std::ops::Range;

/// Pairs each sample's descriptor with the sample's range of tiles, in a launch of `tiles` in all.
pub(crate) fn with_tiles<'a, T>(
    descriptors: &'a [T],
    first_tiles: &'a [u32],
    tiles: u32,
) -> impl Iterator<Item = (&'a T, Range<u32>)> {
    let ends = first_tiles.iter().skip(1).copied().chain([tiles]);
    descriptors.iter().zip(first_tiles.iter().zip(ends).map(|(&first, end)| first..end))
}
