//! Tar shards in the WebDataset layout. They are read in any order through an index, or, if they are remote and their
//! counts are known, from their start and without one.

mod counts;
mod entry;
mod fields;
mod index;
mod indexed;
mod members;
mod options;
mod runs;
mod shard;
mod spool;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use forebay_core::{
    Arena, Blocked, Blocks, Dataset, Error, Field, Fingerprint, MemoryKind, Request, Result, Source, Spec,
    TensorList, unknown_name,
};

use self::counts::Counts;
use self::indexed::Indexed;
pub use self::options::WebDatasetOptions;
use self::runs::{RunKey, Runs, WRONG_COUNT};
use self::shard::StoredField;
use crate::cache::{BlockCache, Cache, Fetcher, read_error};
use crate::listing::{has_extension, is_junk};
use crate::pattern::{self, FileKind, Found};
use crate::storage::{Location, ReadTarget, check_size, damaged, read_exact_at, read_parts};
use crate::strings::os_string;
use crate::text;

/// The sizes of a stream's windows in the order by blocks. They are in samples, since a shard's bytes are not known
/// before it is read.
const WINDOW: u64 = 512;
const FIRST_WINDOW: u64 = 32;
/// The most samples that a shard may be said to have.
const MAX_COUNT: u64 = u32::MAX as u64;

const SHARDS: FileKind = FileKind { noun: "shard", is_one: is_shard, is_nested: false };

fn is_shard(name: &[u8]) -> bool {
    !is_junk(name)
        && (has_extension(name, &["tar", "tgz"]) || name.to_ascii_lowercase().ends_with(b".tar.gz"))
}

/// The samples in tar archives. The files of one sample share their name up to its first dot.
///
/// Its fields are `key` and one for each extension. Extensions that end in `cls` and the like are `int64`,
/// those that end in `txt` or `json` are text, and the others are encoded files.
pub struct WebDataset {
    options: WebDatasetOptions,
    shards: Shards,
    /// The index after each shard's last sample.
    ends: Vec<u64>,
    fields: Vec<StoredField>,
}

enum Shards {
    Indexed(Indexed),
    /// The indexes are built only if the samples turn out to be needed in any order.
    Counted(Fetcher<Runs>, OnceLock<Indexed>),
}

/// How samples are read at present.
enum Access<'a> {
    Indexed(&'a Indexed),
    Runs(&'a Fetcher<Runs>),
}

/// The counts that the user gave, or else those in side files if they would spare indexing.
fn find_counts(
    shards: &[Location],
    options: &WebDatasetOptions,
    may_skip_index: bool,
) -> Result<Option<Counts>> {
    let of_shard = match options.samples_per_shard.as_deref() {
        Some(&[count]) => vec![count; shards.len()],
        Some(counts) if counts.len() == shards.len() => counts.to_vec(),
        Some(counts) => {
            let (given, len) = (counts.len(), shards.len());
            return Err(Error::Argument(format!("samples_per_shard has {given} numbers for {len} shards")));
        }
        None if may_skip_index => {
            // An error about the server or the credentials should name a shard, and not a side file.
            shards[0].version().map_err(|error| shards[0].listing_error(error))?;
            return counts::from_side_files(shards);
        }
        None => return Ok(None),
    };
    Ok(Some(Counts { of_shard, source: "samples_per_shard" }))
}

fn no_samples(shards: usize) -> Error {
    Error::Argument(format!("found no samples in {shards} shard(s); members are named KEY.EXTENSION"))
}

/// Also returns the extensions of the first samples.
fn open_counted(
    shards: Vec<Location>,
    counts: Counts,
    options: &WebDatasetOptions,
) -> Result<(Runs, Vec<String>)> {
    if let Some(at) = counts.of_shard.iter().position(|&count| count > MAX_COUNT) {
        let why = format!(
            "{} gives it {} samples, above the limit of {MAX_COUNT}",
            counts.source, counts.of_shard[at]
        );
        return Err(shards[at].listing_error(damaged(why)));
    }
    // A shard that is said to be empty would never be read, so its count is checked now.
    let empty = Vec::from_iter(
        shards.iter().zip(&counts.of_shard).filter(|(_, count)| **count == 0).map(|(shard, _)| shard.clone()),
    );
    Indexed::open(&empty, Some(&Counts { of_shard: vec![0; empty.len()], ..counts }), options)?;
    let first =
        counts.of_shard.iter().position(|&count| count > 0).ok_or_else(|| no_samples(shards.len()))?;
    let cache = BlockCache::new(Cache::new(options.cache_dir.as_deref())?, options.max_cache_size);
    let location = shards[first].clone();
    Runs::open(shards, counts, first, cache, options.max_shard_size)
        .map_err(|error| location.listing_error(error))
}

impl WebDataset {
    /// Whether a file of this name counts as a shard when a folder is listed.
    #[doc(hidden)]
    pub fn is_shard(name: &str) -> bool {
        is_shard(name.as_bytes())
    }

    /// Opens the shards that a path, a URL, a brace pattern, a glob or a folder names.
    pub fn open(shards: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(&[shards], &WebDatasetOptions::default())
    }

    /// As [`open`](Self::open), for several patterns. Shards that need an index and have no current one are indexed
    /// in parallel.
    pub fn open_with(patterns: &[impl AsRef<Path>], options: &WebDatasetOptions) -> Result<Self> {
        let found = pattern::find_all(&options.storage, patterns, &SHARDS)?;
        let locations = Vec::from_iter(found.into_iter().flat_map(Found::into_locations));
        let may_skip_index =
            !options.index && !locations.is_empty() && locations.iter().all(Location::is_remote);
        let (shards, mut ends, extensions) = match find_counts(&locations, options, may_skip_index)? {
            Some(counts) if may_skip_index => {
                let (runs, extensions) = open_counted(locations, counts, options)?;
                let counts = runs.counts.of_shard.clone();
                (Shards::Counted(Fetcher::new(Arc::new(runs)), OnceLock::new()), counts, extensions)
            }
            counts => {
                let indexed = Indexed::open(&locations, counts.as_ref(), options)?;
                let samples = || indexed.shards.iter().map(|shard| &shard.samples);
                let counts = samples().map(|samples| samples.keys.len() as u64).collect();
                let extensions = samples().flat_map(|samples| samples.extensions.clone()).collect();
                (Shards::Indexed(indexed), counts, extensions)
            }
        };
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        if ends.last().is_none_or(|&len| len == 0) {
            return Err(no_samples(ends.len()));
        }
        let fields = fields::fields(&extensions.iter().map(String::as_str).collect(), options)?;
        Ok(Self { options: options.clone(), shards, ends, fields })
    }

    fn access(&self) -> Access<'_> {
        match &self.shards {
            Shards::Indexed(indexed) => Access::Indexed(indexed),
            Shards::Counted(runs, indexed) => indexed.get().map_or(Access::Runs(runs), Access::Indexed),
        }
    }

    fn location(&self, shard: usize) -> &Location {
        match self.access() {
            Access::Indexed(indexed) => &indexed.shards[shard].entry.shard,
            Access::Runs(runs) => &runs.origin.shards[shard],
        }
    }

    /// The number of the shard that holds sample `index`, and the sample's index there.
    fn find(&self, index: u64) -> (usize, usize) {
        let at = self.ends.partition_point(|&end| end <= index);
        (at, (index - at.checked_sub(1).map_or(0, |before| self.ends[before])) as usize)
    }

    /// The run that holds sample `index`, and the sample's place there.
    fn find_run(&self, runs: &Runs, index: u64) -> (RunKey, usize) {
        let (shard, sample) = self.find(index);
        runs.locate(shard, sample as u64)
    }

    /// Gives one list of bytes for each of `fields`, and each sample's key.
    fn read_members(
        &self,
        request: &Request<'_>,
        fields: &[&StoredField],
        kinds: &[MemoryKind],
    ) -> Result<(Vec<TensorList>, Vec<Vec<u8>>)> {
        let shards = match self.access() {
            Access::Indexed(indexed) => &indexed.shards,
            Access::Runs(runs) => return self.read_runs(runs, request, fields, kinds),
        };
        let target = |index| {
            let (shard, sample) = self.find(index);
            Ok(ReadTarget::Members(&shards[shard], shards[shard].samples.spans(sample, fields)?))
        };
        let lists = if fields.is_empty() {
            Vec::new()
        } else {
            let named =
                Vec::from_iter(fields.iter().zip(kinds).map(|((field, _), &kind)| (&field.name[..], kind)));
            read_parts(self, request, &self.options.storage, &named, target)?
        };
        let places = request.samples.iter().map(|sample| self.find(sample.index));
        Ok((lists, places.map(|(shard, sample)| shards[shard].samples.keys.get(sample).to_vec()).collect()))
    }

    fn read_runs(
        &self,
        runs: &Fetcher<Runs>,
        request: &Request<'_>,
        fields: &[&StoredField],
        kinds: &[MemoryKind],
    ) -> Result<(Vec<TensorList>, Vec<Vec<u8>>)> {
        let (keys, places): (Vec<_>, Vec<_>) =
            request.samples.iter().map(|sample| self.find_run(&runs.origin, sample.index)).unzip();
        let tickets = runs.fetch_all(keys, request.is_wanted)?;
        let arenas = Vec::from_iter(kinds.iter().map(|&kind| Arena::new(request.memory, kind, places.len())));
        let keys = request.read_each(|row, sample| {
            let failed = |error: io::Error| match error.kind() {
                WRONG_COUNT => self.location(tickets[row].key.0).listing_error(error),
                _ => read_error(self, sample, &error),
            };
            let (samples, file) = runs.open(&tickets[row], request.is_wanted)?.map_err(failed)?;
            let file = file.filter(|_| places[row] < samples.keys.len());
            let file =
                file.ok_or_else(|| failed(damaged("its block in the cache is damaged; delete the cache")))?;
            let spans =
                samples.spans(places[row], fields).map_err(|reason| self.sample_error(sample, reason))?;
            for (span, arena) in spans.into_iter().zip(&arenas) {
                let len =
                    check_size(span.content.end - span.content.start, self.options.storage.max_file_size)
                        .map_err(failed)?;
                let read = |at, piece: &mut [u8]| read_exact_at(&file, span.content.start + at as u64, piece);
                arena.fill(row, len, read)?.map_err(failed)?;
            }
            Ok(samples.keys.get(places[row]).to_vec())
        })?;
        Ok((arenas.into_iter().map(Arena::finish).collect::<Result<_>>()?, keys))
    }
}

impl Source for WebDataset {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let (mut stored, mut kinds) = (Vec::new(), Vec::new());
        for &(name, kind) in request.fields.iter().filter(|(name, _)| *name != "key") {
            let field = self.fields.iter().find(|(field, _)| field.name == name);
            let field = field.ok_or_else(|| {
                Error::Graph(unknown_name(
                    "field",
                    name,
                    self.fields.iter().map(|(field, _)| &field.name[..]),
                ))
            })?;
            stored.push(field);
            kinds.push(if field.0.spec == Spec::bytes() { kind } else { MemoryKind::Pageable });
        }
        let (lists, keys) = self.read_members(request, &stored, &kinds)?;
        let mut lists = lists.into_iter().zip(&stored);
        let convert = |&wanted: &(&str, MemoryKind)| match (wanted.0 != "key").then(|| lists.next()).flatten()
        {
            None => text::read(self, request, wanted, &Spec::text(), keys.iter().map(Vec::as_slice)),
            Some((list, (field, _))) if field.spec == Spec::bytes() => Ok(list),
            Some((list, (field, _))) => text::read(self, request, wanted, &field.spec, list.host()?.iter()),
        };
        request.fields.iter().map(convert).collect()
    }

    /// The shard's path, with the sample's key appended as if the shard were a folder. Without an index, the key is
    /// known only once the sample has been fetched.
    fn path(&self, index: u64) -> Option<PathBuf> {
        let (shard, sample) = (index < self.len()).then(|| self.find(index))?;
        let key = match self.access() {
            Access::Indexed(indexed) => Some(os_string(indexed.shards[shard].samples.keys.get(sample))),
            Access::Runs(runs) => {
                let (run, place) = self.find_run(&runs.origin, index);
                runs.peek(&run).and_then(|samples| samples.keys.iter().nth(place).map(os_string))
            }
        };
        let mut path = self.location(shard).shown();
        path.extend(key);
        Some(path)
    }
}

impl Dataset for WebDataset {
    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.iter().map(|(field, _)| field.clone()).chain([Field::new("key", Spec::text())]).collect()
    }

    fn fingerprint(&self) -> u64 {
        let Access::Indexed(indexed) = self.access() else { return self.outline() };
        let mut fingerprint = Fingerprint::default();
        indexed.shards.iter().for_each(|shard| shard.samples.hash_into(&mut fingerprint));
        fingerprint.finish()
    }

    fn blocked(&self) -> Option<&dyn Blocked> {
        Some(self)
    }
}

impl Blocked for WebDataset {
    fn blocks(&self) -> Blocks {
        let first_window = FIRST_WINDOW.min((self.len() / self.ends.len() as u64).div_ceil(2));
        Blocks { ends: self.ends.clone(), members: None, window: WINDOW, first_window }
    }

    fn is_costly(&self) -> bool {
        matches!(self.shards, Shards::Counted(..))
    }

    /// Hashes each shard's name and count.
    fn outline(&self) -> u64 {
        let mut hash = Fingerprint::default();
        for (shard, &end) in self.ends.iter().enumerate() {
            hash.bytes(self.location(shard).file_name().as_bytes()).number(end);
        }
        hash.finish()
    }

    fn read_ahead(&self, indices: &[u64], fields: &[&str]) {
        let is_own = |name: &&str| *name == "key" || self.fields.iter().any(|(field, _)| field.name == *name);
        if let Access::Runs(runs) = self.access()
            && fields.iter().any(is_own)
        {
            runs.read_ahead(indices.iter().map(|&index| self.find_run(&runs.origin, index).0));
        }
    }

    fn index_all(&self) -> Result<()> {
        if let Shards::Counted(runs, indexed) = &self.shards
            && indexed.get().is_none()
        {
            let Runs { shards, counts, .. } = &*runs.origin;
            drop(indexed.set(Indexed::open(shards, Some(counts), &self.options)?));
        }
        Ok(())
    }
}
