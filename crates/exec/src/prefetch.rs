//! Runs any iterator ahead of its consumer, on a thread of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{DeferredMaintenance, Error, Receipt, Result, catch_panic};

/// Opens the source and feeds its items, until they or the pass end.
type Pump<T, E> = dyn Fn(&Feed<T, E>) -> Result<(), E> + Send + Sync;

struct State<T, E> {
    items: VecDeque<(Result<T, E>, Receipt)>,
    /// Whether the thread is inside the source.
    fetching: bool,
    /// Whether the consumer is waiting for an item.
    wanted: bool,
    paused: bool,
    ended: bool,
    /// What the source said of the items that it has not given yet.
    size_hint: (usize, Option<usize>),
}

/// One pass over the source, shared by the thread and the consumer.
struct Feed<T, E> {
    state: Mutex<State<T, E>>,
    changed: Condvar,
    depth: usize,
}

type Pass<T, E> = (Arc<Feed<T, E>>, JoinHandle<()>);

impl<T, E> Feed<T, E> {
    fn update(&self, change: impl FnOnce(&mut State<T, E>)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// Takes in the item that was fetched, if any, and sleeps until the next one may be fetched.
    /// Gives false when the pass has been ended.
    fn turn(&self, item: Option<T>, size_hint: (usize, Option<usize>)) -> bool {
        let mut state = self.state.lock();
        state.items.extend(item.map(|item| (Ok(item), Receipt::collect())));
        (state.fetching, state.size_hint) = (false, size_hint);
        self.changed.notify_all();
        state = self.changed.wait_while(state, |state| {
            let room = if state.paused { state.wanted.into() } else { self.depth };
            !state.ended && state.items.len() >= room
        });
        state.fetching = !state.ended;
        state.fetching
    }
}

/// An iterator whose items are fetched ahead, at most `depth` of them. Nothing polls.
///
/// The items before an error arrive first, then the error, and then the iterator ends.
pub struct Prefetch<T, E = Error> {
    pump: Arc<Pump<T, E>>,
    depth: usize,
    maintenance: DeferredMaintenance,
    /// `None` once closed.
    pass: Option<Pass<T, E>>,
}

impl<T: Send + 'static, E: From<Error> + Send + 'static> Prefetch<T, E> {
    /// Starts fetching from the source that `open` gives. It is called on the fetching thread, and
    /// again after each [`reset`](Self::reset); its error is the first item.
    pub fn new<I>(depth: usize, open: impl Fn() -> Result<I, E> + Send + Sync + 'static) -> Result<Self>
    where
        I: IntoIterator<Item = Result<T, E>>,
    {
        if depth == 0 {
            return Err(Error::Argument("depth must be at least 1".into()));
        }
        let pump = move |feed: &Feed<T, E>| {
            let (mut source, mut item) = (open()?.into_iter(), None);
            while feed.turn(item, source.size_hint()) {
                item = source.next().transpose()?;
                if item.is_none() {
                    break;
                }
            }
            Ok(())
        };
        let mut prefetch =
            Self { pump: Arc::new(pump), depth, maintenance: DeferredMaintenance::default(), pass: None };
        prefetch.reset()?;
        Ok(prefetch)
    }

    /// Drops what was fetched, and starts again from a newly opened source, not paused.
    pub fn reset(&mut self) -> Result<()> {
        self.close();
        let state = State {
            items: VecDeque::new(),
            fetching: true,
            wanted: false,
            paused: false,
            ended: false,
            size_hint: (0, None),
        };
        let feed =
            Arc::new(Feed { state: Mutex::new(state), changed: Condvar::default(), depth: self.depth });
        let (pump, maintenance, fed) = (self.pump.clone(), self.maintenance.clone(), feed.clone());
        let fetch = move || {
            maintenance.adopt_thread();
            Receipt::defer_on_this_thread();
            let outcome = catch_panic(|| Ok(pump(&fed))).unwrap_or_else(|panic| Err(panic.into()));
            fed.update(|state| {
                state.items.extend(outcome.err().map(|error| (Err(error), Receipt::collect())));
                (state.fetching, state.ended, state.size_hint) = (false, true, (0, Some(0)));
            });
        };
        let thread = std::thread::Builder::new().name("fb-prefetch".into()).spawn(fetch);
        self.pass =
            Some((feed, thread.map_err(|error| Error::Argument(format!("cannot start a thread: {error}")))?));
        Ok(())
    }
}

impl<T, E> Prefetch<T, E> {
    /// Stops fetching ahead, and returns once the source is left alone. Items can still be taken:
    /// when the fetched ones run out, each call fetches just its own.
    pub fn pause(&self) {
        if let Some((feed, _)) = &self.pass {
            let mut state = feed.state.lock();
            state.paused = true;
            drop(feed.changed.wait_while(state, |state| state.fetching));
        }
    }

    /// Fetches ahead again.
    pub fn resume(&self) {
        if let Some((feed, _)) = &self.pass {
            feed.update(|state| state.paused = false);
        }
    }

    /// Ends the iterator: waits for a fetch in progress, and drops the source and what was fetched.
    pub fn close(&mut self) {
        if let Some((feed, thread)) = self.pass.take() {
            feed.update(|state| state.ended = true);
            // The thread catches its source's panics.
            drop(thread.join());
        }
    }
}

impl<T, E: From<Error>> Iterator for Prefetch<T, E> {
    type Item = Result<T, E>;

    fn next(&mut self) -> Option<Self::Item> {
        let (feed, _) = self.pass.as_ref()?;
        if let Err(error) = self.maintenance.run() {
            self.close();
            return Some(Err(error.into()));
        }
        let mut state = feed.state.lock();
        state.wanted = true;
        feed.changed.notify_all();
        state = feed.changed.wait_while(state, |state| state.items.is_empty() && !state.ended);
        state.wanted = false;
        feed.changed.notify_all();
        let (item, receipt) = state.items.pop_front()?;
        drop(state);
        receipt.confirm();
        Some(item)
    }

    /// The source's, with the items already fetched. It waits for a fetch in progress.
    fn size_hint(&self) -> (usize, Option<usize>) {
        let Some((feed, _)) = &self.pass else { return (0, Some(0)) };
        let state = feed.changed.wait_while(feed.state.lock(), |state| state.fetching);
        let ((low, high), fetched) = (state.size_hint, state.items.len());
        (low.saturating_add(fetched), high.and_then(|high| high.checked_add(fetched)))
    }
}

impl<T, E> Drop for Prefetch<T, E> {
    fn drop(&mut self) {
        self.close();
    }
}
