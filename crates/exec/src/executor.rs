//! Lanes: threads that each take a whole batch through its plan, on a stream of their own.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{
    BatchState, DeferredMaintenance, Error, Memory, Rejections, Result, SampleId, Source, Stream, Waits,
    catch_panic,
};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::run::Run;
use crate::{BadSamples, Failures, Outcome, Plan, replace};

/// How long closing waits for lanes. One that is stuck in a read ends by itself later.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

/// A lane has the device time one batch in this many, as that costs a little.
const MEASURE_EVERY: u64 = 16;

/// How many threads of each kind an [`Executor`] has.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    /// Batches that run at the same time. Lanes do all waiting for the device.
    pub lanes: usize,
    /// Threads for computing, which never block.
    pub workers: usize,
    /// Threads for sources, which may block on storage.
    pub readers: usize,
}

/// One batch to make. It decides the result entirely.
#[derive(Clone)]
pub struct Job {
    /// The steps.
    pub plan: Arc<Plan>,
    /// Where the fields come from.
    pub source: Arc<dyn Source>,
    /// The samples; at least one.
    pub samples: Vec<SampleId>,
    /// Keys the random values, as do the epoch and each sample's position.
    pub seed: u64,
    /// The epoch.
    pub epoch: u64,
    /// What becomes of a sample that fails.
    pub bad_samples: BadSamples,
}

#[derive(Default)]
struct Slot {
    outcome: Mutex<Option<Outcome>>,
    filled: Condvar,
}

impl Slot {
    fn fill(&self, outcome: Outcome) {
        *self.outcome.lock() = Some(outcome);
        self.filled.notify_all();
    }
}

/// A batch that is being made. Dropping it cancels the work.
pub struct Pending(Arc<Slot>);

impl Pending {
    /// Sleeps until the job has ended or `timeout` has passed, and tells which.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        self.0.filled.wait_while_for(self.0.outcome.lock(), timeout, |outcome| outcome.is_none()).is_some()
    }

    /// Takes what the job gave, if it has ended.
    pub fn take(&self) -> Option<Outcome> {
        self.0.outcome.lock().take()
    }
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Job, Arc<Slot>)>,
    /// Once closed: until when lanes are waited for.
    closing: Option<Instant>,
    running_lanes: usize,
    /// The lanes that have a job.
    busy_lanes: usize,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    job_added: Condvar,
    /// A lane has finished a job, or ended.
    lane_ended: Condvar,
}

/// The lanes hold these, so the threads end with the last lane.
struct Pools {
    workers: ThreadPool,
    readers: ThreadPool,
}

/// Runs jobs in the order given, several at a time. They may finish in any order.
pub struct Executor {
    shared: Arc<Shared>,
    pools: Weak<Pools>,
    memory: Memory,
}

fn no_thread(error: &dyn std::fmt::Display) -> Error {
    Error::Argument(format!("cannot start a thread: {error}; lower threads or prefetch"))
}

impl Executor {
    /// Starts the threads.
    pub fn new(memory: Memory, threads: Threads) -> Result<Self> {
        let pool = |kind: &'static str, count: usize| {
            let builder = ThreadPoolBuilder::new()
                .num_threads(count.max(1))
                .thread_name(move |at| format!("fb-{kind}-{at}"));
            builder.build().map_err(|error| no_thread(&error))
        };
        let pools = Arc::new(Pools {
            workers: pool("work", threads.workers)?,
            readers: pool("read", threads.readers)?,
        });
        let executor = Self { shared: Arc::default(), pools: Arc::downgrade(&pools), memory };
        executor.add_lanes(threads.lanes.max(1)).map(|()| executor)
    }

    /// Starts lanes until there are `lanes`.
    pub fn add_lanes(&self, lanes: usize) -> Result<()> {
        let queue = &mut *self.shared.queue.lock();
        while queue.running_lanes < lanes && queue.closing.is_none() {
            let (shared, memory) = (self.shared.clone(), self.memory.clone());
            let pools = self.pools.upgrade().ok_or(Error::Closed)?;
            let lane = move || {
                run_lane(&shared, pools, memory);
                shared.queue.lock().running_lanes -= 1;
                shared.lane_ended.notify_all();
            };
            let thread = std::thread::Builder::new().name(format!("fb-lane-{}", queue.running_lanes));
            thread.spawn(lane).map_err(|error| no_thread(&error))?;
            queue.running_lanes += 1;
        }
        Ok(())
    }

    /// The pools that batches are made in.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Fails if the executor is closed, or belongs to the parent of this process.
    pub fn check_usable(&self) -> Result<()> {
        if self.memory.is_inherited() {
            return Err(Error::Forked);
        }
        if self.shared.queue.lock().closing.is_some() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Queues a job.
    pub fn submit(&self, job: Job) -> Result<Pending> {
        if self.memory.is_inherited() {
            return Err(Error::Forked);
        }
        let slot = Arc::<Slot>::default();
        let mut queue = self.shared.queue.lock();
        if queue.closing.is_some() {
            return Err(Error::Closed);
        }
        queue.jobs.push_back((job, slot.clone()));
        self.shared.job_added.notify_one();
        Ok(Pending(slot))
    }

    /// Sleeps until no job is left, cancelled ones included, or `timeout` has passed. Tells which.
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        let is_busy = |queue: &mut Queue| queue.busy_lanes > 0 || !queue.jobs.is_empty();
        !is_busy(&mut self.shared.lane_ended.wait_while_for(self.shared.queue.lock(), timeout, is_busy))
    }

    /// Fails the unfinished jobs, ends the threads, and frees all memory that is not held.
    pub fn close(&self) {
        if self.memory.is_inherited() {
            return;
        }
        let (waiting, patience) = {
            let mut queue = self.shared.queue.lock();
            let deadline = *queue.closing.get_or_insert_with(|| Instant::now() + CLOSE_PATIENCE);
            (std::mem::take(&mut queue.jobs), deadline.saturating_duration_since(Instant::now()))
        };
        self.shared.job_added.notify_all();
        waiting.into_iter().for_each(|(_, slot)| slot.fill(Error::Closed.into()));
        drop(
            self.shared
                .lane_ended
                .wait_while_for(self.shared.queue.lock(), patience, |queue| queue.running_lanes > 0),
        );
        self.memory.close();
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close();
    }
}

/// Finishes what the last batch left on a stream. One that was cancelled or failed also leaves timings.
fn drain(stream: &mut Stream) -> Result<()> {
    stream.synchronize().and_then(|()| stream.take_timings()).map(drop)
}

fn run_lane(shared: &Shared, pools: Arc<Pools>, memory: Memory) {
    // Operators may call back into Forebay, but this is not the user's thread.
    DeferredMaintenance::default().adopt_thread();
    let mut stream: Option<Stream> = None;
    for turn in 0u64.. {
        let mut queue = shared
            .job_added
            .wait_while(shared.queue.lock(), |queue| queue.jobs.is_empty() && queue.closing.is_none());
        let Some((job, slot)) = queue.jobs.pop_front() else { return };
        queue.busy_lanes += 1;
        drop(queue);

        let wanted = || Arc::strong_count(&slot) > 1 && shared.queue.lock().closing.is_none();
        let Job { plan, source, samples, seed, epoch, bad_samples } = job;
        let span = forebay_core::span!("batch", epoch = epoch, position = samples[0].position);
        let state = BatchState {
            memory: &memory,
            workers: &pools.workers,
            source: &*source,
            seed,
            epoch,
            counters: Mutex::default(),
            rejections: (!matches!(bad_samples, BadSamples::Fail)).then(Rejections::default),
        };
        let mut failures = Failures::default();
        let batch = catch_panic(|| {
            // A batch waits only for its outputs. This keeps any other work from piling up.
            stream.as_mut().map_or(Ok(()), drain).inspect_err(|_| stream = None)?;
            Waits::take();
            let run = Run::new(&plan, &state, &pools.readers, &mut stream, turn % MEASURE_EVERY == 0);
            replace::make(run, samples, &bad_samples, &mut failures, &wanted)?.ok_or(Error::Closed)
        });
        drop(span);
        slot.fill(Outcome { batch, failures });
        drop(slot);
        shared.queue.lock().busy_lanes -= 1;
        shared.lane_ended.notify_all();
    }
}
