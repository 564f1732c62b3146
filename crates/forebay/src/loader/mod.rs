//! Epochs of batches from a dataset.

mod builder;
mod epoch;
mod fed;
mod resume;
mod source;

use std::sync::{Arc, MutexGuard};

use forebay_core::sync::Mutex;
use forebay_core::{Dataset, DeviceInfo, Result, SampleError};
use forebay_data::{ClassGuard, Sampler};
use forebay_exec::Plan;

pub use self::builder::{LoaderBuilder, OnError};
pub use self::epoch::Epoch;
use self::epoch::Iteration;
pub use self::fed::{BatchRequest, FedLoader, Feed};
use self::resume::Fingerprints;
use self::source::WithIndex;
use crate::Stats;
use crate::engine::Engine;

/// Reads a dataset through a transform, one epoch at a time.
///
/// A batch is a pure function of the dataset, the transform, the seed, the epoch and its samples'
/// positions. Threads, prefetching and the device never change it.
pub struct Loader {
    /// Shared with the [`Receipt`](forebay_core::Receipt)s of batches that wait in a wrapper, which update
    /// the saved position later.
    state: Arc<Mutex<State>>,
    engine: Engine,
    plan: Arc<Plan>,
    dataset: Arc<WithIndex>,
    /// The share of an epoch that may be replaced. `None` if a bad sample fails its batch instead.
    max_error_rate: Option<f64>,
    /// Whether prefetching continues into the next epoch. It does not if batches run the user's own code,
    /// which may depend on what the user changes between epochs. Nor does it where samples cost their
    /// blocks, since an epoch that may never run would fetch a block for each of its streams.
    prefetches_next_epoch: bool,
    fingerprints: Fingerprints,
}

/// Where a batch starts: its epoch, and the global position of its first sample.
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

/// What the iterators of a loader share.
struct State {
    seed: u64,
    sampler: Arc<Sampler>,
    /// Where the next iterator starts. When that iterator delivers its first batch, this moves on to the
    /// following epoch.
    start: Cursor,
    /// Where a loader that resumes from `save_state` would go on, and the sampler of that epoch.
    saved: (Cursor, Arc<Sampler>),
    /// How many states have been loaded. Loading one ends the iterators that have begun.
    states_loaded: u64,
    /// The batches that the last finished iterator prefetched for the next iterator.
    prefetched: Option<Iteration>,
    /// Keeps other loaders from numbering the same classes differently, until this one is closed.
    classes: Option<ClassGuard>,
}

impl State {
    fn start_at(&mut self, cursor: Cursor) {
        if cursor.position == 0 && self.sampler.is_resuming() {
            self.sampler = Arc::new(self.sampler.resuming(None));
        }
        (self.start, self.saved) = (cursor, (cursor, self.sampler.clone()));
    }
}

impl Loader {
    /// Starts describing a loader of `dataset`.
    pub fn builder(dataset: impl Dataset, batch_size: usize) -> LoaderBuilder {
        LoaderBuilder::new(dataset, batch_size)
    }

    /// The number of batches in a whole epoch, which is the same on every rank.
    pub fn steps(&self) -> u64 {
        self.state().map_or(0, |state| state.sampler.steps())
    }

    /// As [`steps`](Self::steps), if there were that many ranks.
    #[doc(hidden)]
    pub fn steps_on(&self, world_size: usize) -> Result<u64> {
        let sampler = &self.state()?.sampler;
        Ok(sampler.for_rank(0, world_size)?.as_ref().unwrap_or(sampler).steps())
    }

    /// The device that it runs on.
    pub fn device(&self) -> &DeviceInfo {
        self.engine.device()
    }

    /// Iterates over the next epoch. An epoch counts as begun at its first batch, so after leaving one
    /// early the next call gives a whole new one. Iterators are independent: each runs its own epoch.
    ///
    /// A batch that fails is an `Err` in its place, and the iterator goes on with the following batch. But if
    /// storage is out of reach, or memory is short and could be freed, the next call tries the same batch
    /// again.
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

    /// Sets the rank and the number of ranks, for the epochs that begin from now on.
    #[doc(hidden)]
    pub fn set_rank(&self, rank: usize, world_size: usize) -> Result<()> {
        let state = &mut *self.state()?;
        if let Some(sampler) = state.sampler.for_rank(rank, world_size)? {
            state.sampler = Arc::new(sampler);
        }
        Ok(())
    }

    /// The bad samples that have been replaced so far, each listed once.
    pub fn errors(&self) -> Result<Vec<SampleError>> {
        self.engine.queue.check_process().map(|()| self.engine.queue.errors.all())
    }

    /// Whether any output depends on the field called `name`.
    #[doc(hidden)]
    pub fn reads(&self, name: &str) -> bool {
        self.plan.reads(name)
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
        self.state().map(|_| self.engine.queue.stats.clear())
    }

    /// Ends the threads and frees all memory but that of batches still held. Dropping does too.
    pub fn close(&self) {
        if let Ok(mut state) = self.state() {
            (state.prefetched, state.classes) = (None, None);
        }
        self.engine.close();
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.engine.queue.check_process().map(|()| self.state.lock())
    }
}
