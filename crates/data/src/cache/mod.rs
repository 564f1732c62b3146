//! What is kept of shards and Parquet files between reads: on a disk, and in memory.

mod blocks;
mod fetcher;
mod folder;

pub(crate) use self::blocks::{BlockCache, CachedBlock};
#[cfg(feature = "parquet")]
pub(crate) use self::fetcher::Ticket;
pub(crate) use self::fetcher::{Fetched, Fetcher, Origin, read_error};
pub(crate) use self::folder::{COPY, Cache, INDEX, name_for};

/// The most bytes in the cache's folder, unless the user sets another limit.
pub(crate) const DEFAULT_LIMIT: u64 = 128 << 30;
