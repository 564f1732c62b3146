//! The options for reading shards.

use std::path::PathBuf;

use forebay_core::Spec;

use crate::{Storage, cache};

/// How [`WebDataset::open_with`] reads shards.
#[derive(Clone)]
pub struct WebDatasetOptions {
    pub(super) storage: Storage,
    pub(super) cache_dir: Option<PathBuf>,
    pub(super) max_cache_size: u64,
    pub(super) max_shard_size: u64,
    pub(super) aliases: Vec<(String, Vec<String>)>,
    pub(super) types: Vec<(String, Spec)>,
    pub(super) samples_per_shard: Option<Vec<u64>>,
    pub(super) index: bool,
}

impl Default for WebDatasetOptions {
    fn default() -> Self {
        Self {
            storage: Storage::default(),
            cache_dir: None,
            max_cache_size: cache::DEFAULT_LIMIT,
            max_shard_size: 64 << 30,
            aliases: Vec::new(),
            types: Vec::new(),
            samples_per_shard: None,
            index: false,
        }
    }
}

impl WebDatasetOptions {
    /// Sets how the shards are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Sets the folder of indexes, inflated shards and blocks; by default `FOREBAY_CACHE`, else the user's cache.
    #[must_use]
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Sets the size in bytes that the cache is trimmed to after it has grown; 128 GiB by default. The indexes and
    /// inflated shards of open datasets are kept.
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

    /// Sets how many samples the shards have: one number for all, or one for each. Remote shards whose counts are
    /// known need no index. By default the counts are taken from the files that img2dataset, open_clip and timm write.
    #[must_use]
    pub fn samples_per_shard(self, counts: impl Into<Vec<u64>>) -> Self {
        Self { samples_per_shard: Some(counts.into()), ..self }
    }

    /// Sets whether remote shards are indexed even if their counts are known; by default they are not.
    #[must_use]
    pub fn index(self, index: bool) -> Self {
        Self { index, ..self }
    }
}
