//! Copying a stream into a file as far as it is read, so that it can be read in any order.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use flate2::read::MultiGzDecoder;

use crate::storage::damaged;

/// How many bytes are inflated at a time.
const INFLATING_STEP: u64 = 1 << 20;

/// Replaces the buffer's content with the next part of a stream. An empty part is the end.
type NextPart<'a> = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<()> + 'a>;

/// A seekable reader of a stream, which writes the copy as it goes. It takes only as much of the stream as is read,
/// so a shard that is refused for its first header does not fill the disk first.
pub(super) struct Spool<'a> {
    next_part: NextPart<'a>,
    copy: &'a File,
    /// The number of bytes in the copy so far.
    len: u64,
    /// The end of the copy.
    last_part: Vec<u8>,
    is_finished: bool,
    position: u64,
}

impl<'a> Spool<'a> {
    /// `copy` must be empty.
    pub(super) fn new(copy: &'a File, next_part: impl FnMut(&mut Vec<u8>) -> io::Result<()> + 'a) -> Self {
        Self {
            next_part: Box::new(next_part),
            copy,
            len: 0,
            last_part: Vec::new(),
            is_finished: false,
            position: 0,
        }
    }

    /// Inflates a gzip shard, to at most `limit` bytes.
    pub(super) fn inflating(shard: impl Read + 'a, copy: &'a File, limit: u64) -> Self {
        let (mut decoder, mut len) = (MultiGzDecoder::new(BufReader::with_capacity(1 << 18, shard)), 0);
        Self::new(copy, move |part| {
            part.clear();
            len += (&mut decoder).take(INFLATING_STEP).read_to_end(part).map_err(|error| {
                // flate2 reports damage with the kind that stands for a wrong setting here.
                let is_damage =
                    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof);
                let kind = if is_damage { io::ErrorKind::InvalidData } else { error.kind() };
                io::Error::new(kind, format!("cannot inflate it into the cache: {error}"))
            })? as u64;
            if len > limit {
                return Err(damaged(format!(
                    "it inflates to more than {limit} bytes; raise max_shard_size if that is real"
                )));
            }
            Ok(())
        })
    }

    /// Takes parts until the copy has `len` bytes or the stream ends. Returns the size of the copy.
    pub(super) fn fill_to(&mut self, len: u64) -> io::Result<u64> {
        while self.len < len && !self.is_finished {
            (self.next_part)(&mut self.last_part)?;
            let written =
                self.copy.seek(SeekFrom::Start(self.len)).and_then(|_| self.copy.write_all(&self.last_part));
            written.map_err(|error| {
                io::Error::new(error.kind(), format!("cannot copy it into the cache: {error}"))
            })?;
            self.len += self.last_part.len() as u64;
            self.is_finished = self.last_part.is_empty();
        }
        Ok(self.len)
    }
}

impl Read for Spool<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.fill_to(self.position.saturating_add(1))?;
        let read = match self.position.checked_sub(self.len - self.last_part.len() as u64) {
            _ if self.position >= self.len => 0,
            Some(offset) => (&self.last_part[offset as usize..]).read(to)?,
            None => self.copy.seek(SeekFrom::Start(self.position)).and_then(|_| self.copy.read(to))?,
        };
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Spool<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            // The size is not known until the whole stream has been read.
            SeekFrom::End(_) => None,
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
