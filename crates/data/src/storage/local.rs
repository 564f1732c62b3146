//! Files on a disk.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use forebay_core::printable;

use super::{FileVersion, changed};

/// Opens a regular file.
pub(super) fn open(path: &Path) -> io::Result<(File, Metadata)> {
    let mut options = File::options();
    // Opening a named pipe would otherwise wait for a writer.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Opens a file, provided that it is still this version.
pub(crate) fn open_version(path: &Path, expected: &FileVersion) -> io::Result<File> {
    let (file, metadata) = open(path)?;
    if expected.contradicts(&version(&metadata)) { Err(changed()) } else { Ok(file) }
}

/// Fills `to` from `offset`. Several threads may do so with one file.
#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, offset: u64, to: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, to, offset)
}

#[cfg(windows)]
pub(crate) fn read_exact_at(file: &File, offset: u64, to: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < to.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut to[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => done += len,
        }
    }
    Ok(())
}

pub(super) fn version(metadata: &Metadata) -> FileVersion {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let version = modified.unwrap_or_default().as_nanos().to_string();
    FileVersion { size: metadata.len(), version, is_reliable: true }
}

/// Why a sample's file could not be read.
pub(super) fn explain(path: &Path, error: &io::Error) -> String {
    match (error.kind(), path.read_link()) {
        (io::ErrorKind::NotFound, Ok(target)) => {
            format!("it is a link to {}, which does not exist", printable(target.display()))
        }
        (io::ErrorKind::NotFound, _) => "the file does not exist".into(),
        (io::ErrorKind::UnexpectedEof, _) => "the file shrank while it was being read".into(),
        // Windows refuses to open a folder.
        _ if path.is_dir() => "it is not a regular file".into(),
        _ => error.to_string(),
    }
}
