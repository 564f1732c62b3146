//! Effects on the GPU, in rounds: each applies the next effect of every image.
#![allow(unsafe_code)]

use std::ops::Range;

use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, Buffer, Context, Kernel, MemoryKind, Result, Stream, TensorList, Twin};

use super::colour::Histogram;
use super::{Effect, Fixed, Stroke, Work, cpu, volume};
use crate::gpu::{Chunk, Footprint, Tables, Words, chunks, wgsl, with_tiles};

const TILE_PIXELS: usize = 1024;
const HISTOGRAM_PIXELS: usize = 1 << 16;

static PTX: &str = include_str!("effects.ptx");
static STROKE: &str = include_str!("stroke.wgsl");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static EFFECT: Kernel =
    unsafe { Kernel::new("effect", 256, &[Read, Read, Read, Read, Write], effect_twin).with_ptx(PTX) }
        .with_wgsl(&[wgsl::TILES, wgsl::BYTES, wgsl::ALPHA, STROKE, include_str!("effect.wgsl")]);

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static HISTOGRAM: Kernel =
    unsafe { Kernel::new("histogram", 256, &[Read, Read, Read, Write], histogram_twin).with_ptx(PTX) }
        .with_wgsl(&[wgsl::TILES, STROKE, include_str!("histogram.wgsl")]);

fn effect_twin(mut launch: Twin<'_>) {
    let (strokes, firsts, source) = (launch.read::<Stroke>(), launch.read(), launch.read::<u8>());
    let (words, output) = (launch.read::<u32>(), launch.write::<u8>());
    for (stroke, tiles) in with_tiles(strokes, firsts, launch.tiles()) {
        assert_eq!(tiles.len(), stroke.pixels().div_ceil(TILE_PIXELS));
        cpu::run(
            stroke,
            &words[stroke.table as usize..],
            &source[stroke.from as usize..],
            &mut output[stroke.to as usize..],
        );
    }
}

/// Each tile has a histogram of its own. A stroke's `a` is 1 for that of the image in grey.
fn histogram_twin(mut launch: Twin<'_>) {
    let (strokes, firsts, source) = (launch.read::<Stroke>(), launch.read(), launch.read::<u8>());
    let histograms = launch.write::<Histogram>();
    for (stroke, tiles) in with_tiles(strokes, firsts, launch.tiles()) {
        let channels = stroke.channels as usize;
        let image = &source[stroke.from as usize..][..stroke.pixels() * channels];
        for (tile, part) in tiles.zip(image.chunks(HISTOGRAM_PIXELS * channels)) {
            histograms[tile as usize] = cpu::histogram(part, channels, stroke.a == 1);
        }
    }
}

/// The images as one round finds them.
struct Round<'a> {
    context: &'a Context<'a>,
    work: &'a [Work],
    buffers: Vec<&'a Buffer>,
    places: &'a [(usize, Range<usize>)],
    shapes: &'a [[usize; 3]],
}

impl Round<'_> {
    fn chunks(
        &self,
        stream: &Stream,
        images: &[usize],
        footprints: &[Footprint<1>],
    ) -> Result<Vec<Chunk<1>>> {
        let limit = stream.memory().backend().max_binding();
        chunks(footprints, limit).map_err(|at| {
            let reason =
                format!("the image needs a GPU buffer of more than {limit} bytes; mark it with .cpu()");
            self.context.sample_error(self.work[images[at]].row, reason)
        })
    }

    /// The histograms of these images, each in grey or not. The host waits for them.
    fn histograms(&self, stream: &mut Stream, images: &[usize], of_grey: &[bool]) -> Result<Vec<Histogram>> {
        let tiles = |image: usize| (self.shapes[image][0] * self.shapes[image][1]).div_ceil(HISTOGRAM_PIXELS);
        let footprint = |&image: &usize| {
            Footprint::new([self.places[image].clone()], 0..0)
                .with_scratch(&[tiles(image) * size_of::<Histogram>()])
        };
        let mut queued = Vec::new();
        for Chunk { rows, inputs: [(buffer, input)], .. } in
            self.chunks(stream, images, &Vec::from_iter(images.iter().map(footprint)))?
        {
            let stroke = |&at: &usize| Stroke {
                from: (self.places[images[at]].1.start - input.start) as u32,
                a: of_grey[at].into(),
                ..Fixed::default().stroke(self.shapes[images[at]])
            };
            let mut tables = Tables::default();
            let grid = tables.push_grid(rows.iter().map(|&at| tiles(images[at]) as u32));
            let strokes = Vec::from_iter(rows.iter().map(stroke));
            let strokes = tables.push(&strokes);
            let (tables, mut counts) =
                (tables.upload(stream)?, stream.allocate(grid.tiles as usize * size_of::<Histogram>())?);
            let source = Binding::read(self.buffers[buffer]).within(input);
            let bindings =
                [strokes.bind(&tables), grid.firsts.bind(&tables), source, Binding::write(&mut counts)];
            stream.launch(&HISTOGRAM, grid.tiles, &(rows.len() as u32), &bindings)?;
            queued.push((rows, stream.duplicate(&counts, MemoryKind::Pinned)?));
        }
        let mut histograms = vec![[[0; 256]; 4]; images.len()];
        for (rows, counts) in queued {
            let mut parts = bytemuck::cast_slice::<u8, Histogram>(counts.bytes()?).iter();
            for at in rows {
                for part in parts.by_ref().take(tiles(images[at])) {
                    histograms[at]
                        .as_flattened_mut()
                        .iter_mut()
                        .zip(part.as_flattened())
                        .for_each(|(sum, count)| *sum += count);
                }
            }
        }
        Ok(histograms)
    }

    /// The effect that each image gets in round `number`; a copy for one whose effects are over.
    fn effects(&self, stream: &mut Stream, number: usize) -> Result<Vec<Fixed>> {
        let (mut effects, mut measured, mut statistics) = (Vec::new(), Vec::new(), Vec::new());
        for (image, effect) in self.work.iter().map(|work| work.effects.get(number)).enumerate() {
            effects.push(if let Some(Effect::Fixed(fixed)) = effect {
                fixed.clone()
            } else {
                Fixed::default()
            });
            if let Some(&Effect::Measured(statistic)) = effect {
                measured.push(image);
                statistics.push(statistic);
            }
        }
        let histograms = self.histograms(
            stream,
            &measured,
            &Vec::from_iter(statistics.iter().map(|statistic| statistic.is_of_grey())),
        )?;
        for ((image, statistic), histogram) in measured.into_iter().zip(statistics).zip(&histograms) {
            effects[image] = statistic.effect(histogram, self.shapes[image][2]);
        }
        Ok(effects)
    }

    fn apply(
        &self,
        stream: &mut Stream,
        effects: &[Fixed],
        places: &[(usize, Range<usize>)],
        output: &mut Buffer,
    ) -> Result<()> {
        let images = Vec::from_iter(0..effects.len());
        let footprint = |&image: &usize| {
            Footprint::new([self.places[image].clone()], places[image].1.clone())
                .with_scratch(&[size_of_val(effects[image].words())])
        };
        for Chunk { rows, inputs: [(buffer, input)], output: written } in
            self.chunks(stream, &images, &Vec::from_iter(images.iter().map(footprint)))?
        {
            let (mut words, mut tables) = (Words::default(), Tables::default());
            let stroke = |&image: &usize| Stroke {
                from: (self.places[image].1.start - input.start) as u32,
                to: (places[image].1.start - written.start) as u32,
                table: words.add(effects[image].words()),
                ..effects[image].stroke(self.shapes[image])
            };
            let strokes = Vec::from_iter(rows.iter().map(stroke));
            let grid =
                tables.push_grid(strokes.iter().map(|stroke| stroke.pixels().div_ceil(TILE_PIXELS) as u32));
            let (strokes, words) = (tables.push(&strokes), tables.push_words(words));
            let (tables, source) =
                (tables.upload(stream)?, Binding::read(self.buffers[buffer]).within(input));
            let bindings = [
                strokes.bind(&tables),
                grid.firsts.bind(&tables),
                source,
                words.bind(&tables),
                Binding::write(output).within(written),
            ];
            stream.launch(&EFFECT, grid.tiles, &(rows.len() as u32), &bindings)?;
        }
        Ok(())
    }
}

pub(super) fn run(
    context: &Context<'_>,
    stream: &mut Stream,
    input: &TensorList,
    work: &[Work],
    output: &mut Buffer,
) -> Result<()> {
    let rounds = work.iter().map(|work| work.effects.len()).fold(1, usize::max);
    let (mut places, mut shapes): (Vec<_>, Vec<_>) =
        work.iter().map(|work| (work.place(input), work.shape)).unzip();
    let mut between: Option<Buffer> = None;
    for number in 0..rounds {
        let buffers = between
            .as_ref()
            .map_or_else(|| input.buffers().iter().map(|buffer| &**buffer).collect(), |buffer| vec![buffer]);
        let round = Round { context, work, buffers, places: &places, shapes: &shapes };
        let effects = round.effects(stream, number)?;
        let (next_shapes, mut end) =
            (Vec::from_iter(effects.iter().zip(&shapes).map(|(effect, &shape)| effect.shape(shape))), 0);
        let place = |&shape| {
            end += volume(shape);
            (0, end - volume(shape)..end)
        };
        let next_places = Vec::from_iter(next_shapes.iter().map(place));
        let mut next = (number + 1 < rounds).then(|| stream.allocate(end)).transpose()?;
        round.apply(stream, &effects, &next_places, next.as_mut().unwrap_or(output))?;
        (between, places, shapes) = (next, next_places, next_shapes);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn descriptors_match_cuda() {
        crate::gpu::mirror::assert_mirrored::<super::Stroke>(include_str!("effects.cu"));
    }
}
