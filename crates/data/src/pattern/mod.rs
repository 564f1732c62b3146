//! Expands brace patterns, globs and folders into the files that they name.

mod braces;

use std::io;
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use self::braces::{MAX_NAMES, expand};
use crate::Storage;
use crate::listing::{files_below, is_junk, is_separator};
use crate::storage::{Location, OriginalKeys, is_outage, refuse_command, url_in};
use crate::strings::Strings;

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The files that a dataset is made of.
pub(crate) struct FileKind {
    /// What messages call one.
    pub(crate) noun: &'static str,
    /// Whether a file in a folder is one, by its relative path.
    pub(crate) is_one: fn(&[u8]) -> bool,
    /// Whether a folder stands for the files at any depth, and not only for its own.
    pub(crate) is_nested: bool,
}

/// What one name stands for.
pub(crate) enum Found {
    File(Location),
    /// The files of a folder, or those that match a glob. Their names are sorted.
    Listed {
        folder: Location,
        names: Strings,
        original_keys: OriginalKeys,
        #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
        is_glob: bool,
    },
}

impl Found {
    fn listed(folder: Location, found: &Strings, original_keys: OriginalKeys, is_glob: bool) -> Self {
        let (mut sorted, mut names) = (Vec::from_iter(found.iter()), Strings::default());
        // Compare component by component, as Python's and Rust's paths are sorted.
        sorted.sort_unstable_by(|a, b| a.split(is_separator).cmp(b.split(is_separator)));
        names.extend(sorted);
        Self::Listed { folder, names, original_keys, is_glob }
    }

    pub(crate) fn into_locations(self) -> Vec<Location> {
        match self {
            Self::File(file) => vec![file],
            Self::Listed { folder, names, original_keys, .. } => {
                names.iter().map(|name| original_keys.locate(&folder, name)).collect()
            }
        }
    }
}

fn bad_pattern(error: glob::PatternError) -> Error {
    Error::Argument(format!("the pattern of the files is wrong: {error}"))
}

fn find_local(storage: &Storage, name: &Path, kind: &FileKind) -> Result<Found> {
    if let Some(pattern) = name.to_str().filter(|text| text.contains(['*', '?', '[']) && !name.exists()) {
        let mut found = Strings::default();
        for path in glob::glob_with(pattern, MATCHING).map_err(bad_pattern)? {
            let path = path.map_err(|error| Error::listing(error.path().to_owned(), error.into()))?;
            if !path.is_dir() && !path.iter().any(|part| part == "__MACOSX") {
                found.push(path.as_os_str().as_encoded_bytes());
            }
        }
        return Ok(Found::listed(storage.locate("".as_ref())?, &found, OriginalKeys::default(), true));
    }
    let location = storage.locate(name)?;
    if !name.is_dir() {
        return Ok(Found::File(location));
    }
    let found = files_below(name, if kind.is_nested { usize::MAX } else { 1 }, kind.is_one)?;
    Ok(Found::listed(location, &found, OriginalKeys::default(), false))
}

fn is_http(url: &str) -> bool {
    url[..4].eq_ignore_ascii_case("http")
}

/// In an HTTP URL only `*` is a wildcard, since `?` starts the query and brackets may hold an IPv6 address.
fn find_remote(storage: &Storage, url: &str, kind: &FileKind) -> Result<Found> {
    let is_http = is_http(url);
    let (path, query) = url.split_at(url.find('?').filter(|_| is_http).unwrap_or(url.len()));
    let wildcard = if is_http { path.find('*') } else { path.find(['*', '?', '[']) };
    if wildcard.is_none() && !path.ends_with('/') {
        let file = storage.locate(url.as_ref())?;
        let is_folder = !is_http
            && !(kind.is_one)(path.rsplit('/').next().unwrap_or(path).as_bytes())
            && match file.version() {
                Err(error) if is_outage(&error) => return Err(file.listing_error(error)),
                // S3 may mark a folder with an empty object of the folder's name.
                version => !version.is_ok_and(|version| version.size > 0),
            };
        return if is_folder {
            find_remote(storage, &format!("{url}/"), kind)
        } else {
            Ok(Found::File(file))
        };
    }
    let (folder, pattern) =
        path.split_at(path[..wildcard.unwrap_or(path.len())].rfind('/').map_or(0, |slash| slash + 1));
    let (folder, matcher) =
        (storage.locate(format!("{folder}{query}").as_ref())?, Pattern::new(pattern).map_err(bad_pattern)?);
    let Location::Remote(remote) = &folder else { return Ok(Found::File(folder)) };
    let is_wanted = |name: &[u8]| match pattern {
        "" => (kind.is_one)(name) && (kind.is_nested || !name.contains(&b'/')),
        _ => !is_junk(name) && matcher.matches_with(&String::from_utf8_lossy(name), MATCHING),
    };
    let listing = remote.list(&is_wanted).map_err(|error| folder.listing_error(error))?;
    Ok(Found::listed(folder, &listing.files, listing.original_keys, !pattern.is_empty()))
}

/// The files that a path, a URL, a glob or a folder names. There is at least one.
pub(crate) fn find(storage: &Storage, name: &Path, kind: &FileKind) -> Result<Found> {
    let found = match url_in(name.as_os_str().as_encoded_bytes()) {
        Some(url) => find_remote(storage, url, kind)?,
        None => find_local(storage, name, kind)?,
    };
    if matches!(&found, Found::Listed { names, .. } if names.len() == 0) {
        let error = io::Error::new(io::ErrorKind::NotFound, format!("no {} matches it", kind.noun));
        return Err(storage.locate(name)?.listing_error(error));
    }
    Ok(found)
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

/// As [`find`], for patterns that may also have braces and `::`. Braces keep their order.
pub(crate) fn find_all(
    storage: &Storage,
    patterns: &[impl AsRef<Path>],
    kind: &FileKind,
) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for pattern in patterns {
        for name in names_in(pattern.as_ref())? {
            found.push(find(storage, &name, kind)?);
        }
    }
    Ok(found)
}

fn names_in(pattern: &Path) -> Result<Vec<PathBuf>> {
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
    Ok(names)
}
