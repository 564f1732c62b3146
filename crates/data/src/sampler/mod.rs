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
    /// They are split evenly among the ranks, in smaller batches. A rank that gets none gets one invalid
    /// sample.
    #[default]
    Partial,
    /// They are left out.
    Drop,
    /// They are split evenly among the ranks, and each batch is filled up with invalid samples.
    Pad,
}

/// Which sample each position of an epoch holds.
pub enum Order {
    /// Position `i` holds sample `i`.
    Sequential,
    /// Each sample once, in a different order for each seed and epoch.
    Shuffled,
    /// Each position is an independent weighted draw.
    Weighted(Weights),
}

/// How an epoch's positions are split into batches and among ranks.
#[derive(Clone, Copy, Debug)]
pub struct Sharding {
    /// The number of samples that one rank gets in a step.
    pub batch_size: usize,
    /// The rank of this process.
    pub rank: usize,
    /// The number of ranks.
    pub world_size: usize,
    /// What becomes of the samples that do not fill the last step.
    pub last_batch: LastBatch,
}

/// The largest batch size that [`LastBatch::Pad`] accepts. Without padding, the dataset's size bounds a
/// batch.
const MAX_PADDED: usize = 1 << 22;

impl Sharding {
    /// Refuses settings that are invalid for every dataset.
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

/// A pure function from a seed, an epoch and the position that a step starts at, to this rank's samples. A
/// step may start at any position, so an epoch can be resumed with other ranks or another batch size.
pub struct Sampler {
    len: u64,
    order: Arc<Order>,
    sharding: Sharding,
    /// The number of positions that a whole step covers, over all ranks.
    stride: u64,
}

impl Sampler {
    /// A sampler for epochs of `len` positions.
    pub fn new(len: u64, order: impl Into<Arc<Order>>, sharding: Sharding) -> Result<Self> {
        sharding.check()?;
        let Sharding { batch_size, world_size, .. } = sharding;
        let stride = (batch_size as u64).saturating_mul(world_size as u64);
        let sampler = Self { len, order: order.into(), sharding, stride };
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

    /// A sampler of the same epochs for another rank or world size. `None` if both are unchanged.
    pub fn for_rank(&self, rank: usize, world_size: usize) -> Result<Option<Self>> {
        let is_other = (rank, world_size) != (self.sharding.rank, self.sharding.world_size);
        let sharding = Sharding { rank, world_size, ..self.sharding };
        is_other.then(|| Self::new(self.len, self.order.clone(), sharding)).transpose()
    }

    /// The order of the samples in each epoch.
    pub fn order(&self) -> &Order {
        &self.order
    }

    /// The number of steps in a whole epoch. It is the same on every rank, and at least 1.
    pub fn steps(&self) -> u64 {
        if self.sharding.last_batch == LastBatch::Drop {
            self.len / self.stride
        } else {
            self.len.div_ceil(self.stride)
        }
    }

    /// The number of valid samples that this rank gets in a whole epoch.
    pub fn samples(&self) -> u64 {
        let whole = self.len / self.stride;
        let rest = if self.steps() > whole { self.rank_share(whole * self.stride).1 } else { 0 };
        whole * self.sharding.batch_size as u64 + rest
    }

    /// Where the step that starts at `position` ends, if there is such a step.
    pub fn end_of(&self, position: u64) -> Option<u64> {
        let least = if self.sharding.last_batch == LastBatch::Drop { self.stride } else { 1 };
        (self.len.saturating_sub(position) >= least).then(|| self.len.min(position + self.stride))
    }

    /// This rank's first position in the step that starts at `position`, and how many positions it gets.
    fn rank_share(&self, position: u64) -> (u64, u64) {
        let (rank, ranks) = (self.sharding.rank as u64, self.sharding.world_size as u64);
        let in_step = self.stride.min(self.len - position);
        let (each, extra) = (in_step / ranks, in_step % ranks);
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
        let Sharding { batch_size, rank, last_batch, .. } = self.sharding;
        let (first, count) = self.rank_share(position);
        let least = if last_batch == LastBatch::Pad { batch_size as u64 } else { 1 };
        // Padding takes positions past the epoch's end, so no other sample of the step shares its random
        // values.
        let padding = (count..least).map(|at| sample(self.len + (rank * batch_size) as u64 + at).invalid());
        (first..first + count).map(sample).chain(padding).collect()
    }

    /// The index of a stand-in for the bad sample at `position`. `attempt` counts the stand-ins that failed
    /// too.
    pub fn stand_in(&self, seed: u64, epoch: u64, position: u64, attempt: u32) -> u64 {
        let mut rng = Rng::new(seed, epoch, position, key_of("stand-in").wrapping_add(attempt.into()));
        if let Order::Weighted(weights) = self.order() { weights.draw(&mut rng) } else { rng.below(self.len) }
    }
}
