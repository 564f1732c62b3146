//! One shard's files in the cache: finding them, and making them from the shard.

use std::fs;
use std::io::{self, Read, Seek, Write};

use super::cache::{COPY, Cache, INDEX, name_for};
use super::index::{Index, copy_version};
use super::inflate::Inflating;
use super::members::{Members, damaged};
use crate::storage::{FileVersion, Location, OUTAGE, changed};

/// The bytes at a shard's start and end that tell its versions apart, where its size and time may not. The
/// end holds gzip's checksum, or the padding that a further member would go into.
const HEAD: u64 = 4 << 10;
const TAIL: u64 = 16 << 10;

pub(super) struct Entry {
    cache: Cache,
    pub(super) shard: Location,
    version: FileVersion,
    /// It follows from the shard's place and its version. So nodes that share the cache, and have
    /// different files at one path, do not meet.
    pub(super) name: String,
    max_inflated: u64,
}

impl Entry {
    pub(super) fn new(cache: &Cache, shard: &Location, max_inflated: u64) -> io::Result<Self> {
        let version = shard.version()?;
        let FileVersion { size, is_binding, .. } = version;
        let mut key = [shard.identity(), format!("\0{size}\0{}\0", version.version).into()].concat();
        let has_entity_tag = is_binding && matches!(shard, Location::Remote(_));
        if !has_entity_tag {
            let head_end = HEAD.min(size);
            key.extend(shard.read_range(0..head_end, &version)?);
            key.extend(shard.read_range(size.saturating_sub(TAIL).max(head_end)..size, &version)?);
        }
        // Each user of a shared folder goes on to the first name that is not another's.
        let names = std::iter::successors(Some(name_for(&key)), |name| Some(name_for(name.as_bytes())));
        let name = names.take(64).find(|name| !cache.is_taken(name)).unwrap_or_else(|| name_for(&key));
        Ok(Self { cache: cache.clone(), shard: shard.clone(), version, name, max_inflated })
    }

    /// Forebay 0.1 named an entry after the shard's place alone.
    pub(super) fn first_release_name(&self) -> String {
        name_for(&self.shard.identity())
    }

    /// The uncompressed file that the members are in, and its version.
    pub(super) fn data(&self, index: &Index) -> (Location, FileVersion) {
        match index.inflated_size {
            Some(size) => {
                let path = self.cache.path(&self.name, COPY);
                (Location::Local { shown: path.clone(), absolute: path }, copy_version(size))
            }
            None => (self.shard.clone(), self.version.clone()),
        }
    }

    fn read_index(&self, name: &str) -> Option<Index> {
        Index::parse(&fs::read(self.cache.path(name, INDEX)).ok()?, &self.version)
    }

    fn has_copy(&self, size: u64) -> bool {
        size <= self.max_inflated
            && self.cache.path(&self.name, COPY).metadata().is_ok_and(|copy| copy.len() == size)
    }

    /// `None` if the index or the copy is absent or damaged.
    pub(super) fn load(&self) -> Option<Index> {
        self.read_index(&self.name).filter(|index| index.inflated_size.is_none_or(|size| self.has_copy(size)))
    }

    /// The index that Forebay 0.1 made of a plain shard. Its copy of a gzip shard is not used, since
    /// another node may overwrite that.
    pub(super) fn load_from_first_release(&self) -> Option<Index> {
        let name = self.first_release_name();
        let index = self.read_index(&name)?;
        // The copy was left for everyone to read.
        #[cfg(unix)]
        drop(fs::set_permissions(
            self.cache.path(&name, COPY),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        ));
        index.inflated_size.is_none().then_some(index)
    }

    /// Indexes the shard, unless another process does so first. `unsaved` hears why the index is not kept.
    pub(super) fn build(&self, unsaved: impl FnOnce(io::Error)) -> io::Result<Index> {
        let _lock = self.cache.lock(&self.name);
        if let Some(index) = self.load() {
            return Ok(index);
        }
        let mut shard = self.shard.open_seekable(&self.version)?;
        let (members, copy) = if is_gzip(&mut shard)? {
            let mut inflating = Inflating::new(shard, self.cache.draft()?, self.max_inflated);
            (Members::scan(&mut inflating)?, Some(inflating.finish()?))
        } else {
            (Members::scan(shard)?, None)
        };
        if self.version.contradicts(&self.shard.version()?) {
            return Err(damaged("the shard is being written"));
        }
        let publish = |(copy, size)| self.cache.publish(copy, &self.name, COPY).map(|()| size);
        let index = Index { members, inflated_size: copy.map(publish).transpose()? };
        self.save(&index).unwrap_or_else(unsaved);
        Ok(index)
    }

    fn save(&self, index: &Index) -> io::Result<()> {
        let mut draft = self.cache.draft()?;
        draft.write_all(&index.to_bytes(&self.version)?)?;
        self.cache.publish(draft, &self.name, INDEX)
    }

    /// Makes the copy of this size again, after it was deleted under an open dataset.
    pub(super) fn restore_copy(&self, size: u64) -> io::Result<()> {
        let _lock = self.cache.lock(&self.name);
        if self.has_copy(size) {
            return Ok(());
        }
        if self.version.contradicts(&self.shard.version()?) {
            return Err(changed());
        }
        let inflate = || {
            let shard = self.shard.open_seekable(&self.version)?;
            let (copy, _) = Inflating::new(shard, self.cache.draft()?, self.max_inflated).finish()?;
            self.cache.publish(copy, &self.name, COPY)
        };
        inflate().map_err(|error| {
            io::Error::new(OUTAGE, format!("its copy in the cache was deleted, and: {error}"))
        })
    }

    /// Removes an index that turned out not to fit, so that opening the dataset again makes a new one.
    pub(super) fn discard(&self) {
        self.cache.remove(&self.name);
        drop(fs::remove_file(self.cache.path(&self.first_release_name(), INDEX)));
    }
}

/// Refuses what is neither that nor a plain archive, if it can name it.
fn is_gzip(mut shard: impl Read + Seek) -> io::Result<bool> {
    let mut start = Vec::new();
    (&mut shard).take(512).read_to_end(&mut start)?;
    shard.rewind()?;
    let other = match start[..] {
        [] => return Err(damaged("the file is empty")),
        [0x1F, 0x8B, ..] => return Ok(true),
        _ if start.get(257..262) == Some(b"ustar") => return Ok(false),
        [b'B', b'Z', b'h', ..] => "bzip2",
        [0xFD, b'7', b'z', ..] => "xz",
        [0x28, 0xB5, 0x2F, ..] => "Zstandard",
        [b'P', b'K', 3, 4, ..] => "ZIP",
        _ => return Ok(false),
    };
    Err(damaged(format!("the file is {other} data, and a shard is a tar archive, plain or with gzip")))
}
