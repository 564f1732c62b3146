//! A manifest's bytes as UTF-8 lines of bounded length.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// What is wrong with a manifest, and in which line.
pub(super) fn fault(line: u64, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {why}"))
}

/// Gives lines that all end in a line feed, whatever they ended in. As a reader it gives no more than
/// one line at a time, so that `number` is that of the line being parsed.
pub(super) struct Lines {
    text: BufReader<Box<dyn Read>>,
    limit: usize,
    after_return: bool,
    /// Lines that were looked at and put back, the next one last.
    pub(super) ahead: Vec<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
    pub(super) number: u64,
    /// Whether a parser has read past the last line.
    pub(super) has_ended: bool,
    /// The bytes read since a parser last cleared it. A quoted cell may span lines.
    pub(super) in_record: Rc<Cell<usize>>,
}

impl Lines {
    pub(super) fn new(file: Box<dyn Read>, limit: usize) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let (ahead, current, in_record) = Default::default();
        Self {
            text: BufReader::new(Box::new(text)),
            limit,
            after_return: false,
            ahead,
            current,
            number: 0,
            has_ended: false,
            in_record,
        }
    }

    fn too_long(&self) -> io::Error {
        let limit = self.limit;
        fault(
            self.number,
            format!(
                "it has more than {limit} bytes, or a quote that is not closed; raise max_line_length if that is real"
            ),
        )
    }

    /// The next line, without its end.
    pub(super) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.number += 1;
        if let Some(line) = self.ahead.pop() {
            return Ok(Some(line));
        }
        let mut line = Vec::new();
        loop {
            let buffered = self.text.fill_buf()?;
            let skipped = usize::from(std::mem::take(&mut self.after_return) && buffered.starts_with(b"\n"));
            if buffered.is_empty() {
                self.number -= u64::from(line.is_empty());
                return Ok((!line.is_empty()).then_some(line));
            }
            let rest = &buffered[skipped..];
            let len = rest.iter().position(|byte| b"\n\r\0".contains(byte)).unwrap_or(rest.len());
            let end = rest.get(len).copied();
            if end == Some(0) {
                return Err(fault(
                    self.number,
                    "the file is not text in UTF-8, or in UTF-16 with a byte order mark; save it as CSV",
                ));
            }
            if line.len() + len > self.limit {
                return Err(self.too_long());
            }
            line.extend_from_slice(&rest[..len]);
            self.text.consume(skipped + len + usize::from(end.is_some()));
            if end.is_some() {
                self.after_return = end == Some(b'\r');
                return Ok(Some(line));
            }
        }
    }
}

impl Read for Lines {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() {
            let Some(mut line) = self.next()? else {
                self.has_ended = true;
                return Ok(0);
            };
            self.in_record.set(self.in_record.get() + line.len());
            if self.in_record.get() > self.limit {
                return Err(self.too_long());
            }
            line.push(b'\n');
            self.current = io::Cursor::new(line);
        }
        self.current.read(to)
    }
}
