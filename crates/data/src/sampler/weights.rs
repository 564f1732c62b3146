//! Drawing samples with replacement.

use forebay_core::{Error, Fingerprint, Result, Rng};

/// Consecutive samples that have the same weight.
struct Run {
    first: u64,
    len: u64,
    /// The total weight of this run and all earlier ones.
    cumulative: f64,
}

/// How likely each sample is to be drawn. A run of samples with equal weights is stored only once.
pub struct Weights(Vec<Run>);

/// Refuses a weight that is negative or not finite.
pub(crate) fn check_weight(at: u64, weight: f64) -> Result<f64> {
    if weight.is_finite() && weight >= 0.0 {
        return Ok(weight);
    }
    Err(Error::Argument(format!("weights must be finite and not negative, but weight {at} is {weight}")))
}

impl Weights {
    /// Takes one weight for each sample. Only their ratios matter.
    pub fn new(weights: impl IntoIterator<Item = f64>) -> Result<Self> {
        let (mut runs, mut before, mut previous) = (Vec::<Run>::new(), 0.0, 0.0);
        for (index, weight) in (0..).zip(weights) {
            if check_weight(index, weight)? > 0.0 {
                if weight != previous {
                    before = runs.last().map_or(0.0, |last| last.cumulative);
                    runs.push(Run { first: index, len: 0, cumulative: before });
                }
                if let Some(last) = runs.last_mut() {
                    last.len += 1;
                    last.cumulative = before + weight * last.len as f64;
                }
            }
            previous = weight;
        }
        match runs.last() {
            Some(last) if last.cumulative.is_finite() => Ok(Self(runs)),
            _ => Err(Error::Argument("the sum of the weights must be above 0, and finite".into())),
        }
    }

    /// A hash of the weights' ratios. They are rounded to `f32`, so that scaling all weights keeps the hash.
    pub fn fingerprint(&self) -> u64 {
        let (mut hash, total) = (Fingerprint::default(), self.0[self.0.len() - 1].cumulative);
        for Run { first, len, cumulative } in &self.0 {
            hash.number(*first).number(*len).number(((cumulative / total) as f32).to_bits().into());
        }
        hash.finish()
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> u64 {
        let last = self.0.len() - 1;
        let point = rng.unit() * self.0[last].cumulative;
        let run = &self.0[self.0.partition_point(|run| run.cumulative <= point).min(last)];
        run.first + rng.below(run.len)
    }
}
