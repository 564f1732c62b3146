//! Fetching a remote file, a range of it, or its version.

use std::io;
use std::ops::Range;

use chrono::DateTime;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderValue, LAST_MODIFIED, RANGE};

use super::request::{Answer, Question};
use super::retry::Failure;
use super::{Download, Remote};
use crate::storage::{FileVersion, changed};

fn version_of(answer: &Answer, size: u64) -> FileVersion {
    // A weak tag promises nothing about the bytes, and may differ from one answer to the next.
    if let Some(tag) = answer.header(ETAG).filter(|tag| !tag.starts_with("W/")) {
        return FileVersion { size, version: tag.into(), is_binding: true };
    }
    let time = answer.header(LAST_MODIFIED).unwrap_or_default();
    let version = DateTime::parse_from_rfc2822(time).map_or(time.into(), |time| time.to_utc().to_rfc3339());
    FileVersion { size, version, is_binding: false }
}

/// The bytes that the answer to a request for `asked` holds, and the size of the whole file.
fn extent(answer: &Answer, asked: &Range<u64>) -> io::Result<(Range<u64>, u64)> {
    let stated = answer.header(CONTENT_RANGE).and_then(|text| text.strip_prefix("bytes ")?.split_once('/'));
    let extent = match answer.status() {
        StatusCode::PARTIAL_CONTENT => stated.and_then(|(range, size)| {
            let (first, last) = range.split_once('-')?;
            Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?))
        }),
        StatusCode::RANGE_NOT_SATISFIABLE => {
            Some((0..0, stated.and_then(|(_, size)| size.parse().ok()).unwrap_or(0)))
        }
        // A server may answer with the whole file if all of it was asked for.
        _ => answer
            .stated_len()
            .filter(|&size| asked.start == 0 && size <= asked.end)
            .map(|size| (0..size, size)),
    };
    extent.ok_or_else(|| {
        io::Error::other(
            "the server does not serve ranges of the file, which a shard needs; copy it to a disk",
        )
    })
}

fn question_for(range: &Range<u64>) -> io::Result<Question> {
    let value = HeaderValue::try_from(format!("bytes={}-{}", range.start, range.end - 1))
        .map_err(io::Error::other)?;
    Ok(Question { headers: [(RANGE, value)].into_iter().collect(), ..Question::default() })
}

async fn read_whole(answer: Answer, limit: u64) -> Result<Vec<u8>, Failure> {
    if answer.status() != StatusCode::OK {
        return Err(io::Error::other(format!(
            "the server answers {}, without the whole file",
            answer.status()
        ))
        .into());
    }
    if !answer.has_marked_end() {
        return Err(io::Error::other(
            "the server states no length, so a cut file could pass for a whole one",
        )
        .into());
    }
    answer.body(limit).await
}

async fn read_range(answer: Answer, asked: &Range<u64>, version: &FileVersion) -> Result<Vec<u8>, Failure> {
    let (range, size) = extent(&answer, asked)?;
    if version.contradicts(&version_of(&answer, size)) {
        return Err(changed().into());
    }
    if range != *asked {
        return Err(
            io::Error::other(format!("the server sends the bytes {range:?} in place of {asked:?}")).into()
        );
    }
    let len = range.end - range.start;
    let bytes = answer.body(len).await?;
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(Failure::Passing("the answer broke off".into())) }
}

async fn read_version(answer: Answer) -> Result<FileVersion, Failure> {
    let version = version_of(&answer, extent(&answer, &(0..1))?.1);
    // Only a connection whose answer was read to its end is used again.
    drop(answer.body(1).await);
    Ok(version)
}

impl Remote {
    /// Asks for one byte, as a signed URL allows no other method than GET.
    pub(crate) fn version(&self) -> io::Result<FileVersion> {
        self.start(|remote| async move { remote.ask(question_for(&(0..1))?, read_version).await }).wait()
    }

    /// Starts fetching the file, provided that it has at most `limit` bytes.
    pub(crate) fn get(&self, limit: u64) -> Download<Vec<u8>> {
        self.start(|remote| async move {
            remote.ask(Question::default(), |answer| read_whole(answer, limit)).await
        })
    }

    /// Starts fetching a range, which is not empty, of this version of the file.
    pub(crate) fn get_range(&self, range: Range<u64>, version: &FileVersion) -> Download<Vec<u8>> {
        let version = version.clone();
        self.start(|remote| async move {
            remote.ask(question_for(&range)?, |answer| read_range(answer, &range, &version)).await
        })
    }
}
