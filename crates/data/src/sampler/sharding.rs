//! How an epoch is split into batches and among ranks.

use forebay_core::{Error, Result};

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
    /// The number of positions that a whole step covers, over all ranks.
    pub(super) fn stride(&self) -> u64 {
        (self.batch_size as u64).saturating_mul(self.world_size as u64)
    }

    /// Of a step with `samples` positions: how many the ranks before this one get, and how many this one gets.
    pub(super) fn share(&self, samples: u64) -> (u64, u64) {
        let (rank, ranks) = (self.rank as u64, self.world_size as u64);
        let (each, extra) = (samples / ranks, samples % ranks);
        (rank * each + rank.min(extra), each + u64::from(rank < extra))
    }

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
