//! The queue of batches behind loaders, iterable sources, the drop-in DataLoader and pipelines.
//!
//! A feeder, such as a loader's sampler, pushes jobs through a [`Consumer`], and the batches come back in the
//! same order. The queue decides how many jobs run ahead, tries again after a shortage of memory or an outage
//! of storage, and keeps the bad samples and the statistics. No thread sleeps while it holds the queue's
//! lock.

mod consumer;
mod depth;
mod errors;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, MutexGuard, Weak};
use std::time::{Duration, Instant};

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{Error, MemoryKind, Receipt, Result};
use forebay_exec::{Executor, Job, Pace, Pending};

pub(crate) use self::consumer::{Consumer, Delivery};
use self::depth::{Depth, Observed};
use self::errors::ErrorLog;
use crate::stats::StatsCollector;

/// After this many batches that were ready in time, the consumer is taken to be the slower side.
const READY_FOR_TIME: usize = 6;

pub(crate) struct Queue {
    state: Mutex<State>,
    /// Wakes consumers that wait for a job, and feeders that wait for room.
    changed: Condvar,
    pub(crate) executor: Executor,
    pub(crate) stats: StatsCollector,
    pub(crate) errors: ErrorLog,
}

struct State {
    /// Keyed by the consumer's number.
    backlogs: HashMap<u64, Backlog>,
    consumers_made: u64,
    depth: Depth,
    /// The retry in progress. No other job starts until it is over.
    retry: Option<Retry>,
}

/// The second try of a batch that ran out of memory. It runs with no other job running.
#[derive(Clone)]
enum Retry {
    /// The running jobs are finishing. The first batch of the consumer with this number is retried after
    /// them.
    Draining(u64),
    /// The retried batch is running.
    Alone(Weak<Pending>),
}

/// The batches that one consumer has not taken yet.
#[derive(Default)]
struct Backlog {
    entries: VecDeque<Entry>,
    /// Whether the batches are made before they are asked for. Only such batches are cancelled to free
    /// memory.
    prefetches: bool,
    /// No more will be pushed.
    is_finished: bool,
    /// The samples that were replaced in this epoch.
    replaced: usize,
    /// How many of the latest batches were finished before they were asked for.
    ready_in_a_row: usize,
    /// When the previous batch was delivered.
    last_delivery: Option<Instant>,
    wait: Option<Wait>,
}

/// A consumer's wait for its next batch, which may take several polls.
struct Wait {
    since: Instant,
    /// The part of the wait in which the feeder had not pushed a job yet.
    starved: Duration,
    /// Whether the job had ended before its batch was asked for. If it met an outage of storage, the outage
    /// may be over by now, so the job is retried once before the error is reported.
    was_ready: bool,
}

struct Entry {
    /// The job, or an error that the feeder pushed to be delivered in a batch's place.
    job: Result<Job>,
    /// `None` before the job starts and after it is cancelled.
    run: Option<Arc<Pending>>,
    /// If this run is a retry after running out of memory: the bytes of each kind that were in use as it started.
    alone_beside: Option<[usize; 3]>,
    receipt: Receipt,
}

/// For each kind of memory.
fn bytes_in_use(executor: &Executor) -> [usize; 3] {
    MemoryKind::ALL.map(|kind| executor.memory().usage(kind).in_use)
}

impl Entry {
    /// Starts the job, or releases it if it is to be held no longer.
    fn start(&mut self, executor: &Executor, runs_alone: bool, pace: Pace) -> Result<()> {
        match (&self.job, &self.run) {
            (Ok(job), None) => {
                let in_use = runs_alone.then(|| bytes_in_use(executor));
                (self.run, self.alone_beside) = (Some(Arc::new(executor.submit(job.clone(), pace)?)), in_use);
            }
            (_, Some(run)) if !pace.is_held => run.release(),
            _ => {}
        }
        Ok(())
    }
}

impl Backlog {
    fn is_exhausted(&self) -> bool {
        self.is_finished && self.entries.is_empty()
    }

    /// How many batches can be delivered without a wait.
    fn ready(&self) -> usize {
        let runs = self.entries.iter().map_while(|entry| entry.run.as_ref());
        runs.take_while(|run| run.wait_for(Duration::ZERO)).count()
    }

    /// Cancels the runs, except a retry. The jobs stay queued, and start again when there is room.
    fn cancel(&mut self) {
        self.entries
            .iter_mut()
            .filter(|entry| entry.alone_beside.is_none())
            .for_each(|entry| entry.run = None);
    }
}

impl State {
    /// How many jobs a consumer should have in the queue. That is one more than may run, so that the next job
    /// can start without waiting for the feeder.
    fn room(&self) -> usize {
        if self.retry.is_some() { 1 } else { self.depth.get() + 1 }
    }

    fn start_jobs(&mut self, consumer: u64, executor: &Executor) -> Result<()> {
        let Some(backlog) = self.backlogs.get_mut(&consumer).filter(|_| self.retry.is_none()) else {
            return Ok(());
        };
        let is_waiting = backlog.wait.as_ref().is_some_and(|wait| !wait.was_ready);
        let has_time = backlog.ready_in_a_row >= READY_FOR_TIME;
        let (running, finishing) = (self.depth.running(is_waiting), self.depth.finishing());
        if has_time && self.depth.may_start_in_pairs() && backlog.ready() + 1 == running {
            return Ok(());
        }
        let mut entries = backlog.entries.iter_mut().take(running).enumerate();
        entries.try_for_each(|(at, entry)| {
            entry.start(executor, false, Pace { has_time, is_held: at >= finishing })
        })
    }

    /// Cancels all prefetched batches to free their memory, and schedules the first batch of `consumer` to
    /// run alone.
    fn schedule_retry(&mut self, consumer: u64) {
        self.backlogs.values_mut().filter(|backlog| backlog.prefetches).for_each(Backlog::cancel);
        self.retry.get_or_insert(Retry::Draining(consumer));
    }
}

impl Queue {
    pub(crate) fn new(executor: Executor, depth: usize) -> Self {
        let depth = Depth::new(depth, false);
        let state = Mutex::new(State { backlogs: HashMap::new(), consumers_made: 0, depth, retry: None });
        let (changed, stats, errors) = Default::default();
        Self { state, changed, executor, stats, errors }
    }

    /// Fails in a forked child. Call it before taking any lock, because a fork may have left the lock locked.
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.executor.memory().is_inherited() { Err(Error::Forked) } else { Ok(()) }
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.check_process().map(|()| self.state.lock())
    }

    /// Lets the depth grow while consumers have to wait.
    pub(crate) fn allow_deepening(&self) {
        let depth = &mut self.state.lock().depth;
        *depth = Depth::new(depth.get(), true);
    }

    /// The maintenance of the pools that goes with each request for a batch, on the user's own thread.
    pub(crate) fn maintain(&self) -> Result<()> {
        self.executor.check_usable()?;
        self.executor.memory().maintain()
    }

    /// Takes a retry one step further, and gives `true` if no retry is in progress any more. Every consumer
    /// does this, because the consumer that needs the retry may never poll again.
    fn advance_retry(&self, timeout: Duration) -> Result<bool> {
        let retry = self.state()?.retry.clone();
        match retry {
            None => return Ok(true),
            Some(Retry::Draining(consumer)) if self.executor.wait_until_idle(timeout) => {
                self.maintain()?;
                self.executor.memory().trim();
                let state = &mut *self.state()?;
                // Another thread may have gone through this retry meanwhile, and be draining for the next.
                if matches!(state.retry, Some(Retry::Draining(other)) if other == consumer)
                    && self.executor.wait_until_idle(Duration::ZERO)
                {
                    let first = state.backlogs.get_mut(&consumer).and_then(|each| each.entries.front_mut());
                    let mut run = Weak::new();
                    self.executor.memory().set_frugal(true);
                    if let Some(first) = first {
                        first.start(&self.executor, true, Pace::default())?;
                        run = first.run.as_ref().map_or(run, Arc::downgrade);
                    }
                    state.retry = Some(Retry::Alone(run));
                }
            }
            Some(Retry::Alone(run)) if run.upgrade().is_none_or(|run| run.wait_for(timeout)) => {
                let state = &mut *self.state()?;
                if state
                    .retry
                    .take_if(|retry| matches!(retry, Retry::Alone(other) if other.ptr_eq(&run)))
                    .is_some()
                {
                    self.executor.memory().set_frugal(false);
                }
                return Ok(true);
            }
            Some(_) => {}
        }
        Ok(false)
    }

    fn count_delivery(&self, state: &mut State, consumer_waited: bool, was_early: bool) {
        let in_use = bytes_in_use(&self.executor).into_iter().fold(0, usize::max);
        state.depth.delivered(Observed { consumer_waited, always_early: was_early, in_use });
        self.executor.memory().set_soft_limit(state.depth.soft_limit());
    }

    /// Ends the threads, and frees the batches that were made ahead.
    pub(crate) fn close(&self) {
        self.executor.close();
        let Ok(mut state) = self.state() else { return };
        state.backlogs.retain(|_, backlog| !backlog.prefetches);
        state.retry = None;
        self.changed.notify_all();
        drop(state);
        self.executor.memory().close();
    }
}
