//! Fetching a remote file, a range of it, or its version.

use std::io;
use std::ops::Range;

use chrono::DateTime;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderValue, LAST_MODIFIED, RANGE};

use super::request::{Reply, RequestSpec};
use super::retry::Failure;
use super::{Download, Remote};
use crate::storage::{FileVersion, changed};

fn version_of(reply: &Reply, size: u64) -> FileVersion {
    // A weak entity tag promises nothing about the bytes, and may differ from one response to the next.
    if let Some(tag) = reply.header(ETAG).filter(|tag| !tag.starts_with("W/")) {
        return FileVersion { size, version: tag.into(), is_reliable: true };
    }
    let time = reply.header(LAST_MODIFIED).unwrap_or_default();
    let version = DateTime::parse_from_rfc2822(time).map_or(time.into(), |time| time.to_utc().to_rfc3339());
    FileVersion { size, version, is_reliable: false }
}

/// The byte range that the response to a request for `asked` holds, and the size of the whole file.
fn extent(reply: &Reply, asked: &Range<u64>) -> io::Result<(Range<u64>, u64)> {
    let stated = reply.header(CONTENT_RANGE).and_then(|text| text.strip_prefix("bytes ")?.split_once('/'));
    let extent = match reply.status() {
        StatusCode::PARTIAL_CONTENT => stated.and_then(|(range, size)| {
            let (first, last) = range.split_once('-')?;
            Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?))
        }),
        StatusCode::RANGE_NOT_SATISFIABLE => {
            Some((0..0, stated.and_then(|(_, size)| size.parse().ok()).unwrap_or(0)))
        }
        // A server may answer with the whole file if all of it was asked for.
        _ => reply
            .stated_len()
            .filter(|&size| asked.start == 0 && size <= asked.end)
            .map(|size| (0..size, size)),
    };
    extent.ok_or_else(|| {
        io::Error::other(
            "the server does not serve ranges of the file, which shards, Parquet and video need; copy it to a disk",
        )
    })
}

fn range_request(range: &Range<u64>) -> io::Result<RequestSpec> {
    let value = HeaderValue::try_from(format!("bytes={}-{}", range.start, range.end - 1))
        .map_err(io::Error::other)?;
    Ok(RequestSpec { headers: [(RANGE, value)].into_iter().collect(), ..RequestSpec::default() })
}

async fn read_whole(reply: Reply, limit: u64) -> Result<Vec<u8>, Failure> {
    if reply.status() != StatusCode::OK {
        return Err(io::Error::other(format!(
            "the server answers {}, without the whole file",
            reply.status()
        ))
        .into());
    }
    if !reply.can_detect_truncation() {
        return Err(io::Error::other(
            "the server states no length, so a cut file could pass for a whole one",
        )
        .into());
    }
    reply.body(limit).await
}

async fn read_range(reply: Reply, asked: &Range<u64>, version: &FileVersion) -> Result<Vec<u8>, Failure> {
    let (range, size) = extent(&reply, asked)?;
    if version.contradicts(&version_of(&reply, size)) {
        return Err(changed().into());
    }
    if range != *asked {
        return Err(
            io::Error::other(format!("the server sends the bytes {range:?} in place of {asked:?}")).into()
        );
    }
    let len = range.end - range.start;
    let bytes = reply.body(len).await?;
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(Failure::Transient("the answer broke off".into())) }
}

async fn read_version(reply: Reply) -> Result<FileVersion, Failure> {
    let version = version_of(&reply, extent(&reply, &(0..1))?.1);
    // A connection is reused only if its response was read to the end.
    drop(reply.body(1).await);
    Ok(version)
}

impl Remote {
    /// Starts fetching the file's version with a GET for one byte, since a signed URL does not allow HEAD.
    pub(crate) fn get_version(&self) -> Download<FileVersion> {
        self.start(|remote| async move { remote.request(range_request(&(0..1))?, read_version).await })
    }

    /// Starts fetching the file, provided that it has at most `limit` bytes.
    pub(crate) fn get(&self, limit: u64) -> Download<Vec<u8>> {
        self.start(|remote| async move {
            remote.request(RequestSpec::default(), |reply| read_whole(reply, limit)).await
        })
    }

    /// Starts fetching a range, which must not be empty. The download fails if the file is no longer
    /// `version`.
    pub(crate) fn get_range(&self, range: Range<u64>, version: &FileVersion) -> Download<Vec<u8>> {
        let version = version.clone();
        self.start(|remote| async move {
            remote.request(range_request(&range)?, |reply| read_range(reply, &range, &version)).await
        })
    }
}
