//! The prefetch depth: how many batches are made ahead.

/// After running out of memory, deliver this many batches before raising the depth by one.
const RECOVERY_BATCHES: u64 = 64;

/// A small batch takes a GPU nearly as long from end to end as a large one, so small batches need more
/// overlap. By default the depth grows up to this.
const MAX_DEPTH: usize = 16;
/// The depth grows beyond its initial value only while all batches together fit in this many bytes.
const DEEPENING_BUDGET: usize = 768 << 20;

pub(super) struct Depth {
    /// The current depth. It is below `max` after running out of memory.
    current: usize,
    /// The depth to return to after running out of memory.
    max: usize,
    /// The initial depth. `max` exceeds it only while batches are small.
    initial: usize,
    /// Whether `max` is still to be raised for small batches. That happens once, after the first few batches
    /// have shown their size.
    may_deepen: bool,
    /// Whether the initial depth may be exceeded: the user set no depth or limit, none of the user's code
    /// runs, and memory has never run out.
    is_adaptive: bool,
    /// The batches to deliver before the depth is next raised.
    countdown: u64,
    /// The value of `countdown` after the next shortage of memory. It doubles each time, so that a lasting
    /// shortage wastes less and less work.
    next_countdown: u64,
}

impl Depth {
    pub(super) fn new(max: usize, is_adaptive: bool) -> Self {
        Self {
            current: max,
            max,
            initial: max,
            may_deepen: is_adaptive,
            is_adaptive,
            countdown: 3 * max as u64,
            next_countdown: RECOVERY_BATCHES,
        }
    }

    pub(super) fn get(&self) -> usize {
        self.current
    }

    /// The depth while the consumer waits for a batch, which may be one more. Batches finish out of order,
    /// and the lane of a batch that finishes early would otherwise be idle until the next delivery.
    pub(super) fn while_waiting(&self) -> usize {
        self.current + usize::from(self.is_adaptive)
    }

    pub(super) fn ran_out_of_memory(&mut self) {
        (self.current, self.may_deepen, self.is_adaptive) = ((self.current - 1).max(1), false, false);
        (self.countdown, self.next_countdown) =
            (self.next_countdown, (2 * self.next_countdown).min(RECOVERY_BATCHES << 8));
    }

    /// Counts a delivered batch, and adjusts the depth. `in_use` is the bytes in use now, and `peak` is the
    /// most that have been in use.
    pub(super) fn delivered(&mut self, in_use: usize, peak: usize) {
        if in_use > DEEPENING_BUDGET {
            self.max = (self.max - 1).max(self.initial);
            self.current = self.current.min(self.max);
        }
        self.countdown = self.countdown.saturating_sub(1);
        if self.countdown > 0 {
            return;
        }
        if std::mem::take(&mut self.may_deepen) {
            self.max = (DEEPENING_BUDGET / (peak / self.current).max(1)).clamp(self.max, MAX_DEPTH);
            self.current = self.max;
        } else if self.current < self.max {
            (self.current, self.countdown) = (self.current + 1, RECOVERY_BATCHES);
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
