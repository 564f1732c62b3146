//! Epochs of batches from a dataset.

mod builder;
mod depth;
mod epoch;
mod errors;
mod resume;
mod source;

use std::collections::VecDeque;
use std::sync::{Arc, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use forebay_core::sync::Mutex;
use forebay_core::{Dataset, DeviceInfo, Error, MemoryKind, Result, SampleError, SampleId};
use forebay_data::Sampler;
use forebay_exec::{Batch, Job, Pending, Plan, StandIns};

pub use self::builder::LoaderBuilder;
use self::depth::Depth;
pub use self::epoch::Epoch;
use self::errors::ErrorLog;
pub use self::errors::OnError;
use self::source::WithIndex;
use crate::engine::Engine;
use crate::{Running, Stats};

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
    sampler: Arc<Sampler>,
    /// How many samples may be replaced in an epoch, if any.
    allowance: Option<usize>,
    errors: ErrorLog,
}

/// Where a step starts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Cursor {
    epoch: u64,
    position: u64,
}

impl Cursor {
    fn next_epoch(self) -> Self {
        Self { epoch: self.epoch.wrapping_add(1), position: 0 }
    }
}

/// How far a batch that ran out of memory has come towards its second try, which it gets alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Retry {
    Draining,
    Alone,
}

struct State {
    seed: u64,
    /// Where the next pass starts. A pass takes it at its first batch.
    start: Cursor,
    /// Where a resumed loader would go on.
    saved: Cursor,
    /// Numbers the passes. Only the newest one gets batches.
    pass: u64,
    /// Once that pass has begun: its epoch, and its next batch, which at its end is in another epoch.
    begun: Option<(u64, Cursor)>,
    /// The samples that were replaced in that pass.
    replaced: usize,
    /// Consecutive batches, which run on into the next epoch so that it starts without a pause.
    prefetched: VecDeque<(Cursor, Pending)>,
    depth: Depth,
    retry: Option<Retry>,
}

impl State {
    fn new(seed: u64, depth: Depth) -> Self {
        let (start, saved, prefetched) = Default::default();
        Self { seed, start, saved, pass: 0, begun: None, replaced: 0, prefetched, depth, retry: None }
    }

    fn start_at(&mut self, cursor: Cursor) {
        (self.start, self.saved) = (cursor, cursor);
    }

    fn end_pass(&mut self) {
        (self.pass, self.begun, self.replaced, self.saved) = (self.pass + 1, None, 0, self.start);
    }
}

impl Loader {
    /// Starts describing a loader of `dataset`.
    pub fn builder(dataset: impl Dataset, batch_size: usize) -> LoaderBuilder {
        LoaderBuilder::new(dataset, batch_size)
    }

    /// The batches in a whole epoch, which are the same on every rank.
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
    /// A batch that fails is an `Err` in its place, and the iterator goes on after it. One that
    /// fails for want of memory is tried again by the next call, unless it can never fit.
    pub fn epoch(&self) -> Epoch<&Self> {
        Epoch::new(self)
    }

    /// Chooses the epoch that the next iterator runs. If a state of that epoch was just loaded, its
    /// position is kept.
    pub fn set_epoch(&self, epoch: u64) -> Result<()> {
        let state = &mut *self.state()?;
        state.start_at(if epoch == state.start.epoch { state.start } else { Cursor { epoch, position: 0 } });
        Ok(())
    }

    /// The bad samples that were replaced in delivered batches, each once.
    pub fn errors(&self) -> Result<Vec<SampleError>> {
        self.errors_after(0)
    }

    #[doc(hidden)]
    pub fn errors_after(&self, skip: usize) -> Result<Vec<SampleError>> {
        self.check_process().map(|()| self.errors.since(skip))
    }

    /// Whether any output depends on the field called `name`.
    #[doc(hidden)]
    pub fn reads(&self, name: &str) -> bool {
        self.plan.reads(name)
    }

    /// How many batches a caller of [`start`](Self::start) should have under way. It may grow.
    #[doc(hidden)]
    pub fn prefetch(&self) -> Result<usize> {
        Ok(self.state()?.depth.get())
    }

    /// Starts a batch of the samples with these indices, for a caller with a sampler of its own. Their
    /// random values are those of the positions from `first` on, in epoch 0 of `seed`. None is replaced.
    #[doc(hidden)]
    pub fn start(&self, indices: &[u64], seed: u64, first: u64) -> Result<Running> {
        self.engine.maintain()?;
        let len = self.dataset.len();
        if let Some(index) = indices.iter().find(|&&index| index >= len) {
            return Err(Error::Argument(format!("there is no sample {index} among {len}")));
        }
        if indices.is_empty() {
            return Err(Error::Argument("a batch needs at least one sample".into()));
        }
        self.count_delivery(&mut *self.state()?);
        let samples =
            (0..).zip(indices).map(|(row, &index)| SampleId::new(index, first.wrapping_add(row))).collect();
        let job = Job {
            plan: self.plan.clone(),
            source: self.dataset.clone(),
            samples,
            seed,
            epoch: 0,
            stand_ins: None,
            retries_alone: true,
        };
        Ok(Running { ledger: self.engine.ledger.clone(), pending: self.engine.executor.submit(job)? })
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

    /// It comes before any lock, which a fork may have left locked.
    fn check_process(&self) -> Result<()> {
        if self.engine.executor.memory().is_inherited() { Err(Error::Forked) } else { Ok(()) }
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.check_process().map(|()| self.state.lock())
    }

    fn stand_ins(&self, seed: u64, epoch: u64) -> Option<StandIns> {
        let sampler = self.sampler.clone();
        let choose = move |position, attempt| sampler.stand_in(seed, epoch, position, attempt);
        self.allowance.map(|most| StandIns { choose: Arc::new(choose), most })
    }

    /// Makes `cursor` the first of the prefetched batches, and fills up behind it.
    fn prefetch_from(&self, state: &mut State, cursor: Cursor, begun: u64) -> Result<()> {
        if state.prefetched.front().is_some_and(|(first, _)| *first != cursor) {
            state.prefetched.clear();
        }
        while state.prefetched.len() < if state.retry.is_some() { 1 } else { state.depth.get() } {
            let next @ Cursor { epoch, position } =
                state.prefetched.back().map_or(cursor, |(last, _)| self.after(*last));
            // The user's code may depend on what the user changes between epochs.
            if epoch != begun && !(self.plan.is_pure() && self.dataset.is_pure()) {
                break;
            }
            let job = Job {
                plan: self.plan.clone(),
                source: self.dataset.clone(),
                samples: self.sampler.batch(state.seed, epoch, position),
                seed: state.seed,
                epoch,
                stand_ins: self.stand_ins(state.seed, epoch),
                retries_alone: false,
            };
            state.prefetched.push_back((next, self.engine.executor.submit(job)?));
        }
        Ok(())
    }

    fn after(&self, cursor: Cursor) -> Cursor {
        let end = self.sampler.end_of(cursor.position).filter(|&end| self.sampler.end_of(end).is_some());
        end.map_or(cursor.next_epoch(), |position| Cursor { position, ..cursor })
    }

    fn count_delivery(&self, state: &mut State) {
        let (executor, before) = (&self.engine.executor, state.depth.get());
        let usage = MemoryKind::ALL.map(|kind| executor.memory().usage(kind));
        state
            .depth
            .delivered(usage.iter().map(|each| each.in_use).sum(), usage.iter().map(|each| each.peak).sum());
        if state.depth.get() > before {
            // Without another thread, batches only wait for those that there are.
            drop(executor.add_lanes(state.depth.get()));
        }
    }

    /// The next batch of `pass`. An `Err` around it means that the loader itself cannot go on.
    fn poll(&self, pass: u64, timeout: Duration, maintain: bool) -> Result<Poll<Option<Result<Batch>>>> {
        let state = &mut *self.state()?;
        let (epoch, cursor) = state.begun.unwrap_or((state.start.epoch, state.start));
        if state.pass != pass || cursor.epoch != epoch {
            return Ok(Poll::Ready(None));
        }
        // A resumed epoch whose remainder is dropped.
        if self.sampler.end_of(cursor.position).is_none() {
            state.start_at(cursor.next_epoch());
            state.end_pass();
            return Ok(Poll::Ready(None));
        }
        if maintain {
            self.engine.maintain()?;
        }
        let Some(outcome) = self.wait_for(state, cursor, timeout)? else { return Ok(Poll::Pending) };
        if matches!(outcome, Err(Error::OutOfMemory(shortage)) if !shortage.is_hopeless()) {
            return Ok(Poll::Ready(Some(outcome)));
        }
        state.saved = self.after(cursor);
        if state.begun.replace((epoch, state.saved)).is_none() {
            state.start = cursor.next_epoch();
        }
        self.count_delivery(state);
        self.prefetch_from(state, state.saved, epoch)?;
        Ok(Poll::Ready(Some(outcome.and_then(|batch| self.admit(state, epoch, batch)))))
    }

    /// The batch at `cursor`, unless it needs longer. If it runs out of memory, the batches behind it are
    /// cancelled and it is made again alone; only if that fails too is the shortage its outcome.
    fn wait_for(
        &self,
        state: &mut State,
        cursor: Cursor,
        timeout: Duration,
    ) -> Result<Option<Result<Batch>>> {
        let executor = &self.engine.executor;
        if state.retry == Some(Retry::Draining) {
            if !executor.wait_until_idle(timeout) {
                return Ok(None);
            }
            self.engine.maintain()?;
            executor.memory().trim();
            state.retry = Some(Retry::Alone);
        }
        self.prefetch_from(state, cursor, cursor.epoch)?;
        let Some((_, pending)) = state.prefetched.pop_front_if(|(_, pending)| pending.wait_for(timeout))
        else {
            return Ok(None);
        };
        Ok(match (pending.wait(), state.retry.take()) {
            (Err(Error::OutOfMemory(mut shortage)), Some(Retry::Alone)) => {
                shortage.held = Some(executor.memory().usage(shortage.kind).in_use);
                state.retry = Some(Retry::Draining).filter(|_| !shortage.is_hopeless());
                Some(Err(shortage.into()))
            }
            (Err(Error::OutOfMemory(_)), _) => {
                state.prefetched.clear();
                state.depth.ran_out();
                state.retry = Some(Retry::Draining);
                None
            }
            (outcome, _) => Some(outcome),
        })
    }

    /// Counts a batch and its bad samples, which may be too many.
    fn admit(&self, state: &mut State, epoch: u64, batch: Batch) -> Result<Batch> {
        if let ([first, ..], replaced) = batch.failures()
            && let Some(stand_ins) = self.stand_ins(state.seed, epoch)
        {
            self.errors.add(batch.failures().0);
            state.replaced += replaced;
            if replaced > 0 && state.replaced > stand_ins.most {
                return Err(stand_ins.too_many(first.clone()));
            }
        }
        Ok(self.engine.ledger.count(batch))
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        if self.engine.executor.memory().is_inherited() {
            std::mem::forget(std::mem::take(&mut self.state.get_mut().prefetched));
        }
    }
}
