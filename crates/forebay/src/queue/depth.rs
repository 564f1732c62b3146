//! The prefetch depth: how many batches are made ahead.
//!
//! The rate is the depth over the time that one batch takes from end to end. That time depends on the files, so by
//! default the depth follows the consumer: it grows while the consumer has to wait, and falls back when it does not.

/// After running out of memory, deliver this many batches before raising the depth by one.
const RECOVERY_BATCHES: u64 = 64;

const MAX_DEPTH: usize = 16;
/// The depth exceeds its initial value only while the bytes in use of each kind of memory stay below this.
const MAX_IN_USE: usize = 1344 << 20;
/// The soft limit of the device's pool meanwhile. The pool also holds blocks that the GPU is still finishing with.
const MAX_RESERVED: usize = 1856 << 20;

/// What the deliveries of some batches showed.
#[derive(Clone, Copy)]
pub(super) struct Observed {
    /// Whether the consumer had to wait for any of them.
    pub(super) consumer_waited: bool,
    /// Whether all had to wait for their turn to be [finished](Depth::finishing), so that starting them sooner is useless.
    pub(super) always_early: bool,
    /// The most bytes in use of any kind of memory.
    pub(super) in_use: usize,
}

impl Observed {
    const NOTHING: Self = Self { consumer_waited: false, always_early: true, in_use: 0 };

    fn and(self, other: Self) -> Self {
        Self {
            consumer_waited: self.consumer_waited || other.consumer_waited,
            always_early: self.always_early && other.always_early,
            in_use: self.in_use.max(other.in_use),
        }
    }
}

pub(super) struct Depth {
    /// It is below `initial` only after running out of memory.
    current: usize,
    initial: usize,
    /// Whether the initial depth may be exceeded: the user set no depth or limit, none of the user's code
    /// runs, and memory has never run out.
    is_adaptive: bool,
    has_delivered: bool,
    /// The batches to deliver before the depth next changes.
    countdown: u64,
    /// Of the batches since the countdown began.
    observed: Observed,
    /// The value of `countdown` after the next shortage of memory. It doubles each time, so that a lasting
    /// shortage wastes less and less work.
    next_countdown: u64,
}

impl Depth {
    pub(super) fn new(initial: usize, is_adaptive: bool) -> Self {
        Self {
            current: initial,
            initial,
            is_adaptive,
            has_delivered: false,
            countdown: initial as u64,
            observed: Observed::NOTHING,
            next_countdown: RECOVERY_BATCHES,
        }
    }

    pub(super) fn get(&self) -> usize {
        self.current
    }

    /// How many batches may be under way.
    pub(super) fn running(&self, consumer_waits: bool) -> usize {
        match self.is_adaptive {
            // The pools are empty and slow to grow, so the first batch comes sooner if it has them to itself.
            true if !self.has_delivered => 1,
            // Batches finish out of order, and the lane of one that finishes early would otherwise be idle until the
            // next delivery.
            true => self.current + usize::from(consumer_waits),
            false => self.current,
        }
    }

    /// How many of those may take the memory for their pixels. The others stop short of that.
    pub(super) fn finishing(&self) -> usize {
        self.initial + 1
    }

    /// Whether a job that nobody is waiting for may be put off until the next one starts. Some kernels take long but
    /// leave most of the GPU idle, and those of two batches disturb the consumer's work less if they run together.
    pub(super) fn may_start_in_pairs(&self) -> bool {
        self.is_adaptive
    }

    /// What the device's pool should try to stay below.
    pub(super) fn soft_limit(&self) -> Option<usize> {
        (self.current > self.initial).then_some(MAX_RESERVED)
    }

    pub(super) fn ran_out_of_memory(&mut self) {
        (self.current, self.is_adaptive) = ((self.current - 1).clamp(1, self.initial), false);
        (self.countdown, self.next_countdown) =
            (self.next_countdown, (2 * self.next_countdown).min(RECOVERY_BATCHES << 8));
    }

    /// Counts a delivered batch, and adjusts the depth.
    pub(super) fn delivered(&mut self, batch: Observed) {
        let Observed { consumer_waited, always_early, in_use } = self.observed.and(batch);
        (self.has_delivered, self.countdown) = (true, self.countdown.saturating_sub(1));
        if self.countdown > 0 {
            self.observed = Observed { consumer_waited, always_early, in_use };
            return;
        }
        self.observed = Observed::NOTHING;
        if !self.is_adaptive {
            (self.current, self.countdown) = ((self.current + 1).min(self.initial), RECOVERY_BATCHES);
            return;
        }
        if !consumer_waited || always_early || in_use > MAX_IN_USE {
            self.current = (self.current - 1).max(self.initial);
        } else if in_use + in_use / self.current <= MAX_IN_USE {
            self.current = (self.current + 1).min(MAX_DEPTH);
        }
        // A change shows once the batches in flight have been delivered.
        self.countdown = self.current as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(depth: &mut Depth, waits: bool, batch_bytes: usize) -> usize {
        for _ in 0..400 {
            // From a depth of 12 on, the batches wait for their turn.
            let (always_early, in_use) = (depth.get() >= 12, depth.get() * batch_bytes);
            depth.delivered(Observed { consumer_waited: waits, always_early, in_use });
        }
        // It then alternates between 11 and 12.
        if depth.get() == 12 { 11 } else { depth.get() }
    }

    #[test]
    fn a_waiting_consumer_deepens_as_far_as_it_helps_and_memory_allows() {
        let sizes = [1, 180 << 20, 400 << 20];
        assert_eq!(sizes.map(|bytes| settled(&mut Depth::new(4, true), true, bytes)), [11, 7, 4]);
        assert_eq!(settled(&mut Depth::new(4, false), true, 1), 4);
    }

    #[test]
    fn batches_that_grow_or_are_ready_take_the_depth_back() {
        let depth = &mut Depth::new(4, true);
        assert_eq!([1, 180 << 20, 400 << 20].map(|bytes| settled(depth, true, bytes)), [11, 7, 4]);
        assert_eq!([true, false].map(|waits| settled(depth, waits, 1)), [11, 4]);
        assert_eq!(depth.soft_limit(), None);
    }

    #[test]
    fn a_shortage_of_memory_ends_the_deepening() {
        let depth = &mut Depth::new(4, true);
        settled(depth, true, 1);
        assert_eq!([(); 2].map(|()| (depth.ran_out_of_memory(), depth.get()).1), [4, 3]);
        assert_eq!(settled(depth, true, 1), 4);
    }
}
