//! Fetches blocks on threads of its own, each only once however many batches need it, and keeps the recent ones.
//!
//! Lanes only wait for these threads. So a lane can give up as soon as its batch is cancelled, and the number of blocks
//! under way does not depend on the number of cores.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use forebay_core::sync::{Condvar, Mutex};
use forebay_core::{Error, Result, SampleId, Source, catch_panic};

use super::CachedBlock;
use crate::per_process::PerProcess;
use crate::storage::{OUTAGE, WRONG_SETTING, archive_error, is_outage, sample_or_outage};

const MAX_THREADS: usize = 32;
/// Reading ahead leaves some threads to the blocks that a batch is waiting for.
const MAX_THREADS_AHEAD: usize = 24;
/// The most bytes of blocks that are being fetched at a time. One block may be larger.
const MAX_BYTES_UNDER_WAY: u64 = 256 << 20;
/// The most memory that finished blocks keep.
const MAX_MEMORY: usize = 256 << 20;
/// Below this there is room to spare. To make such room, blocks that have not been used for `IDLE` are dropped.
const SPARE_BELOW: usize = MAX_MEMORY / 4 * 3;
const IDLE: Duration = Duration::from_secs(1);
/// What keeping a block takes besides its value.
const ENTRY_MEMORY: usize = 512;
/// A block that has not been used for this long may have left the disk, so reading ahead looks for it again.
const TRUSTED_FOR: Duration = Duration::from_secs(5);
/// How long a wait may take to notice that its batch is no longer wanted.
const CANCEL_DELAY: Duration = Duration::from_millis(20);

/// Where blocks come from.
pub(crate) trait Origin: Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync;
    type Value: Send + Sync;

    /// About how many bytes the block has.
    fn size(&self, key: &Self::Key) -> u64;

    /// An error of the kind `InvalidData` is remembered, since trying again would not help. `has_room`
    /// says that a few megabytes may stay in memory without displacing a block that is in use.
    fn fetch(&self, key: &Self::Key, has_room: bool) -> io::Result<Fetched<Self::Value>>;
}

pub(crate) struct Fetched<V> {
    pub(crate) value: V,
    /// The bytes that `value` takes.
    pub(crate) memory: usize,
    /// The file in the cache that `value` describes, if any.
    pub(crate) block: Option<CachedBlock>,
}

/// A fetched value with the path of its file, or the kind and the text of an error.
type Outcome<V> = Result<(Arc<V>, Option<Arc<PathBuf>>), (io::ErrorKind, String)>;

/// One fetch of one block.
struct Slot<V> {
    outcome: OnceLock<Outcome<V>>,
    /// The open file, which is handed over only on request, since a process may not open many.
    file: OnceLock<Arc<File>>,
}

struct Record<V> {
    slot: Arc<Slot<V>>,
    stage: Stage,
    hands_over_file: bool,
    last_use: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    QueuedAhead,
    Queued,
    Running,
    Kept { memory: usize },
}

struct State<O: Origin> {
    records: HashMap<O::Key, Record<O::Value>>,
    queue: VecDeque<O::Key>,
    /// A key stays here after a batch has asked for it, and is then skipped.
    queue_ahead: VecDeque<O::Key>,
    /// The blocks that are being fetched, each by a thread of its own.
    running: usize,
    bytes_under_way: u64,
    memory: usize,
    /// When idle blocks were last looked for.
    last_sweep: Instant,
}

struct Shared<O: Origin> {
    state: Mutex<State<O>>,
    finished: Condvar,
}

impl<O: Origin> Default for Shared<O> {
    fn default() -> Self {
        let (records, queue, queue_ahead) = Default::default();
        let state = State {
            records,
            queue,
            queue_ahead,
            running: 0,
            bytes_under_way: 0,
            memory: 0,
            last_sweep: Instant::now(),
        };
        Self { state: Mutex::new(state), finished: Condvar::default() }
    }
}

impl<O: Origin> State<O> {
    fn forget(&mut self, key: &O::Key) {
        if let Some(Record { stage: Stage::Kept { memory }, .. }) = self.records.remove(key) {
            self.memory -= memory;
        }
    }

    /// The record of a block, which is queued unless it is kept or under way.
    fn want(&mut self, key: &O::Key, stage: Stage) -> &mut Record<O::Value> {
        let queue = if stage == Stage::Queued { &mut self.queue } else { &mut self.queue_ahead };
        let record = match self.records.entry(key.clone()) {
            Entry::Occupied(record) if record.get().stage != Stage::QueuedAhead || stage != Stage::Queued => {
                record.into_mut()
            }
            entry => {
                queue.push_back(key.clone());
                let slot = Arc::new(Slot { outcome: OnceLock::new(), file: OnceLock::new() });
                let record =
                    entry.or_insert(Record { slot, stage, hands_over_file: false, last_use: Instant::now() });
                record.stage = stage;
                record
            }
        };
        record.last_use = Instant::now();
        record
    }

    /// Takes the next block to fetch, unless too much is under way. A thread that is fetching will take it later.
    fn take_next(&mut self, origin: &O) -> Option<O::Key> {
        loop {
            let is_ahead = self.queue.is_empty();
            let queue = if is_ahead { &mut self.queue_ahead } else { &mut self.queue };
            let size = origin.size(queue.front()?);
            let has_room = self.bytes_under_way.saturating_add(size) <= MAX_BYTES_UNDER_WAY
                && (!is_ahead || self.running < MAX_THREADS_AHEAD);
            let key = queue.pop_front_if(|_| has_room || self.running == 0)?;
            let record = self.records.get_mut(&key);
            if let Some(record) =
                record.filter(|record| matches!(record.stage, Stage::Queued | Stage::QueuedAhead))
            {
                record.stage = Stage::Running;
                (self.running, self.bytes_under_way) = (self.running + 1, self.bytes_under_way + size);
                return Some(key);
            }
        }
    }

    fn finish(&mut self, key: &O::Key, fetched: io::Result<Fetched<O::Value>>) {
        let Some(record) = self.records.get_mut(key) else { return };
        let is_lasting =
            fetched.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::InvalidData);
        let memory = ENTRY_MEMORY + fetched.as_ref().map_or(0, |fetched| fetched.memory);
        let outcome = fetched.map(|Fetched { value, block, .. }| {
            let (path, file) = block.map(|block| (Arc::new(block.path), block.file)).unzip();
            if let Some(file) = file.filter(|_| record.hands_over_file) {
                drop(record.slot.file.set(Arc::new(file)));
            }
            (Arc::new(value), path)
        });
        let outcome = outcome.map_err(archive_error);
        let outcome = outcome
            .map_err(|error| (if is_outage(&error) { OUTAGE } else { error.kind() }, error.to_string()));
        drop(record.slot.outcome.set(outcome.clone()));
        // The kept slot is a new one, so that the file closes when the waiting batches are done with it.
        record.slot = Arc::new(Slot { outcome: outcome.into(), file: OnceLock::new() });
        (record.stage, record.last_use) = (Stage::Kept { memory }, Instant::now());
        self.memory += memory;
        if !is_lasting {
            self.forget(key);
        }
        if self.memory > MAX_MEMORY {
            self.evict();
        }
    }

    fn has_room(&mut self) -> bool {
        if self.memory >= SPARE_BELOW && self.last_sweep.elapsed() > IDLE / 4 {
            self.last_sweep = Instant::now();
            self.records.retain(|_, record| match record.stage {
                Stage::Kept { memory } if record.last_use + IDLE < self.last_sweep => {
                    self.memory -= memory;
                    false
                }
                _ => true,
            });
        }
        self.memory < SPARE_BELOW
    }

    /// Frees an eighth of the memory at once, so that the blocks are seldom sorted.
    fn evict(&mut self) {
        let kept = self.records.iter().filter(|(_, record)| matches!(record.stage, Stage::Kept { .. }));
        let mut kept = Vec::from_iter(kept.map(|(key, record)| (record.last_use, key.clone())));
        kept.sort_unstable_by_key(|(last_use, _)| *last_use);
        // The newest block stays, however large it is.
        kept.pop();
        for (_, key) in kept {
            if self.memory > MAX_MEMORY - MAX_MEMORY / 8 {
                self.forget(&key);
            }
        }
    }
}

impl<O: Origin> Shared<O> {
    /// Starts a thread for each queued block that there is room for.
    fn start_threads(self: &Arc<Self>, state: &mut State<O>, origin: &Arc<O>) {
        while state.running < MAX_THREADS
            && let Some(key) = state.take_next(origin)
        {
            let (shared, own_origin, first) = (self.clone(), origin.clone(), key.clone());
            let builder = thread::Builder::new().name("fb-blocks".into());
            if let Err(error) = builder.spawn(move || shared.work(&own_origin, first)) {
                let error = io::Error::new(OUTAGE, format!("cannot start a thread: {error}"));
                self.end(state, origin, &key, Err(error));
            }
        }
    }

    fn end(&self, state: &mut State<O>, origin: &O, key: &O::Key, fetched: io::Result<Fetched<O::Value>>) {
        (state.running, state.bytes_under_way) =
            (state.running - 1, state.bytes_under_way - origin.size(key));
        state.finish(key, fetched);
        self.finished.notify_all();
    }

    /// Fetches blocks until none is left to start.
    fn work(self: Arc<Self>, origin: &Arc<O>, first: O::Key) {
        let mut next = Some(first);
        while let Some(key) = next {
            let has_room = self.state.lock().has_room();
            let fetched = catch_panic(|| Ok(origin.fetch(&key, has_room)))
                .unwrap_or_else(|error| Err(io::Error::other(error.to_string())));
            let state = &mut *self.state.lock();
            self.end(state, origin, &key, fetched);
            next = state.take_next(origin);
            self.start_threads(state, origin);
        }
    }
}

/// Drops the queued blocks along with the dataset.
struct Owner<O: Origin>(Arc<Shared<O>>);

impl<O: Origin> Default for Owner<O> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<O: Origin> Drop for Owner<O> {
    fn drop(&mut self) {
        self.0.state.lock().records.clear();
    }
}

pub(crate) struct Fetcher<O: Origin> {
    pub(crate) origin: Arc<O>,
    shared: PerProcess<Owner<O>>,
}

/// A block whose fetch has ended.
pub(crate) struct Ticket<O: Origin> {
    pub(crate) key: O::Key,
    slot: Arc<Slot<O::Value>>,
}

impl<O: Origin> Ticket<O> {
    fn outcome(&self) -> io::Result<(&Arc<O::Value>, Option<&Path>)> {
        match self.slot.outcome.get() {
            Some(Ok((value, path))) => Ok((value, path.as_deref().map(PathBuf::as_path))),
            Some(Err((kind, why))) => Err(io::Error::new(*kind, why.clone())),
            None => Err(io::Error::new(OUTAGE, "another block of the batch is out of reach")),
        }
    }

    pub(crate) fn value(&self) -> io::Result<&Arc<O::Value>> {
        self.outcome().map(|(value, _)| value)
    }
}

/// A block's value, and its open file if it has one.
type Opened<O> = (Arc<<O as Origin>::Value>, Option<Arc<File>>);

impl<O: Origin> Fetcher<O> {
    pub(crate) fn new(origin: Arc<O>) -> Self {
        Self { origin, shared: PerProcess::new() }
    }

    /// The value of a block, if it is in memory.
    pub(crate) fn peek(&self, key: &O::Key) -> Option<Arc<O::Value>> {
        let state = self.shared.get().0.state.lock();
        Some(state.records.get(key)?.slot.outcome.get()?.as_ref().ok()?.0.clone())
    }

    /// Queues blocks that no batch waits for yet.
    pub(crate) fn read_ahead(&self, keys: impl IntoIterator<Item = O::Key>) {
        let shared = &self.shared.get().0;
        let state = &mut *shared.state.lock();
        for key in keys {
            let may_be_evicted = |record: &Record<O::Value>| {
                matches!(record.slot.outcome.get(), Some(Ok((_, Some(_)))))
                    && record.last_use.elapsed() > TRUSTED_FOR
            };
            if state.records.get(&key).is_some_and(may_be_evicted) {
                state.forget(&key);
            }
            state.want(&key, Stage::QueuedAhead);
        }
        shared.start_threads(state, &self.origin);
    }

    /// Fetches blocks, and waits for them. After an outage it does not wait for the blocks that follow.
    pub(crate) fn fetch_all(
        &self,
        keys: Vec<O::Key>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Vec<Ticket<O>>> {
        let shared = &self.shared.get().0;
        let mut state = shared.state.lock();
        let ticket = |key| Ticket { slot: state.want(&key, Stage::Queued).slot.clone(), key };
        let tickets = Vec::from_iter(keys.into_iter().map(ticket));
        shared.start_threads(&mut state, &self.origin);
        drop(state);
        for ticket in &tickets {
            if let Err((OUTAGE, _)) = self.wait(&ticket.slot, is_wanted)? {
                break;
            }
        }
        Ok(tickets)
    }

    fn wait<'a>(
        &self,
        slot: &'a Slot<O::Value>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<&'a Outcome<O::Value>> {
        let shared = &self.shared.get().0;
        loop {
            match slot.outcome.get() {
                Some(outcome) => return Ok(outcome),
                None if !is_wanted() => return Err(Error::Closed),
                None => drop(
                    shared
                        .finished
                        .wait_while_for(shared.state.lock(), CANCEL_DELAY, |_| slot.outcome.get().is_none()),
                ),
            }
        }
    }

    /// Opens a block. If it has been evicted from the disk since it was fetched, it is fetched again.
    pub(crate) fn open(
        &self,
        ticket: &Ticket<O>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<io::Result<Opened<O>>> {
        let opened = match ticket.outcome() {
            Ok((value, path)) => {
                path.map(File::open).transpose().map(|file| (value.clone(), file.map(Arc::new)))
            }
            Err(error) => return Ok(Err(error)),
        };
        if !opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(opened);
        }
        let (shared, key) = (&self.shared.get().0, ticket.key.clone());
        let mut state = shared.state.lock();
        if state.records.get(&key).is_some_and(|record| matches!(record.stage, Stage::Kept { .. })) {
            state.forget(&key);
        }
        let record = state.want(&key, Stage::Queued);
        record.hands_over_file = true;
        let again = Ticket::<O> { key, slot: record.slot.clone() };
        shared.start_threads(&mut state, &self.origin);
        drop(state);
        self.wait(&again.slot, is_wanted)?;
        Ok(again.value().map(|value| (value.clone(), again.slot.file.get().cloned())))
    }
}

/// The error for a sample whose block cannot be read. It is the sample's own unless storage or a setting is at fault.
pub(crate) fn read_error(source: &dyn Source, sample: SampleId, error: &io::Error) -> Error {
    match error.kind() {
        WRONG_SETTING => Error::Argument(error.to_string()),
        _ => sample_or_outage(source, sample, error, error.to_string()),
    }
}
