//! One shard's members, grouped into samples.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use super::cache::Indexed;
use super::members::damaged;
use crate::listing::is_litter;
use crate::storage::{Location, Stamp};
use crate::strings::{Strings, quoted};

/// The most extensions that a shard may have. More means that its names have dots where keys should be.
const MAX_EXTENSIONS: usize = 1024;

struct Member {
    sample: u32,
    extension: u32,
    range: Range<u64>,
}

pub(super) struct Shard {
    pub(super) location: Location,
    /// The uncompressed file, and the version of it that was indexed.
    pub(super) data: Location,
    pub(super) stamp: Stamp,
    /// In lower case.
    pub(super) extensions: Vec<String>,
    /// One for each sample, in the order of their first members.
    pub(super) keys: Strings,
    /// Sorted by sample.
    members: Vec<Member>,
}

/// A member's key, which ends at the first dot of its base name, and its extension.
fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let base = name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let dot = base + name[base..].iter().position(|&byte| byte == b'.')?;
    (dot + 1 < name.len() && !is_litter(name)).then(|| (&name[..dot], &name[dot + 1..]))
}

impl Shard {
    pub(super) fn new(
        location: &Location,
        Indexed { members: listed, data, stamp }: Indexed,
    ) -> io::Result<Self> {
        let (mut samples, mut numbers) = (HashMap::new(), HashMap::new());
        let (mut keys, mut extensions, mut members) = (Strings::default(), Vec::new(), Vec::new());
        for (name, range) in listed.names.iter().zip(listed.ranges) {
            let Some((key, extension)) = split(name) else { continue };
            let sample = *samples.entry(key).or_insert_with(|| {
                keys.push(key);
                keys.len() as u32 - 1
            });
            let extension = *numbers
                .entry(String::from_utf8_lossy(extension).to_lowercase())
                .or_insert_with_key(|extension| {
                    extensions.push(extension.clone());
                    extensions.len() as u32 - 1
                });
            if extensions.len() > MAX_EXTENSIONS {
                let name = quoted(name);
                return Err(damaged(format!(
                    "it has over {MAX_EXTENSIONS} extensions, as in {name}; a key ends at a base name's first dot"
                )));
            }
            members.push(Member { sample, extension, range });
        }
        members.sort_by_key(|member| (member.sample, member.extension));
        if let Some([twice, _]) =
            members.array_windows().find(|[a, b]| (a.sample, a.extension) == (b.sample, b.extension))
        {
            let (key, extension) =
                (quoted(keys.get(twice.sample as usize)), &extensions[twice.extension as usize]);
            return Err(damaged(format!(
                "the sample {key} has two members with the extension {extension:?}"
            )));
        }
        members.shrink_to_fit();
        Ok(Self { location: location.clone(), data, stamp, extensions, keys, members })
    }

    /// The extension and the bytes of each member of a sample.
    pub(super) fn members(&self, sample: usize) -> impl Iterator<Item = (&str, Range<u64>)> + Clone {
        let first = self.members.partition_point(|member| (member.sample as usize) < sample);
        let own = self.members[first..].iter().take_while(move |member| member.sample as usize == sample);
        own.map(|member| (&self.extensions[member.extension as usize][..], member.range.clone()))
    }
}
