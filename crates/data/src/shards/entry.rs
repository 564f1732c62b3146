//! One shard's files in the cache: finding them, and building them from the shard.

use std::fs;
use std::io::{self, Read, Seek, Write};

use super::index::{Index, copy_version};
use super::members::Members;
use super::spool::Spool;
use crate::cache::{COPY, Cache, INDEX, name_for};
use crate::storage::{FileVersion, Location, OUTAGE, changed, damaged};

/// How many bytes at a shard's start and end are hashed into its cache name, since size and modification time
/// may not tell two versions apart. The end holds gzip's checksum, or the tar padding that an appended member
/// would overwrite.
const HEAD: u64 = 4 << 10;
const TAIL: u64 = 16 << 10;

pub(super) struct Entry {
    cache: Cache,
    pub(super) shard: Location,
    pub(super) version: FileVersion,
    /// Derived from the shard's location and its version. So machines that share the cache do not collide,
    /// even if they have different files at one path.
    pub(super) name: String,
    pub(super) max_inflated: u64,
}

impl Entry {
    pub(super) fn new(cache: &Cache, shard: &Location, max_inflated: u64) -> io::Result<Self> {
        let version = shard.version()?;
        let FileVersion { size, is_reliable, .. } = version;
        let mut key = [shard.identity(), format!("\0{size}\0{}\0", version.version).into()].concat();
        let has_entity_tag = is_reliable && matches!(shard, Location::Remote(_));
        if !has_entity_tag {
            let head_end = HEAD.min(size);
            key.extend(shard.read_range(0..head_end, &version)?);
            key.extend(shard.read_range(size.saturating_sub(TAIL).max(head_end)..size, &version)?);
        }
        let name = cache.free_name(&key);
        Ok(Self { cache: cache.clone(), shard: shard.clone(), version, name, max_inflated })
    }

    /// The name that Forebay 0.1 gave this entry, which depended on the shard's location alone.
    pub(super) fn legacy_name(&self) -> String {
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

    /// Loads the index that Forebay 0.1 made of an uncompressed shard. That release's copy of a gzip shard is
    /// not used, since another machine may overwrite the copy.
    pub(super) fn load_legacy(&self) -> Option<Index> {
        let name = self.legacy_name();
        let index = self.read_index(&name)?;
        // Forebay 0.1 left its copy readable by everyone.
        #[cfg(unix)]
        drop(fs::set_permissions(
            self.cache.path(&name, COPY),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        ));
        index.inflated_size.is_none().then_some(index)
    }

    /// Indexes the shard, unless another process does so first. If the index cannot be saved, `on_save_error` is
    /// called with the error and the index is still returned.
    pub(super) fn build(&self, on_save_error: impl FnOnce(io::Error)) -> io::Result<Index> {
        let _lock = self.cache.lock(&self.name);
        if let Some(index) = self.load() {
            return Ok(index);
        }
        let mut shard = self.shard.open_seekable(&self.version)?;
        let (members, copy) = if is_gzip(&mut shard)? {
            let copy = self.cache.draft()?;
            let mut inflating = Spool::inflating(shard, &copy, self.max_inflated);
            let (members, size) = (Members::scan(&mut inflating)?, inflating.fill_to(u64::MAX)?);
            drop(inflating);
            (members, Some((copy, size)))
        } else {
            (Members::scan(shard)?, None)
        };
        if self.version.contradicts(&self.shard.version()?) {
            return Err(damaged("the shard is being written"));
        }
        let publish = |(copy, size)| self.cache.publish(copy, &self.name, COPY).map(|()| size);
        let index = Index { members, inflated_size: copy.map(publish).transpose()? };
        self.save(&index).unwrap_or_else(on_save_error);
        Ok(index)
    }

    fn save(&self, index: &Index) -> io::Result<()> {
        let mut draft = self.cache.draft()?;
        draft.write_all(&index.to_bytes(&self.version)?)?;
        self.cache.publish(draft, &self.name, INDEX)
    }

    /// Inflates the shard again, after its copy of `size` bytes was deleted while a dataset was open.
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
            let copy = self.cache.draft()?;
            Spool::inflating(shard, &copy, self.max_inflated).fill_to(u64::MAX)?;
            self.cache.publish(copy, &self.name, COPY)
        };
        inflate().map_err(|error| {
            io::Error::new(OUTAGE, format!("its copy in the cache was deleted, and: {error}"))
        })
    }

    /// Removes an index that does not match its shard, so that opening the dataset again builds a new one.
    pub(super) fn discard(&self) {
        self.cache.remove(&self.name);
        drop(fs::remove_file(self.cache.path(&self.legacy_name(), INDEX)));
    }
}

/// Whether the shard is gzip data. Refuses an empty file, and other compression formats that it recognizes.
pub(super) fn is_gzip(mut shard: impl Read + Seek) -> io::Result<bool> {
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
