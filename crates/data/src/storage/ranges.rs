//! Reading a remote file as if it were on a disk.

use std::io::{self, Read, Seek, SeekFrom};

use super::{FileVersion, Remote};

/// How many bytes are fetched at a time.
const WINDOW: u64 = 4 << 20;

/// Reads one version of a remote file through ranged requests.
pub(super) struct RangeReader {
    remote: Remote,
    version: FileVersion,
    position: u64,
    /// The bytes that were fetched last. They start at the offset `window_start`.
    window: Vec<u8>,
    window_start: u64,
}

impl RangeReader {
    pub(super) fn new(remote: Remote, version: FileVersion) -> Self {
        Self { remote, version, position: 0, window: Vec::new(), window_start: 0 }
    }
}

impl Read for RangeReader {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.version.size {
            return Ok(0);
        }
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&self.position) {
            let range = self.position..self.version.size.min(self.position.saturating_add(WINDOW));
            self.window = self.remote.get_range(range, &self.version).wait()?;
            self.window_start = self.position;
        }
        let len = (&self.window[(self.position - self.window_start) as usize..]).read(to)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.version.size.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
