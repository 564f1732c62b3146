//! Vector clocks.

/// Identifies a queued command: its stream, and its number in that stream, counted from 1.
pub(super) type CommandId = (usize, u64);

/// A vector clock: for each stream, how many of its commands are known to have happened before.
#[derive(Clone, Default)]
pub(super) struct Clock(Vec<u64>);

impl Clock {
    pub(super) fn covers(&self, (stream, number): CommandId) -> bool {
        self.0.get(stream).copied().unwrap_or(0) >= number
    }

    pub(super) fn covers_all(&self, other: &Self) -> bool {
        other.0.iter().copied().enumerate().all(|command_id| self.covers(command_id))
    }

    pub(super) fn add(&mut self, (stream, number): CommandId) {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] = self.0[stream].max(number);
    }

    pub(super) fn join(&mut self, other: &Self) {
        other.0.iter().copied().enumerate().for_each(|command_id| self.add(command_id));
    }
}
