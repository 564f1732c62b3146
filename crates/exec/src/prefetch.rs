//! Runs any iterator ahead of its consumer, on a thread of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{DeferredMaintenance, Error, Receipt, Result, catch_panic};

/// The body of the prefetching thread. It opens the source and queues its items, until the source ends or the
/// consumer closes the channel.
type FetchAll<T, E> = dyn Fn(&Channel<T, E>) -> Result<(), E> + Send + Sync;

struct State<T, E> {
    items: VecDeque<(Result<T, E>, Receipt)>,
    /// Whether the prefetching thread is in a call to the source.
    fetching: bool,
    /// Whether the consumer is waiting for an item.
    consumer_waits: bool,
    paused: bool,
    ended: bool,
    /// The source's own `size_hint`, for the items that it has not given yet.
    size_hint: (usize, Option<usize>),
}

/// The queue between the prefetching thread and the consumer, for one pass over the source.
struct Channel<T, E> {
    state: Mutex<State<T, E>>,
    changed: Condvar,
    depth: usize,
}

type Fetcher<T, E> = (Arc<Channel<T, E>>, JoinHandle<()>);

impl<T, E> Channel<T, E> {
    fn update(&self, change: impl FnOnce(&mut State<T, E>)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// Queues the item that was just fetched, if any, and sleeps until there is room for the next. Gives
    /// `false` if the consumer has closed the channel.
    fn push_and_wait(&self, item: Option<T>, size_hint: (usize, Option<usize>)) -> bool {
        let mut state = self.state.lock();
        state.items.extend(item.map(|item| (Ok(item), Receipt::collect())));
        (state.fetching, state.size_hint) = (false, size_hint);
        self.changed.notify_all();
        state = self.changed.wait_while(state, |state| {
            let room = if state.paused { state.consumer_waits.into() } else { self.depth };
            !state.ended && state.items.len() >= room
        });
        state.fetching = !state.ended;
        state.fetching
    }
}

/// An iterator whose items are fetched ahead, at most `depth` of them. Both sides sleep while they wait.
///
/// The items before an error arrive first, then the error, and then the iterator ends.
pub struct Prefetch<T, E = Error> {
    fetch_all: Arc<FetchAll<T, E>>,
    depth: usize,
    maintenance: DeferredMaintenance,
    /// `None` once closed.
    fetcher: Option<Fetcher<T, E>>,
}

impl<T: Send + 'static, E: From<Error> + Send + 'static> Prefetch<T, E> {
    /// Starts fetching from the source that `open` gives. `open` is called on the fetching thread, and again
    /// after each [`reset`](Self::reset). If it fails, its error is the first item.
    pub fn new<I>(depth: usize, open: impl Fn() -> Result<I, E> + Send + Sync + 'static) -> Result<Self>
    where
        I: IntoIterator<Item = Result<T, E>>,
    {
        if depth == 0 {
            return Err(Error::Argument("depth must be at least 1".into()));
        }
        let fetch_all = move |channel: &Channel<T, E>| {
            let (mut source, mut item) = (open()?.into_iter(), None);
            while channel.push_and_wait(item, source.size_hint()) {
                item = source.next().transpose()?;
                if item.is_none() {
                    break;
                }
            }
            Ok(())
        };
        let mut prefetch = Self {
            fetch_all: Arc::new(fetch_all),
            depth,
            maintenance: DeferredMaintenance::default(),
            fetcher: None,
        };
        prefetch.reset()?;
        Ok(prefetch)
    }

    /// Drops what was fetched, and starts again from a newly opened source, not paused.
    pub fn reset(&mut self) -> Result<()> {
        self.close();
        let state = State {
            items: VecDeque::new(),
            fetching: true,
            consumer_waits: false,
            paused: false,
            ended: false,
            size_hint: (0, None),
        };
        let channel =
            Arc::new(Channel { state: Mutex::new(state), changed: Condvar::default(), depth: self.depth });
        let (fetch_all, maintenance, sender) =
            (self.fetch_all.clone(), self.maintenance.clone(), channel.clone());
        let fetch = move || {
            maintenance.adopt_thread();
            Receipt::defer_on_this_thread();
            let outcome = catch_panic(|| Ok(fetch_all(&sender))).unwrap_or_else(|panic| Err(panic.into()));
            sender.update(|state| {
                state.items.extend(outcome.err().map(|error| (Err(error), Receipt::collect())));
                (state.fetching, state.ended, state.size_hint) = (false, true, (0, Some(0)));
            });
        };
        let thread = std::thread::Builder::new().name("fb-prefetch".into()).spawn(fetch);
        self.fetcher = Some((
            channel,
            thread.map_err(|error| Error::Argument(format!("cannot start a thread: {error}")))?,
        ));
        Ok(())
    }
}

impl<T, E> Prefetch<T, E> {
    /// Stops fetching ahead, and returns once no call to the source is in progress. Items can still be taken:
    /// after the fetched items, each call of `next` fetches just one.
    pub fn pause(&self) {
        if let Some((channel, _)) = &self.fetcher {
            let mut state = channel.state.lock();
            state.paused = true;
            drop(channel.changed.wait_while(state, |state| state.fetching));
        }
    }

    /// Fetches ahead again.
    pub fn resume(&self) {
        if let Some((channel, _)) = &self.fetcher {
            channel.update(|state| state.paused = false);
        }
    }

    /// Ends the iterator: waits for a fetch in progress, and drops the source and what was fetched.
    pub fn close(&mut self) {
        if let Some((channel, thread)) = self.fetcher.take() {
            channel.update(|state| state.ended = true);
            // Joining cannot fail, because the thread catches its source's panics.
            drop(thread.join());
        }
    }
}

impl<T, E: From<Error>> Iterator for Prefetch<T, E> {
    type Item = Result<T, E>;

    fn next(&mut self) -> Option<Self::Item> {
        let (channel, _) = self.fetcher.as_ref()?;
        if let Err(error) = self.maintenance.run() {
            self.close();
            return Some(Err(error.into()));
        }
        let mut state = channel.state.lock();
        state.consumer_waits = true;
        channel.changed.notify_all();
        state = channel.changed.wait_while(state, |state| state.items.is_empty() && !state.ended);
        state.consumer_waits = false;
        channel.changed.notify_all();
        let (item, receipt) = state.items.pop_front()?;
        drop(state);
        receipt.confirm();
        Some(item)
    }

    /// The source's hint, plus the items that are already fetched. It waits for a fetch in progress.
    fn size_hint(&self) -> (usize, Option<usize>) {
        let Some((channel, _)) = &self.fetcher else { return (0, Some(0)) };
        let state = channel.changed.wait_while(channel.state.lock(), |state| state.fetching);
        let ((low, high), fetched) = (state.size_hint, state.items.len());
        (low.saturating_add(fetched), high.and_then(|high| high.checked_add(fetched)))
    }
}

impl<T, E> Drop for Prefetch<T, E> {
    fn drop(&mut self) {
        self.close();
    }
}
