//! One shard's members, grouped into samples.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use forebay_core::{Field, Fingerprint};

use super::entry::Entry;
use super::index::Index;
use super::members::{Members, header_of};
use crate::storage::{Archive, FileVersion, Location, MemberSpan, changed, damaged};
use crate::strings::{Strings, quoted};

/// The most extensions that a shard may have. More suggests that its keys contain dots, which end a key.
const MAX_EXTENSIONS: usize = 1024;

/// Folders that tools leave behind. Other folders hold samples even if their names start with a dot.
const JUNK_FOLDERS: [&[u8]; 4] = [b"__MACOSX", b".AppleDouble", b".git", b".ipynb_checkpoints"];

/// A field, with the extensions that it may be read from, in order of preference.
pub(super) type StoredField = (Field, Vec<String>);

struct Member {
    sample: u32,
    extension: u32,
    headers_start: u64,
    content: Range<u64>,
}

/// A shard's samples.
pub(super) struct Samples {
    /// The distinct extensions, in lower case.
    pub(super) extensions: Vec<String>,
    /// The key of each sample, in the order of the samples' first members.
    pub(super) keys: Strings,
    /// Sorted by sample.
    members: Vec<Member>,
    /// The content offset and the name of each member that shares its content with another, through a link.
    linked: HashSet<(u64, Vec<u8>)>,
}

pub(super) struct Shard {
    pub(super) entry: Entry,
    pub(super) samples: Samples,
    /// The uncompressed file, and the version of it that was indexed.
    data: (Location, FileVersion),
    pub(super) is_inflated: bool,
}

/// Splits a member's name into its key and its extension, at the first dot of the base name. `None` if the
/// member belongs to no sample.
pub(super) fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let parts = || name.split(|&byte| byte == b'/');
    let (top, base) = (parts().next()?, parts().next_back()?);
    let dot = name.len() - base.len() + base.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let is_metadata = top.strip_prefix(b"__").is_some_and(|rest| rest.ends_with(b"__"));
    let is_junk = base.eq_ignore_ascii_case(b"Thumbs.db") || parts().any(|part| JUNK_FOLDERS.contains(&part));
    (dot + 1 < name.len() && !is_metadata && !is_junk).then(|| (&name[..dot], &name[dot + 1..]))
}

fn lowercase(extension: &[u8]) -> String {
    String::from_utf8_lossy(extension).to_lowercase()
}

/// How far apart the members of one sample may lie. The widest scope in which no name repeats is used.
#[derive(Clone, Copy)]
enum Scope {
    Shard,
    /// Within one of several archives that were concatenated.
    Archive,
    /// Next to each other, as the `webdataset` package requires.
    Adjacent,
}

impl Samples {
    pub(super) fn new(listed: &Members) -> io::Result<Self> {
        let mut samples = Self::group(listed, Scope::Shard)?;
        for scope in [Scope::Archive, Scope::Adjacent] {
            if samples.repeated().is_some() {
                samples = Self::group(listed, scope)?;
            }
        }
        samples.checked()
    }

    /// The samples of neighbouring members, which is how a shard is read without an index.
    pub(super) fn adjacent(listed: &Members) -> io::Result<Self> {
        Self::group(listed, Scope::Adjacent)?.checked()
    }

    fn checked(self) -> io::Result<Self> {
        if let Some(twice) = self.repeated() {
            let key = quoted(self.keys.get(twice.sample as usize));
            let extension = &self.extensions[twice.extension as usize];
            return Err(damaged(format!(
                "the sample {key} has two members with the extension {extension:?}"
            )));
        }
        Ok(self)
    }

    fn group(listed: &Members, scope: Scope) -> io::Result<Self> {
        let (mut samples, mut numbers) = (HashMap::new(), HashMap::new());
        let (mut keys, mut extensions, mut members) = (Strings::default(), Vec::new(), Vec::new());
        let (ranges, mut linked) = (listed.content_ranges(), HashSet::new());
        let (mut last_key, mut run) = (None, 0);
        for (at, (name, content)) in listed.names.iter().zip(listed.ranges.iter().cloned()).enumerate() {
            if ranges.is_shared(&content) {
                linked.insert((content.start, name.to_vec()));
            }
            let Some((key, extension)) = split(name) else { continue };
            run += usize::from(last_key.replace(key) != Some(key));
            let archive = listed.archives.partition_point(|&first| first <= at as u64);
            let place = match scope {
                Scope::Shard => (0, 0),
                Scope::Archive => (archive, 0),
                Scope::Adjacent => (archive, run),
            };
            let sample = *samples.entry((key, place)).or_insert_with(|| {
                keys.push(key);
                keys.len() as u32 - 1
            });
            let extension = *numbers.entry(lowercase(extension)).or_insert_with_key(|extension| {
                extensions.push(extension.clone());
                extensions.len() as u32 - 1
            });
            if extensions.len() > MAX_EXTENSIONS {
                let name = quoted(name);
                return Err(damaged(format!(
                    "it has over {MAX_EXTENSIONS} extensions, as in {name}; a key ends at a base name's first dot"
                )));
            }
            members.push(Member {
                sample,
                extension,
                headers_start: ranges.headers_start(&content),
                content,
            });
        }
        members.sort_by_key(|member| (member.sample, member.extension));
        members.shrink_to_fit();
        Ok(Self { extensions, keys, members, linked })
    }

    /// A member whose sample has a second member with the same extension.
    fn repeated(&self) -> Option<&Member> {
        let pair =
            self.members.array_windows().find(|[a, b]| (a.sample, a.extension) == (b.sample, b.extension));
        pair.map(|[first, _]| first)
    }

    /// The extension of each member of a sample, and where the member is.
    fn members(&self, sample: usize) -> impl Iterator<Item = (&str, MemberSpan)> + Clone {
        let first = self.members.partition_point(|member| (member.sample as usize) < sample);
        let own = (first..)
            .zip(&self.members[first..])
            .take_while(move |(_, member)| member.sample as usize == sample);
        own.map(|(at, Member { extension, headers_start, content, .. })| {
            let part = MemberSpan { member: at, headers_start: *headers_start, content: content.clone() };
            (&self.extensions[*extension as usize][..], part)
        })
    }

    /// For each field, the first member of the sample that has one of the field's extensions.
    pub(super) fn spans(&self, sample: usize, fields: &[&StoredField]) -> Result<Vec<MemberSpan>, String> {
        let members = self.members(sample);
        let span = |(field, choices): &&StoredField| {
            let found =
                choices.iter().find_map(|choice| members.clone().find(|(extension, _)| extension == choice));
            found.map(|(_, span)| span).ok_or_else(|| {
                let present = Vec::from_iter(members.clone().map(|(extension, _)| extension));
                format!("it has no {:?}; its fields are {present:?}", field.name)
            })
        };
        fields.iter().map(span).collect()
    }

    /// About how many bytes this takes.
    pub(super) fn memory(&self) -> usize {
        self.members.len() * size_of::<Member>() + self.keys.iter().map(|key| key.len() + 8).sum::<usize>()
    }

    /// Hashes each sample's key, and its members' extensions and sizes. The sizes tell apart shards that all
    /// number their samples from 0.
    pub(super) fn hash_into(&self, fingerprint: &mut Fingerprint) {
        for (key, members) in self.keys.iter().zip(self.members.chunk_by(|a, b| a.sample == b.sample)) {
            let describe = |member: &Member| {
                let mut own = Fingerprint::default();
                own.bytes(self.extensions[member.extension as usize].as_bytes());
                own.number(member.content.end - member.content.start).finish()
            };
            // The hashes are summed, so that the order of a sample's members does not matter.
            fingerprint.bytes(key).number(members.iter().map(describe).fold(0, u64::wrapping_add));
        }
    }

    /// Whether `headers`, as just read from the shard, describe the member that the index expects.
    fn has_header(&self, member: usize, headers: &[u8]) -> bool {
        let Member { sample, extension, content, .. } = &self.members[member];
        let is_own_name = |(key, found): (&[u8], &[u8])| {
            key == self.keys.get(*sample as usize) && lowercase(found) == self.extensions[*extension as usize]
        };
        header_of(headers).is_some_and(|(name, size)| {
            size == content.end - content.start
                && (split(&name).is_some_and(is_own_name) || self.linked.contains(&(content.start, name)))
        })
    }
}

impl Shard {
    /// Takes the index from the cache, or else from `build`.
    pub(super) fn open(entry: Entry, build: impl FnOnce(&Entry) -> io::Result<Index>) -> io::Result<Self> {
        let grouped = |index: Index| Samples::new(&index.members).map(|samples| (samples, index));
        // An index of Forebay 0.1 does not record where concatenated archives meet. If grouping fails with
        // such an index, a new one is built.
        let stored = entry.load().map(grouped).or_else(|| grouped(entry.load_legacy()?).ok().map(Ok));
        let (samples, index) = stored.unwrap_or_else(|| grouped(build(&entry)?))?;
        Ok(Self { data: entry.data(&index), is_inflated: index.inflated_size.is_some(), entry, samples })
    }
}

impl Archive for Shard {
    fn file(&self) -> (&Location, &FileVersion) {
        (&self.data.0, &self.data.1)
    }

    fn restore(&self) -> io::Result<bool> {
        if self.is_inflated { self.entry.restore_copy(self.data.1.size).map(|()| true) } else { Ok(false) }
    }

    fn check(&self, member: usize, headers: &[u8]) -> io::Result<()> {
        if self.samples.has_header(member, headers) {
            return Ok(());
        }
        self.entry.discard();
        Err(changed())
    }
}
