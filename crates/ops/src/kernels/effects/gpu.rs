//! Queues effects and histograms on the GPU.
#![allow(unsafe_code)]

use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, Kernel, MemoryKind, Result, Stream, Twin};

use super::cpu;
use super::effect::{Descriptor, Effect};
use super::histogram::{Histogram, histogram_on_cpu};
use crate::kernels::launch::{LookupTables, Upload, wgsl, with_tiles};
use crate::pixels::Shape;

/// The pixels in a tile of the effect kernels, and in one of the histogram kernel.
const TILE_PIXELS: usize = 1024;
const HISTOGRAM_PIXELS: usize = 1 << 16;

static PTX: &str = include_str!("effects.ptx");
static DESCRIPTOR: &str = include_str!("descriptor.wgsl");
static TILE: &str = include_str!("tile.wgsl");

static EFFECT: Kernel =
    effect_kernel("effect", &[wgsl::TILES, wgsl::BYTES, DESCRIPTOR, TILE, include_str!("effect.wgsl")]);
/// A kernel of its own, so that the other effects do not pay for its registers.
static FLOAT_EFFECT: Kernel = effect_kernel(
    "float_effect",
    &[wgsl::TILES, wgsl::BYTES, wgsl::NUMBERS, DESCRIPTOR, TILE, include_str!("float_effect.wgsl")],
);

const fn effect_kernel(name: &'static str, wgsl: &'static [&'static str]) -> Kernel {
    // SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernels are private.
    unsafe { Kernel::new(name, 256, &[Read, Read, Read, Read, Write], effect_twin).with_ptx(PTX) }
        .with_wgsl(wgsl)
}

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static HISTOGRAM: Kernel =
    unsafe { Kernel::new("histogram", 256, &[Read, Read, Read, Write], histogram_twin).with_ptx(PTX) }
        .with_wgsl(&[wgsl::TILES, DESCRIPTOR, include_str!("histogram.wgsl")]);

fn effect_twin(mut launch: Twin<'_>) {
    let (effects, first_tiles, source) = (launch.read::<Descriptor>(), launch.read(), launch.read::<u8>());
    let (words, output) = (launch.read::<u32>(), launch.write::<u8>());
    for (effect, tiles) in with_tiles(effects, first_tiles, launch.tiles()) {
        assert_eq!(tiles.len(), effect.pixels().div_ceil(TILE_PIXELS));
        let (table, source) = (&words[effect.table as usize..], &source[effect.from as usize..]);
        cpu::run(effect, table, source, &mut output[effect.to as usize..]);
    }
}

/// Each tile writes a histogram of its own. A descriptor's first parameter is 1 to count the image in gray.
fn histogram_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, source) = (launch.read::<Descriptor>(), launch.read(), launch.read::<u8>());
    let histograms = launch.write::<Histogram>();
    for (image, tiles) in with_tiles(images, first_tiles, launch.tiles()) {
        let channels = image.channels as usize;
        let pixels = &source[image.from as usize..][..image.pixels() * channels];
        for (tile, part) in tiles.zip(pixels.chunks(HISTOGRAM_PIXELS * channels)) {
            histograms[tile as usize] = histogram_on_cpu(part, channels, image.params[0] == 1);
        }
    }
}

/// An image's shape, and its byte offset in a binding.
#[derive(Clone, Copy)]
pub(crate) struct PlacedImage {
    pub(crate) shape: Shape,
    pub(crate) from: u32,
}

/// An effect, its source, and the byte offset of its output.
pub(crate) struct PlacedEffect {
    pub(crate) effect: Effect,
    pub(crate) source: PlacedImage,
    pub(crate) to: u32,
}

/// Queues `effects`, which read `source` and write `output`, with one launch for each kernel that is needed.
pub(crate) fn apply_on_gpu(
    stream: &mut Stream,
    effects: &[PlacedEffect],
    mut source: Binding<'_>,
    mut output: Binding<'_>,
) -> Result<()> {
    if effects.is_empty() {
        return Ok(());
    }
    let (mut words, mut upload) = (LookupTables::default(), Upload::default());
    let descriptors = effects.iter().map(|PlacedEffect { effect, source, to }| Descriptor {
        from: source.from,
        to: *to,
        table: words.add(effect.table()),
        ..effect.descriptor(source.shape)
    });
    let (floats, integers): (Vec<_>, Vec<_>) = descriptors.partition(Descriptor::is_float);
    let launches = [(&EFFECT, &integers), (&FLOAT_EFFECT, &floats)].map(|(kernel, effects)| {
        let grid =
            upload.push_grid(effects.iter().map(|effect| effect.pixels().div_ceil(TILE_PIXELS) as u32));
        (kernel, upload.push(effects), grid, effects.len() as u32)
    });
    let words = upload.push_lookup_tables(words);
    let uploaded = upload.send(stream)?;
    for (kernel, effects, grid, samples) in launches {
        let bindings = [
            effects.bind(&uploaded),
            grid.first_tiles.bind(&uploaded),
            source.reborrow(),
            words.bind(&uploaded),
            output.reborrow(),
        ];
        stream.launch(kernel, grid.tiles, &samples, &bindings)?;
    }
    Ok(())
}

fn histogram_tiles([height, width, _]: Shape) -> usize {
    (height * width).div_ceil(HISTOGRAM_PIXELS)
}

/// The scratch bytes that the histogram of an image of this shape takes.
pub(crate) fn histogram_scratch(shape: Shape) -> usize {
    histogram_tiles(shape) * size_of::<Histogram>()
}

/// The histograms of `images` in `source`, each with whether it is counted in gray. This waits for the GPU.
pub(crate) fn histograms_on_gpu(
    stream: &mut Stream,
    images: &[(PlacedImage, bool)],
    source: Binding<'_>,
) -> Result<Vec<Histogram>> {
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let descriptors = Vec::from_iter(images.iter().map(|&(PlacedImage { shape, from }, of_gray)| {
        Descriptor { from, params: [of_gray.into(), 0, 0, 0], ..Descriptor::between(shape, shape) }
    }));
    let mut upload = Upload::default();
    let grid = upload.push_grid(images.iter().map(|(image, _)| histogram_tiles(image.shape) as u32));
    let descriptors = upload.push(&descriptors);
    let uploaded = upload.send(stream)?;
    let mut counts = stream.allocate(grid.tiles as usize * size_of::<Histogram>())?;
    let bindings =
        [descriptors.bind(&uploaded), grid.first_tiles.bind(&uploaded), source, Binding::write(&mut counts)];
    stream.launch(&HISTOGRAM, grid.tiles, &(images.len() as u32), &bindings)?;

    let counts = stream.duplicate(&counts, MemoryKind::Pinned)?;
    let mut tiles = bytemuck::cast_slice::<u8, Histogram>(counts.bytes()?).iter();
    let add_up = |(image, _): &(PlacedImage, bool)| {
        let mut histogram: Histogram = [[0; 256]; 4];
        for tile in tiles.by_ref().take(histogram_tiles(image.shape)) {
            let sums = histogram.as_flattened_mut().iter_mut();
            sums.zip(tile.as_flattened()).for_each(|(sum, count)| *sum += count);
        }
        histogram
    };
    Ok(images.iter().map(add_up).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn descriptors_match_cuda() {
        crate::kernels::launch::mirror::assert_mirrored::<super::Descriptor>(include_str!("source.cuh"));
    }
}
