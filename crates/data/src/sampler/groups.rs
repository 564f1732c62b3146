//! Batches that each hold samples of one group.
//!
//! The samples come in the epoch's order, and each joins its group's batch. A batch takes its place in the epoch when
//! it is full. The batches that never fill come last.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::{Fingerprint, Rng};

/// The group of each sample.
pub struct Groups {
    /// For each sample, its group's place among the sorted groups.
    numbers: Vec<usize>,
    /// The samples of each group.
    members: Vec<Vec<u64>>,
}

/// A part of a grouped epoch that has been delivered. What is left depends on the batch sizes so far.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stretch {
    /// The batch size in this part.
    pub batch_size: u64,
    /// The position after its last batch.
    pub until: u64,
}

/// The batches of an epoch, or of what is left of it.
pub(super) struct GroupedEpoch {
    groups: Arc<Groups>,
    /// The position of the first of `indices`.
    start: u64,
    /// The samples, batch after batch.
    indices: Vec<u64>,
    batch_size: u64,
    /// The position after the last full batch, and then that after each smaller batch.
    last_ends: Vec<u64>,
}

impl Groups {
    /// Takes any integer for each sample.
    pub fn new(groups: &[i64]) -> Self {
        let mut members = BTreeMap::<i64, Vec<u64>>::new();
        (0..).zip(groups).for_each(|(index, &group)| members.entry(group).or_default().push(index));
        let known = Vec::from_iter(members.keys().copied());
        let numbers = groups.iter().map(|group| known.partition_point(|other| other < group)).collect();
        Self { numbers, members: members.into_values().collect() }
    }

    /// A hash of which samples share a group.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprint::default();
        for &number in &self.numbers {
            hash.number(number as u64);
        }
        hash.finish()
    }

    /// The number of batches in a whole epoch, with or without the smaller ones.
    pub(super) fn batches(&self, batch_size: u64, only_full: bool) -> u64 {
        let sizes = self.members.iter().map(|members| members.len() as u64);
        sizes.map(|size| if only_full { size / batch_size } else { size.div_ceil(batch_size) }).sum()
    }

    /// Puts `samples` into batches. Gives their places in `samples` batch after batch, and the sizes of the smaller
    /// batches at the end.
    fn deal(&self, samples: &[u64], batch_size: u64) -> (Vec<usize>, Vec<u64>) {
        let (mut places, mut waiting) =
            (Vec::with_capacity(samples.len()), vec![Vec::new(); self.members.len()]);
        for (place, &index) in samples.iter().enumerate() {
            let batch = &mut waiting[self.numbers[index as usize]];
            batch.push(place);
            if batch.len() as u64 == batch_size {
                places.append(batch);
            }
        }
        places.extend(waiting.iter().flatten());
        (places, waiting.iter().map(|batch| batch.len() as u64).filter(|&len| len > 0).collect())
    }

    /// The batches that follow the `delivered` parts of an epoch whose order is `samples`.
    pub(super) fn arrange(
        self: &Arc<Self>,
        mut samples: Vec<u64>,
        delivered: &[Stretch],
        batch_size: u64,
    ) -> GroupedEpoch {
        let mut start = 0;
        for stretch in delivered {
            let mut left =
                self.deal(&samples, stretch.batch_size).0.split_off((stretch.until - start) as usize);
            left.sort_unstable();
            (samples, start) = (left.into_iter().map(|place| samples[place]).collect(), stretch.until);
        }
        let (places, smaller) = self.deal(&samples, batch_size);
        let mut last_ends = vec![start + samples.len() as u64 - smaller.iter().sum::<u64>()];
        smaller.iter().for_each(|len| last_ends.push(last_ends[last_ends.len() - 1] + len));
        let indices = places.into_iter().map(|place| samples[place]).collect();
        GroupedEpoch { groups: self.clone(), start, indices, batch_size, last_ends }
    }
}

impl GroupedEpoch {
    /// The positions of the batch that comes `skipped` batches after the one that starts at `position`.
    pub(super) fn batch(&self, position: u64, skipped: u64, only_full: bool) -> Option<Range<u64>> {
        let full_left = self.last_ends[0].saturating_sub(position) / self.batch_size;
        if skipped < full_left {
            let first = position + skipped * self.batch_size;
            return Some(first..first + self.batch_size);
        }
        let at = self
            .last_ends
            .partition_point(|&end| end < position)
            .saturating_add((skipped - full_left) as usize);
        Some(*self.last_ends.get(at)?..*self.last_ends.get(at + 1)?).filter(|_| !only_full)
    }

    /// The index of the sample at `position`.
    pub(super) fn get(&self, position: u64) -> u64 {
        self.indices[(position - self.start) as usize]
    }

    /// A random sample of the group of the sample at `position`.
    pub(super) fn draw_beside(&self, position: u64, rng: &mut Rng) -> u64 {
        let members = &self.groups.members[self.groups.numbers[self.get(position) as usize]];
        members[rng.below(members.len() as u64) as usize]
    }
}
