//! Shards that have no index, read from their start in runs of a few megabytes.
//!
//! A run is a fixed number of consecutive samples, and one block in the cache. Where it starts is known only from the
//! run before it, so a shard's runs are fetched in order.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use forebay_core::sync::Mutex;

use super::counts::Counts;
use super::entry::{Entry, is_gzip};
use super::members::{END_MARKER, Members};
use super::shard::{Samples, split};
use super::spool::Spool;
use crate::cache::{BlockCache, CachedBlock, Fetched, Origin};
use crate::per_process::PerProcess;
use crate::storage::{Location, damaged};
use crate::strings::quoted;

/// About how many bytes a run has.
const RUN_SIZE: u64 = 4 << 20;
/// The fewest and the most bytes of one request.
const REQUEST_SIZES: Range<u64> = 16 << 10..16 << 20;
/// The most samples that are read to learn the fields.
const FIELD_PROBES: u64 = 64;
/// The most shards whose progress is remembered.
const MAX_OPEN: usize = 4096;
/// The error kind for a shard whose count is wrong, which stand-ins must not hide.
pub(super) const WRONG_COUNT: io::ErrorKind = io::ErrorKind::NotSeekable;

/// How far a shard has been read.
struct Progress {
    entry: Entry,
    /// The offset of each run up to the first one that has not been fetched.
    starts: Vec<u64>,
}

#[derive(Default)]
struct OpenShards {
    progress: HashMap<usize, Arc<Mutex<Option<Progress>>>>,
    oldest_first: VecDeque<usize>,
}

pub(super) struct Runs {
    pub(super) shards: Vec<Location>,
    pub(super) counts: Counts,
    cache: BlockCache,
    max_shard_size: u64,
    /// The number of samples in a run.
    run_len: u64,
    /// Whether each shard has gzip. One whose name does not say so is taken to be like the first.
    is_gzip: Vec<bool>,
    open: PerProcess<Mutex<OpenShards>>,
}

/// A shard's number, and the number of one of its runs.
pub(super) type RunKey = (usize, u64);

/// Reads the headers of up to `count` samples. Also returns where the last of them ends.
fn scan(file: impl Read + Seek, count: u64) -> io::Result<(Samples, u64)> {
    let (mut last_key, mut seen) = (None, 0);
    let (members, end) = Members::scan_until(file, &mut |name| {
        if let Some((key, _)) = split(name).filter(|(key, _)| last_key.as_deref() != Some(*key)) {
            (last_key, seen) = (Some(key.to_vec()), seen + 1);
        }
        seen > count
    })?;
    Ok((Samples::adjacent(&members)?, end))
}

/// Downloads a shard from `start` on. The requests are sized so that they fetch little beyond `expected` bytes.
fn download<'a>(entry: &'a Entry, mut start: u64, expected: u64, copy: &'a File) -> Spool<'a> {
    let (first, size) = (start, entry.version.size);
    Spool::new(copy, move |part| {
        let so_far = start - first;
        let wanted =
            expected.saturating_sub(so_far).max(so_far / 16).clamp(REQUEST_SIZES.start, REQUEST_SIZES.end);
        let end = size.min(start + wanted);
        *part = entry.shard.read_range(start..end, &entry.version)?;
        start = end;
        Ok(())
    })
}

impl Runs {
    /// Reads the first samples of the shard `first`, which must have some. Also returns their extensions.
    pub(super) fn open(
        shards: Vec<Location>,
        counts: Counts,
        first: usize,
        cache: BlockCache,
        max_shard_size: u64,
    ) -> io::Result<(Self, Vec<String>)> {
        let (entry, count) =
            (Entry::new(&cache.cache, &shards[first], max_shard_size)?, counts.of_shard[first]);
        let (sample_size, probes) =
            ((entry.version.size / count).max(1), (count / 16).clamp(1, FIELD_PROBES));
        let (copy, inflated) = (cache.cache.draft()?, cache.cache.draft()?);
        let mut start = download(&entry, 0, sample_size * probes, &copy);
        let has_gzip = is_gzip(&mut start)?;
        let (samples, _) = match has_gzip {
            true => scan(Spool::inflating(start, &inflated, max_shard_size), probes)?,
            false => scan(start, probes)?,
        };
        if samples.keys.len() == 0 {
            return Err(damaged(counts.wrong(first, 0)));
        }
        let run_len = RUN_SIZE.div_ceil(sample_size);
        let says_gzip = |shard: &Location| shard.file_name().to_ascii_lowercase().ends_with("gz");
        let of_others = has_gzip && !says_gzip(&shards[first]);
        let mut is_gzip = Vec::from_iter(shards.iter().map(|shard| of_others || says_gzip(shard)));
        is_gzip[first] = has_gzip;
        Ok((
            Self { shards, counts, cache, max_shard_size, run_len, is_gzip, open: PerProcess::new() },
            samples.extensions,
        ))
    }

    /// A gzip shard can only be inflated from its start, so it is a single run.
    fn run_len(&self, shard: usize) -> u64 {
        if self.is_gzip[shard] { u64::MAX } else { self.run_len }
    }

    /// The run that holds a sample of a shard, and the sample's place in that run.
    pub(super) fn locate(&self, shard: usize, sample: u64) -> (RunKey, usize) {
        let run_len = self.run_len(shard);
        ((shard, sample / run_len), (sample % run_len) as usize)
    }

    fn progress_of(&self, shard: usize) -> Arc<Mutex<Option<Progress>>> {
        let OpenShards { progress, oldest_first } = &mut *self.open.get().lock();
        if !progress.contains_key(&shard) {
            oldest_first.push_back(shard);
        }
        let own = progress.entry(shard).or_default().clone();
        if oldest_first.len() > MAX_OPEN {
            oldest_first.pop_front().and_then(|oldest| progress.remove(&oldest));
        }
        own
    }

    /// Copies the `samples` of a shard, which start at the offset `start`, into `block`.
    fn fill(
        &self,
        entry: &Entry,
        shard: usize,
        samples: Range<u64>,
        start: u64,
        block: &File,
    ) -> io::Result<()> {
        let (count, len) = (self.counts.of_shard[shard], samples.end - samples.start);
        // The last run goes on to the shard's end, to find any samples that the count leaves out.
        let is_last = samples.end == count;
        let rest = entry.version.size.saturating_sub(start);
        let expected = if is_last { rest } else { rest / (count - samples.start) * len / 32 * 31 };
        let mut spool = match self.is_gzip[shard] {
            true => Spool::inflating(entry.shard.open_seekable(&entry.version)?, block, entry.max_inflated),
            false => download(entry, start, expected, block),
        };
        let (found, end) = scan(&mut spool, if is_last { u64::MAX } else { len })?;
        if spool.fill_to(end.saturating_add(END_MARKER))? < end.saturating_add(END_MARKER) {
            let place = found
                .keys
                .iter()
                .last()
                .map_or(String::new(), |key| format!(" at the sample {}", quoted(key)));
            return Err(damaged(format!("the shard is truncated{place}")));
        }
        let mut keys = HashSet::new();
        if found.keys.len() as u64 != len {
            let apart = found.keys.iter().find(|key| !keys.insert(*key));
            let apart =
                apart.map_or(String::new(), |key| format!("the members of {} lie apart, so ", quoted(key)));
            let why = self.counts.wrong(shard, samples.start + found.keys.len() as u64);
            return Err(io::Error::new(WRONG_COUNT, apart + &why));
        }
        block.set_len(end)
    }

    fn load(&self, entry: &Entry, (shard, run): RunKey, start: u64) -> io::Result<CachedBlock> {
        let (count, run_len) = (self.counts.of_shard[shard], self.run_len(shard));
        let samples = run * run_len..count.min((run + 1) * run_len);
        let key = format!("{} {samples:?} of {count}", entry.name);
        self.cache.open_or_fill(&key, |block| self.fill(entry, shard, samples, start, block))
    }
}

impl Origin for Runs {
    type Key = RunKey;
    type Value = Samples;

    fn size(&self, _: &RunKey) -> u64 {
        RUN_SIZE
    }

    fn fetch(&self, &(shard, run): &RunKey, _: bool) -> io::Result<Fetched<Samples>> {
        let progress = self.progress_of(shard);
        let mut progress = progress.lock();
        let Progress { entry, starts } = match &mut *progress {
            Some(progress) => progress,
            none => {
                let entry = Entry::new(&self.cache.cache, &self.shards[shard], self.max_shard_size)?;
                none.insert(Progress { entry, starts: vec![0] })
            }
        };
        let block = loop {
            let next = run.min(starts.len() as u64 - 1);
            let start = starts[next as usize];
            let block = self.load(entry, (shard, next), start)?;
            if next + 1 == starts.len() as u64 {
                starts.push(start + block.file.metadata()?.len());
            }
            if next == run {
                break block;
            }
        };
        drop(progress);
        let (samples, _) = scan(BufReader::with_capacity(1024, &block.file), u64::MAX)?;
        Ok(Fetched { memory: samples.memory(), value: samples, block: Some(block) })
    }
}
