//! Expands brace patterns, globs and folders into the shards that they name.

use std::io;
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use super::braces::{MAX_NAMES, expand};
use crate::Storage;
use crate::listing::{has_extension, is_junk};
use crate::storage::{Location, is_outage, listing_error, refuse_command, url_in};

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub(super) fn is_shard(name: &[u8]) -> bool {
    !is_junk(name)
        && (has_extension(name, &["tar", "tgz"]) || name.to_ascii_lowercase().ends_with(b".tar.gz"))
}

fn bad_pattern(error: glob::PatternError) -> Error {
    Error::Argument(format!("the pattern of the shards is wrong: {error}"))
}

fn local_shards(name: &Path) -> Result<Vec<PathBuf>> {
    let pattern = name.to_str().filter(|text| text.contains(['*', '?', '[']) && !name.exists());
    let mut found = Vec::new();
    if let Some(pattern) = pattern {
        for path in glob::glob_with(pattern, MATCHING).map_err(bad_pattern)? {
            let path = path.map_err(|error| Error::listing(error.path().to_owned(), error.into()))?;
            found.extend((!path.is_dir() && !path.iter().any(|part| part == "__MACOSX")).then_some(path));
        }
    } else if name.is_dir() {
        for entry in name.read_dir().map_err(|error| listing_error(name, error))? {
            let entry = entry.map_err(|error| listing_error(name, error))?;
            found.extend(is_shard(entry.file_name().as_encoded_bytes()).then(|| entry.path()));
        }
    } else {
        found.push(name.to_owned());
    }
    found.sort();
    Ok(found)
}

fn is_http(url: &str) -> bool {
    url[..4].eq_ignore_ascii_case("http")
}

/// The shards that a URL names. In an HTTP URL only `*` is a wildcard, since `?` starts the query and
/// brackets may hold an IPv6 address.
fn remote_shards(storage: &Storage, url: &str) -> Result<Vec<Location>> {
    let is_http = is_http(url);
    let (path, query) = url.split_at(url.find('?').filter(|_| is_http).unwrap_or(url.len()));
    let wildcard = if is_http { path.find('*') } else { path.find(['*', '?', '[']) };
    if wildcard.is_none() && !path.ends_with('/') {
        let file = storage.locate(url.as_ref())?;
        let is_folder = !is_http
            && !is_shard(path.as_bytes())
            && match file.version() {
                Err(error) if is_outage(&error) => return Err(file.listing_error(error)),
                // S3 may mark a folder with an empty object of the folder's name.
                version => !version.is_ok_and(|version| version.size > 0),
            };
        return if is_folder { remote_shards(storage, &format!("{url}/")) } else { Ok(vec![file]) };
    }
    let (folder, pattern) =
        path.split_at(path[..wildcard.unwrap_or(path.len())].rfind('/').map_or(0, |slash| slash + 1));
    let (folder, matcher) =
        (storage.locate(format!("{folder}{query}").as_ref())?, Pattern::new(pattern).map_err(bad_pattern)?);
    let Location::Remote(remote) = &folder else { return Ok(Vec::new()) };
    let is_wanted = |name: &[u8]| match pattern {
        "" => is_shard(name) && !name.contains(&b'/'),
        _ => !is_junk(name) && matcher.matches_with(&String::from_utf8_lossy(name), MATCHING),
    };
    let listing = remote.list(&is_wanted).map_err(|error| folder.listing_error(error))?;
    let mut names = Vec::from_iter(listing.files.iter());
    // Compare component by component, as local paths are sorted.
    names.sort_by(|a, b| a.split(|&byte| byte == b'/').cmp(b.split(|&byte| byte == b'/')));
    Ok(names.into_iter().map(|name| listing.original_keys.locate(&folder, name)).collect())
}

/// Splits a list of patterns at each `::`. A `::` in an IPv6 address or in the name of an existing folder is
/// no separator. After a query, which may hold a secret, `::` separates only if another URL follows.
fn split_patterns(text: &str) -> Vec<&str> {
    if Path::new(text).ancestors().any(|folder| folder.to_string_lossy().contains("::") && folder.exists()) {
        return vec![text];
    }
    let (mut patterns, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices("::") {
        let (before, after) = (&text[start..at], &text[at + 2..]);
        let has_query = url_in(before.as_bytes()).is_some_and(|url| is_http(url) && url.contains('?'));
        let is_in_query = has_query && url_in(after.as_bytes()).is_none();
        if !is_in_query && before.rfind('[') <= before.rfind(']') {
            patterns.push(before);
            start = at + 2;
        }
    }
    patterns.push(&text[start..]);
    patterns.retain(|pattern| !pattern.is_empty() || text.is_empty());
    patterns
}

/// The shards that `pattern` names. Braces keep their order; what a glob or a folder gives is sorted.
pub(super) fn shards(storage: &Storage, pattern: &Path) -> Result<Vec<Location>> {
    let too_many = || Error::Argument(format!("the pattern names more than {MAX_NAMES} shards"));
    let mut names = Vec::new();
    match pattern.to_str().filter(|_| !pattern.exists()) {
        Some(text) => {
            for part in split_patterns(text) {
                refuse_command(part.as_ref())?;
                names.extend(
                    expand(part, MAX_NAMES - names.len())
                        .ok_or_else(too_many)?
                        .into_iter()
                        .map(PathBuf::from),
                );
            }
        }
        None => names.push(pattern.to_owned()),
    }
    let mut shards = Vec::new();
    for name in names {
        let found = match url_in(name.as_os_str().as_encoded_bytes()) {
            Some(url) => remote_shards(storage, url)?,
            None => local_shards(&name)?.iter().map(|path| storage.locate(path)).collect::<Result<_>>()?,
        };
        if found.is_empty() {
            return Err(storage
                .locate(&name)?
                .listing_error(io::Error::new(io::ErrorKind::NotFound, "no shard matches it")));
        }
        shards.extend(found);
    }
    Ok(shards)
}
