//! The PNG kernels, their descriptor and their twins. The twins are the CPU's own code.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Kernel, Twin};

use crate::codecs::png::filters::{FilteredRows, PADDING};
use crate::codecs::png::quick::inflate;
use crate::codecs::shared::{Colors, DECODING_WGSL, Raster};
use crate::kernels::launch::wgsl::{BYTES, SUMS, VIEW, VOTES};
use crate::pixels::{Mode, View};

/// The most bytes that one round of `png_inflate` makes. It is more than one span can hold.
pub(super) const MAX_LINKS: usize = 40960;

/// One file and the part of it to decode.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PlacedPng {
    /// Where its zlib stream starts, in words.
    pub(super) data_offset: u32,
    /// The bytes of that stream, or 0 if the host found it damaged.
    pub(super) data_len: u32,
    /// Where its filtered rows and its links start, in words.
    pub(super) rows_offset: u32,
    pub(super) links_offset: u32,
    pub(super) pixels_offset: u32,
    pub(super) height: u32,
    pub(super) width: u32,
    pub(super) channels: u32,
    pub(super) view: View,
}

static PTX: &str = include_str!("png.ptx");
static DESCRIPTOR: &str = include_str!("descriptor.wgsl");

// SAFETY: the PTX stays within the image's part of each binding, whatever the data, and the kernel is private.
pub(super) static INFLATE: Kernel = unsafe {
    Kernel::new("png_inflate", 256, &[Read, Read, Write, Write, Write], inflate_twin).with_ptx(PTX)
}
.with_wgsl(&[
    DECODING_WGSL,
    VIEW,
    VOTES,
    SUMS,
    DESCRIPTOR,
    include_str!("codes.wgsl"),
    include_str!("inflate.wgsl"),
]);

// SAFETY: as above.
pub(super) static UNFILTER: Kernel = unsafe {
    Kernel::new("png_unfilter", 256, &[Read, Read, Read, Write, Write], unfilter_twin).with_ptx(PTX)
}
.with_wgsl(&[DECODING_WGSL, VIEW, BYTES, DESCRIPTOR, include_str!("unfilter.wgsl")]);

impl PlacedPng {
    fn filtered<'a>(&self, bytes: &'a [u8]) -> FilteredRows<'a> {
        let [height, width, channels] = [self.height, self.width, self.channels].map(|value| value as usize);
        FilteredRows { bytes, height, width, channels }
    }

    fn rows(&self) -> std::ops::Range<usize> {
        let start = 4 * self.rows_offset as usize;
        start..start + (self.height * (1 + self.width * self.channels)) as usize
    }
}

fn inflate_twin(mut launch: Twin<'_>) {
    let (images, data, _links) = (launch.read::<PlacedPng>(), launch.read::<u8>(), launch.write::<u32>());
    let (rows, status) = (launch.write::<u8>(), launch.write::<u32>());
    for (image, status) in images.iter().zip(status) {
        let mut padded = vec![0; PADDING + image.rows().len() + PADDING];
        let is_sound =
            inflate(&data[4 * image.data_offset as usize..][..image.data_len as usize], &mut padded)
                && image.filtered(&padded).have_known_filters();
        rows[image.rows()].copy_from_slice(&padded[PADDING..][..image.rows().len()]);
        *status = u32::from(!is_sound);
    }
}

fn unfilter_twin(mut launch: Twin<'_>) {
    let (images, rows, status) = (launch.read::<PlacedPng>(), launch.read::<u8>(), launch.read::<u32>());
    let (_links, pixels) = (launch.write::<u32>(), launch.write::<u8>());
    for (image, _) in images.iter().zip(status).filter(|(_, status)| **status == 0) {
        let padded = [&[0; PADDING], &rows[image.rows()], &[0; PADDING]].concat();
        let mut samples = vec![0; image.view.pixels() * image.channels as usize];
        image.filtered(&padded).unfilter(image.view.stored(), &mut samples);
        let colors = [Colors::Gray, Colors::GrayAlpha, Colors::Rgb, Colors::Rgba]
            .into_iter()
            .nth(image.channels as usize - 1);
        let mode = [Mode::L, Mode::Rgb, Mode::Rgba]
            .into_iter()
            .find(|mode| mode.channels() == image.view.channels());
        let raster = colors.and_then(|colors| Raster::new(image.view.stored(), colors, samples).ok());
        let (raster, mode) = raster.zip(mode).expect("the descriptor is valid");
        raster
            .convert(mode, image.view, &mut pixels[image.pixels_offset as usize..])
            .expect("no indices are wanted");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        assert_mirrored::<PlacedPng>(include_str!("descriptor.cuh"));
        assert!(include_str!("inflate.cuh").contains(&format!("MAX_LINKS = {MAX_LINKS};")));
    }
}
