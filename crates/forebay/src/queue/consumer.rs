//! One consumer's end of the queue: pushing jobs, and taking their batches in order.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use forebay_core::{Error, Receipt, Result};
use forebay_exec::{BadSamples, Job, Outcome};

use super::{Backlog, Entry, Queue, State, Wait, bytes_in_use};

/// The handle through which one iterator, or one run of a pipeline, uses the queue. Dropping it cancels its
/// batches.
pub(crate) struct Consumer {
    queue: Arc<Queue>,
    number: u64,
}

/// What a consumer gets.
pub(crate) enum Delivery {
    /// The batch, or the error in its place. The next poll gives the following batch.
    Next(Outcome),
    /// Memory is short or storage is out of reach. The next poll tries the same batch.
    TryAgain(Error),
    /// The feeder has finished, or the consumer was stopped.
    End,
}

impl Consumer {
    /// `prefetches` says that jobs are pushed before their batches are wanted.
    pub(crate) fn new(queue: &Arc<Queue>, prefetches: bool) -> Result<Self> {
        queue.executor.check_usable()?;
        let state = &mut *queue.state()?;
        state.consumers_made += 1;
        state.backlogs.insert(state.consumers_made, Backlog { prefetches, ..Backlog::default() });
        Ok(Self { queue: queue.clone(), number: state.consumers_made })
    }

    /// Whether another job should be pushed; `None` once the consumer is stopped.
    fn room_in(&self, state: &State) -> Option<bool> {
        state.backlogs.get(&self.number).map(|backlog| backlog.entries.len() < state.room())
    }

    /// Sleeps until another job should be pushed. Gives `false` if none is wanted any more.
    pub(crate) fn wait_for_room(&self, timeout: Duration) -> Poll<bool> {
        let Ok(state) = self.queue.state() else { return Poll::Ready(false) };
        let is_full = |state: &mut State| self.room_in(state) == Some(false);
        match self.room_in(&self.queue.changed.wait_while_for(state, timeout, is_full)) {
            Some(false) => Poll::Pending,
            room => Poll::Ready(room.is_some()),
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.queue.state().is_ok_and(|state| self.room_in(&state) == Some(true))
    }

    fn change(&self, change: impl FnOnce(&mut Backlog)) -> Result<()> {
        let state = &mut *self.queue.state()?;
        state.backlogs.get_mut(&self.number).map(change);
        self.queue.changed.notify_all();
        state.start_jobs(self.number, &self.queue.executor)
    }

    /// Adds a batch after the others, or an error that is delivered in a batch's place. The receipt is
    /// confirmed on delivery.
    pub(crate) fn push(&self, job: Result<Job>, receipt: Receipt) -> Result<()> {
        self.change(|backlog| {
            backlog.entries.push_back(Entry { job, run: None, alone_beside: None, receipt })
        })
    }

    /// Says that nothing more will be pushed.
    pub(crate) fn finish(&self) -> Result<()> {
        self.change(|backlog| backlog.is_finished = true)
    }

    /// Resets the counts for a new epoch, whose first batches are already queued.
    pub(crate) fn begin_epoch(&self) -> Result<()> {
        self.change(|backlog| (backlog.replaced, backlog.last_delivery) = (0, None))
    }

    /// Cancels the consumer's batches, and wakes the threads that wait for a batch or for room.
    pub(crate) fn stop(&self) {
        if let Ok(mut state) = self.queue.state() {
            state.backlogs.remove(&self.number);
            self.queue.changed.notify_all();
        }
    }

    /// Waits for the next batch, for about `timeout` at most. An `Err` means that the queue itself cannot go
    /// on.
    pub(crate) fn poll(&self, timeout: Duration) -> Result<Poll<Delivery>> {
        let _span = forebay_core::span!("wait for a batch");
        if self.begin_waiting()? {
            self.queue.maintain()?;
        }
        if !self.queue.advance_retry(timeout)? {
            return Ok(Poll::Pending);
        }
        let mut state = self.queue.state()?;
        // Take a retried batch before starting other jobs. If it ran out of memory again, the memory in use
        // is then only what the user holds, which the error reports.
        let first = state.backlogs.get(&self.number).and_then(|backlog| backlog.entries.front());
        if first.is_some_and(|first| first.alone_beside.is_none()) {
            state.start_jobs(self.number, &self.queue.executor)?;
        }
        let Some(backlog) = state.backlogs.get(&self.number).filter(|backlog| !backlog.is_exhausted()) else {
            return self.queue.executor.check_usable().map(|()| Poll::Ready(Delivery::End));
        };
        match backlog.entries.front().map(|first| first.run.clone()) {
            Some(run) => {
                drop(state);
                run.map(|run| run.wait_for(timeout));
                self.take()
            }
            None => {
                let since = Instant::now();
                state = self.queue.changed.wait_while_for(state, timeout, |state| {
                    let backlog = state.backlogs.get(&self.number);
                    backlog.is_some_and(|backlog| backlog.entries.is_empty() && !backlog.is_finished)
                });
                if let Some(wait) = state.backlogs.get_mut(&self.number).and_then(|each| each.wait.as_mut()) {
                    wait.starved += since.elapsed();
                }
                Ok(Poll::Pending)
            }
        }
    }

    /// Starts timing a wait, unless an earlier poll has. Gives `true` for a new wait of a consumer that
    /// prefetches, which is when maintenance is due.
    fn begin_waiting(&self) -> Result<bool> {
        let state = &mut *self.queue.state()?;
        let backlog = state.backlogs.get_mut(&self.number).filter(|backlog| backlog.wait.is_none());
        let Some(backlog) = backlog else { return Ok(false) };
        let run = backlog.entries.front().and_then(|first| first.run.as_ref());
        let was_ready = backlog.prefetches && run.is_some_and(|run| run.wait_for(Duration::ZERO));
        backlog.wait = Some(Wait { since: Instant::now(), starved: Duration::ZERO, was_ready });
        Ok(backlog.prefetches)
    }

    /// Delivers the first batch if its job has ended. A job that ran out of memory or met an outage of
    /// storage stays queued, to be tried again.
    fn take(&self) -> Result<Poll<Delivery>> {
        let mut guard = self.queue.state()?;
        let state = &mut *guard;
        let Some(backlog) = state.backlogs.get_mut(&self.number) else { return Ok(Poll::Pending) };
        let Some(first) = backlog.entries.front_mut() else { return Ok(Poll::Pending) };
        let mut outcome = match (&mut first.job, &first.run) {
            (Err(error), _) => std::mem::replace(error, Error::Closed).into(),
            (_, run) => match run.as_ref().and_then(|run| run.take()) {
                Some(outcome) => outcome,
                None => return Ok(Poll::Pending),
            },
        };
        let alone_beside = first.alone_beside.take();
        let run = first.run.take();
        let (ran, was_early) = (run.is_some(), run.is_some_and(|run| run.has_waited_for_turn()));

        outcome.batch = match outcome.batch {
            Err(Error::OutOfMemory(_)) if ran && alone_beside.is_none() => {
                state.depth.ran_out_of_memory();
                state.schedule_retry(self.number);
                return Ok(Poll::Pending);
            }
            Err(Error::OutOfMemory(mut shortage)) if ran => {
                // Other threads may have dropped batches, or made copies, during the run. None of that is the batch's own.
                let in_use = alone_beside.into_iter().chain([bytes_in_use(&self.queue.executor)]);
                shortage.held = in_use.map(|bytes| bytes[shortage.kind as usize]).max();
                if !shortage.is_hopeless() {
                    backlog.wait = None;
                    state.schedule_retry(self.number);
                    return Ok(Poll::Ready(Delivery::TryAgain(shortage.into())));
                }
                Err(shortage.into())
            }
            Err(error @ Error::Storage(_)) if ran => {
                // The later batches have most likely failed in the same outage, so they are made again too.
                backlog.cancel();
                if backlog.wait.as_mut().is_some_and(|wait| std::mem::take(&mut wait.was_ready)) {
                    return Ok(Poll::Pending);
                }
                backlog.wait = None;
                return Ok(Poll::Ready(Delivery::TryAgain(error)));
            }
            batch => batch,
        };

        let Some(Entry { job, receipt, .. }) = backlog.entries.pop_front() else { return Ok(Poll::Pending) };
        let was_waited_for = backlog.wait.as_ref().is_some_and(|wait| !wait.was_ready);
        backlog.ready_in_a_row = if was_waited_for { 0 } else { backlog.ready_in_a_row + 1 };
        self.account_for(backlog, job.ok(), &mut outcome);
        self.queue.count_delivery(state, was_waited_for, was_early);
        // This fails only once the queue is closed, which the next poll reports.
        drop(state.start_jobs(self.number, &self.queue.executor));
        self.queue.changed.notify_all();
        drop(guard);
        receipt.confirm();
        Ok(Poll::Ready(Delivery::Next(outcome)))
    }

    /// Adds a batch to the statistics and its bad samples to the log. Fails the batch if the epoch now has
    /// too many bad samples.
    fn account_for(&self, backlog: &mut Backlog, job: Option<Job>, outcome: &mut Outcome) {
        let Outcome { batch, failures } = outcome;
        if let Some(Job { bad_samples: BadSamples::Replace(stand_ins), .. }) = job {
            self.queue.errors.add(&failures.errors);
            backlog.replaced += failures.valid_rows.len();
            if batch.is_ok() && !failures.valid_rows.is_empty() && backlog.replaced > stand_ins.max_replaced {
                *batch = Err(stand_ins.too_many(failures.errors[0].clone()));
            }
        }
        let wait = backlog.wait.take();
        if let Ok(batch) = batch {
            self.queue.stats.count(batch);
            if let Some((last_delivery, wait)) = backlog.last_delivery.replace(Instant::now()).zip(wait) {
                self.queue.stats.count_consumer(
                    wait.since - last_delivery,
                    wait.since.elapsed(),
                    wait.starved,
                );
            }
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop();
    }
}
