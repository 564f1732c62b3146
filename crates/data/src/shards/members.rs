//! The files in a tar archive, and where their bytes are.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use tar::{Archive, EntryType};

use crate::storage::damaged;
use crate::strings::{Strings, quoted};

pub(super) const BLOCK: u64 = 512;
/// The size of the run of zeros that ends an archive.
pub(super) const END_MARKER: u64 = 2 * BLOCK;
/// Writers pad an archive to a multiple of its record size. These are the default size and the largest
/// accepted.
const RECORD: u64 = 20 * BLOCK;
const MAX_RECORD: u64 = 4 << 20;
/// The most bytes in a member's name or a link's target, and in all of one member's headers together.
const MAX_NAME: usize = 16 << 10;
const MAX_HEADERS: u64 = 1 << 20;

/// For each link, its index among the members and its target's name.
type Links = Vec<(usize, Vec<u8>)>;

/// Tells from a member's name whether a scan should end before it.
type EndsBefore<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

#[derive(Default)]
pub(super) struct Members {
    pub(super) names: Strings,
    /// The byte range of each member's content. A link has its target's range.
    pub(super) ranges: Vec<Range<u64>>,
    /// For concatenated archives: the index of the first member of each archive after the first.
    pub(super) archives: Vec<u64>,
}

/// The start and the end of every member's content, sorted by offset.
pub(super) struct ContentRanges(Vec<(u64, u64)>);

impl ContentRanges {
    fn position(&self, content: &Range<u64>) -> usize {
        self.0.partition_point(|&(start, _)| start < content.start)
    }

    /// Where a member's headers start, which is the first block after the preceding content.
    pub(super) fn headers_start(&self, content: &Range<u64>) -> u64 {
        let before = self.position(content).checked_sub(1).map_or(0, |before| self.0[before].1);
        before.min(content.start - BLOCK).next_multiple_of(BLOCK)
    }

    /// Whether several members have this content, because some are links.
    pub(super) fn is_shared(&self, content: &Range<u64>) -> bool {
        self.0.get(self.position(content) + 1).is_some_and(|&(start, _)| start == content.start)
    }
}

/// The name and the size of the regular file whose content follows `headers`. `None` if they describe no such
/// file.
pub(super) fn header_of(headers: &[u8]) -> Option<(Vec<u8>, u64)> {
    let mut archive = Archive::new(io::Cursor::new(headers));
    archive.set_ignore_zeros(true);
    let mut entries = archive.entries_with_seek().ok()?.map_while(Result::ok);
    let entry = entries.find(|entry| entry.raw_file_position() == headers.len() as u64)?;
    let is_file = matches!(entry.header().entry_type(), EntryType::Regular | EntryType::Continuous);
    is_file.then(|| (normalized(&entry.path_bytes()), entry.size()))
}

/// The path without `./` and doubled slashes, and with `..` resolved.
fn normalized(path: &[u8]) -> Vec<u8> {
    let mut parts = Vec::new();
    for part in path.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if parts.last().is_some_and(|last| *last != b"..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}

/// The record sizes that writers use: `tar -b` with a power of two, 20 times a power of two, or 126. If every
/// size were allowed, any file that ends in zeros would pass as one long record.
fn record_sizes() -> impl Iterator<Item = u64> {
    let doubled = |first| {
        std::iter::successors(Some(first), |size| Some(size * 2)).take_while(|&size| size <= MAX_RECORD)
    };
    doubled(BLOCK).chain(doubled(RECORD)).chain([126 * BLOCK])
}

/// Whether `zeros` is a valid end marker and padding after `len` bytes of members. An unfinished download has
/// too few zeros or too many, and must not pass for a smaller shard.
fn is_valid_end(len: u64, zeros: u64, is_last: bool) -> bool {
    match zeros.checked_sub(END_MARKER) {
        None => false,
        Some(..RECORD) if is_last => true,
        Some(RECORD..) if len == 0 => false,
        Some(padding) => {
            record_sizes().any(|record| padding < record && (len + zeros).is_multiple_of(record))
        }
    }
}

/// Counts the zeros from `start` on, up to the longest valid padding. Also returns whether they end the file.
fn count_zeros(mut file: impl Read + Seek, start: u64) -> io::Result<(u64, bool)> {
    file.seek(SeekFrom::Start(start))?;
    let mut zeros = 0;
    for byte in io::BufReader::new(file).bytes() {
        if byte? != 0 || zeros > MAX_RECORD + END_MARKER {
            return Ok((zeros / BLOCK * BLOCK, false));
        }
        zeros += 1;
    }
    Ok((zeros, true))
}

/// The reader that the `tar` crate is given. It makes the archive at offset `first` appear to start at 0.
struct HeaderReader<'a, F> {
    file: F,
    first: u64,
    /// How many more bytes may be read for the next member. The crate itself would read a name of any length.
    budget: &'a Cell<u64>,
    /// The underlying read error, kept apart so that it is not reported as damage to the archive.
    failure: &'a Cell<Option<io::Error>>,
}

impl<F: Read> Read for HeaderReader<'_, F> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let outcome = self.file.read(to).and_then(|len| {
            let left = self.budget.get().checked_sub(len as u64).ok_or_else(|| {
                damaged(format!(
                    "a member's name and attributes take more than the limit of {MAX_HEADERS} bytes"
                ))
            })?;
            self.budget.set(left);
            Ok(len)
        });
        outcome.map_err(|error| {
            let kind = error.kind();
            self.failure.set(Some(error));
            kind.into()
        })
    }
}

impl<F: Seek> Seek for HeaderReader<'_, F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to =
            if let SeekFrom::Start(at) = to { SeekFrom::Start(at.saturating_add(self.first)) } else { to };
        Ok(self.file.seek(to)?.saturating_sub(self.first))
    }
}

impl Members {
    /// Reads the headers of an archive. A link gets the content of the member that it leads to.
    pub(super) fn scan(mut file: impl Read + Seek) -> io::Result<Self> {
        let (mut members, mut links, mut first) = (Self::default(), Vec::new(), 0);
        // The file may be several archives, concatenated.
        loop {
            let last = members.scan_one(&mut file, first, &mut links, None)?;
            let (zeros, is_last) = count_zeros(&mut file, last)?;
            if !is_valid_end(last - first, zeros, is_last) {
                return Err(members.invalid_end_error(file, zeros));
            }
            if is_last {
                return members.resolve_links(links).map(|()| members);
            }
            members.archives.push(members.ranges.len() as u64);
            first = last + zeros;
        }
    }

    /// Reads headers from the start of `file` until `ends_before` is true of a member's name, or to the file's end.
    /// The file may start in the middle of an archive. Also returns where the last member ends.
    pub(super) fn scan_until(file: impl Read + Seek, ends_before: EndsBefore<'_>) -> io::Result<(Self, u64)> {
        let (mut members, mut links) = (Self::default(), Vec::new());
        let last = members.scan_one(file, 0, &mut links, Some(ends_before))?;
        members.resolve_links(links).map(|()| (members, last))
    }

    fn invalid_end_error(&self, file: impl Read + Seek, zeros: u64) -> io::Error {
        let last =
            self.ranges.len().checked_sub(1).map(|at| (quoted(self.names.get(at)), self.ranges[at].end));
        if let Some((name, end)) = &last
            && matches!(count_zeros(file, end - 1), Ok((0, true)))
        {
            return damaged(format!("the shard is truncated within {name}"));
        }
        let place = last.map_or("at its start".into(), |(name, _)| format!("after {name}"));
        let what = match zeros {
            ..END_MARKER => "its end marker is missing",
            _ => {
                "it has zeros where members should be. If they are the padding of an unusual tar -b, pack it without that"
            }
        };
        damaged(format!("the shard is truncated or damaged {place}: {what}"))
    }

    /// Adds the members of the archive that starts at offset `first`. Returns where its last member ends. With
    /// `ends_before`, the scan goes on into any archives that follow.
    fn scan_one(
        &mut self,
        mut file: impl Read + Seek,
        first: u64,
        links: &mut Links,
        mut ends_before: Option<EndsBefore<'_>>,
    ) -> io::Result<u64> {
        file.seek(SeekFrom::Start(first))?;
        let (budget, failure) = (Cell::new(MAX_HEADERS), Cell::new(None));
        let mut archive = Archive::new(HeaderReader { file, first, budget: &budget, failure: &failure });
        archive.set_ignore_zeros(ends_before.is_some());
        let mut last = first;
        for entry in archive.entries_with_seek()? {
            budget.set(MAX_HEADERS);
            let entry = entry.map_err(|error| failure.take().unwrap_or_else(|| self.damage(&error)))?;
            let (name, target) = (entry.path_bytes(), entry.link_name_bytes().unwrap_or_default());
            if name.len().max(target.len()) > MAX_NAME {
                let name = quoted(&name);
                return Err(damaged(format!(
                    "the name or the target of {name} is above the limit of {MAX_NAME} bytes"
                )));
            }
            let (name, start) = (normalized(&name), first + entry.raw_file_position());
            let is_member = matches!(
                entry.header().entry_type(),
                EntryType::Regular | EntryType::Continuous | EntryType::Link | EntryType::Symlink
            );
            if is_member && ends_before.as_mut().is_some_and(|ends_before| ends_before(&name)) {
                break;
            }
            let end = start.saturating_add(entry.size()).min(i64::MAX as u64);
            last = end.next_multiple_of(BLOCK);
            let sparse =
                || damaged(format!("{} is stored sparse; make the shard without --sparse", quoted(&name)));
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => {}
                EntryType::Link => links.push((self.ranges.len(), normalized(&target))),
                EntryType::Symlink => {
                    links.push((self.ranges.len(), normalized(&[&name, &b"/../"[..], &target].concat())))
                }
                EntryType::GNUSparse => return Err(sparse()),
                _ => continue,
            }
            if name.windows(14).any(|part| part == b"GNUSparseFile.") {
                return Err(sparse());
            }
            self.ranges.push(start..end);
            self.names.push(&name);
        }
        Ok(last)
    }

    fn damage(&self, error: &io::Error) -> io::Error {
        match self.names.iter().last() {
            Some(last) => damaged(format!(
                "the shard is truncated or damaged after {}: {:.100}",
                quoted(last),
                error.to_string().escape_debug().to_string()
            )),
            None => damaged("the file is not a tar archive, or is damaged at its start"),
        }
    }

    pub(super) fn content_ranges(&self) -> ContentRanges {
        let mut contents = Vec::from_iter(self.ranges.iter().map(|range| (range.start, range.end)));
        contents.sort_unstable();
        ContentRanges(contents)
    }

    /// Gives each link the content of its final target.
    fn resolve_links(&mut self, links: Links) -> io::Result<()> {
        if links.is_empty() {
            return Ok(());
        }
        let by_name: HashMap<&[u8], usize> = self.names.iter().zip(0..).collect();
        let targets: HashMap<usize, &[u8]> = links.iter().map(|(at, target)| (*at, &target[..])).collect();
        for (link, target) in &links {
            let hops = std::iter::successors(Some(*link), |at| by_name.get(targets.get(at)?).copied());
            let found = hops.take(40).find(|at| !targets.contains_key(at)).ok_or_else(|| {
                let (name, target) = (quoted(self.names.get(*link)), quoted(target));
                damaged(format!(
                    "{name} is a link to {target}, which is not in the shard; make it with tar --dereference"
                ))
            })?;
            self.ranges[*link] = self.ranges[found].clone();
        }
        Ok(())
    }
}
