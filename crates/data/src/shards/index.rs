//! The stored form of a shard's index. docs/storage.md describes it.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::members::{BLOCK, Members};
use crate::storage::FileVersion;

const FORMAT: &str = "forebay.shard-index";
const VERSION: u64 = 1;

/// The first line of an index.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    shard: FileVersion,
    /// The version of the inflated copy, if the shard is compressed.
    inflated: Option<FileVersion>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    archives: Vec<u64>,
    /// The hash of everything after this line.
    sha256: String,
}

pub(super) struct Index {
    pub(super) members: Members,
    /// The size of the inflated copy that the members are in, if the shard is compressed.
    pub(super) inflated_size: Option<u64>,
}

/// The version of an inflated copy is its size alone, so that one process may replace another's equal copy.
pub(super) fn copy_version(size: u64) -> FileVersion {
    FileVersion { size, version: String::new(), is_reliable: false }
}

impl Index {
    /// `None` if the index is damaged, or was made for another version of the shard.
    pub(super) fn parse(file: &[u8], shard: &FileVersion) -> Option<Self> {
        let (line, mut rest) = file.split_at(file.iter().position(|&byte| byte == b'\n')? + 1);
        let header: Header = serde_json::from_slice(line).ok()?;
        let is_current = (&header.format[..], header.version) == (FORMAT, VERSION)
            && (header.shard.size, &header.shard.version) == (shard.size, &shard.version);
        if !is_current || hex::encode(Sha256::digest(rest)) != header.sha256 {
            return None;
        }
        let inflated_size = header.inflated.map(|copy| copy.size);
        let size = inflated_size.unwrap_or(shard.size);
        let mut members = Members { archives: header.archives, ..Members::default() };
        while let Some((record, after)) = rest.split_first_chunk::<24>() {
            let [start, end, len] = bytemuck::pod_read_unaligned::<[u64; 3]>(record).map(u64::from_le);
            let name;
            (name, rest) = after.split_at_checked(len.try_into().ok()?)?;
            members.names.push(name);
            members.ranges.push((BLOCK <= start && start <= end && end <= size).then_some(start..end)?);
        }
        Some(Self { members, inflated_size })
    }

    pub(super) fn to_bytes(&self, shard: &FileVersion) -> io::Result<Vec<u8>> {
        let mut records = Vec::new();
        for (name, range) in self.members.names.iter().zip(&self.members.ranges) {
            records
                .extend([range.start, range.end, name.len() as u64].into_iter().flat_map(u64::to_le_bytes));
            records.extend(name);
        }
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            shard: shard.clone(),
            inflated: self.inflated_size.map(copy_version),
            archives: self.members.archives.clone(),
            sha256: hex::encode(Sha256::digest(&records)),
        };
        Ok([serde_json::to_vec(&header)?, b"\n".into(), records].concat())
    }
}
