//! Passes on the GPU: a ragged batch takes two launches, or three when some samples need only one pass.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, Kernel, Result, Stream, Twin};

use super::cpu;
use super::pass::{Lowered, OutputFormat, Pass, Resampling};
use crate::kernels::launch::{Grid, LookupTables, Offsets, Upload, UploadPart, wgsl, with_tiles};

const TILE_PIXELS: usize = 1024;

static PTX: &str = include_str!("resample.ptx");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static RESAMPLE: Kernel =
    unsafe { Kernel::new("resample", 256, &[Read, Read, Read, Read, Write], twin).with_ptx(PTX) }
        .with_wgsl(&[wgsl::TILES, wgsl::BYTES, include_str!("resample.wgsl")]);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Params {
    samples: u32,
    format: OutputFormat,
}

fn twin(mut launch: Twin<'_>) {
    let Params { format, .. } = launch.params();
    let (passes, first_tiles, words) = (launch.read::<Pass>(), launch.read(), launch.read::<u32>());
    let (source, output) = (launch.read::<u8>(), launch.write::<u8>());
    for (pass, tiles) in with_tiles(passes, first_tiles, launch.tiles()) {
        assert_eq!(tiles.len(), pass.pixels().div_ceil(TILE_PIXELS));
        let weights = bytemuck::cast_slice(&words[pass.weights as usize..]);
        let lookup = &words[pass.lookup as usize..];
        cpu::run(
            pass,
            format,
            weights,
            lookup,
            &source[pass.from as usize..],
            &mut output[pass.to as usize..],
        );
    }
}

/// A resampling, and the byte offsets of its source and its output in their bindings.
pub(crate) struct PlacedResampling<'a> {
    pub(crate) resampling: &'a Resampling,
    pub(crate) from: u32,
    pub(crate) to: u32,
}

fn place<'a>(words: &mut LookupTables<'a>, lowered: &'a Lowered, from: u32, to: u32) -> Pass {
    let weights =
        lowered.weights.as_ref().map_or(0, |weights| words.add(bytemuck::cast_slice(&weights.words)));
    Pass { from, to, weights, ..lowered.pass }
}

/// Queues `resamplings`, which read `source` and write `output`.
pub(crate) fn resample_on_gpu(
    stream: &mut Stream,
    resamplings: &[PlacedResampling<'_>],
    format: OutputFormat,
    mut source: Binding<'_>,
    mut output: Binding<'_>,
) -> Result<()> {
    if resamplings.is_empty() {
        return Ok(());
    }
    let mut words = LookupTables::default();
    let mut between = Offsets::default();
    // The first and the second passes of the images that take two, and the passes of all other images.
    let (mut early, mut late, mut only) = (Vec::new(), Vec::new(), Vec::new());
    let lowered = Vec::from_iter(resamplings.iter().map(|placed| placed.resampling.lower()));
    for (&PlacedResampling { resampling, from, to }, lowered) in resamplings.iter().zip(&lowered) {
        let lookup = resampling.lookup.as_deref().map_or(0, |lookup| words.add(lookup));
        match lowered {
            (Some(first), last) => {
                let middle = between.take(first.pass.elements().next_multiple_of(4));
                early.push(place(&mut words, first, from, middle));
                late.push(Pass { lookup, ..place(&mut words, last, middle, to) });
            }
            (None, last) => only.push(Pass { lookup, ..place(&mut words, last, from, to) }),
        }
    }

    let mut upload = Upload::default();
    let [early, late, only] = [&early, &late, &only].map(|passes| {
        let grid = upload.push_grid(passes.iter().map(|pass| pass.pixels().div_ceil(TILE_PIXELS) as u32));
        (upload.push(passes), grid)
    });
    let words = upload.push_lookup_tables(words);
    let uploaded = upload.send(stream)?;
    let mut between = stream.allocate(between.end())?;
    let mut launch = |(passes, grid): (UploadPart, Grid), format, from: Binding<'_>, to: Binding<'_>| {
        let bindings =
            [passes.bind(&uploaded), grid.first_tiles.bind(&uploaded), words.bind(&uploaded), from, to];
        stream.launch(&RESAMPLE, grid.tiles, &Params { samples: grid.samples, format }, &bindings)
    };
    launch(early, OutputFormat::LEVELS, source.reborrow(), Binding::write(&mut between))?;
    launch(late, format, Binding::read(&between), output.reborrow())?;
    launch(only, format, source, output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = include_str!("resample.cu");
        assert_mirrored::<super::super::geometry::Map>(source);
        assert_mirrored::<Pass>(source);
        assert_mirrored::<OutputFormat>(source);
        assert_mirrored::<Params>(source);
    }
}
