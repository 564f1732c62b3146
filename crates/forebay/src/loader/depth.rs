//! How many batches are made ahead, when memory is short.

/// The batches after which one more is first tried again.
const PATIENCE: u64 = 64;

pub(super) struct Depth {
    now: usize,
    most: usize,
    /// The batches that remain until one more is tried, and how many that will be next time. It
    /// doubles, so that a lasting shortage wastes ever less work.
    countdown: u64,
    patience: u64,
}

impl Depth {
    pub(super) fn new(most: usize) -> Self {
        Self { now: most, most, countdown: 0, patience: PATIENCE }
    }

    pub(super) fn get(&self) -> usize {
        self.now
    }

    pub(super) fn ran_out(&mut self) {
        self.now = (self.now - 1).max(1);
        (self.countdown, self.patience) = (self.patience, (2 * self.patience).min(PATIENCE << 8));
    }

    pub(super) fn delivered(&mut self) {
        self.countdown = self.countdown.saturating_sub(1);
        if self.countdown == 0 && self.now < self.most {
            (self.now, self.countdown) = (self.now + 1, PATIENCE);
        }
    }
}
