//! The bytes of a video, which are in memory or still in storage.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use forebay_core::sync::Mutex;
use forebay_core::{Context, Error, FileHandle, Result, TensorList};

/// The most files of a batch that are waited for at a time.
const MAX_READERS: usize = 64;

/// Why a video gives no clip.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The file is to blame, for this reason.
    File(String),
    /// No sample is to blame.
    Other(Error),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::File(reason)
    }
}

impl From<&str> for Fault {
    fn from(reason: &str) -> Self {
        Self::File(reason.into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Fault {
    pub(crate) fn into_error(self, context: &Context<'_>, row: usize) -> Error {
        match self {
            Self::File(reason) => context.sample_error(row, reason),
            Self::Other(error) => error,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum VideoFile<'a> {
    InMemory(&'a [u8]),
    /// With the function that says whether its bytes are still wanted.
    Stored(&'a dyn FileHandle, &'a dyn Fn() -> bool),
}

impl<'a> VideoFile<'a> {
    pub(super) fn size(self) -> u64 {
        match self {
            Self::InMemory(bytes) => bytes.len() as u64,
            Self::Stored(handle, _) => handle.size(),
        }
    }

    /// Fails unless the file reaches this far.
    pub(super) fn check_reaches(self, end: u64) -> Result<(), Fault> {
        match self.size() {
            size if size < end => {
                Err(format!("the file is cut short: it has {size} bytes, and needs {end}").into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn read(self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'a, [u8]>>, Fault> {
        ranges.iter().try_for_each(|range| self.check_reaches(range.end))?;
        Ok(match self {
            Self::InMemory(bytes) => {
                ranges.iter().map(|range| bytes[range.start as usize..range.end as usize].into()).collect()
            }
            Self::Stored(handle, is_wanted) => {
                handle.read(ranges, is_wanted)??.into_iter().map(Cow::from).collect()
            }
        })
    }
}

/// Reads a file's headers, which lie scattered, through a window. The window grows while they lie close
/// together.
pub(super) struct Scanner<'a> {
    pub(super) file: VideoFile<'a>,
    start: u64,
    window: Cow<'a, [u8]>,
}

impl<'a> Scanner<'a> {
    const SMALLEST: u64 = 16 << 10;
    const LARGEST: u64 = 4 << 20;
    /// Reading over a gap of this size costs less than one more request.
    const NEAR: u64 = 256 << 10;

    pub(super) fn new(file: VideoFile<'a>) -> Self {
        let window = if let VideoFile::InMemory(bytes) = file { bytes } else { &[] };
        Self { file, start: 0, window: window.into() }
    }

    /// The `len` bytes from `at` on.
    pub(super) fn exactly(&mut self, at: u64, len: u64) -> Result<&[u8], Fault> {
        let (end, held) = (at.saturating_add(len), self.window.len() as u64);
        self.file.check_reaches(end)?;
        if at < self.start || end > self.start + held {
            let is_near = (self.start..self.start + held + Self::NEAR).contains(&at);
            let ahead = if is_near { 2 * held } else { 0 }.clamp(Self::SMALLEST, Self::LARGEST);
            let range = at..end.max(at + ahead).min(self.file.size());
            (self.start, self.window) = (at, self.file.read(&[range])?.remove(0));
        }
        Ok(&self.window[(at - self.start) as usize..][..len as usize])
    }

    /// As [`exactly`](Self::exactly), but fewer bytes at the file's end.
    pub(super) fn up_to(&mut self, at: u64, len: u64) -> Result<&[u8], Fault> {
        self.exactly(at, len.min(self.file.size().saturating_sub(at)))
    }
}

/// Calls `read` with each row of `files` and its file, on threads that may wait for storage.
///
/// If several rows fail, the first one's error is returned. Where bad samples are replaced, the others are
/// noted too, so that the batch is read again only once.
pub(crate) fn for_each_file<T: Send>(
    context: &Context<'_>,
    files: &TensorList,
    read: impl Fn(usize, VideoFile<'_>) -> Result<T, Fault> + Sync,
) -> Result<Vec<T>> {
    let (samples, next, results) = (files.host()?, AtomicUsize::new(0), Mutex::new(Vec::new()));
    let read_some = || {
        let is_wanted = &|| context.is_wanted();
        for row in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&row| row < files.len())
        {
            let stored = files.handle(row).map(|handle| VideoFile::Stored(&**handle, is_wanted));
            let result = read(row, stored.unwrap_or(VideoFile::InMemory(samples.get(row))));
            results.lock().push((row, result.map_err(|fault| fault.into_error(context, row))));
        }
    };
    context.blocking(files.len().min(MAX_READERS), &read_some);
    read_some();
    let mut results = std::mem::take(&mut *results.lock());
    results.sort_unstable_by_key(|(row, _)| *row);
    crate::op::workers::first_error(context, results.into_iter().map(|(_, result)| result))
}
