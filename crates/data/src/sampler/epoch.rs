//! The steps of one epoch, on one rank.

use std::sync::Arc;

use forebay_core::random::key_of;
use forebay_core::{Rng, SampleId};

use super::groups::{GroupedEpoch, Groups, Stretch};
use super::permutation::Permutation;
use super::streams::Streams;
use super::{LastBatch, Order, Sharding};

/// How many stand-ins are sought near a bad sample, before its whole block is taken to be bad.
const NEARBY_ATTEMPTS: u32 = 4;
/// How many steps further on samples are read ahead, in an order that has no streams.
const STEPS_AHEAD: u64 = 16;

/// Which samples this rank gets in each step of one epoch. A step is named by its first position.
pub struct EpochOrder {
    len: u64,
    order: Arc<Order>,
    sharding: Sharding,
    seed: u64,
    epoch: u64,
    permutation: Permutation,
    /// Present exactly if the order is by blocks.
    streams: Option<Streams>,
    grouped: Option<GroupedEpoch>,
}

impl EpochOrder {
    pub(super) fn new(len: u64, order: Arc<Order>, sharding: Sharding, seed: u64, epoch: u64) -> Self {
        let streams = if let Order::ByBlocks(blocks) = &*order {
            Some(Streams::new(blocks, seed, epoch))
        } else {
            None
        };
        let permutation = Permutation::new(len, seed, epoch);
        Self { len, order, sharding, seed, epoch, permutation, streams, grouped: None }
    }

    /// Rearranges what follows the `delivered` parts into batches of one group each.
    pub(super) fn group(&mut self, groups: &Arc<Groups>, delivered: &[Stretch]) {
        let samples = (0..self.len).map(|position| self.index_at(position)).collect();
        self.grouped = Some(groups.arrange(samples, delivered, self.sharding.batch_size as u64));
    }

    pub(super) fn is_of(&self, seed: u64, epoch: u64) -> bool {
        (self.seed, self.epoch) == (seed, epoch)
    }

    fn drops(&self) -> bool {
        self.sharding.last_batch == LastBatch::Drop
    }

    /// The sample at `position`. Only the orders without streams or groups take a position past the end.
    fn index_at(&self, position: u64) -> u64 {
        match (&self.grouped, &*self.order, &self.streams) {
            (Some(grouped), ..) => grouped.get(position),
            (_, Order::ByBlocks(blocks), Some(streams)) => streams.get(blocks, position),
            (_, Order::Sequential, _) => position % self.len,
            (_, Order::Weighted(weights), _) => {
                weights.draw(&mut Rng::new(self.seed, self.epoch, position, key_of("weights")))
            }
            _ => self.permutation.get(position % self.len),
        }
    }

    /// Where the step that starts at `position` ends, if there is such a step.
    pub fn end_of(&self, position: u64) -> Option<u64> {
        if let Some(grouped) = &self.grouped {
            let last = grouped.batch(position, self.sharding.world_size as u64 - 1, self.drops());
            let partial_step = (!self.drops() && position < self.len).then_some(self.len);
            return last.map(|batch| batch.end).or(partial_step);
        }
        let stride = self.sharding.stride();
        let least = if self.drops() { stride } else { 1 };
        (self.len.saturating_sub(position) >= least).then(|| self.len.min(position + stride))
    }

    /// This rank's positions in the step that starts at `position`.
    fn positions(&self, position: u64) -> Vec<u64> {
        let Sharding { rank, world_size, .. } = self.sharding;
        if let Some(grouped) = &self.grouped {
            return grouped.batch(position, rank as u64, self.drops()).unwrap_or_default().collect();
        }
        let end = self.len.min(position + self.sharding.stride());
        if self.streams.is_some() {
            return (position + rank as u64..end).step_by(world_size).collect();
        }
        let (before, count) = self.sharding.share(end - position);
        (position + before..position + before + count).collect()
    }

    /// This rank's samples in the step that starts at `position`.
    pub fn batch(&self, position: u64) -> Vec<SampleId> {
        let own = self.positions(position);
        let Sharding { batch_size, rank, last_batch, .. } = self.sharding;
        let least = if last_batch == LastBatch::Pad { batch_size } else { 1 };
        let padding = (own.len()..least).map(|row| {
            // Padding takes positions past the epoch's end, so no other sample of the step shares its random values.
            let past_end = self.len + (rank * batch_size + row) as u64;
            // It repeats the batch's own samples where any others would be of another group or block.
            let repeated = match self.grouped.is_some() || self.streams.is_some() {
                true => own.get(row % own.len().max(1)).copied().unwrap_or(position),
                false => past_end,
            };
            SampleId::new(self.index_at(repeated), past_end).invalid()
        });
        own.iter().map(|&position| SampleId::new(self.index_at(position), position)).chain(padding).collect()
    }

    /// The samples whose blocks should be fetched during the step that starts at `position`.
    pub fn upcoming(&self, position: u64) -> Vec<u64> {
        if let (None, Order::ByBlocks(blocks), Some(streams)) = (&self.grouped, &*self.order, &self.streams) {
            return self
                .positions(position)
                .into_iter()
                .filter_map(|at| streams.upcoming(blocks, at))
                .collect();
        }
        let later = (0..STEPS_AHEAD).try_fold(position, |position, _| self.end_of(position));
        later.iter().flat_map(|&later| self.positions(later)).map(|at| self.index_at(at)).collect()
    }

    /// The index of a stand-in for the bad sample at `position`, in the step that starts at `step`. `attempt` counts
    /// the stand-ins that failed too.
    pub fn stand_in(&self, step: u64, position: u64, attempt: u32) -> u64 {
        let mut rng =
            Rng::new(self.seed, self.epoch, position, key_of("stand-in").wrapping_add(attempt.into()));
        // Padding lies past the epoch's end, and goes by a sample of its step.
        let position = if position < self.len {
            position
        } else {
            self.positions(step).first().copied().unwrap_or(step)
        };
        match (&self.grouped, &*self.order, &self.streams) {
            (Some(grouped), ..) => grouped.draw_beside(position, &mut rng),
            (_, Order::ByBlocks(blocks), Some(streams)) if attempt < NEARBY_ATTEMPTS => {
                streams.nearby(blocks, position, &mut rng)
            }
            (_, Order::Weighted(weights), _) => weights.draw(&mut rng),
            _ => rng.below(self.len),
        }
    }
}
