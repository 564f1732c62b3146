//! Blocks in the cache's folder. A block is a part of a file that was costly to fetch or to decompress, and waits here
//! until its samples have been read. Any block may be evicted at any time.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use forebay_core::sync::Mutex;

use super::folder::{BLOCK, Cache};
use crate::per_process::PerProcess;
use crate::storage::OUTAGE;

/// A process writes this share of the limit between two looks at the folder.
const SHARE_PER_LOOK: u64 = 64;
/// A look leaves room for this many processes to write their shares.
const WRITERS: u64 = 8;

/// How long to wait for another process that is fetching the same block, before fetching it here too.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct BlockCache {
    pub(crate) cache: Cache,
    limit: u64,
    /// The bytes that this process may still add before it looks at the folder again.
    allowance: PerProcess<Mutex<u64>>,
}

/// A block's file, which stays readable while it is open even if the block is evicted.
pub(crate) struct CachedBlock {
    pub(crate) path: PathBuf,
    pub(crate) file: File,
}

impl BlockCache {
    pub(crate) fn new(cache: Cache, limit: u64) -> Self {
        Self { cache, limit, allowance: PerProcess::new() }
    }

    /// Opens the block for `key`. If neither the cache nor another process has it, `fill` writes it into an empty file.
    pub(crate) fn open_or_fill(
        &self,
        key: &str,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<CachedBlock> {
        let name = self.cache.free_name(key.as_bytes());
        let path = self.cache.path(&name, BLOCK);
        let open = || {
            let file = File::open(&path).ok()?;
            // A block that is wanted again should be the last to be evicted.
            drop(file.set_modified(SystemTime::now()));
            Some(CachedBlock { path: path.clone(), file })
        };
        if let Some(block) = open() {
            return Ok(block);
        }
        let _lock = self.cache.lock_within(&name, PATIENCE);
        if let Some(block) = open() {
            return Ok(block);
        }
        // No sample is to blame for a cache that cannot be written.
        let outage = |error: io::Error| io::Error::new(OUTAGE, error.to_string());
        let mut file = self.cache.draft().map_err(outage)?;
        fill(&file).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                outage(self.cache.unwritable(&error))
            }
            _ => error,
        })?;
        self.add(&file, &name).map_err(outage)?;
        file.rewind().map(|()| CachedBlock { path, file })
    }

    fn add(&self, draft: &File, name: &str) -> io::Result<()> {
        // Waiting for the disk here keeps that wait outside the lock.
        draft.sync_data().map_err(|error| self.cache.unwritable(&error))?;
        let (len, allowance) = (draft.metadata()?.len(), &mut *self.allowance.get().lock());
        *allowance = allowance.checked_sub(len).map_or_else(|| self.make_room(len), Ok)?;
        self.cache.publish(draft.try_clone()?, name, BLOCK)
    }

    /// Evicts blocks to make room for `len` bytes and more. Returns how much more this process may add.
    fn make_room(&self, len: u64) -> io::Result<u64> {
        let inventory = self.cache.inventory()?;
        // The cache takes at most half of the space that the disk would have free without it.
        let limit = self.limit.min(self.free_space().saturating_add(inventory.bytes()) / 2);
        let share = limit / SHARE_PER_LOOK;
        self.cache.trim(&inventory, limit.saturating_sub(len + WRITERS * share), |_| false);
        Ok(share)
    }

    fn free_space(&self) -> u64 {
        #[cfg(unix)]
        if let Some(disk) = rustix::fs::statvfs(self.cache.folder()).ok().filter(|disk| disk.f_blocks > 0) {
            return disk.f_bavail.saturating_mul(disk.f_frsize);
        }
        u64::MAX
    }
}
