//! The files in a tar archive, and where their bytes are.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use tar::{Archive, EntryType};

use crate::strings::{Strings, quoted};

const BLOCK: u64 = 512;
/// The zeros that end an archive.
const END_MARKER: u64 = 2 * BLOCK;
/// What writers pad an archive to by default, and the most that they are asked for.
const RECORD: u64 = 20 * BLOCK;
const MAX_RECORD: u64 = 1 << 20;

/// Each link's place among the members, and its target.
type Links = Vec<(usize, Vec<u8>)>;

#[derive(Default)]
pub(super) struct Members {
    pub(super) names: Strings,
    pub(super) ranges: Vec<Range<u64>>,
}

pub(super) fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Without `./` and doubled slashes, and with `..` followed.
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

/// Whether a writer may have put so many zeros after `len` bytes of members. An unfinished download
/// has too few or too many, and must not pass for a smaller shard.
fn is_proper_end(len: u64, zeros: u64, is_last: bool) -> bool {
    match zeros.checked_sub(END_MARKER) {
        None => false,
        Some(0) => true,
        Some(..RECORD) => is_last || (len + zeros).is_multiple_of(RECORD),
        Some(padding) => {
            len > 0 && padding < MAX_RECORD && (len + zeros).is_multiple_of(padding.next_power_of_two())
        }
    }
}

/// A file that seems to start at `first`.
struct Offset<F> {
    file: F,
    first: u64,
}

impl<F: Read> Read for Offset<F> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.file.read(to)
    }
}

impl<F: Seek> Seek for Offset<F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to =
            if let SeekFrom::Start(at) = to { SeekFrom::Start(at.saturating_add(self.first)) } else { to };
        Ok(self.file.seek(to)?.saturating_sub(self.first))
    }
}

impl Members {
    /// Reads the headers of an archive of `size` bytes. A link stands for the member that it leads to.
    pub(super) fn scan(mut file: impl Read + Seek, size: u64) -> io::Result<Self> {
        let (mut members, mut links, mut first) = (Self::default(), Vec::new(), 0);
        // Archives may have been joined end to end.
        while first < size {
            let last = members.scan_one(&mut file, first..size, &mut links)?;
            file.seek(SeekFrom::Start(last))?;
            let tail = io::BufReader::new((&mut file).take(MAX_RECORD + 2 * END_MARKER)).bytes();
            let zeros = tail
                .take_while(|byte| !matches!(byte, Ok(1..)))
                .try_fold(0, |count, byte| byte.map(|_| count + 1))?;
            let zeros = if last + zeros == size { zeros } else { zeros / BLOCK * BLOCK };
            if !is_proper_end(last - first, zeros, last + zeros >= size) {
                let place = members
                    .names
                    .iter()
                    .last()
                    .map_or("at its start".into(), |name| format!("after {}", quoted(name)));
                let what = if zeros < END_MARKER {
                    "its end marker is missing"
                } else {
                    "it has zeros where members should be"
                };
                return Err(damaged(format!("the shard is truncated or damaged {place}: {what}")));
            }
            first = last + zeros;
        }
        members.follow(links).map(|()| members)
    }

    /// Adds the members of the archive that starts at `first`, and gives where the last one ends.
    fn scan_one(
        &mut self,
        mut file: impl Read + Seek,
        Range { start: first, end: size }: Range<u64>,
        links: &mut Links,
    ) -> io::Result<u64> {
        file.seek(SeekFrom::Start(first))?;
        let (mut archive, members, mut last) = (Archive::new(Offset { file, first }), self, first);
        for entry in archive.entries_with_seek()? {
            let entry = entry.map_err(|error| match members.names.iter().last() {
                Some(last) => damaged(format!(
                    "the shard is truncated or damaged after {}: {:.100}",
                    quoted(last),
                    error.to_string().escape_debug().to_string()
                )),
                None => damaged("the file is not a tar archive, or is damaged at its start"),
            })?;
            let (name, start) = (normalized(&entry.path_bytes()), first + entry.raw_file_position());
            let end = start.checked_add(entry.size()).filter(|&end| end <= size);
            last = end.unwrap_or(size).next_multiple_of(BLOCK);
            let target = entry.link_name_bytes().unwrap_or_default();
            let sparse =
                || damaged(format!("{} is stored sparse; make the shard without --sparse", quoted(&name)));
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => {}
                EntryType::Link => links.push((members.ranges.len(), normalized(&target))),
                EntryType::Symlink => {
                    links.push((members.ranges.len(), normalized(&[&name, &b"/../"[..], &target].concat())))
                }
                EntryType::GNUSparse => return Err(sparse()),
                _ => continue,
            }
            if name.windows(14).any(|part| part == b"GNUSparseFile.") {
                return Err(sparse());
            }
            members.ranges.push(
                start
                    ..end
                        .ok_or_else(|| damaged(format!("the shard is truncated within {}", quoted(&name))))?,
            );
            members.names.push(&name);
        }
        Ok(last)
    }

    fn follow(&mut self, links: Links) -> io::Result<()> {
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
