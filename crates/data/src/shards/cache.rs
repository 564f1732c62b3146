//! Shards' indexes and inflated copies, kept outside the dataset. docs/datasets.md has the format.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::members::{Members, damaged};
use crate::storage::{Location, Stamp};

const FORMAT: &str = "forebay.shard-index";
const VERSION: u64 = 1;

/// The first line of an index.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    shard: Stamp,
    /// That of the inflated copy, if the shard is compressed.
    inflated: Option<Stamp>,
    /// Of all that follows this line.
    sha256: String,
}

/// A shard's members, and the uncompressed file and its version that they are in.
pub(super) struct Indexed {
    pub(super) members: Members,
    pub(super) data: Location,
    pub(super) stamp: Stamp,
}

/// The cache's files for one shard.
pub(super) struct Entry<'a> {
    shard: &'a Location,
    stamp: Stamp,
    /// Their path without an extension.
    stem: PathBuf,
    max_inflated: u64,
}

pub(super) fn default_folder() -> PathBuf {
    let chosen = std::env::var_os("FOREBAY_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("forebay"))
}

impl<'a> Entry<'a> {
    pub(super) fn new(folder: &Path, shard: &'a Location, max_inflated: u64) -> io::Result<Self> {
        let stem = std::path::absolute(folder)?.join(hex::encode(&Sha256::digest(shard.identity())[..16]));
        Ok(Self { shard, stamp: shard.stamp()?, stem, max_inflated })
    }

    /// The index from the cache, or else one that is built and stored there.
    pub(super) fn index(&self) -> io::Result<Indexed> {
        if let Some(indexed) = self.load() {
            return Ok(indexed);
        }
        // Ranks start together. With the lock one of them builds, and without it all do, to the same end.
        let lock = self
            .stem
            .parent()
            .map(fs::create_dir_all)
            .and_then(|_| File::create(self.stem.with_extension("lock")).ok());
        let _locked = lock.as_ref().map(File::lock);
        if let Some(indexed) = self.load() {
            return Ok(indexed);
        }
        let indexed = self.build()?;
        if self.shard.stamp()? != self.stamp {
            return Err(damaged("the shard is being written"));
        }
        if let Err(error) = self.store(&indexed) {
            tracing::warn!(
                "cannot keep an index as {}: {error}; set FOREBAY_CACHE to a folder that can be written",
                self.stem.display()
            );
        }
        Ok(indexed)
    }

    fn inflated(&self) -> Location {
        Location::Local { shown: self.stem.with_extension("tar"), absolute: self.stem.with_extension("tar") }
    }

    /// `None` if the index is absent, stale or damaged.
    fn load(&self) -> Option<Indexed> {
        let file = fs::read(self.stem.with_extension("index")).ok()?;
        let (line, mut rest) = file.split_at(file.iter().position(|&byte| byte == b'\n')? + 1);
        let header: Header = serde_json::from_slice(line).ok()?;
        let is_current =
            (&header.format[..], header.version) == (FORMAT, VERSION) && header.shard == self.stamp;
        if !is_current || hex::encode(Sha256::digest(rest)) != header.sha256 {
            return None;
        }
        let (data, stamp) = match header.inflated {
            Some(stamp) => (
                self.inflated(),
                self.inflated().stamp().ok().filter(|now| *now == stamp && now.size <= self.max_inflated)?,
            ),
            None => (self.shard.clone(), header.shard),
        };
        let mut members = Members::default();
        while let Some((record, after)) = rest.split_first_chunk::<24>() {
            let [start, end, len] = bytemuck::pod_read_unaligned::<[u64; 3]>(record).map(u64::from_le);
            let name;
            (name, rest) = after.split_at_checked(len.try_into().ok()?)?;
            members.names.push(name);
            members.ranges.push((start <= end && end <= stamp.size).then_some(start..end)?);
        }
        Some(Indexed { members, data, stamp })
    }

    fn store(&self, Indexed { members, data, stamp }: &Indexed) -> io::Result<()> {
        let mut records = Vec::new();
        for (name, range) in members.names.iter().zip(&members.ranges) {
            records
                .extend([range.start, range.end, name.len() as u64].into_iter().flat_map(u64::to_le_bytes));
            records.extend(name);
        }
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            shard: self.stamp.clone(),
            inflated: (data.identity() != self.shard.identity()).then(|| stamp.clone()),
            sha256: hex::encode(Sha256::digest(&records)),
        };
        self.write("index", |file| {
            file.write_all(&[serde_json::to_vec(&header)?, b"\n".into(), records].concat())
        })
    }

    /// Makes the file with this extension appear whole, or not at all.
    fn write(
        &self,
        extension: &str,
        fill: impl FnOnce(&mut NamedTempFile) -> io::Result<()>,
    ) -> io::Result<()> {
        let folder = self.stem.parent().unwrap_or(&self.stem);
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut builder = tempfile::Builder::new();
        // As an ordinary file's, so that a cache can be shared.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file = builder.tempfile_in(folder).map_err(|error| {
            io::Error::other(format!(
                "cannot write to the cache in {}: {error}; set FOREBAY_CACHE to another folder",
                folder.display()
            ))
        })?;
        fill(&mut file)?;
        file.as_file().sync_data()?;
        file.persist(self.stem.with_extension(extension)).map(drop).map_err(|error| error.error)
    }

    fn build(&self) -> io::Result<Indexed> {
        let mut shard = self.shard.open_seekable(&self.stamp)?;
        let mut start = Vec::new();
        (&mut shard).take(512).read_to_end(&mut start)?;
        shard.rewind()?;
        let other = match start[..] {
            [] => return Err(damaged("the file is empty")),
            [0x1F, 0x8B, ..] => return self.inflate(shard),
            _ if start.get(257..262) == Some(b"ustar") => None,
            [b'B', b'Z', b'h', ..] => Some("bzip2"),
            [0xFD, b'7', b'z', ..] => Some("xz"),
            [0x28, 0xB5, 0x2F, ..] => Some("Zstandard"),
            [b'P', b'K', 3, 4, ..] => Some("ZIP"),
            _ => None,
        };
        if let Some(other) = other {
            return Err(damaged(format!(
                "the file is {other} data, and a shard is a tar archive, plain or with gzip"
            )));
        }
        Ok(Indexed {
            members: Members::scan(shard, self.stamp.size)?,
            data: self.shard.clone(),
            stamp: self.stamp.clone(),
        })
    }

    fn inflate(&self, shard: impl Read) -> io::Result<Indexed> {
        let limit = self.max_inflated;
        self.write("tar", |file| {
            let mut inflated = MultiGzDecoder::new(BufReader::with_capacity(1 << 18, shard));
            let mut file = io::BufWriter::with_capacity(1 << 20, file);
            let copied =
                io::copy(&mut (&mut inflated).take(limit), &mut file).and_then(|_| inflated.read(&mut [0]));
            match copied
                .map_err(|error| io::Error::other(format!("cannot inflate it into the cache: {error}")))?
            {
                0 => file.flush(),
                _ => Err(damaged(format!(
                    "it inflates to more than {limit} bytes; raise max_shard_size if that is real"
                ))),
            }
        })?;
        let (data, stamp) = (self.inflated(), self.inflated().stamp()?);
        Ok(Indexed { members: Members::scan(data.open_seekable(&stamp)?, stamp.size)?, data, stamp })
    }
}
