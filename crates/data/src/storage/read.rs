//! Reading a batch's files, or parts of files, straight into a loader's memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use forebay_core::{Arena, Error, MemoryKind, Request, Result, SampleId, Source, TensorList};

use super::cloud::{Bytes, Download};
use super::{Location, Remote, Stamp, Storage, local};

/// Parts of a remote file that are at most this far apart take one request.
const MAX_GAP: u64 = 64 << 10;
/// The bytes that are fetched at a time to read through a remote file.
const WINDOW: u64 = 4 << 20;

pub(super) const CHANGED: &str = "the shard has changed since it was indexed; open the dataset again";

/// What one sample needs of a file.
pub(crate) struct Wanted<'a> {
    pub(crate) location: Location,
    /// One for each list, and the version of the file that they are from. `None` is the whole file.
    pub(crate) parts: Option<(Vec<Range<u64>>, &'a Stamp)>,
}

/// A request under way, and for each list that it fills, the part of its answer; `None` for all.
type Fetch = (Download<Bytes>, Vec<(usize, Option<Range<usize>>)>);

/// Gives the whole file of each requested sample.
pub(crate) fn read_files(
    source: &dyn Source,
    request: &Request<'_>,
    storage: &Storage,
    kind: MemoryKind,
    locate: impl Fn(u64) -> Result<Location, String> + Sync,
) -> Result<TensorList> {
    let want = |index| locate(index).map(|location| Wanted { location, parts: None });
    Ok(read_parts(source, request, storage, &[kind], want)?.remove(0))
}

/// Gives one list for each of `kinds`. Local files are read on the readers. Remote ones are all asked
/// for at once, as their delay would take far more threads to hide.
pub(crate) fn read_parts<'a>(
    source: &dyn Source,
    request: &Request<'_>,
    storage: &Storage,
    kinds: &[MemoryKind],
    want: impl Fn(u64) -> Result<Wanted<'a>, String> + Sync,
) -> Result<Vec<TensorList>> {
    let arenas =
        Vec::from_iter(kinds.iter().map(|&kind| Arena::new(request.memory, kind, request.samples.len())));
    let fetches = request.read_each(|row, sample: SampleId| {
        let failed = |reason: String| source.sample_error(sample, reason);
        let Wanted { location, parts } = want(sample.index).map_err(failed)?;
        for part in parts.iter().flat_map(|(parts, _)| parts) {
            storage.admit(part.end - part.start).map_err(|error| failed(error.to_string()))?;
        }
        match &location {
            Location::Local { absolute, .. } => {
                let failed = |error| failed(local::explain(absolute, &error));
                read_local(absolute, parts, storage, (&arenas, row), failed).map(|()| Vec::new())
            }
            Location::Remote(remote) => Ok(start_fetches(remote, parts, storage)),
        }
    })?;
    for (row, fetches) in fetches.into_iter().enumerate() {
        for (download, parts) in fetches {
            match download.wait() {
                Ok(bytes) => {
                    for (list, part) in parts {
                        let part = &bytes[part.unwrap_or(0..bytes.len())];
                        arenas[list].reserve(row, part.len())?.copy_from_slice(part);
                    }
                }
                Err(error) => request.reject(source.sample_error(request.samples[row], error.to_string()))?,
            }
        }
    }
    arenas.into_iter().map(Arena::finish).collect()
}

fn read_local(
    path: &Path,
    parts: Option<(Vec<Range<u64>>, &Stamp)>,
    storage: &Storage,
    (arenas, row): (&[Arena<'_>], usize),
    failed: impl Fn(io::Error) -> Error,
) -> Result<()> {
    let (mut file, metadata) = local::open(path).map_err(&failed)?;
    let Some((parts, stamp)) = parts else {
        let len = storage.admit(metadata.len()).map_err(&failed)?;
        return file.read_exact(arenas[0].reserve(row, len)?).map_err(failed);
    };
    if local::stamp(&metadata) != *stamp {
        return Err(failed(io::Error::other(CHANGED)));
    }
    for (part, arena) in parts.into_iter().zip(arenas) {
        file.seek(SeekFrom::Start(part.start)).map_err(&failed)?;
        file.read_exact(arena.reserve(row, (part.end - part.start) as usize)?).map_err(&failed)?;
    }
    Ok(())
}

fn start_fetches(remote: &Remote, parts: Option<(Vec<Range<u64>>, &Stamp)>, storage: &Storage) -> Vec<Fetch> {
    let Some((parts, stamp)) = parts else {
        return vec![(remote.get(None, None, storage.max_file_size), vec![(0, None)])];
    };
    let mut parts = Vec::from_iter(parts.into_iter().enumerate().filter(|(_, part)| !part.is_empty()));
    parts.sort_by_key(|(_, part)| part.start);
    let fetch = |near: &[(usize, Range<u64>)]| {
        let (start, end) = (near[0].1.start, near.iter().map(|(_, part)| part.end).fold(0, u64::max));
        let within = |(list, part): &(usize, Range<u64>)| {
            (*list, Some((part.start - start) as usize..(part.end - start) as usize))
        };
        (remote.get(Some(start..end), Some(stamp), u64::MAX), near.iter().map(within).collect())
    };
    parts.chunk_by(|(_, first), (_, second)| second.start <= first.end + MAX_GAP).map(fetch).collect()
}

/// Reads a remote file through ranged requests.
pub(super) struct Windows {
    remote: Remote,
    stamp: Stamp,
    position: u64,
    /// The bytes that were fetched last, and where they start.
    window: (Bytes, u64),
}

impl Windows {
    pub(super) fn new(remote: Remote, stamp: Stamp) -> Self {
        Self { remote, stamp, position: 0, window: Default::default() }
    }
}

impl Read for Windows {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.stamp.size {
            return Ok(0);
        }
        if !(self.window.1..self.window.1 + self.window.0.len() as u64).contains(&self.position) {
            let range = self.position..self.stamp.size.min(self.position + WINDOW);
            self.window = (self.remote.get(Some(range), Some(&self.stamp), u64::MAX).wait()?, self.position);
        }
        let len = (&self.window.0[(self.position - self.window.1) as usize..]).read(to)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Windows {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.stamp.size.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
