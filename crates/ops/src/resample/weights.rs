//! Pillow's resampling weights, to the bit.

use std::collections::HashMap;
use std::f64::consts::PI;
use std::ops::Range;
use std::sync::{Arc, LazyLock, RwLock};

use serde::{Deserialize, Serialize};

/// Weights are fixed-point numbers with this many fractional bits.
pub(super) const PRECISION: u32 = 22;
/// The words of tables that are kept for reuse.
const CACHE_WORDS: usize = 8 << 20;

/// How a resized pixel is made from its neighbours. Shrinking always antialiases, as in Pillow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest pixel.
    Nearest,
    /// A triangle filter.
    #[default]
    Bilinear,
    /// Keys' cubic filter with a = -0.5.
    Bicubic,
    /// The mean of the pixels that the new one covers. Only for resizing.
    Box,
    /// A sinc with three lobes. Only for resizing.
    Lanczos,
}

fn triangle(x: f64) -> f64 {
    (1.0 - x.abs()).max(0.0)
}

fn cubic(x: f64) -> f64 {
    const A: f64 = -0.5;
    match x.abs() {
        x if x < 1.0 => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * A,
        _ => 0.0,
    }
}

fn square(x: f64) -> f64 {
    f64::from(x > -0.5 && x <= 0.5)
}

fn lanczos(x: f64) -> f64 {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { libm::sin(x * PI) / (x * PI) };
    if (-3.0..3.0).contains(&x) { sinc(x) * sinc(x / 3.0) } else { 0.0 }
}

/// For each output along one axis, an entry: its first input, its number of inputs, their weights.
#[derive(Debug)]
pub(crate) struct Weights {
    pub(super) words: Vec<i32>,
    /// The words from one entry to the next.
    pub(super) stride: usize,
}

type Key = (usize, usize, Interpolation);

#[derive(Default)]
struct Cache {
    tables: HashMap<Key, Arc<Weights>>,
    words: usize,
}

impl Weights {
    /// The weights from `inputs` pixels to `outputs`. Datasets have few distinct sizes, so tables
    /// are cached. The lock is only ever tried, as a fork may have left it locked.
    pub(super) fn cached(inputs: usize, outputs: usize, interpolation: Interpolation) -> Arc<Self> {
        static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);
        let key = (inputs, outputs, interpolation);
        if let Some(found) = CACHE.try_read().ok().and_then(|cache| cache.tables.get(&key).cloned()) {
            return found;
        }
        let weights = Arc::new(match interpolation {
            Interpolation::Nearest => Self::nearest(inputs, outputs),
            Interpolation::Bilinear => Self::filtered(inputs, outputs, 1.0, triangle),
            Interpolation::Bicubic => Self::filtered(inputs, outputs, 2.0, cubic),
            Interpolation::Box => Self::filtered(inputs, outputs, 0.5, square),
            Interpolation::Lanczos => Self::filtered(inputs, outputs, 3.0, lanczos),
        });
        if let Ok(mut cache) = CACHE.try_write() {
            if cache.words > CACHE_WORDS {
                *cache = Cache::default();
            }
            cache.words += weights.words.len();
            cache.tables.insert(key, weights.clone());
        }
        weights
    }

    fn nearest(inputs: usize, outputs: usize) -> Self {
        let scale = inputs as f64 / outputs as f64;
        // Summed, not multiplied, because the two round differently and Pillow sums.
        let centres = std::iter::successors(Some(scale * 0.5), |centre| Some(centre + scale));
        let entry = |centre: f64| [(centre as i32).min(inputs as i32 - 1), 1, 1 << PRECISION];
        Self { words: centres.take(outputs).flat_map(entry).collect(), stride: 3 }
    }

    fn filtered(inputs: usize, outputs: usize, radius: f64, filter: fn(f64) -> f64) -> Self {
        let scale = inputs as f64 / outputs as f64;
        let support = radius * scale.max(1.0);
        let shrink = 1.0 / scale.max(1.0);
        let stride = 2 + (2 * support.ceil() as usize + 1).min(inputs);
        let mut words = vec![0; outputs * stride];
        let mut real = Vec::new();
        for (output, entry) in words.chunks_exact_mut(stride).enumerate() {
            let centre = (output as f64 + 0.5) * scale;
            let taps = (centre - support + 0.5) as usize..((centre + support + 0.5) as usize).min(inputs);
            (entry[0], entry[1]) = (taps.start as i32, taps.len() as i32);
            real.clear();
            real.extend(taps.map(|tap| filter((tap as f64 - centre + 0.5) * shrink)));
            let sum: f64 = real.iter().sum();
            for (word, weight) in entry[2..].iter_mut().zip(&real) {
                let scaled = weight / sum * f64::from(1 << PRECISION);
                *word = (scaled + 0.5f64.copysign(scaled)) as i32;
            }
        }
        Self { words, stride }
    }

    /// The inputs that a non-empty range of outputs reads.
    pub(super) fn reach(&self, outputs: Range<i32>) -> Range<i32> {
        let entry = |output: i32| &self.words[output as usize * self.stride..];
        let last = entry(outputs.end - 1);
        entry(outputs.start)[0]..last[0] + last[1]
    }
}
