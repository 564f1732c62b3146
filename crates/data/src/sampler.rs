//! Which samples make up each step of each epoch, on each rank.

use std::sync::Arc;

use forebay_core::random::key_of;
use forebay_core::{Error, Result, Rng, SampleId};

use crate::permutation::Permutation;
use crate::weights::Weights;

/// What becomes of the samples that do not fill an epoch's last step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// They are dealt evenly into smaller batches. A rank that gets none gets one invalid sample.
    #[default]
    Partial,
    /// They are left out.
    Drop,
    /// They are dealt evenly, and each batch is filled up with invalid samples.
    Pad,
}

/// Which sample each position of an epoch holds.
pub enum Order {
    /// The one with that index.
    Sequential,
    /// Each sample once, in another order for each seed and epoch.
    Shuffled,
    /// A draw with replacement.
    Weighted(Weights),
}

/// How an epoch's positions are dealt out.
#[derive(Clone, Copy, Debug)]
pub struct Dealing {
    /// The samples that one rank gets in a step.
    pub batch_size: usize,
    /// This rank.
    pub rank: usize,
    /// The number of ranks.
    pub world_size: usize,
    /// What becomes of the remainder.
    pub last_batch: LastBatch,
}

/// The largest batch that is filled up with padding. Any other batch is no larger than its dataset.
const MAX_PADDED: usize = 1 << 22;

impl Dealing {
    /// Refuses what no dataset could be dealt by.
    pub fn check(&self) -> Result<()> {
        let Self { batch_size, rank, world_size, last_batch } = *self;
        Err(Error::Argument(if batch_size == 0 {
            "batch_size must be at least 1".into()
        } else if last_batch == LastBatch::Pad && batch_size > MAX_PADDED {
            format!("padding fills batches of at most {MAX_PADDED} samples, and batch_size is {batch_size}")
        } else if rank >= world_size {
            format!("rank must be below world_size, but they are {rank} and {world_size}")
        } else {
            return Ok(());
        }))
    }
}

/// A pure function from a seed, an epoch and the position that a step starts at, to this rank's
/// samples. A step may start anywhere, so an epoch can go on with other ranks or another batch size.
pub struct Sampler {
    len: u64,
    order: Arc<Order>,
    dealing: Dealing,
    /// The positions that a whole step covers.
    stride: u64,
}

impl Sampler {
    /// For epochs of `len` positions.
    pub fn new(len: u64, order: impl Into<Arc<Order>>, dealing: Dealing) -> Result<Self> {
        dealing.check()?;
        let Dealing { batch_size, world_size, .. } = dealing;
        let stride = (batch_size as u64).saturating_mul(world_size as u64);
        let sampler = Self { len, order: order.into(), dealing, stride };
        Err(Error::Argument(if len == 0 {
            "the dataset has no samples".into()
        } else if len.checked_add(stride).is_none() {
            "batch_size times world_size is too large".into()
        } else if sampler.steps() == 0 {
            format!(
                "dropping the last batch leaves none: the dataset has {len} samples, and batch_size is {batch_size} on {world_size} rank(s)"
            )
        } else {
            return Ok(sampler);
        }))
    }

    /// The same epochs, dealt to other ranks; `None` if those are its own.
    pub fn for_rank(&self, rank: usize, world_size: usize) -> Result<Option<Self>> {
        let is_other = (rank, world_size) != (self.dealing.rank, self.dealing.world_size);
        let dealing = Dealing { rank, world_size, ..self.dealing };
        is_other.then(|| Self::new(self.len, self.order.clone(), dealing)).transpose()
    }

    /// The order of its epochs.
    pub fn order(&self) -> &Order {
        &self.order
    }

    /// The steps in a whole epoch, which are the same on every rank; at least 1.
    pub fn steps(&self) -> u64 {
        if self.dealing.last_batch == LastBatch::Drop {
            self.len / self.stride
        } else {
            self.len.div_ceil(self.stride)
        }
    }

    /// This rank's valid samples in a whole epoch.
    pub fn samples(&self) -> u64 {
        let whole = self.len / self.stride;
        let rest = if self.steps() > whole { self.slice(whole * self.stride).1 } else { 0 };
        whole * self.dealing.batch_size as u64 + rest
    }

    /// Where the step that starts at `position` ends, if there is such a step.
    pub fn end_of(&self, position: u64) -> Option<u64> {
        let least = if self.dealing.last_batch == LastBatch::Drop { self.stride } else { 1 };
        (self.len.saturating_sub(position) >= least).then(|| self.len.min(position + self.stride))
    }

    /// The first of this rank's positions in a step, and their number.
    fn slice(&self, position: u64) -> (u64, u64) {
        let (rank, ranks) = (self.dealing.rank as u64, self.dealing.world_size as u64);
        let dealt = self.stride.min(self.len - position);
        let (each, extra) = (dealt / ranks, dealt % ranks);
        (position + rank * each + rank.min(extra), each + u64::from(rank < extra))
    }

    /// This rank's samples in the step that starts at `position`.
    pub fn batch(&self, seed: u64, epoch: u64, position: u64) -> Vec<SampleId> {
        let permutation = Permutation::new(self.len, seed, epoch);
        let sample = |position: u64| {
            let index = match self.order() {
                Order::Sequential => position % self.len,
                Order::Shuffled => permutation.get(position % self.len),
                Order::Weighted(weights) => {
                    weights.draw(&mut Rng::new(seed, epoch, position, key_of("weights")))
                }
            };
            SampleId::new(index, position)
        };
        let Dealing { batch_size, rank, last_batch, .. } = self.dealing;
        let (first, count) = self.slice(position);
        let least = if last_batch == LastBatch::Pad { batch_size as u64 } else { 1 };
        // Padding has positions past the end, which no other sample of the step has.
        let padding = (count..least).map(|at| sample(self.len + (rank * batch_size) as u64 + at).invalid());
        (first..first + count).map(sample).chain(padding).collect()
    }

    /// The index to try for a position whose sample, and `attempt` stand-ins, have failed.
    pub fn stand_in(&self, seed: u64, epoch: u64, position: u64, attempt: u32) -> u64 {
        let mut rng = Rng::new(seed, epoch, position, key_of("stand-in").wrapping_add(attempt.into()));
        if let Order::Weighted(weights) = self.order() { weights.draw(&mut rng) } else { rng.below(self.len) }
    }
}
