//! Locating and reading files: on a disk, or behind a URL with the feature `cloud`.

#[cfg(feature = "cloud")]
mod cloud;
#[cfg(not(feature = "cloud"))]
#[path = "no_cloud.rs"]
mod cloud;
mod handle;
mod listing;
mod local;
mod pace;
mod ranges;
mod read;
mod secrets;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use forebay_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::cloud::Remote;
pub(crate) use self::listing::OriginalKeys;
pub(crate) use self::local::{open_version, read_exact_at};
pub(crate) use self::read::{
    Archive, MemberSpan, ReadTarget, archive_error, read_files, read_parts, sample_or_outage,
};
use crate::strings::os_string;

/// The most bytes of a remote manifest or annotation file, unless `max_file_size` is higher. Such a file is
/// held in memory while it is parsed.
const MAX_DOCUMENT_SIZE: u64 = 16 << 30;

/// The error kind for a failure of the storage, for which no file is to blame.
pub(crate) const OUTAGE: io::ErrorKind = io::ErrorKind::NetworkDown;
/// The error kind for an outage of a server that has never answered.
const NEVER_ANSWERED: io::ErrorKind = io::ErrorKind::HostUnreachable;
/// The error kind for a request that the server refuses, because of either the file or the credentials.
pub(crate) const REFUSED: io::ErrorKind = io::ErrorKind::PermissionDenied;
/// The error kind for an invalid option or header.
pub(crate) const WRONG_SETTING: io::ErrorKind = io::ErrorKind::InvalidInput;

/// How a dataset's files are reached. It does not implement `Debug`, since it may hold credentials.
#[derive(Clone)]
pub struct Storage {
    options: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    pub(crate) max_file_size: u64,
    /// Whether any sample's file has been read successfully, from a disk or a server.
    has_read_a_file: Arc<AtomicBool>,
    /// The index of the sample whose file was downloaded last, or 0 before the first download.
    last_download: Arc<AtomicU64>,
    pub(crate) pace: Arc<pace::Pace>,
    #[cfg_attr(not(feature = "cloud"), allow(dead_code))]
    connections: Arc<cloud::Connections>,
}

impl Default for Storage {
    fn default() -> Self {
        let (options, headers, has_read_a_file, last_download, pace, connections) = Default::default();
        Self { options, headers, max_file_size: 1 << 30, has_read_a_file, last_download, pace, connections }
    }
}

impl Storage {
    /// Sets an option for URLs, such as `endpoint`, `region`, `access_key_id` or `timeout`. The option
    /// overrides the `AWS_` variable of the same name.
    #[must_use]
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        Self { connections: Arc::default(), ..self }
    }

    /// Sends a header, such as `Authorization`, with each request for a URL of the dataset. The header does
    /// not follow a redirect to another server.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        Self { connections: Arc::default(), ..self }
    }

    /// Sets the most bytes that a file, or a shard's member, may have; 1 GiB by default.
    #[must_use]
    pub fn max_file_size(self, max_file_size: u64) -> Self {
        Self { max_file_size, ..self }
    }

    /// Parses a path, or an `s3://`, `hf://`, `http://` or `https://` URL.
    pub(crate) fn locate(&self, given: &Path) -> Result<Location> {
        refuse_command(given)?;
        match url_in(given.as_os_str().as_encoded_bytes()) {
            Some(url) => Remote::new(self, url).map(Location::Remote).map_err(Error::Argument),
            None if is_mangled_url(given.as_os_str().as_encoded_bytes()) => Err(Error::Argument(
                "a URL must start with its scheme and ://; give it as a string, since a path object drops a slash".into(),
            )),
            None => {
                let absolute = std::path::absolute(Path::new(".").join(given))
                    .map_err(|error| listing_error(given, error))?;
                Ok(Location::Local { shown: given.to_owned(), absolute })
            }
        }
    }
}

/// Refuses a file that is too large, before anything is allocated for it.
pub(crate) fn check_size(size: u64, limit: u64) -> io::Result<usize> {
    usize::try_from(size).ok().filter(|_| size <= limit).ok_or_else(|| {
        io::Error::other(format!(
            "it has {size} bytes, above the limit of {limit}; raise max_file_size if that is real"
        ))
    })
}

/// Refuses a `pipe:` command of the `webdataset` package. The error does not repeat the command, which may
/// hold tokens.
pub(crate) fn refuse_command(given: &Path) -> Result<()> {
    if !given.as_os_str().as_encoded_bytes().trim_ascii_start().starts_with(secrets::PIPE.as_bytes()) {
        return Ok(());
    }
    Err(Error::Argument(
        "pipe: cannot be read, as samples are fetched in any order; give the s3:// or https:// URL itself, \
         and a token as headers="
            .into(),
    ))
}

/// The text as a string, if it starts with a URL's scheme.
pub(crate) fn url_in(text: &[u8]) -> Option<&str> {
    let scheme = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (scheme > 1 && text[scheme..].starts_with(b"://")).then(|| str::from_utf8(text).ok())?
}

/// Whether the text looks like a damaged URL, such as `https:/host`. Messages must not show such text as they
/// would a path, since it may hold credentials.
fn is_mangled_url(text: &[u8]) -> bool {
    let text = text.trim_ascii_start().to_ascii_lowercase();
    [&b"http:"[..], b"https:", b"s3:", b"hf:"]
        .iter()
        .any(|scheme| matches!(text.strip_prefix(*scheme), Some([b'/' | b'\\', ..])))
}

/// Whether an error is no fault of the file: a server or a network file system is failing, or the process has
/// too many open files.
pub(crate) fn is_outage(error: &io::Error) -> bool {
    use io::ErrorKind::{NetworkUnreachable, NotConnected, StaleNetworkFileHandle, TimedOut};
    #[cfg(unix)]
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        return true;
    }
    matches!(
        error.kind(),
        OUTAGE | NEVER_ANSWERED | NetworkUnreachable | NotConnected | StaleNetworkFileHandle | TimedOut
    )
}

/// The error for a file whose content cannot be used.
pub(crate) fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// The error for a file that no longer matches its index.
pub(crate) fn changed() -> io::Error {
    io::Error::other("the file has changed since it was indexed; open the dataset again")
}

/// The error for a dataset that cannot be opened. An outage becomes [`Error::Storage`].
pub(crate) fn listing_error(path: &Path, source: io::Error) -> Error {
    if is_outage(&source) {
        Error::Storage(Error::listing(path, source).to_string())
    } else {
        Error::listing(path, source)
    }
}

/// A temporary thread pool, sized for `tasks` that mostly wait for storage. Rayon's global pool would outlive the
/// work, and would not survive a fork.
pub(crate) fn thread_pool(tasks: usize) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(tasks.clamp(1, 16)).build();
    pool.map_err(|error| Error::Argument(format!("cannot start a thread: {error}")))
}

/// What tells one version of a file from another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    pub(crate) size: u64,
    /// The file's modification time, or its entity tag. Empty if it has neither.
    pub(crate) version: String,
    /// Whether a different `version` proves that the file has changed. A server's `Last-Modified` does not,
    /// since it may be the time of a mirror's copy, or of the request.
    #[serde(skip)]
    pub(crate) is_reliable: bool,
}

impl FileVersion {
    /// Whether the two versions prove that the file has changed.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        self.size != other.size || (self.is_reliable && other.is_reliable && self.version != other.version)
    }
}

pub(crate) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

/// A file or a folder.
#[derive(Clone)]
pub(crate) enum Location {
    /// `shown` is the path as the user gave it. Reads use `absolute`, so that changing the working directory
    /// does no harm.
    Local {
        shown: PathBuf,
        absolute: PathBuf,
    },
    Remote(Remote),
}

impl Location {
    /// The location for the field `path` and for errors, without any credentials.
    pub(crate) fn shown(&self) -> PathBuf {
        match self {
            Self::Local { shown, absolute } => secrets::shown_path(shown, absolute),
            Self::Remote(remote) => remote.shown().into(),
        }
    }

    /// A key that is unique to this file, and does not depend on the working directory.
    pub(crate) fn identity(&self) -> Vec<u8> {
        match self {
            Self::Local { absolute, .. } => absolute.as_os_str().as_encoded_bytes().to_vec(),
            Self::Remote(remote) => remote.identity().into(),
        }
    }

    pub(crate) fn listing_error(&self, source: io::Error) -> Error {
        listing_error(&self.shown(), source)
    }

    /// The location at `relative` inside this folder. Slashes separate the components of `relative`.
    pub(crate) fn join(&self, relative: &[u8]) -> Self {
        match self {
            Self::Local { shown, absolute } => {
                let relative = os_string(relative);
                Self::Local { shown: shown.join(&relative), absolute: absolute.join(relative) }
            }
            Self::Remote(remote) => Self::Remote(remote.join(&String::from_utf8_lossy(relative))),
        }
    }

    /// As `join`, for a path that the user wrote. Below a web server's folder, the path may have a query.
    pub(crate) fn resolve(&self, reference: &[u8]) -> Self {
        match self {
            Self::Local { .. } => self.join(reference),
            Self::Remote(remote) => Self::Remote(remote.resolve(&String::from_utf8_lossy(reference))),
        }
    }

    pub(crate) fn parent(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        match self {
            Self::Local { shown, absolute } => {
                Self::Local { shown: parent(shown), absolute: parent(absolute) }
            }
            Self::Remote(remote) => Self::Remote(remote.parent()),
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// The last component of the path.
    pub(crate) fn file_name(&self) -> String {
        self.shown().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Starts to read a whole file of at most `limit` bytes. Calling the result waits for its content.
    pub(crate) fn start_reading(&self, limit: u64) -> Box<dyn FnOnce() -> io::Result<Vec<u8>>> {
        match self.clone() {
            Self::Remote(remote) => {
                let download = remote.get(limit);
                Box::new(|| download.wait())
            }
            local => Box::new(move || {
                let version = local.version()?;
                check_size(version.size, limit).and_then(|_| local.read_range(0..version.size, &version))
            }),
        }
    }

    pub(crate) fn is_local_file(&self) -> bool {
        matches!(self, Self::Local { absolute, .. } if absolute.is_file())
    }

    pub(crate) fn version(&self) -> io::Result<FileVersion> {
        match self {
            Self::Local { absolute, .. } => {
                local::open(absolute).map(|(_, metadata)| local::version(&metadata))
            }
            Self::Remote(remote) => remote.get_version().wait(),
        }
    }

    /// Opens the file for reading once from start to end.
    pub(crate) fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Local { absolute, .. } => Box::new(File::open(absolute)?),
            Self::Remote(remote) => {
                Box::new(io::Cursor::new(remote.get(remote.max_file_size().max(MAX_DOCUMENT_SIZE)).wait()?))
            }
        })
    }

    /// Opens this version of the file for random access.
    pub(crate) fn open_seekable(&self, version: &FileVersion) -> io::Result<Box<dyn Seekable>> {
        Ok(match self {
            Self::Local { absolute, .. } => Box::new(BufReader::with_capacity(4096, File::open(absolute)?)),
            Self::Remote(remote) => Box::new(ranges::RangeReader::new(remote.clone(), version.clone())),
        })
    }

    /// Reads a range of this version of the file.
    pub(crate) fn read_range(&self, range: Range<u64>, version: &FileVersion) -> io::Result<Vec<u8>> {
        match self {
            _ if range.is_empty() => Ok(Vec::new()),
            Self::Local { absolute, .. } => {
                let (file, mut bytes) =
                    (open_version(absolute, version)?, vec![0; (range.end - range.start) as usize]);
                read_exact_at(&file, range.start, &mut bytes).map(|()| bytes)
            }
            Self::Remote(remote) => remote.get_range(range, version).wait(),
        }
    }
}
