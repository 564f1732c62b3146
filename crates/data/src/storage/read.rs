//! Reading a batch's files, or members of archives, straight into a loader's memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering;

use forebay_core::{
    Arena, Dataset, Error, MemoryKind, Request, Result, SampleId, Source, TensorList, printable,
};

use super::cloud::Download;
use super::{
    FileVersion, Location, NEVER_ANSWERED, OUTAGE, REFUSED, Remote, Storage, WRONG_SETTING, admit, changed,
    is_outage, local,
};

/// Members of a remote archive that are at most this far apart take one request.
const MAX_GAP: u64 = 64 << 10;
/// What a member's headers may add to `max_file_size`. They include those of any folders before it.
const MAX_HEADERS: u64 = 1 << 30;
/// How many files, spread over a dataset, are tried before a refusal is taken to be of all files.
const PROBES: u64 = 8;

/// A file whose members are read by their offsets, which may be stale.
pub(crate) trait Archive: Sync {
    /// The file, and the version of it that the offsets are from.
    fn file(&self) -> (&Location, &FileVersion);

    /// Makes the file again if it is a copy, and tells whether it is one.
    fn restore(&self) -> io::Result<bool>;

    /// Fails unless `headers` are those of the member with this number.
    fn check(&self, member: usize, headers: &[u8]) -> io::Result<()>;
}

/// A member of an [`Archive`].
pub(crate) struct Part {
    pub(crate) member: usize,
    /// Its headers reach from here to its content.
    pub(crate) headers_start: u64,
    pub(crate) content: Range<u64>,
}

/// What one sample needs.
pub(crate) enum Wanted<'a> {
    File(Location),
    /// One part for each list.
    Members(&'a dyn Archive, Vec<Part>),
}

/// The requests under way for one sample.
#[derive(Default)]
enum Fetches<'a> {
    /// The sample is local, or was rejected.
    #[default]
    None,
    File {
        download: Download<Vec<u8>>,
        is_web: bool,
    },
    Members(&'a dyn Archive, Vec<RangeFetch>),
}

struct RangeFetch {
    download: Download<Vec<u8>>,
    start: u64,
    /// The parts in the range, each with the list that it goes to.
    parts: Vec<(usize, Part)>,
}

/// Gives the whole file of each requested sample.
pub(crate) fn read_files(
    source: &dyn Dataset,
    request: &Request<'_>,
    storage: &Storage,
    kind: MemoryKind,
    locate: impl Fn(u64) -> Result<Location, String> + Sync,
) -> Result<TensorList> {
    Ok(read_parts(source, request, storage, &[kind], |index| locate(index).map(Wanted::File))?.remove(0))
}

/// Gives one list for each of `kinds`. Local files are read on the readers. Remote ones are all asked
/// for at once, as their delay would take far more threads to hide.
pub(crate) fn read_parts<'a>(
    source: &dyn Dataset,
    request: &Request<'_>,
    storage: &Storage,
    kinds: &[MemoryKind],
    want: impl Fn(u64) -> Result<Wanted<'a>, String> + Sync,
) -> Result<Vec<TensorList>> {
    let arenas =
        Vec::from_iter(kinds.iter().map(|&kind| Arena::new(request.memory, kind, request.samples.len())));
    let reader =
        |row: usize| SampleReader { source, storage, arenas: &arenas, row, sample: request.samples[row] };
    let fetches = request.read_each(|row, sample| {
        reader(row).start(want(sample.index).map_err(|reason| source.sample_error(sample, reason))?)
    })?;
    let (mut failures, mut refusals) = (Vec::new(), Vec::new());
    for (row, fetches) in fetches.into_iter().enumerate() {
        let may_be_link = matches!(fetches, Fetches::File { is_web: true, .. });
        match reader(row).finish(fetches, request.is_wanted)? {
            Ok(()) => {}
            // The rest of the batch may show that this is a dead link.
            Err(error) if may_be_link && error.kind() == NEVER_ANSWERED => failures.push((row, error)),
            Err(error) if error.kind() == REFUSED => refusals.push((row, error)),
            Err(error) if error.kind() == WRONG_SETTING => return Err(Error::Argument(error.to_string())),
            Err(error) => request.reject(reader(row).error(&error, error.to_string()))?,
        }
    }
    if let Some((row, error)) = refusals.first()
        && source.len() > 1
        && !serves_any_file(source.len(), request, storage, &want)?
    {
        let advice =
            "as for every other file that was tried; check or renew the token, the keys or the signatures";
        return Err(reader(*row).error(&OUTAGE.into(), format!("{error}, {advice}")));
    }
    for (row, error) in refusals {
        request.reject(reader(row).error(&error, error.to_string()))?;
    }
    // In a list of links some servers are gone for good, and their files are bad samples. But while no
    // file at all has been read, the fault is more likely the network's or the address's.
    for (row, error) in failures {
        request.reject(match storage.has_read_a_file.load(Ordering::Relaxed) {
            true => source.sample_error(request.samples[row], error.to_string()),
            false => reader(row).error(&error, error.to_string()),
        })?;
    }
    arenas.into_iter().map(Arena::finish).collect()
}

/// Tells a forbidden file from credentials that have expired, by asking for other files among the `len`.
/// The batch's own successes prove nothing, as the credentials may have expired since.
fn serves_any_file<'a>(
    len: u64,
    request: &Request<'_>,
    storage: &Storage,
    want: impl Fn(u64) -> Result<Wanted<'a>, String>,
) -> Result<bool> {
    let spread = (0..len).step_by(len.div_ceil(PROBES) as usize);
    for index in [storage.last_download.load(Ordering::Relaxed) % len].into_iter().chain(spread) {
        let Ok(wanted) = want(index) else { continue };
        let Wanted::File(Location::Remote(remote)) = wanted else { return Ok(true) };
        // With a limit of 0, a file that is served fails as too large before it is downloaded.
        match remote.get(0).wait_while(request.is_wanted).ok_or(Error::Closed)? {
            Err(error) if matches!(error.kind(), REFUSED | NEVER_ANSWERED | io::ErrorKind::NotFound) => {}
            Err(error) => return Ok(!is_outage(&error)),
            Ok(_) => return Ok(true),
        }
    }
    Ok(false)
}

/// An archive that is gone or refused as a whole is the fault of none of its samples.
fn archive_error(error: io::Error) -> io::Error {
    match error.kind() {
        REFUSED | io::ErrorKind::NotFound => {
            io::Error::new(OUTAGE, format!("its whole shard is out of reach: {error}"))
        }
        _ => error,
    }
}

/// Reads one sample into its row of the arenas.
struct SampleReader<'a> {
    source: &'a dyn Source,
    storage: &'a Storage,
    arenas: &'a [Arena<'a>],
    row: usize,
    sample: SampleId,
}

impl SampleReader<'_> {
    /// Blames the sample only for what may be its own fault.
    fn error(&self, error: &io::Error, reason: String) -> Error {
        if !is_outage(error) {
            return self.source.sample_error(self.sample, reason);
        }
        let path = self.source.path(self.sample.index).unwrap_or_default();
        Error::Storage(printable(format_args!("cannot read {}: {reason}", path.display())))
    }

    fn local_error(&self, path: &Path, error: &io::Error) -> Error {
        self.error(error, local::explain(path, error))
    }

    fn note_success(&self) {
        // Loading first keeps the readers from contending for the flag's cache line.
        if !self.storage.has_read_a_file.load(Ordering::Relaxed) {
            self.storage.has_read_a_file.store(true, Ordering::Relaxed);
        }
    }

    /// Reads a local sample, or starts the requests for a remote one.
    fn start<'a>(&self, wanted: Wanted<'a>) -> Result<Fetches<'a>> {
        let limit = self.storage.max_file_size;
        match wanted {
            Wanted::File(Location::Local { absolute, .. }) => {
                self.read_file(&absolute).map(|()| Fetches::None)
            }
            Wanted::File(Location::Remote(remote)) => {
                Ok(Fetches::File { download: remote.get(limit), is_web: remote.is_web() })
            }
            Wanted::Members(archive, parts) => {
                for Part { headers_start, content, .. } in &parts {
                    admit(content.end - content.start, limit)
                        .and_then(|_| admit(content.start - headers_start, limit.max(MAX_HEADERS)))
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

    fn read_file(&self, path: &Path) -> Result<()> {
        let failed = |error| self.local_error(path, &error);
        let (mut file, metadata) = local::open(path).map_err(failed)?;
        let len = admit(metadata.len(), self.storage.max_file_size).map_err(failed)?;
        file.read_exact(self.arenas[0].reserve(self.row, len)?).map_err(failed)?;
        self.note_success();
        Ok(())
    }

    fn read_members(&self, archive: &dyn Archive, path: &Path, parts: Vec<Part>) -> Result<()> {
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
        for (Part { member, headers_start, content }, arena) in parts.into_iter().zip(self.arenas) {
            let mut headers = vec![0; (content.start - headers_start) as usize];
            file.seek(SeekFrom::Start(headers_start))
                .and_then(|_| file.read_exact(&mut headers))
                .and_then(|()| archive.check(member, &headers))
                .map_err(failed)?;
            file.read_exact(arena.reserve(self.row, (content.end - content.start) as usize)?)
                .map_err(failed)?;
        }
        Ok(())
    }

    /// Waits for the requests, and stores what they bring. The inner error is theirs.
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
            Fetches::Members(archive, ranges) => {
                for RangeFetch { download, start, parts } in ranges {
                    let bytes = match wait(download)? {
                        Ok(bytes) => bytes,
                        Err(error) => return Ok(Err(archive_error(error))),
                    };
                    let slice = |from: u64, to: u64| &bytes[(from - start) as usize..(to - start) as usize];
                    for (list, Part { member, headers_start, content }) in parts {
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

/// Starts one request for each group of parts that lie close together.
fn start_ranges(remote: &Remote, version: &FileVersion, parts: Vec<Part>) -> Vec<RangeFetch> {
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
