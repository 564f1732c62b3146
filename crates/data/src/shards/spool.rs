//! Inflating a gzip shard into a file that can be read in any order.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use flate2::read::MultiGzDecoder;

use super::members::damaged;

/// How many bytes are inflated at a time.
const STEP: u64 = 1 << 20;

/// A seekable reader of the inflated shard, which writes the copy as it goes. It inflates only as far as it
/// is read, so a shard that is refused for its first header does not fill the disk first.
pub(super) struct InflatingReader<R> {
    decoder: MultiGzDecoder<BufReader<R>>,
    limit: u64,
    copy: File,
    /// The number of bytes in the copy so far.
    len: u64,
    /// The bytes that the last step inflated, which are the end of the copy.
    last_step: Vec<u8>,
    is_finished: bool,
    position: u64,
}

impl<R: Read> InflatingReader<R> {
    /// `copy` must be empty, and may grow to `limit` bytes.
    pub(super) fn new(shard: R, copy: File, limit: u64) -> Self {
        let decoder = MultiGzDecoder::new(BufReader::with_capacity(1 << 18, shard));
        Self { decoder, limit, copy, len: 0, last_step: Vec::new(), is_finished: false, position: 0 }
    }

    fn step(&mut self) -> io::Result<()> {
        let failed = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot inflate it into the cache: {error}"))
        };
        self.last_step.clear();
        let added = (&mut self.decoder).take(STEP).read_to_end(&mut self.last_step).map_err(failed)? as u64;
        if self.len + added > self.limit {
            let limit = self.limit;
            return Err(damaged(format!(
                "it inflates to more than {limit} bytes; raise max_shard_size if that is real"
            )));
        }
        self.copy
            .seek(SeekFrom::Start(self.len))
            .and_then(|_| self.copy.write_all(&self.last_step))
            .map_err(failed)?;
        self.len += added;
        self.is_finished = added < STEP;
        Ok(())
    }

    /// Inflates the rest, and gives the copy and its size.
    pub(super) fn finish(mut self) -> io::Result<(File, u64)> {
        while !self.is_finished {
            self.step()?;
        }
        Ok((self.copy, self.len))
    }
}

impl<R: Read> Read for InflatingReader<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while self.len <= self.position && !self.is_finished {
            self.step()?;
        }
        let read = match self.position.checked_sub(self.len - self.last_step.len() as u64) {
            _ if self.position >= self.len => 0,
            Some(offset) => (&self.last_step[offset as usize..]).read(to)?,
            None => self.copy.seek(SeekFrom::Start(self.position)).and_then(|_| self.copy.read(to))?,
        };
        self.position += read as u64;
        Ok(read)
    }
}

impl<R> Seek for InflatingReader<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            // The size is not known until the whole shard has been inflated.
            SeekFrom::End(_) => None,
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
