//! Which samples make up each step of each epoch.

use forebay_core::{Error, Result, SampleId};

use crate::permutation::Permutation;

/// What becomes of the samples that do not fill an epoch's last batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// They form a smaller batch.
    #[default]
    Partial,
    /// They are left out.
    Drop,
}

/// A pure function from an epoch and a step to samples, in constant memory.
#[derive(Clone, Debug)]
pub struct Sampler {
    len: u64,
    batch_size: u64,
    steps: u64,
    shuffle_seed: Option<u64>,
}

impl Sampler {
    /// Goes through `len` samples in order, or with a seed, in another order for each epoch.
    pub fn new(
        len: u64,
        batch_size: usize,
        last_batch: LastBatch,
        shuffle_seed: Option<u64>,
    ) -> Result<Self> {
        let batch_size = batch_size as u64;
        if batch_size == 0 {
            return Err(Error::Argument("batch_size must be at least 1".into()));
        }
        let steps = match last_batch {
            LastBatch::Partial => len.div_ceil(batch_size),
            LastBatch::Drop => len / batch_size,
        };
        match (len, steps) {
            (0, _) => Err(Error::Argument("the dataset has no samples".into())),
            (_, 0) => Err(Error::Argument(format!(
                "dropping the last batch leaves none: the dataset has {len} samples and batch_size is {batch_size}"
            ))),
            _ => Ok(Self { len, batch_size, steps, shuffle_seed }),
        }
    }

    /// The batches in an epoch; at least 1.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The samples of one batch.
    pub fn batch(&self, epoch: u64, step: u64) -> Vec<SampleId> {
        let permutation = self.shuffle_seed.map(|seed| Permutation::new(self.len, seed, epoch));
        let positions = step * self.batch_size..(step + 1).saturating_mul(self.batch_size).min(self.len);
        positions
            .map(|at| SampleId::new(permutation.as_ref().map_or(at, |order| order.get(at)), at))
            .collect()
    }
}
