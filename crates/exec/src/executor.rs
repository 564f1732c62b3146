//! Lanes: threads that each take a whole batch through its plan, on a stream that no other batch is using.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{
    BatchState, Caches, DeferredMaintenance, Error, Memory, Rejections, Result, SampleId, Source, Stream,
    Waiters, Waits, catch_panic,
};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::pending::{Pending, Slot};
use crate::run::Run;
use crate::{BadSamples, Failures, Outcome, Plan, replace};

/// How long closing waits for the lanes. A lane that is stuck in a read ends by itself later.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Timing kernels costs a little, so each lane does it for only one batch in this many.
const MEASURE_EVERY: u64 = 16;

/// How many threads of each kind an [`Executor`] has.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    /// Threads that each run one batch at a time. Only lanes wait for the device.
    pub lanes: usize,
    /// Threads for computing, which never block.
    pub workers: usize,
    /// Threads for sources, which may block on storage.
    pub readers: usize,
}

/// Everything that decides the content of one batch.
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

/// How a job is to be run. It never changes the batch.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// See [`Context::has_time`](forebay_core::Context::has_time).
    pub has_time: bool,
    /// The job stops at [`Context::wait_for_turn`](forebay_core::Context::wait_for_turn) until it is
    /// [released](Pending::release). It brings a lane of its own, so it never keeps another job from running.
    pub is_held: bool,
}

struct Submitted {
    job: Job,
    pace: Pace,
    slot: Arc<Slot>,
}

#[derive(Default)]
struct JobQueue {
    jobs: VecDeque<Submitted>,
    /// Set by `close`: the deadline for the lanes to end.
    close_deadline: Option<Instant>,
    running_lanes: usize,
    /// The lanes that have a job.
    busy_lanes: usize,
    /// The unfinished jobs that were submitted as held.
    held_jobs: usize,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<JobQueue>,
    job_added: Condvar,
    /// Notified when a lane finishes a job, and when a lane ends.
    lane_done: Condvar,
}

/// Only the lanes hold the pools, so the pools' threads end with the last lane.
struct Pools {
    workers: ThreadPool,
    readers: ThreadPool,
    waiters: Arc<Waiters>,
    caches: Caches,
    streams: Mutex<IdleStreams>,
}

impl Drop for Pools {
    fn drop(&mut self) {
        self.waiters.close();
    }
}

/// The streams that no batch is using, numbered in the order of their first use.
///
/// A batch takes the lowest. A GPU has only a few hardware queues, which later streams share with earlier
/// ones, and the work of one stream can then hold up that of another: the model's too. So as few streams as
/// possible stay in use.
#[derive(Default)]
struct IdleStreams {
    idle: BTreeMap<usize, Option<Stream>>,
    made: usize,
}

impl IdleStreams {
    /// A new stream is `None` until a step needs it.
    fn take(&mut self) -> (usize, Option<Stream>) {
        self.idle.pop_first().unwrap_or_else(|| {
            self.made += 1;
            (self.made, None)
        })
    }
}

/// Runs jobs in the order given, several at a time. They may finish in any order.
pub struct Executor {
    shared: Arc<Shared>,
    pools: Weak<Pools>,
    memory: Memory,
    /// The lanes besides those of held jobs.
    lanes: usize,
}

fn spawn_error(error: &dyn std::fmt::Display) -> Error {
    Error::Argument(format!("cannot start a thread: {error}; lower threads or prefetch"))
}

impl Executor {
    /// Starts the threads.
    pub fn new(memory: Memory, threads: Threads) -> Result<Self> {
        let pool = |kind: &'static str, count: usize| {
            let builder = ThreadPoolBuilder::new()
                .num_threads(count.max(1))
                .thread_name(move |at| format!("fb-{kind}-{at}"));
            builder.build().map_err(|error| spawn_error(&error))
        };
        let pools = Arc::new(Pools {
            workers: pool("work", threads.workers)?,
            readers: pool("read", threads.readers)?,
            waiters: Arc::default(),
            caches: Caches::default(),
            streams: Mutex::default(),
        });
        let (shared, lanes) = (Arc::<Shared>::default(), threads.lanes.max(1));
        let executor = Self { shared: shared.clone(), pools: Arc::downgrade(&pools), memory, lanes };
        let started = executor.add_lanes(&mut shared.queue.lock(), lanes);
        started.map(|()| executor)
    }

    /// Starts lanes until there are `lanes`.
    fn add_lanes(&self, queue: &mut JobQueue, lanes: usize) -> Result<()> {
        while queue.running_lanes < lanes && queue.close_deadline.is_none() {
            let (shared, memory) = (self.shared.clone(), self.memory.clone());
            let pools = self.pools.upgrade().ok_or(Error::Closed)?;
            let lane = move || {
                run_lane(&shared, pools, memory);
                shared.queue.lock().running_lanes -= 1;
                shared.lane_done.notify_all();
            };
            let thread = std::thread::Builder::new().name(format!("fb-lane-{}", queue.running_lanes));
            thread.spawn(lane).map_err(|error| spawn_error(&error))?;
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
        if self.shared.queue.lock().close_deadline.is_some() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Queues a job.
    pub fn submit(&self, job: Job, mut pace: Pace) -> Result<Pending> {
        if self.memory.is_inherited() {
            return Err(Error::Forked);
        }
        let mut queue = self.shared.queue.lock();
        if queue.close_deadline.is_some() {
            return Err(Error::Closed);
        }
        // If no thread can be started, the job just waits for one of the other lanes.
        let lanes = self.lanes + queue.held_jobs + 1;
        pace.is_held = pace.is_held && self.add_lanes(&mut queue, lanes).is_ok();
        queue.held_jobs += usize::from(pace.is_held);
        let slot = Slot::new(pace.is_held);
        queue.jobs.push_back(Submitted { job, pace, slot: slot.clone() });
        self.shared.job_added.notify_one();
        Ok(Pending(slot))
    }

    /// Sleeps until no job is queued or running, cancelled jobs included, or until `timeout` has passed.
    /// Gives `true` if the executor is idle.
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        let is_busy = |queue: &mut JobQueue| queue.busy_lanes > 0 || !queue.jobs.is_empty();
        !is_busy(&mut self.shared.lane_done.wait_while_for(self.shared.queue.lock(), timeout, is_busy))
    }

    /// Fails the unfinished jobs, ends the threads, and frees all memory that is not held.
    pub fn close(&self) {
        if self.memory.is_inherited() {
            return;
        }
        let (waiting, timeout) = {
            let mut queue = self.shared.queue.lock();
            let deadline = *queue.close_deadline.get_or_insert_with(|| Instant::now() + CLOSE_TIMEOUT);
            (std::mem::take(&mut queue.jobs), deadline.saturating_duration_since(Instant::now()))
        };
        self.shared.job_added.notify_all();
        waiting.into_iter().for_each(|each| each.slot.fill(Error::Closed.into()));
        drop(
            self.shared
                .lane_done
                .wait_while_for(self.shared.queue.lock(), timeout, |queue| queue.running_lanes > 0),
        );
        self.memory.close();
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close();
    }
}

/// Waits for the work that the previous batch left on a stream. Also discards the timings that a cancelled or
/// failed batch leaves.
fn drain(stream: &mut Stream) -> Result<()> {
    stream.synchronize().and_then(|()| stream.take_timings()).map(drop)
}

fn run_lane(shared: &Shared, pools: Arc<Pools>, memory: Memory) {
    // An operator may call back into Forebay, which must not do maintenance here: a lane is not the user's
    // thread.
    DeferredMaintenance::default().adopt_thread();
    for jobs_run in 0u64.. {
        let mut queue = shared
            .job_added
            .wait_while(shared.queue.lock(), |queue| queue.jobs.is_empty() && queue.close_deadline.is_none());
        let Some(Submitted { job, pace, slot }) = queue.jobs.pop_front() else { return };
        queue.busy_lanes += 1;
        drop(queue);
        let (stream_number, mut stream) = pools.streams.lock().take();

        // Dropping the `Pending` leaves this lane as the slot's only owner.
        let is_wanted = || Arc::strong_count(&slot) > 1 && shared.queue.lock().close_deadline.is_none();
        let Job { plan, source, samples, seed, epoch, bad_samples } = job;
        let span = forebay_core::span!("batch", epoch = epoch, position = samples[0].position);
        let state = BatchState {
            memory: &memory,
            workers: &pools.workers,
            waiters: &pools.waiters,
            caches: &pools.caches,
            source: &*source,
            seed,
            epoch,
            has_time: pace.has_time,
            wait_for_turn: &|| slot.wait_for_turn(&is_wanted),
            is_wanted: &is_wanted,
            counters: Mutex::default(),
            rejections: (!matches!(bad_samples, BadSamples::Fail)).then(Rejections::default),
        };
        let mut failures = Failures::default();
        let batch = catch_panic(|| {
            // A batch waits only for its outputs, so its other work could pile up on the stream from batch to
            // batch.
            stream.as_mut().map_or(Ok(()), drain).inspect_err(|_| stream = None)?;
            Waits::take();
            let run = Run::new(&plan, &state, &pools.readers, &mut stream, jobs_run % MEASURE_EVERY == 0);
            replace::make_batch(run, samples, &bad_samples, &mut failures, &is_wanted)?.ok_or(Error::Closed)
        });
        drop(span);
        pools.streams.lock().idle.insert(stream_number, stream);
        slot.fill(Outcome { batch, failures });
        drop(slot);
        let mut queue = shared.queue.lock();
        queue.busy_lanes -= 1;
        queue.held_jobs -= usize::from(pace.is_held);
        drop(queue);
        shared.lane_done.notify_all();
    }
}
