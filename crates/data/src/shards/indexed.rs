//! Opening shards through their indexes, which are built if the cache lacks them.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use forebay_core::{Result, printable};

use super::WebDatasetOptions;
use super::counts::Counts;
use super::entry::Entry;
use super::shard::Shard;
use crate::cache::Cache;
use crate::progress::open_all;
use crate::storage::{Location, damaged};

pub(super) struct Indexed {
    pub(super) shards: Vec<Shard>,
    /// Keeps the inflated copies in the cache.
    _lease: Option<File>,
}

impl Indexed {
    /// Opens the shards in parallel. Refuses a shard whose number of samples differs from that in `counts`.
    pub(super) fn open(
        locations: &[Location],
        counts: Option<&Counts>,
        options: &WebDatasetOptions,
    ) -> Result<Self> {
        let cache = Cache::new(options.cache_dir.as_deref())?;
        let (has_grown, warning) = (AtomicBool::new(false), Once::new());
        let build = |entry: &Entry| {
            has_grown.store(true, Ordering::Relaxed);
            entry.build(|error| {
                warning.call_once(|| log::warn!("shards will be indexed anew each time: {error}"))
            })
        };
        let shards = open_all("indexing shards", locations, |location| {
            let entry = Entry::new(&cache, location, options.max_shard_size);
            entry.and_then(|entry| Shard::open(entry, build)).map_err(|error| location.listing_error(error))
        })?;
        for (at, found) in shards.iter().map(|shard| shard.samples.keys.len() as u64).enumerate() {
            if let Some(counts) = counts.filter(|counts| counts.of_shard[at] != found) {
                return Err(locations[at].listing_error(damaged(counts.wrong(at, found))));
            }
        }

        // Failing to get a lease is harmless: a copy that another process evicts is inflated again.
        let copies = Vec::from_iter(
            shards.iter().filter(|shard| shard.is_inflated).map(|shard| &shard.entry.name[..]),
        );
        let lease = if copies.is_empty() { None } else { cache.lease(&copies).ok() };
        if has_grown.into_inner() {
            trim(&cache, &shards, options.max_cache_size);
        }
        Ok(Self { shards, _lease: lease })
    }
}

/// Trims the cache to `limit` bytes, except for the files of these shards.
fn trim(cache: &Cache, shards: &[Shard], limit: u64) {
    let own = shards.iter().flat_map(|shard| {
        let old_name = (!shard.is_inflated).then(|| shard.entry.legacy_name());
        [shard.entry.name.clone()].into_iter().chain(old_name)
    });
    let own = HashSet::<String>::from_iter(own);
    let size =
        cache.inventory().map_or(0, |inventory| cache.trim(&inventory, limit, |name| !own.contains(name)));
    if size > limit {
        log::warn!(
            "the cache in {} has {size} bytes that are in use, above the max_cache_size of {limit}; \
             raise that, or unpack the gzip shards",
            printable(cache.folder().display())
        );
    }
}
