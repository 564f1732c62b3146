//! Drawing samples with replacement.

use forebay_core::{Error, Fingerprint, Result, Rng};

/// Consecutive samples of one weight.
struct Stretch {
    first: u64,
    len: u64,
    /// The weight of all samples up to its end.
    reach: f64,
}

/// How likely each sample is. Neighbours with equal weights take no further memory.
pub struct Weights(Vec<Stretch>);

/// Refuses a weight that is negative or not finite.
pub(crate) fn checked(at: u64, weight: f64) -> Result<f64> {
    if weight.is_finite() && weight >= 0.0 {
        return Ok(weight);
    }
    Err(Error::Argument(format!("weights must be finite and not negative, but weight {at} is {weight}")))
}

impl Weights {
    /// Takes one weight for each sample. Only their ratios matter.
    pub fn new(weights: impl IntoIterator<Item = f64>) -> Result<Self> {
        let (mut stretches, mut before, mut previous) = (Vec::<Stretch>::new(), 0.0, 0.0);
        for (index, weight) in (0..).zip(weights) {
            if checked(index, weight)? > 0.0 {
                if weight != previous {
                    before = stretches.last().map_or(0.0, |last| last.reach);
                    stretches.push(Stretch { first: index, len: 0, reach: before });
                }
                if let Some(last) = stretches.last_mut() {
                    last.len += 1;
                    last.reach = before + weight * last.len as f64;
                }
            }
            previous = weight;
        }
        match stretches.last() {
            Some(last) if last.reach.is_finite() => Ok(Self(stretches)),
            _ => Err(Error::Argument("the sum of the weights must be above 0, and finite".into())),
        }
    }

    /// A hash of the weights' ratios, in single precision so that scaling them all changes nothing.
    pub fn fingerprint(&self) -> u64 {
        let (mut hash, total) = (Fingerprint::default(), self.0[self.0.len() - 1].reach);
        for Stretch { first, len, reach } in &self.0 {
            hash.number(*first).number(*len).number(((reach / total) as f32).to_bits().into());
        }
        hash.finish()
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> u64 {
        let last = self.0.len() - 1;
        let point = rng.unit() * self.0[last].reach;
        let stretch = &self.0[self.0.partition_point(|stretch| stretch.reach <= point).min(last)];
        stretch.first + rng.below(stretch.len)
    }
}
