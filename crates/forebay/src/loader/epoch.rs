//! The iterator over an epoch, which feeds the queue from the sampler.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use forebay_core::{Receipt, Result};
use forebay_data::Sampler;
use forebay_exec::{BadSamples, Batch, Job, StandIns};

use super::{Cursor, Loader, State};
use crate::queue::{Consumer, Delivery};

/// The steps of one iterator that are in the queue.
pub(super) struct Pass {
    consumer: Consumer,
    /// The next step to deliver.
    next: Cursor,
    /// The steps from `next` on. They run on into later epochs, so that those start without a pause.
    queued: VecDeque<Cursor>,
    /// Whether it has taken its epoch. Until its first batch, another iterator may do so first.
    has_begun: bool,
    seed: u64,
    sampler: Arc<Sampler>,
    loads: u64,
}

impl Pass {
    /// The pass that starts the next epoch: the one that was made ahead, if it still fits.
    fn starting(loader: &Loader, state: &mut State) -> Result<Self> {
        if let Some(pass) = state.ahead.take().filter(|pass| pass.starts_next_epoch(state)) {
            return pass.consumer.begin_epoch().map(|()| pass);
        }
        Ok(Self {
            consumer: Consumer::new(&loader.engine.queue, true)?,
            next: state.start,
            queued: VecDeque::new(),
            has_begun: false,
            seed: state.seed,
            sampler: state.sampler.clone(),
            loads: state.loads,
        })
    }

    fn starts_next_epoch(&self, state: &State) -> bool {
        self.next == state.start && self.loads == state.loads && Arc::ptr_eq(&self.sampler, &state.sampler)
    }

    /// The step after `cursor`, unless that was its epoch's last.
    fn after(&self, cursor: Cursor) -> Option<Cursor> {
        let end = self.sampler.end_of(cursor.position).filter(|&end| self.sampler.end_of(end).is_some());
        end.map(|position| Cursor { position, ..cursor })
    }

    /// Queues steps while there is room. `start` is where the loader's next epoch starts.
    fn fill(&mut self, loader: &Loader, start: Cursor) -> Result<()> {
        while self.consumer.has_room() {
            let cursor = match self.queued.back().map(|&last| (last, self.after(last))) {
                None => self.next,
                Some((_, Some(following))) => following,
                Some(_) if !loader.runs_on => break,
                Some((last, None)) if self.has_begun && last.epoch == self.next.epoch => start,
                Some((last, None)) => last.next_epoch(),
            };
            self.consumer.push(Ok(self.job(loader, cursor)), Receipt::default())?;
            self.queued.push_back(cursor);
        }
        Ok(())
    }

    fn job(&self, loader: &Loader, Cursor { epoch, position }: Cursor) -> Job {
        let (seed, sampler) = (self.seed, self.sampler.clone());
        let samples = sampler.batch(seed, epoch, position);
        let bad_samples = loader.max_error_rate.map_or(BadSamples::Fail, |rate| {
            // The nudge keeps a product such as 0.29 * 100 from rounding down.
            let most = ((rate * sampler.samples() as f64 + 1e-9) as usize).max(1);
            let choose = Arc::new(move |position, attempt| sampler.stand_in(seed, epoch, position, attempt));
            BadSamples::Replace(StandIns { choose, most })
        });
        Job { plan: loader.plan.clone(), source: loader.dataset.clone(), samples, seed, epoch, bad_samples }
    }
}

/// One pass over a [`Loader`], which it borrows or shares.
pub struct Epoch<L> {
    /// `None` before the first batch is asked for, and at the end.
    pass: Option<Pass>,
    loader: L,
    has_ended: bool,
}

impl<L: Deref<Target = Loader>> Epoch<L> {
    /// As [`Loader::epoch`], for any pointer to a loader, such as an `Arc`.
    pub fn new(loader: L) -> Self {
        Self { pass: None, loader, has_ended: false }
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
        (self.pass, self.has_ended) = (None, true);
        Poll::Ready(last)
    }

    /// An `Err` around the batch means that the loader itself cannot go on.
    fn poll(&mut self, timeout: Duration) -> Result<Poll<Option<Result<Batch>>>> {
        let loader = &*self.loader;
        let mut state = loader.state()?;
        self.pass.take_if(|pass| !pass.has_begun && !pass.starts_next_epoch(&state));
        let pass = match &mut self.pass {
            Some(pass) if pass.loads != state.loads => return Ok(Poll::Ready(None)),
            Some(pass) => pass,
            // A resumed epoch whose remainder is dropped.
            None if state.sampler.end_of(state.start.position).is_none() => {
                let next_epoch = state.start.next_epoch();
                state.start_at(next_epoch);
                return Ok(Poll::Ready(None));
            }
            none => none.insert(Pass::starting(loader, &mut state)?),
        };
        pass.fill(loader, state.start)?;
        drop(state);

        Ok(match pass.consumer.poll(timeout)? {
            Poll::Pending => Poll::Pending,
            Poll::Ready(Delivery::End) => Poll::Ready(None),
            Poll::Ready(Delivery::TryAgain(error)) => Poll::Ready(Some(Err(error))),
            Poll::Ready(Delivery::Next(outcome)) if self.advance()? => Poll::Ready(Some(outcome.batch)),
            Poll::Ready(Delivery::Next(_)) => Poll::Pending,
        })
    }

    /// Moves past the step that the queue has delivered. Gives `false` if that step is void, because
    /// another iterator took its epoch meanwhile.
    fn advance(&mut self) -> Result<bool> {
        let loader = &*self.loader;
        let mut state = loader.state()?;
        let pass = self.pass.take().filter(|pass| pass.has_begun || pass.starts_next_epoch(&state));
        let Some(mut pass) = pass else { return Ok(false) };
        if !std::mem::replace(&mut pass.has_begun, true) {
            state.start = pass.next.next_epoch();
        }
        pass.queued.pop_front();
        let (following, loads) = (pass.after(pass.next), pass.loads);
        let saved = following.unwrap_or(state.start);
        if following.is_some() {
            pass.next = saved;
            pass.fill(loader, state.start)?;
            self.pass = Some(pass);
        } else {
            self.has_ended = true;
            (pass.next, pass.has_begun) = (pass.queued.front().copied().unwrap_or(saved), false);
            if loader.runs_on && pass.starts_next_epoch(&state) {
                pass.fill(loader, state.start)?;
                state.ahead = Some(pass);
            }
        }
        drop(state);

        let state = Arc::downgrade(&loader.state);
        Receipt::on_delivery(move || {
            let Some(state) = state.upgrade() else { return };
            let state = &mut *state.lock();
            if state.loads == loads {
                state.saved = saved;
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
