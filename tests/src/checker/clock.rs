//! Vector clocks.

/// One piece of queued work: its stream, and its number there, from 1.
pub(super) type Stamp = (usize, u64);

/// For each stream, how much of its work is known to come before.
#[derive(Clone, Default)]
pub(super) struct Clock(Vec<u64>);

impl Clock {
    pub(super) fn covers(&self, (stream, number): Stamp) -> bool {
        self.0.get(stream).copied().unwrap_or(0) >= number
    }

    pub(super) fn covers_all(&self, other: &Self) -> bool {
        other.0.iter().copied().enumerate().all(|stamp| self.covers(stamp))
    }

    pub(super) fn add(&mut self, (stream, number): Stamp) {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] = self.0[stream].max(number);
    }

    pub(super) fn join(&mut self, other: &Self) {
        other.0.iter().copied().enumerate().for_each(|stamp| self.add(stamp));
    }
}
