//! A compact list of file names, and the reading of those files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use forebay_core::{Arena, MemoryKind, Request, Result, SampleId, Source, TensorList};

/// Paths below one folder, packed end to end: millions of them take little more than their text.
#[derive(Default)]
pub(crate) struct PathList {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl PathList {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn push(&mut self, path: &Path) {
        self.bytes.extend_from_slice(path.as_os_str().as_encoded_bytes());
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.ends.extend(other.ends.iter().map(|end| self.bytes.len() + end));
        self.bytes.extend_from_slice(&other.bytes);
    }

    #[allow(unsafe_code)]
    pub(crate) fn get(&self, at: usize) -> &Path {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        // SAFETY: these are exactly the bytes that `push` took from one `OsStr`.
        Path::new(unsafe { OsStr::from_encoded_bytes_unchecked(&self.bytes[start..self.ends[at]]) })
    }
}

/// Reads the file of each requested sample straight into memory of `kind`.
pub(crate) fn read_files(
    source: &dyn Source,
    request: &Request<'_>,
    kind: MemoryKind,
    path_of: impl Fn(u64) -> PathBuf + Sync,
) -> Result<TensorList> {
    let arena = Arena::new(request.memory, kind, request.samples.len());
    request.read_each(|row, SampleId { index, .. }| {
        let path = path_of(index);
        let failed = |error: io::Error| source.sample_error(index, explain(&path, &error));
        let mut file = File::open(&path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(source.sample_error(index, "it is not a regular file".into()));
        }
        let len = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
        file.read_exact(arena.reserve(row, len)?).map_err(failed)
    })?;
    arena.finish()
}

fn explain(path: &Path, error: &io::Error) -> String {
    match (error.kind(), path.read_link()) {
        (io::ErrorKind::NotFound, Ok(target)) => {
            format!("it is a link to {}, which does not exist", target.display())
        }
        (io::ErrorKind::NotFound, _) => "the file no longer exists".into(),
        (io::ErrorKind::UnexpectedEof, _) => "the file shrank while it was being read".into(),
        _ => error.to_string(),
    }
}
