//! The iterator over an epoch.

use std::task::Poll;
use std::time::{Duration, Instant};

use forebay_core::Result;
use forebay_exec::Batch;

use super::Loader;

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
            state.end_pass();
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
