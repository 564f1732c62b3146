//! Tar shards in the WebDataset layout, read in any order through an index.

mod braces;
mod cache;
mod entry;
mod index;
mod inflate;
mod members;
mod pattern;
mod shard;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use forebay_core::{
    DType, Dataset, Error, Field, Fingerprint, MemoryKind, Request, Result, Source, Spec, TensorList,
    printable, unknown_name,
};
use rayon::prelude::*;

use self::cache::Cache;
use self::entry::Entry;
use self::shard::Shard;
use crate::storage::{Location, ReadTarget, in_parallel, read_parts};
use crate::strings::os_string;
use crate::{Storage, text};

/// How [`WebDataset::open_with`] reads shards.
#[derive(Clone)]
pub struct WebDatasetOptions {
    storage: Storage,
    cache_dir: Option<PathBuf>,
    max_cache_size: u64,
    max_shard_size: u64,
    aliases: Vec<(String, Vec<String>)>,
    types: Vec<(String, Spec)>,
}

impl Default for WebDatasetOptions {
    fn default() -> Self {
        Self {
            storage: Storage::default(),
            cache_dir: None,
            max_cache_size: 128 << 30,
            max_shard_size: 64 << 30,
            aliases: Vec::new(),
            types: Vec::new(),
        }
    }
}

impl WebDatasetOptions {
    /// Sets how the shards are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Sets the folder of indexes and inflated shards; by default `FOREBAY_CACHE`, else the user's cache.
    #[must_use]
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Sets the size in bytes that the cache is trimmed to after it has grown; 128 GiB by default. Files that
    /// open datasets need are kept.
    #[must_use]
    pub fn max_cache_size(self, max_cache_size: u64) -> Self {
        Self { max_cache_size, ..self }
    }

    /// Sets the most bytes that a gzip shard may inflate to; 64 GiB by default.
    #[must_use]
    pub fn max_shard_size(self, max_shard_size: u64) -> Self {
        Self { max_shard_size, ..self }
    }

    /// Adds a field that reads the first of these extensions that a sample has.
    #[must_use]
    pub fn alias(
        mut self,
        name: impl Into<String>,
        extensions: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.aliases
            .push((name.into(), extensions.into_iter().map(|each| each.as_ref().to_lowercase()).collect()));
        self
    }

    /// Reads a field as bytes, text, or numbers that are stored as text.
    #[must_use]
    pub fn field_type(mut self, name: impl Into<String>, spec: Spec) -> Self {
        self.types.push((name.into(), spec));
        self
    }
}

/// The samples in tar archives. The files of one sample share their name up to its first dot.
///
/// Its fields are `key` and one for each extension. Extensions that end in `cls` and the like are `int64`,
/// those that end in `txt` or `json` are text, and the others are encoded files.
pub struct WebDataset {
    storage: Storage,
    shards: Vec<Shard>,
    /// The index after each shard's last sample.
    ends: Vec<u64>,
    /// Each field, with the extensions that it may be read from, in order of preference.
    fields: Vec<(Field, Vec<String>)>,
    /// Keeps the inflated copies in the cache.
    _lease: Option<File>,
}

fn default_type(extension: &str) -> Spec {
    match extension.rsplit('.').next().unwrap_or_default() {
        "cls" | "cls2" | "class" | "count" | "index" | "inx" | "id" => Spec::new(DType::I64, 0),
        "txt" | "text" | "transcript" | "json" | "jsn" => Spec::text(),
        _ => Spec::bytes(),
    }
}

fn fields(extensions: &BTreeSet<&str>, options: &WebDatasetOptions) -> Result<Vec<(Field, Vec<String>)>> {
    let own = |&extension: &&str| {
        (
            Field::new(text::field_name(extension, &["key"]), default_type(extension)),
            vec![extension.to_owned()],
        )
    };
    let mut fields = Vec::from_iter(extensions.iter().map(own));
    for (name, choices) in &options.aliases {
        let found = choices.iter().find(|choice| extensions.contains(&choice[..]));
        let found = found.ok_or_else(|| {
            Error::Argument(unknown_name("extension", &choices.join(";"), extensions.iter().copied()))
        })?;
        if text::field_name(name, &["key"]) != *name {
            return Err(Error::Argument(format!(
                "every sample already has a field {name:?}; call yours something else"
            )));
        }
        fields.retain(|(field, _)| field.name != *name);
        fields.push((Field::new(name, default_type(found)), choices.clone()));
    }
    text::set_types(&mut fields, &options.types).map(|()| fields)
}

/// Opens the shards in parallel. Also returns the lease that keeps their inflated copies in the cache.
fn open_shards(locations: &[Location], options: &WebDatasetOptions) -> Result<(Vec<Shard>, Option<File>)> {
    let folder = options.cache_dir.clone().unwrap_or_else(cache::default_folder);
    let cache = Cache::new(&folder).map_err(|error| Error::listing(&folder, error))?;
    let (has_grown, warning) = (AtomicBool::new(false), Once::new());
    let build = |entry: &Entry| {
        has_grown.store(true, Ordering::Relaxed);
        entry
            .build(|error| warning.call_once(|| log::warn!("shards will be indexed anew each time: {error}")))
    };
    let open = |location: &Location| {
        let entry = Entry::new(&cache, location, options.max_shard_size);
        entry.and_then(|entry| Shard::open(entry, build)).map_err(|error| location.listing_error(error))
    };
    let shards: Vec<Shard> = in_parallel(locations.len(), || {
        locations.par_iter().with_max_len(1).map(open).collect::<Result<_>>()
    })??;

    // Failing to get a lease is harmless: a copy that another process evicts is inflated again.
    let copies =
        Vec::from_iter(shards.iter().filter(|shard| shard.is_inflated).map(|shard| &shard.entry.name[..]));
    let lease = if copies.is_empty() { None } else { cache.lease(&copies).ok() };
    if has_grown.into_inner() {
        let own = shards.iter().flat_map(|shard| {
            let old_name = (!shard.is_inflated).then(|| shard.entry.legacy_name());
            [shard.entry.name.clone()].into_iter().chain(old_name)
        });
        let limit = options.max_cache_size;
        if let Some(size) = cache.trim(limit, own.collect()).ok().filter(|&size| size > limit) {
            log::warn!(
                "the cache in {} has {size} bytes that are in use, above the max_cache_size of {limit}; \
                 raise that, or unpack the gzip shards",
                printable(folder.display())
            );
        }
    }
    Ok((shards, lease))
}

impl WebDataset {
    /// Whether a file of this name counts as a shard when a folder is listed.
    #[doc(hidden)]
    pub fn is_shard(name: &str) -> bool {
        pattern::is_shard(name.as_bytes())
    }

    /// Opens the shards that a path, a URL, a brace pattern, a glob or a folder names.
    pub fn open(shards: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(&[shards], &WebDatasetOptions::default())
    }

    /// As [`open`](Self::open), for several patterns. Shards without a current index are indexed in parallel.
    pub fn open_with(patterns: &[impl AsRef<Path>], options: &WebDatasetOptions) -> Result<Self> {
        let mut locations = Vec::new();
        for pattern in patterns {
            locations.extend(pattern::shards(&options.storage, pattern.as_ref())?);
        }
        let (shards, lease) = open_shards(&locations, options)?;
        let mut ends = Vec::from_iter(shards.iter().map(|shard| shard.samples.keys.len() as u64));
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        if ends.last().is_none_or(|&len| len == 0) {
            let count = shards.len();
            return Err(Error::Argument(format!(
                "found no samples in {count} shard(s); members are named KEY.EXTENSION"
            )));
        }
        let fields = fields(
            &shards.iter().flat_map(|shard| &shard.samples.extensions).map(String::as_str).collect(),
            options,
        )?;
        Ok(Self { storage: options.storage.clone(), shards, ends, fields, _lease: lease })
    }

    /// The shard that holds sample `index`, and the sample's index there.
    fn find(&self, index: u64) -> (&Shard, usize) {
        let at = self.ends.partition_point(|&end| end <= index);
        (&self.shards[at], (index - at.checked_sub(1).map_or(0, |before| self.ends[before])) as usize)
    }

    /// The members to read for these fields of a sample.
    fn read_target(&self, index: u64, fields: &[&(Field, Vec<String>)]) -> Result<ReadTarget<'_>, String> {
        let (shard, sample) = self.find(index);
        let members = shard.samples.members(sample);
        let part = |(field, choices): &&(Field, Vec<String>)| {
            let found =
                choices.iter().find_map(|choice| members.clone().find(|(extension, _)| extension == choice));
            found.map(|(_, part)| part).ok_or_else(|| {
                let present = Vec::from_iter(members.clone().map(|(extension, _)| extension));
                format!("it has no {:?}; its fields are {present:?}", field.name)
            })
        };
        Ok(ReadTarget::Members(shard, fields.iter().map(part).collect::<Result<_, _>>()?))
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
        let read =
            || read_parts(self, request, &self.storage, &kinds, |index| self.read_target(index, &stored));
        let mut lists = if stored.is_empty() { Vec::new() } else { read()? }.into_iter().zip(&stored);
        let keys = || {
            request
                .samples
                .iter()
                .map(|sample| self.find(sample.index))
                .map(|(shard, at)| shard.samples.keys.get(at))
        };
        let convert = |&wanted: &(&str, MemoryKind)| match (wanted.0 != "key").then(|| lists.next()).flatten()
        {
            None => text::read(self, request, wanted, &Spec::text(), keys()),
            Some((list, (field, _))) if field.spec == Spec::bytes() => Ok(list),
            Some((list, (field, _))) => text::read(self, request, wanted, &field.spec, list.host()?.iter()),
        };
        request.fields.iter().map(convert).collect()
    }

    /// The shard's path, with the sample's key appended as if the shard were a folder.
    fn path(&self, index: u64) -> Option<PathBuf> {
        let (shard, sample) = (index < self.len()).then(|| self.find(index))?;
        Some(shard.entry.shard.shown().join(os_string(shard.samples.keys.get(sample))))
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
        let mut fingerprint = Fingerprint::default();
        self.shards.iter().for_each(|shard| shard.samples.hash_into(&mut fingerprint));
        fingerprint.finish()
    }
}
