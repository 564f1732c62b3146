//! Epochs of batches from a dataset.

mod builder;
mod source;

use std::collections::VecDeque;
use std::sync::{Arc, MutexGuard};
use std::task::Poll;
use std::time::{Duration, Instant};

use forebay_core::sync::Mutex;
use forebay_core::{Dataset, DeviceInfo, Error, Result};
use forebay_data::Sampler;
use forebay_exec::{Batch, Job, Pending, Plan};

pub use self::builder::LoaderBuilder;
use self::source::WithIndex;
use crate::Stats;
use crate::engine::Engine;

/// Reads a dataset through a transform, one epoch at a time.
///
/// A batch is a pure function of the dataset, the transform, the seed, the epoch and its samples'
/// positions. Threads, prefetching and the device never change it.
pub struct Loader {
    // Before the engine, so that prefetched batches are gone when its memory is freed.
    state: Mutex<State>,
    engine: Engine,
    plan: Arc<Plan>,
    dataset: Arc<WithIndex>,
    sampler: Sampler,
    seed: u64,
}

/// An epoch, and a step in it.
type Cursor = (u64, u64);

#[derive(Default)]
struct State {
    /// The epoch that the next pass runs. A pass takes it at its first batch.
    next_epoch: u64,
    /// Numbers the passes. Only the newest one gets batches.
    pass: u64,
    /// The next batch of that pass, once it has begun.
    cursor: Option<Cursor>,
    /// Consecutive batches, which run on into the next epoch so that it starts without a pause.
    prefetched: VecDeque<(Cursor, Pending)>,
}

impl Loader {
    /// Starts describing a loader of `dataset`.
    pub fn builder(dataset: impl Dataset, batch_size: usize) -> LoaderBuilder {
        LoaderBuilder::new(dataset, batch_size)
    }

    /// The batches in an epoch.
    pub fn steps(&self) -> u64 {
        self.sampler.steps()
    }

    /// The device that it runs on.
    pub fn device(&self) -> &DeviceInfo {
        self.engine.device()
    }

    /// Iterates over the next epoch, and ends any earlier iterator. An epoch counts as begun at its
    /// first batch, so after leaving one early the next call gives a whole new one.
    ///
    /// A batch that fails is an `Err` in its place, and the iterator goes on after it.
    pub fn epoch(&self) -> Epoch<&Self> {
        Epoch::new(self)
    }

    /// Chooses the epoch that the next iterator runs.
    pub fn set_epoch(&self, epoch: u64) -> Result<()> {
        self.state()?.next_epoch = epoch;
        Ok(())
    }

    /// The plan: what runs where, in which memory, and what was fused.
    pub fn explain(&self) -> String {
        self.engine.explain(&self.plan)
    }

    /// Memory use, and counts over the batches delivered so far.
    pub fn stats(&self) -> Result<Stats> {
        self.engine.stats()
    }

    /// Starts the sums of [`stats`](Self::stats) anew, as after a warm-up.
    pub fn reset_stats(&self) -> Result<()> {
        self.state().map(|_| self.engine.ledger.clear())
    }

    /// Ends the threads and frees all memory but that of batches still held. Dropping does too.
    pub fn close(&self) {
        // First, as it wakes a thread that waits for a batch while holding the state.
        self.engine.executor.close();
        if let Ok(mut state) = self.state() {
            state.prefetched.clear();
            self.engine.close();
        }
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        // Checked first, because a fork may have left the lock locked.
        if self.engine.executor.memory().is_inherited() { Err(Error::Forked) } else { Ok(self.state.lock()) }
    }

    /// Makes `cursor` the first of the prefetched batches, and fills up behind it.
    fn prefetch_from(&self, state: &mut State, cursor: Cursor, begun: u64) -> Result<()> {
        if state.prefetched.front().is_some_and(|(first, _)| *first != cursor) {
            state.prefetched.clear();
        }
        while state.prefetched.len() < self.engine.lanes {
            let (epoch, step) = state.prefetched.back().map_or(cursor, |(last, _)| self.after(*last));
            // The user's code may depend on what the user changes between epochs.
            if epoch != begun && !(self.plan.is_pure() && self.dataset.is_pure()) {
                break;
            }
            let samples = self.sampler.batch(epoch, step);
            let job = Job {
                plan: self.plan.clone(),
                source: self.dataset.clone(),
                samples,
                seed: self.seed,
                epoch,
            };
            state.prefetched.push_back(((epoch, step), self.engine.executor.submit(job)?));
        }
        Ok(())
    }

    fn after(&self, (epoch, step): Cursor) -> Cursor {
        if step + 1 < self.steps() { (epoch, step + 1) } else { (epoch.wrapping_add(1), 0) }
    }

    /// The next batch of `pass`. An `Err` around it means that the loader itself cannot go on.
    fn poll(&self, pass: u64, timeout: Duration, maintain: bool) -> Result<Poll<Option<Result<Batch>>>> {
        let state = &mut *self.state()?;
        if state.pass != pass || state.cursor.is_some_and(|(_, step)| step == self.steps()) {
            return Ok(Poll::Ready(None));
        }
        if maintain {
            self.engine.maintain()?;
        }
        let (epoch, step) = state.cursor.unwrap_or((state.next_epoch, 0));
        self.prefetch_from(state, (epoch, step), epoch)?;
        let Some((_, pending)) = state.prefetched.pop_front_if(|(_, pending)| pending.wait_for(timeout))
        else {
            return Ok(Poll::Pending);
        };
        if state.cursor.replace((epoch, step + 1)).is_none() {
            state.next_epoch = epoch.wrapping_add(1);
        }
        self.prefetch_from(state, self.after((epoch, step)), epoch)?;
        Ok(Poll::Ready(Some(pending.wait().map(|batch| self.engine.ledger.count(batch)))))
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        if self.engine.executor.memory().is_inherited() {
            std::mem::forget(std::mem::take(self.state.get_mut()));
        }
    }
}

/// One pass over a [`Loader`], which it borrows or shares.
pub struct Epoch<L> {
    loader: L,
    pass: u64,
    /// When the last batch was given, and when the wait for the next began.
    given: Option<Instant>,
    asked: Option<Instant>,
    ended: bool,
}

impl<L: std::ops::Deref<Target = Loader>> Epoch<L> {
    /// As [`Loader::epoch`], for any pointer to a loader, such as an `Arc`.
    pub fn new(loader: L) -> Self {
        let pass = loader.state().map_or(0, |mut state| {
            (state.pass, state.cursor) = (state.pass + 1, None);
            state.pass
        });
        Self { loader, pass, given: None, asked: None, ended: false }
    }

    /// As `next`, but gives up after `timeout`. The call can be repeated, and loses nothing.
    pub fn next_within(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let _span = tracing::debug_span!("wait for a batch").entered();
        let (is_new, asked) = (self.asked.is_none(), *self.asked.get_or_insert_with(Instant::now));
        let polled = self.loader.poll(self.pass, timeout, is_new).unwrap_or_else(|error| {
            self.ended = true;
            Poll::Ready(Some(Err(error)))
        });
        if polled.is_ready() {
            self.asked = None;
        }
        if let Poll::Ready(Some(Ok(_))) = polled
            && let Some(given) = self.given.replace(Instant::now())
        {
            self.loader.engine.ledger.count_consumer(asked - given, asked.elapsed());
        }
        polled
    }
}

impl<L: std::ops::Deref<Target = Loader>> Iterator for Epoch<L> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(item) = self.next_within(Duration::from_millis(100)) {
                return item;
            }
        }
    }
}
