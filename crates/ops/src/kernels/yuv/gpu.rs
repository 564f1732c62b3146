//! The conversion on the GPU: one launch for all pictures of a batch.
#![allow(unsafe_code)]

use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, Kernel, Result, Stream, Twin};

use super::cpu::convert_on_cpu;
use super::descriptor::{Conversion, Planes};
use crate::kernels::launch::{Upload, wgsl, with_tiles};

const TILE_PIXELS: usize = 1024;

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static YUV_TO_RGB: Kernel = unsafe {
    Kernel::new("yuv_to_rgb", 256, &[Read, Read, Read, Write], twin).with_ptx(include_str!("yuv.ptx"))
}
.with_wgsl(&[wgsl::TILES, wgsl::BYTES, wgsl::VIEW, include_str!("yuv.wgsl")]);

fn twin(mut launch: Twin<'_>) {
    let (conversions, first_tiles) = (launch.read::<Conversion>(), launch.read());
    let (source, output) = (launch.read::<u8>(), launch.write::<u8>());
    for (each, tiles) in with_tiles(conversions, first_tiles, launch.tiles()) {
        assert_eq!(tiles.len(), each.view.pixels().div_ceil(TILE_PIXELS));
        let planes =
            [0, 1, 2].map(|plane| (&source[each.planes[plane] as usize..], each.pitches[plane] as usize));
        convert_on_cpu(each, Planes(planes), &mut output[each.to as usize..]);
    }
}

pub(crate) fn convert_on_gpu(
    stream: &mut Stream,
    conversions: &[Conversion],
    source: Binding<'_>,
    output: Binding<'_>,
) -> Result<()> {
    let mut upload = Upload::default();
    let grid =
        upload.push_grid(conversions.iter().map(|each| each.view.pixels().div_ceil(TILE_PIXELS) as u32));
    let conversions = upload.push(conversions);
    let uploaded = upload.send(stream)?;
    let bindings = [conversions.bind(&uploaded), grid.first_tiles.bind(&uploaded), source, output];
    stream.launch(&YUV_TO_RGB, grid.tiles, &grid.samples, &bindings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        assert_mirrored::<Conversion>(include_str!("yuv.cu"));
    }
}
