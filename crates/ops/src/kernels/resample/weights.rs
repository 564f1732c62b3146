//! The weights with which Pillow and PyTorch resize, to the bit.

use std::collections::HashMap;
use std::f64::consts::PI;
use std::ops::Range;
use std::sync::{Arc, LazyLock, RwLock};

use crate::pixels::{Interpolation, Library};

/// Weights are fixed-point numbers with this many fractional bits.
pub(super) const PRECISION: u32 = 22;
/// The cache is emptied when its tables have more words than this.
const CACHE_WORDS: usize = 8 << 20;

/// The distance from its centre at which a filter becomes zero.
pub(crate) fn filter_radius(filter: Interpolation) -> f64 {
    match filter {
        Interpolation::Nearest | Interpolation::Box => 0.5,
        Interpolation::Bilinear | Interpolation::Hamming => 1.0,
        Interpolation::Bicubic => 2.0,
        Interpolation::Mks2013 => 2.5,
        Interpolation::Lanczos => 3.0,
        Interpolation::Mks2021 => 4.5,
    }
}

/// A filter's value at `offset` from its centre. Each formula rounds as Pillow's does.
fn filter_value(filter: Interpolation, offset: f64) -> f64 {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { libm::sin(x * PI) / (x * PI) };
    let (x, square) = (offset.abs(), |x: f64| x * x);
    match filter {
        Interpolation::Nearest | Interpolation::Box => f64::from(offset > -0.5 && offset <= 0.5),
        _ if x >= filter_radius(filter) => 0.0,
        Interpolation::Bilinear => 1.0 - x,
        Interpolation::Hamming if x == 0.0 => 1.0,
        Interpolation::Hamming => sinc(x) * (f64::from(0.54f32) + f64::from(0.46f32) * libm::cos(x * PI)),
        Interpolation::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Interpolation::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        Interpolation::Lanczos => sinc(x) * sinc(x / 3.0),
        Interpolation::Mks2013 => match x {
            ..0.5 => 17.0 / 16.0 - 7.0 / 4.0 * square(x),
            ..1.5 => (1.0 - x) * (7.0 / 4.0 - x),
            _ => -1.0 / 8.0 * square(x - 2.5),
        },
        Interpolation::Mks2021 => match x {
            ..0.5 => 577.0 / 576.0 - 239.0 / 144.0 * square(x),
            ..1.5 => 35.0 / 36.0 * (x - 1.0) * (x - 239.0 / 140.0),
            ..2.5 => 1.0 / 6.0 * (x - 2.0) * (65.0 / 24.0 - x),
            ..3.5 => 1.0 / 36.0 * (x - 3.0) * (x - 15.0 / 4.0),
            _ => -1.0 / 288.0 * square(x - 4.5),
        },
    }
}

/// A resize along one axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Scaling {
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) filter: Interpolation,
    pub(crate) library: Library,
}

/// An entry for each output along one axis: its first input, its number of inputs, and their weights.
#[derive(Debug)]
pub(crate) struct Weights {
    pub(super) words: Vec<i32>,
    /// The words from one entry to the next.
    pub(super) stride: usize,
}

#[derive(Default)]
struct Cache {
    tables: HashMap<Scaling, Arc<Weights>>,
    words: usize,
}

impl Weights {
    /// The weights that stretch the part `span` of the inputs over the outputs.
    pub(crate) fn new(scaling: Scaling, span: [f32; 2]) -> Arc<Self> {
        static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);
        let build = || match scaling.filter {
            Interpolation::Nearest => Arc::new(Self::nearest(scaling, span)),
            _ => Arc::new(Self::filtered(scaling, span)),
        };
        // Datasets have few distinct sizes, so tables are cached. A partial span hardly ever comes again.
        if span != [0.0, scaling.inputs as f32] {
            return build();
        }
        // The lock is only ever tried, as a fork may have left it locked.
        if let Some(found) = CACHE.try_read().ok().and_then(|cache| cache.tables.get(&scaling).cloned()) {
            return found;
        }
        let weights = build();
        if let Ok(mut cache) = CACHE.try_write() {
            if cache.words > CACHE_WORDS {
                *cache = Cache::default();
            }
            cache.words += weights.words.len();
            cache.tables.insert(scaling, weights.clone());
        }
        weights
    }

    fn nearest(Scaling { inputs, outputs, library, .. }: Scaling, [start, end]: [f32; 2]) -> Self {
        let (scale, torch_scale) = (f64::from(end - start) / outputs as f64, inputs as f32 / outputs as f32);
        // Summed, not multiplied, because the two round differently and Pillow sums.
        let centres = std::iter::successors(Some(f64::from(start) + scale * 0.5), |at| Some(at + scale));
        let entry = |(output, centre): (usize, f64)| {
            let input = match library {
                Library::Pillow => centre as i32,
                Library::Torch => (output as f32 * torch_scale) as i32,
                Library::TorchNearestExact => ((output as f32 + 0.5) * torch_scale) as i32,
            };
            // An output whose centre is on the far edge has no input, and so is black.
            if library == Library::Pillow && input >= inputs as i32 {
                return [inputs as i32, 0, 0];
            }
            [input.min(inputs as i32 - 1), 1, 1 << PRECISION]
        };
        Self { words: centres.take(outputs).enumerate().flat_map(entry).collect(), stride: 3 }
    }

    fn filtered(Scaling { inputs, outputs, filter, library }: Scaling, [start, end]: [f32; 2]) -> Self {
        let scale = f64::from(end - start) / outputs as f64;
        // When shrinking, the filter is widened to cover every input, which antialiases.
        let (support, narrowing) = (filter_radius(filter) * scale.max(1.0), 1.0 / scale.max(1.0));
        let most_taps = (2 * support.ceil() as usize + 1).min(inputs);
        let stride = 2 + most_taps;
        let (mut words, mut real) = (vec![0; outputs * stride], vec![0.0; outputs * most_taps]);
        let entries = words.chunks_exact_mut(stride).zip(real.chunks_exact_mut(most_taps));
        for (output, (entry, real)) in entries.enumerate() {
            let centre = f64::from(start) + (output as f64 + 0.5) * scale;
            let taps = (centre - support + 0.5) as usize..((centre + support + 0.5) as usize).min(inputs);
            (entry[0], entry[1]) = (taps.start as i32, taps.len() as i32);
            for (weight, tap) in real.iter_mut().zip(taps) {
                *weight = filter_value(filter, (tap as f64 - centre + 0.5) * narrowing);
            }
            let sum: f64 = real.iter().sum();
            if sum != 0.0 {
                real.iter_mut().for_each(|weight| *weight /= sum);
            }
        }

        let bits = match library {
            Library::Pillow => PRECISION,
            // PyTorch keeps weights in 16 bits, with as many fractional bits as the largest leaves room for.
            Library::Torch | Library::TorchNearestExact => {
                let largest = real.iter().copied().fold(0.0, f64::max);
                let overflows = |bits: u32| (0.5 + largest * f64::from(1 << bits)) as i32 >= 1 << 15;
                (0..PRECISION).find(|&bits| overflows(bits + 1)).unwrap_or(PRECISION)
            }
        };
        for (entry, real) in words.chunks_exact_mut(stride).zip(real.chunks_exact(most_taps)) {
            for (word, weight) in entry[2..].iter_mut().zip(real) {
                let scaled = weight * f64::from(1 << bits);
                *word = ((scaled + 0.5f64.copysign(scaled)) as i32) << (PRECISION - bits);
            }
        }
        Self { words, stride }
    }

    pub(super) fn outputs(&self) -> usize {
        self.words.len() / self.stride
    }

    /// The inputs that a non-empty range of outputs reads.
    pub(super) fn reach(&self, outputs: Range<i32>) -> Range<i32> {
        let entry = |output: i32| &self.words[output as usize * self.stride..];
        let last = entry(outputs.end - 1);
        entry(outputs.start)[0]..last[0] + last[1]
    }
}
