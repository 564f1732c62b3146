//! How many batches are made ahead.

/// After running out of memory, deliver this many batches before raising the depth by one.
const PATIENCE: u64 = 64;

/// A batch takes a GPU long from end to end however small it is, so small ones need more overlap. By
/// default there are up to this many, while they fit in these bytes.
const MOST_SMALL: usize = 16;
const SMALL_BYTES: usize = 768 << 20;

pub(super) struct Depth {
    now: usize,
    most: usize,
    /// What `most` is unless batches are small, and whether it is still to be raised for those.
    usual: usize,
    may_deepen: bool,
    /// Whether nothing binds it to the stated depth: no option, no code of the user's, no shortage so far.
    is_free: bool,
    /// The batches that remain until one more is tried, and how many that will be next time. It
    /// doubles, so that a lasting shortage wastes ever less work.
    countdown: u64,
    patience: u64,
}

impl Depth {
    pub(super) fn new(most: usize, is_free: bool) -> Self {
        Self {
            now: most,
            most,
            usual: most,
            may_deepen: is_free,
            is_free,
            countdown: 3 * most as u64,
            patience: PATIENCE,
        }
    }

    pub(super) fn get(&self) -> usize {
        self.now
    }

    /// The depth while the consumer waits for a batch. Batches end out of order, and the lane of one that
    /// ends early would be idle until then.
    pub(super) fn while_waiting(&self) -> usize {
        self.now + usize::from(self.is_free)
    }

    pub(super) fn ran_out(&mut self) {
        (self.now, self.may_deepen, self.is_free) = ((self.now - 1).max(1), false, false);
        (self.countdown, self.patience) = (self.patience, (2 * self.patience).min(PATIENCE << 8));
    }

    /// Counts a batch, at a time when `in_use` bytes are, and at most `peak` have been.
    pub(super) fn delivered(&mut self, in_use: usize, peak: usize) {
        if in_use > SMALL_BYTES {
            self.most = (self.most - 1).max(self.usual);
            self.now = self.now.min(self.most);
        }
        self.countdown = self.countdown.saturating_sub(1);
        if self.countdown > 0 {
            return;
        }
        if std::mem::take(&mut self.may_deepen) {
            self.most = (SMALL_BYTES / (peak / self.now).max(1)).clamp(self.most, MOST_SMALL);
            self.now = self.most;
        } else if self.now < self.most {
            (self.now, self.countdown) = (self.now + 1, PATIENCE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(depth: &mut Depth, batch_bytes: usize) -> usize {
        for _ in 0..200 {
            depth.delivered(depth.get() * batch_bytes, depth.get() * batch_bytes);
        }
        depth.get()
    }

    #[test]
    fn only_small_batches_go_deeper() {
        assert_eq!(
            [1, 96 << 20, 400 << 20].map(|bytes| settled(&mut Depth::new(4, true), bytes)),
            [16, 8, 4]
        );
        assert_eq!(settled(&mut Depth::new(4, false), 1), 4);
    }

    #[test]
    fn batches_that_grow_take_the_depth_back() {
        let depth = &mut Depth::new(4, true);
        assert_eq!([1, 96 << 20, 400 << 20].map(|bytes| settled(depth, bytes)), [16, 8, 4]);
    }
}
