//! Reading a batch's files, or members of archives, straight into a loader's memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering;

use forebay_core::{
    Arena, Dataset, Error, MemoryKind, Request, Result, SampleId, Source, TensorList, printable,
};

use super::cloud::Download;
use super::handle::Handle;
use super::{
    FileVersion, Location, NEVER_ANSWERED, OUTAGE, REFUSED, Remote, Storage, WRONG_SETTING, changed,
    check_size, is_outage, local,
};

/// Members of a remote archive that are at most this many bytes apart are fetched in one request.
const MAX_GAP: u64 = 64 << 10;
/// The most bytes of headers before a member, unless `max_file_size` is higher. The headers of any folder
/// entries before the member count too.
const MAX_HEADERS: u64 = 1 << 30;
/// A member of an archive up to this size is read whole even if parts of it would do, which saves requests.
const SMALL_MEMBER: u64 = 256 << 10;
/// After a refusal, this many files spread over the dataset are tried, to see whether all are refused.
const PROBES: u64 = 8;

/// A file whose members are read at offsets from an index. The offsets may be stale.
pub(crate) trait Archive: Sync {
    /// The file, and the version that was indexed.
    fn file(&self) -> (&Location, &FileVersion);

    /// If the file is a copy in the cache, creates it again and returns true.
    fn restore(&self) -> io::Result<bool>;

    /// Fails unless `headers` are those of the member with this number.
    fn check(&self, member: usize, headers: &[u8]) -> io::Result<()>;
}

/// A member of an [`Archive`].
pub(crate) struct MemberSpan {
    pub(crate) member: usize,
    /// The member's headers lie between this offset and its content.
    pub(crate) headers_start: u64,
    pub(crate) content: Range<u64>,
}

/// What has to be read for one sample.
pub(crate) enum ReadTarget<'a> {
    File(Location),
    /// One member for each output list.
    Members(&'a dyn Archive, Vec<MemberSpan>),
}

/// The requests under way for one sample.
#[derive(Default)]
enum Fetches<'a> {
    /// There are no requests: the sample is local, or was rejected.
    #[default]
    None,
    File {
        download: Download<Vec<u8>>,
        is_web: bool,
    },
    /// The file stays in storage, and its handle needs its version.
    Version(Remote, Download<FileVersion>),
    Members(&'a dyn Archive, Vec<RangeFetch>),
}

struct RangeFetch {
    download: Download<Vec<u8>>,
    start: u64,
    /// The members in the range, each with the index of its output list.
    parts: Vec<(usize, MemberSpan)>,
}

/// Reads the file of each requested sample as `field`.
pub(crate) fn read_files(
    source: &dyn Dataset,
    request: &Request<'_>,
    storage: &Storage,
    field: (&str, MemoryKind),
    locate: impl Fn(u64) -> Result<Location, String> + Sync,
) -> Result<TensorList> {
    Ok(read_parts(source, request, storage, &[field], |index| locate(index).map(ReadTarget::File))?.remove(0))
}

/// Reads one list for each of `fields`. Local files are read on the reader threads. All remote files are
/// requested at once, since hiding their latency with blocking reads would take far more threads.
pub(crate) fn read_parts<'a>(
    source: &dyn Dataset,
    request: &Request<'_>,
    storage: &Storage,
    fields: &[(&str, MemoryKind)],
    target_of: impl Fn(u64) -> Result<ReadTarget<'a>, String> + Sync,
) -> Result<Vec<TensorList>> {
    let arenas = Vec::from_iter(
        fields.iter().map(|&(_, kind)| Arena::new(request.memory, kind, request.samples.len())),
    );
    let in_parts = &Vec::from_iter(fields.iter().map(|(name, _)| request.in_parts.contains(name)));
    let reader = |row: usize| SampleReader {
        source,
        storage,
        arenas: &arenas,
        in_parts,
        row,
        sample: request.samples[row],
    };
    let fetches = storage.pace.read_each(request, |row, sample| {
        reader(row).start(target_of(sample.index).map_err(|reason| source.sample_error(sample, reason))?)
    })?;
    let (mut failures, mut refusals) = (Vec::new(), Vec::new());
    for (row, fetches) in fetches.into_iter().enumerate() {
        let may_be_link = match &fetches {
            Fetches::File { is_web, .. } => *is_web,
            Fetches::Version(remote, _) => remote.is_web(),
            _ => false,
        };
        match reader(row).finish(fetches, request.is_wanted)? {
            Ok(()) => {}
            // Decide later, since the rest of the batch may show that this is only a dead link.
            Err(error) if may_be_link && error.kind() == NEVER_ANSWERED => failures.push((row, error)),
            Err(error) if error.kind() == REFUSED => refusals.push((row, error)),
            Err(error) if error.kind() == WRONG_SETTING => return Err(Error::Argument(error.to_string())),
            Err(error) => request.reject(reader(row).error(&error, error.to_string()))?,
        }
    }
    if let Some((row, error)) = refusals.first()
        && source.len() > 1
        && !serves_any_file(source.len(), request, storage, &target_of)?
    {
        let advice =
            "as for every other file that was tried; check or renew the token, the keys or the signatures";
        return Err(reader(*row).error(&OUTAGE.into(), format!("{error}, {advice}")));
    }
    for (row, error) in refusals {
        request.reject(reader(row).error(&error, error.to_string()))?;
    }
    // In a list of links, some servers are gone for good, and their files are bad samples. But as long as no
    // file at all has been read, the network or the address is more likely at fault.
    for (row, error) in failures {
        request.reject(match storage.has_read_a_file.load(Ordering::Relaxed) {
            true => source.sample_error(request.samples[row], error.to_string()),
            false => reader(row).error(&error, error.to_string()),
        })?;
    }
    arenas.into_iter().map(Arena::finish).collect()
}

/// Requests other files among the dataset's `len`, to tell one forbidden file from expired credentials. The
/// batch's own successes prove nothing, since the credentials may have expired after them.
fn serves_any_file<'a>(
    len: u64,
    request: &Request<'_>,
    storage: &Storage,
    target_of: impl Fn(u64) -> Result<ReadTarget<'a>, String>,
) -> Result<bool> {
    let spread = (0..len).step_by(len.div_ceil(PROBES) as usize);
    for index in [storage.last_download.load(Ordering::Relaxed) % len].into_iter().chain(spread) {
        let Ok(target) = target_of(index) else { continue };
        let ReadTarget::File(Location::Remote(remote)) = target else { return Ok(true) };
        // With a size limit of 0, a file that is served fails as too large, so its body is never downloaded.
        match remote.get(0).wait_while(request.is_wanted).ok_or(Error::Closed)? {
            Err(error) if matches!(error.kind(), REFUSED | NEVER_ANSWERED | io::ErrorKind::NotFound) => {}
            Err(error) => return Ok(!is_outage(&error)),
            Ok(_) => return Ok(true),
        }
    }
    Ok(false)
}

/// Turns a missing or refused archive into an outage, since no single sample is to blame.
pub(crate) fn archive_error(error: io::Error) -> io::Error {
    match error.kind() {
        REFUSED | io::ErrorKind::NotFound => {
            io::Error::new(OUTAGE, format!("its whole shard or table is out of reach: {error}"))
        }
        _ => error,
    }
}

/// A sample error, unless `error` is an outage, for which the sample is not to blame.
pub(crate) fn sample_or_outage(
    source: &dyn Source,
    sample: SampleId,
    error: &io::Error,
    reason: String,
) -> Error {
    if !is_outage(error) {
        return source.sample_error(sample, reason);
    }
    let path = source.path(sample.index).unwrap_or_default();
    Error::Storage(printable(format_args!("cannot read {}: {reason}", path.display())))
}

/// Reads one sample into its row of the arenas.
struct SampleReader<'a> {
    source: &'a dyn Source,
    storage: &'a Storage,
    arenas: &'a [Arena<'a>],
    /// For each arena, whether its samples may stay in storage.
    in_parts: &'a [bool],
    row: usize,
    sample: SampleId,
}

impl SampleReader<'_> {
    fn error(&self, error: &io::Error, reason: String) -> Error {
        sample_or_outage(self.source, self.sample, error, reason)
    }

    fn local_error(&self, path: &Path, error: &io::Error) -> Error {
        self.error(error, local::explain(path, error))
    }

    fn note_success(&self) {
        // Loading first keeps the reader threads from contending for the flag's cache line.
        if !self.storage.has_read_a_file.load(Ordering::Relaxed) {
            self.storage.has_read_a_file.store(true, Ordering::Relaxed);
        }
    }

    /// Reads a local sample, or starts the requests for a remote one.
    fn start<'a>(&self, target: ReadTarget<'a>) -> Result<Fetches<'a>> {
        let limit = self.storage.max_file_size;
        match target {
            ReadTarget::File(Location::Remote(remote)) if self.in_parts[0] => {
                let download = remote.get_version();
                Ok(Fetches::Version(remote, download))
            }
            ReadTarget::File(ref location @ Location::Local { ref absolute, .. }) if self.in_parts[0] => {
                let version = location.version().map_err(|error| self.local_error(absolute, &error))?;
                self.leave_file_in_storage(location.clone(), version);
                Ok(Fetches::None)
            }
            ReadTarget::File(Location::Local { absolute, .. }) => {
                self.read_file(&absolute).map(|()| Fetches::None)
            }
            ReadTarget::File(Location::Remote(remote)) => {
                Ok(Fetches::File { download: remote.get(limit), is_web: remote.is_web() })
            }
            ReadTarget::Members(archive, mut parts) => {
                for ((MemberSpan { content, .. }, arena), &in_parts) in
                    parts.iter_mut().zip(self.arenas).zip(self.in_parts)
                {
                    if in_parts && content.end - content.start > SMALL_MEMBER {
                        let (location, version) = archive.file();
                        arena.leave_in_storage(
                            self.row,
                            Handle::new(location.clone(), version.clone(), content.clone(), limit),
                        );
                        // Its headers are still read and checked.
                        content.end = content.start;
                    }
                }
                for MemberSpan { headers_start, content, .. } in &parts {
                    check_size(content.end - content.start, limit)
                        .and_then(|_| check_size(content.start - headers_start, limit.max(MAX_HEADERS)))
                        .map_err(|error| self.error(&error, error.to_string()))?;
                }
                match archive.file() {
                    (Location::Local { absolute, .. }, _) => {
                        self.read_members(archive, absolute, parts).map(|()| Fetches::None)
                    }
                    (Location::Remote(remote), version) => {
                        Ok(Fetches::Members(archive, start_ranges(remote, version, parts)))
                    }
                }
            }
        }
    }

    fn leave_file_in_storage(&self, location: Location, version: FileVersion) {
        let (whole, limit) = (0..version.size, self.storage.max_file_size);
        self.arenas[0].leave_in_storage(self.row, Handle::new(location, version, whole, limit));
        self.note_success();
    }

    fn read_file(&self, path: &Path) -> Result<()> {
        let failed = |error| self.local_error(path, &error);
        let (mut file, metadata) = local::open(path).map_err(failed)?;
        let len = check_size(metadata.len(), self.storage.max_file_size).map_err(failed)?;
        self.arenas[0].fill(self.row, len, |_, piece| file.read_exact(piece))?.map_err(failed)?;
        self.note_success();
        Ok(())
    }

    fn read_members(&self, archive: &dyn Archive, path: &Path, parts: Vec<MemberSpan>) -> Result<()> {
        let failed = |error| self.local_error(path, &error);
        let (mut file, metadata) = match local::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && archive.restore().map_err(failed)? => {
                local::open(path)
            }
            opened => opened,
        }
        .map_err(archive_error)
        .map_err(failed)?;
        if archive.file().1.contradicts(&local::version(&metadata)) {
            return Err(failed(changed()));
        }
        for (MemberSpan { member, headers_start, content }, arena) in parts.into_iter().zip(self.arenas) {
            let mut headers = vec![0; (content.start - headers_start) as usize];
            file.seek(SeekFrom::Start(headers_start))
                .and_then(|_| file.read_exact(&mut headers))
                .and_then(|()| archive.check(member, &headers))
                .map_err(failed)?;
            arena
                .fill(self.row, (content.end - content.start) as usize, |_, piece| file.read_exact(piece))?
                .map_err(failed)?;
        }
        Ok(())
    }

    /// Waits for the sample's requests, and stores their bytes. A request's failure is the inner error.
    fn finish(&self, fetches: Fetches<'_>, is_wanted: &dyn Fn() -> bool) -> Result<io::Result<()>> {
        let wait = |download: Download<Vec<u8>>| download.wait_while(is_wanted).ok_or(Error::Closed);
        let store = |list: usize, bytes: &[u8]| {
            self.arenas[list].reserve(self.row, bytes.len()).map(|room| room.copy_from_slice(bytes))
        };
        match fetches {
            Fetches::None => {}
            Fetches::File { download, .. } => match wait(download)? {
                Ok(bytes) => {
                    store(0, &bytes)?;
                    self.note_success();
                    self.storage.last_download.store(self.sample.index, Ordering::Relaxed);
                }
                Err(error) => return Ok(Err(error)),
            },
            Fetches::Version(remote, download) => {
                match download.wait_while(is_wanted).ok_or(Error::Closed)? {
                    Ok(version) => {
                        self.leave_file_in_storage(Location::Remote(remote), version);
                        self.storage.last_download.store(self.sample.index, Ordering::Relaxed);
                    }
                    Err(error) => return Ok(Err(error)),
                }
            }
            Fetches::Members(archive, ranges) => {
                for RangeFetch { download, start, parts } in ranges {
                    let bytes = match wait(download)? {
                        Ok(bytes) => bytes,
                        Err(error) => return Ok(Err(archive_error(error))),
                    };
                    let slice = |from: u64, to: u64| &bytes[(from - start) as usize..(to - start) as usize];
                    for (list, MemberSpan { member, headers_start, content }) in parts {
                        if let Err(error) = archive.check(member, slice(headers_start, content.start)) {
                            return Ok(Err(error));
                        }
                        store(list, slice(content.start, content.end))?;
                    }
                }
            }
        }
        Ok(Ok(()))
    }
}

/// Starts one request for each group of members that lie close together.
fn start_ranges(remote: &Remote, version: &FileVersion, parts: Vec<MemberSpan>) -> Vec<RangeFetch> {
    let mut parts = Vec::from_iter(parts.into_iter().enumerate());
    parts.sort_by_key(|(_, part)| part.headers_start);
    let mut groups = Vec::<(Range<u64>, Vec<_>)>::new();
    for (list, part) in parts {
        match groups.last_mut().filter(|(range, _)| part.headers_start <= range.end.saturating_add(MAX_GAP)) {
            Some((range, near)) => {
                range.end = range.end.max(part.content.end);
                near.push((list, part));
            }
            None => groups.push((part.headers_start..part.content.end, vec![(list, part)])),
        }
    }
    let start = |(range, parts): (Range<u64>, _)| RangeFetch {
        start: range.start,
        download: remote.get_range(range, version),
        parts,
    };
    groups.into_iter().map(start).collect()
}
