//! The iterator over an epoch, which feeds the queue from the sampler.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use forebay_core::{Dataset, Receipt, Result};
use forebay_data::Sampler;
use forebay_exec::{BadSamples, Batch, Job, StandIns};

use super::{Cursor, Loader, State};
use crate::queue::{Consumer, Delivery};

/// One iterator's progress through the queue. A step is one batch of the epoch.
pub(super) struct Iteration {
    consumer: Consumer,
    /// The next step to deliver.
    next: Cursor,
    /// The steps that are in the queue, from `next` on. They continue into later epochs, so that those epochs
    /// start without a pause.
    queued: VecDeque<Cursor>,
    /// Whether the first batch has been delivered. Only that claims the epoch: until then, another iterator
    /// may claim it first.
    has_begun: bool,
    seed: u64,
    sampler: Arc<Sampler>,
    /// The loader's count of loaded states when this began. If the count has changed, this iterator is out of
    /// date.
    states_loaded: u64,
}

impl Iteration {
    /// Starts the loader's next epoch. It takes over the batches that the previous iterator prefetched, if
    /// they are still the right ones.
    fn starting(loader: &Loader, state: &mut State) -> Result<Self> {
        if let Some(iteration) =
            state.prefetched.take().filter(|iteration| iteration.starts_next_epoch(state))
        {
            return iteration.consumer.begin_epoch().map(|()| iteration);
        }
        Ok(Self {
            consumer: Consumer::new(&loader.engine.queue, true)?,
            next: state.start,
            queued: VecDeque::new(),
            has_begun: false,
            seed: state.seed,
            sampler: state.sampler.clone(),
            states_loaded: state.states_loaded,
        })
    }

    fn starts_next_epoch(&self, state: &State) -> bool {
        self.next == state.start
            && self.states_loaded == state.states_loaded
            && Arc::ptr_eq(&self.sampler, &state.sampler)
    }

    /// The step after `cursor`, or `None` if `cursor` is the last step of its epoch.
    fn after(&self, cursor: Cursor) -> Option<Cursor> {
        let order = self.sampler.epoch(self.seed, cursor.epoch);
        let end = order.end_of(cursor.position).filter(|&end| order.end_of(end).is_some());
        end.map(|position| Cursor { position, ..cursor })
    }

    /// Queues steps while there is room. `start` is where the loader's next epoch starts.
    fn fill(&mut self, loader: &Loader, start: Cursor) -> Result<()> {
        while self.consumer.has_room() {
            let cursor = match self.queued.back().map(|&last| (last, self.after(last))) {
                None => self.next,
                Some((_, Some(following))) => following,
                Some(_) if !loader.prefetches_next_epoch => break,
                Some((last, None)) if self.has_begun && last.epoch == self.next.epoch => start,
                Some((last, None)) => last.next_epoch(),
            };
            self.consumer.push(Ok(self.job(loader, cursor)), Receipt::default())?;
            self.queued.push_back(cursor);
        }
        Ok(())
    }

    fn job(&self, loader: &Loader, Cursor { epoch, position }: Cursor) -> Job {
        let (seed, order) = (self.seed, self.sampler.epoch(self.seed, epoch));
        let samples = order.batch(position);
        if let Some(blocked) = loader.dataset.costly_blocks() {
            blocked.read_ahead(&order.upcoming(position), &Vec::from_iter(loader.plan.fields()));
        }
        let bad_samples = loader.max_error_rate.map_or(BadSamples::Fail, |rate| {
            let choose = Arc::new(move |bad, attempt| order.stand_in(position, bad, attempt));
            BadSamples::Replace(StandIns::allowing(rate, self.sampler.samples(), choose))
        });
        Job { plan: loader.plan.clone(), source: loader.dataset.clone(), samples, seed, epoch, bad_samples }
    }
}

/// An iterator over one epoch of a [`Loader`], which it borrows or shares.
pub struct Epoch<L> {
    /// `None` before the first batch is asked for, and at the end.
    iteration: Option<Iteration>,
    loader: L,
    has_ended: bool,
}

impl<L: Deref<Target = Loader>> Epoch<L> {
    /// As [`Loader::epoch`], for any pointer to a loader, such as an `Arc`.
    pub fn new(loader: L) -> Self {
        Self { iteration: None, loader, has_ended: false }
    }

    /// As `next`, but gives up after `timeout`. The call can be repeated, and loses nothing.
    pub fn next_within(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let last = match self.poll(timeout) {
            Ok(Poll::Ready(None)) => None,
            Ok(polled) => return polled,
            Err(error) => Some(Err(error)),
        };
        (self.iteration, self.has_ended) = (None, true);
        Poll::Ready(last)
    }

    /// The outer `Err` means that the loader itself cannot go on. The inner `Err` is the failure of one
    /// batch.
    fn poll(&mut self, timeout: Duration) -> Result<Poll<Option<Result<Batch>>>> {
        let loader = &*self.loader;
        let mut state = loader.state()?;
        self.iteration.take_if(|iteration| !iteration.has_begun && !iteration.starts_next_epoch(&state));
        let iteration = match &mut self.iteration {
            Some(iteration) if iteration.states_loaded != state.states_loaded => {
                return Ok(Poll::Ready(None));
            }
            Some(iteration) => iteration,
            // The state was saved so near the epoch's end that only samples which `last_batch` drops are
            // left.
            None if state
                .sampler
                .epoch(state.seed, state.start.epoch)
                .end_of(state.start.position)
                .is_none() =>
            {
                let next_epoch = state.start.next_epoch();
                state.start_at(next_epoch);
                return Ok(Poll::Ready(None));
            }
            none => none.insert(Iteration::starting(loader, &mut state)?),
        };
        iteration.fill(loader, state.start)?;
        drop(state);

        Ok(match iteration.consumer.poll(timeout)? {
            Poll::Pending => Poll::Pending,
            Poll::Ready(Delivery::End) => Poll::Ready(None),
            Poll::Ready(Delivery::TryAgain(error)) => Poll::Ready(Some(Err(error))),
            Poll::Ready(Delivery::Next(outcome)) if self.advance()? => Poll::Ready(Some(outcome.batch)),
            Poll::Ready(Delivery::Next(_)) => Poll::Pending,
        })
    }

    /// Moves past the step that the queue has delivered. Gives `false` if the batch must be discarded,
    /// because another iterator claimed its epoch meanwhile.
    fn advance(&mut self) -> Result<bool> {
        let loader = &*self.loader;
        let mut state = loader.state()?;
        let iteration = self
            .iteration
            .take()
            .filter(|iteration| iteration.has_begun || iteration.starts_next_epoch(&state));
        let Some(mut iteration) = iteration else { return Ok(false) };
        if !std::mem::replace(&mut iteration.has_begun, true) {
            state.start = iteration.next.next_epoch();
        }
        iteration.queued.pop_front();
        let (following, states_loaded) = (iteration.after(iteration.next), iteration.states_loaded);
        let saved = following.unwrap_or(state.start);
        let sampler = if following.is_some() { &iteration.sampler } else { &state.sampler }.clone();
        if following.is_some() {
            iteration.next = saved;
            iteration.fill(loader, state.start)?;
            self.iteration = Some(iteration);
        } else {
            self.has_ended = true;
            (iteration.next, iteration.has_begun) =
                (iteration.queued.front().copied().unwrap_or(saved), false);
            if loader.prefetches_next_epoch && iteration.starts_next_epoch(&state) {
                iteration.fill(loader, state.start)?;
                state.prefetched = Some(iteration);
            }
        }
        drop(state);

        let state = Arc::downgrade(&loader.state);
        Receipt::on_delivery(move || {
            let Some(state) = state.upgrade() else { return };
            let state = &mut *state.lock();
            if state.states_loaded == states_loaded {
                state.saved = (saved, sampler);
            }
        });
        Ok(true)
    }
}

impl<L: Deref<Target = Loader>> Iterator for Epoch<L> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(item) = self.next_within(Duration::from_millis(100)) {
                return item;
            }
        }
    }
}
