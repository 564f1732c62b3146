//! Colour changes, small filters and warps of `uint8` images.
//!
//! An operator gives each image a short list of [`Effect`]s. One kernel applies any of them, so a batch
//! takes a launch for each place in those lists, whatever the samples drew. All arithmetic is on integers
//! and on tables that the host builds.

mod colour;
mod cpu;
mod gpu;
mod warp;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use forebay_core::{Result, TensorList, TensorListMut};
use rayon::prelude::*;

pub(crate) use self::colour::{Statistic, quantiles};
pub(crate) use self::warp::{Projection, Warps};
use crate::strided::On;

/// The most channels that effects take. A fourth is alpha, which changes of colour leave alone.
pub(crate) const MAX_CHANNELS: usize = 4;

const COPY: u32 = 0;
/// The table has a word for each level, whose bytes are the results for the channels.
const LOOKUP: u32 = 1;
const GREY: u32 = 2;
/// The tables of these two are those of `colour::blend_table`.
const SATURATE: u32 = 3;
const SHARPEN: u32 = 4;
/// It adds `a` to the hue that `colour::hue_table` gives.
const HUE: u32 = 5;
/// The table has `a` weights that sum to 2¹⁶. They run down the rows if `b` is 1, else along them.
const CONVOLVE: u32 = 6;
/// It adds `a + b * z` in 2⁻¹⁸ levels, where a hash of `c` and the place takes `z` from the table. The
/// sum wraps if `fill` is 1.
const NOISE: u32 = 7;
/// These two go around a warp of RGBA; see alpha.rs.
const PREMULTIPLY: u32 = 8;
const UNPREMULTIPLY: u32 = 9;
/// The tables of these three have three words for each column, and then for each row. Their sums are a
/// pixel's source x and y with `a` fractional bits. If `b` is 1, the third divides the first two, which
/// are then fractions of 2³⁰.
const NEAREST: u32 = 10;
const BILINEAR: u32 = 11;
const BICUBIC: u32 = 12;

/// One effect on one image, as the CPU and the kernel run it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Stroke {
    /// The byte offsets of the source and of the output.
    from: u32,
    to: u32,
    from_height: u32,
    from_width: u32,
    from_channels: u32,
    height: u32,
    width: u32,
    channels: u32,
    kind: u32,
    /// The word offset of its table.
    table: u32,
    a: u32,
    b: u32,
    c: u32,
    /// What a warp gives outside the source, a byte for each channel.
    fill: u32,
}

impl Stroke {
    fn pixels(&self) -> usize {
        self.height as usize * self.width as usize
    }
}

/// An effect whose table is known.
#[derive(Clone, Default)]
pub(crate) struct Fixed {
    kind: u32,
    table: Option<Arc<[u32]>>,
    values: [u32; 3],
    fill: u32,
    /// Those of the result, where they change.
    size: Option<[usize; 2]>,
    channels: Option<usize>,
}

impl Fixed {
    fn shape(&self, [height, width, channels]: [usize; 3]) -> [usize; 3] {
        let [height, width] = self.size.unwrap_or([height, width]);
        [height, width, self.channels.unwrap_or(channels)]
    }

    fn stroke(&self, from: [usize; 3]) -> Stroke {
        let [from_height, from_width, from_channels] = from.map(|len| len as u32);
        let [height, width, channels] = self.shape(from).map(|len| len as u32);
        let Self { kind, values: [a, b, c], fill, .. } = *self;
        Stroke {
            from: 0,
            to: 0,
            from_height,
            from_width,
            from_channels,
            height,
            width,
            channels,
            kind,
            table: 0,
            a,
            b,
            c,
            fill,
        }
    }

    fn words(&self) -> &[u32] {
        self.table.as_deref().unwrap_or_default()
    }
}

/// One thing that is done to an image.
#[derive(Clone)]
pub(crate) enum Effect {
    Fixed(Fixed),
    /// A lookup whose table follows from the image's histogram.
    Measured(Statistic),
}

impl Effect {
    /// Whether it is a warp, and not a change of colour or a filter.
    pub(crate) fn moves_pixels(&self) -> bool {
        matches!(self, Self::Fixed(Fixed { kind: NEAREST | BILINEAR | BICUBIC, .. }))
    }

    /// The effects that do this one on RGBA as Pillow does.
    pub(crate) fn on_rgba(self) -> Vec<Self> {
        let plain = |kind| Self::Fixed(Fixed { kind, ..Fixed::default() });
        match self {
            Self::Fixed(Fixed { kind: BILINEAR | BICUBIC, .. }) => {
                vec![plain(PREMULTIPLY), self, plain(UNPREMULTIPLY)]
            }
            _ => vec![self],
        }
    }
}

/// The shape that `effects` give an image of `shape`.
pub(crate) fn shape_after(effects: &[Effect], shape: [usize; 3]) -> [usize; 3] {
    effects.iter().fold(
        shape,
        |shape, effect| if let Effect::Fixed(fixed) = effect { fixed.shape(shape) } else { shape },
    )
}

/// An image, or one plane of a stack of masks, and what is done to it.
pub(crate) struct Work {
    /// The sample that it belongs to.
    pub(crate) row: usize,
    /// Its bytes within that sample.
    pub(crate) start: usize,
    pub(crate) shape: [usize; 3],
    pub(crate) effects: Arc<[Effect]>,
}

impl Work {
    fn place(&self, input: &TensorList) -> (usize, Range<usize>) {
        let (buffer, sample) = input.place(self.row);
        let start = sample.start + self.start;
        (buffer, start..start + volume(self.shape))
    }
}

fn volume(shape: [usize; 3]) -> usize {
    shape.iter().product()
}

/// Does all `work` on `input`. The results fill `output` one after the other.
pub(crate) fn run(
    on: &mut On<'_>,
    input: &TensorList,
    work: &[Work],
    mut output: TensorListMut,
) -> Result<TensorList> {
    if let Some(stream) = &mut on.stream {
        gpu::run(on.context, stream, input, work, output.buffer_mut())?;
        return Ok(output.finish());
    }
    let (images, mut rest) = (input.host()?, output.buffer_mut().bytes_mut()?);
    let results = work
        .iter()
        .map(|work| rest.split_off_mut(..volume(shape_after(&work.effects, work.shape))).unwrap_or_default());
    let results = Vec::from_iter(results);
    let run = |(work, result): (&Work, &mut [u8])| {
        let (mut image, mut shape) =
            (Cow::from(&images.get(work.row)[work.start..][..volume(work.shape)]), work.shape);
        for effect in &work.effects[..] {
            let fixed = match effect {
                Effect::Fixed(fixed) => fixed.clone(),
                Effect::Measured(statistic) => {
                    statistic.effect(&cpu::histogram(&image, shape[2], statistic.is_of_grey()), shape[2])
                }
            };
            let mut next = vec![0; volume(fixed.shape(shape))];
            cpu::run(&fixed.stroke(shape), fixed.words(), &image, &mut next);
            (image, shape) = (next.into(), fixed.shape(shape));
        }
        result.copy_from_slice(&image);
    };
    on.context.parallel(|| work.par_iter().zip(results).with_max_len(1).for_each(run));
    Ok(output.finish())
}
