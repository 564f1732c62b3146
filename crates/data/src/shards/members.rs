//! The files in a tar archive, and where their bytes are.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::ops::Range;

use tar::{Archive, EntryType};

use crate::strings::{Strings, quoted};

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

impl Members {
    /// Reads the headers of an archive of `size` bytes. A link stands for the member that it leads to.
    pub(super) fn scan(archive: impl Read + Seek, size: u64) -> io::Result<Self> {
        let (mut archive, mut members, mut links) = (Archive::new(archive), Self::default(), Vec::new());
        // Archives that were joined end to end have zeros between them.
        archive.set_ignore_zeros(true);
        for entry in archive.entries_with_seek()? {
            let entry = entry.map_err(|error| match members.names.iter().last() {
                Some(last) => damaged(format!(
                    "the shard is truncated or damaged after {}: {:.100}",
                    quoted(last),
                    error.to_string().escape_debug().to_string()
                )),
                None => damaged("the file is not a tar archive, or is damaged at its start"),
            })?;
            let (name, start) = (normalized(&entry.path_bytes()), entry.raw_file_position());
            let end = start.checked_add(entry.size()).filter(|&end| end <= size);
            let target = entry.link_name_bytes().unwrap_or_default();
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => {}
                EntryType::Link => links.push((members.ranges.len(), normalized(&target))),
                EntryType::Symlink => {
                    links.push((members.ranges.len(), normalized(&[&name, &b"/../"[..], &target].concat())))
                }
                EntryType::GNUSparse => {
                    return Err(damaged(format!(
                        "{} is stored sparse; make the shard without --sparse",
                        quoted(&name)
                    )));
                }
                _ => continue,
            }
            if name.windows(14).any(|part| part == b"GNUSparseFile.") {
                return Err(damaged(format!(
                    "{} is stored sparse; make the shard without --sparse",
                    quoted(&name)
                )));
            }
            members.ranges.push(
                start
                    ..end
                        .ok_or_else(|| damaged(format!("the shard is truncated within {}", quoted(&name))))?,
            );
            members.names.push(&name);
        }
        members.follow(links).map(|()| members)
    }

    fn follow(&mut self, links: Vec<(usize, Vec<u8>)>) -> io::Result<()> {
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
