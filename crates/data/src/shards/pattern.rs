//! From brace patterns, globs and folders to the shards that they name.

use std::io;
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use crate::Storage;
use crate::listing::{has_extension, is_litter};
use crate::storage::{Location, unlistable, url_in};

/// The most names that one pattern may give.
const MAX_NAMES: usize = 1 << 20;

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The choices between one pair of braces, as in a shell: `a,b` or `007..012`.
fn choices(inside: &str) -> Option<Box<dyn Iterator<Item = String> + '_>> {
    if inside.contains(',') {
        return Some(Box::new(inside.split(',').map(str::to_owned)));
    }
    let (first, last) = inside.split_once("..")?;
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()).min(64) } else { 0 };
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let numbers =
        (0..=first.abs_diff(last)).map(move |step| if first <= last { first + step } else { first - step });
    Some(Box::new(numbers.map(move |number| format!("{number:0width$}"))))
}

/// Expands braces, innermost first. `None` if there are too many names.
fn expand(pattern: &str) -> Option<Vec<String>> {
    let (mut names, mut seen, mut open) =
        (Vec::new(), std::collections::HashSet::new(), vec![pattern.to_owned()]);
    for _ in 0..4 * MAX_NAMES {
        let Some(name) = open.pop() else { return Some(names) };
        let braces = name.match_indices('}').find_map(|(end, _)| {
            let start = name[..end].rfind('{')?;
            Some((&name[..start], choices(&name[start + 1..end])?, &name[end + 1..]))
        });
        match braces {
            Some((before, choices, after)) => {
                let made = Vec::from_iter(
                    choices.take(MAX_NAMES + 1).map(|choice| [before, &choice, after].concat()),
                );
                open.extend(made.into_iter().rev());
            }
            // Nested braces give their outer choices once for each inner one.
            None => names.extend(seen.insert(name.clone()).then(|| name.clone())),
        }
        if names.len() + open.len() > MAX_NAMES {
            break;
        }
    }
    None
}

pub(super) fn is_shard(name: &[u8]) -> bool {
    !is_litter(name)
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
        for entry in name.read_dir().map_err(|error| unlistable(name, error))? {
            let entry = entry.map_err(|error| unlistable(name, error))?;
            found.extend(is_shard(entry.file_name().as_encoded_bytes()).then(|| entry.path()));
        }
    } else {
        found.push(name.to_owned());
    }
    found.sort();
    Ok(found)
}

/// In an HTTP URL a question mark starts the query, and brackets may hold an address.
fn remote_shards(storage: &Storage, url: &str) -> Result<Vec<Location>> {
    let is_http = url[..4].eq_ignore_ascii_case("http");
    let (path, query) = url.split_at(url.find('?').filter(|_| is_http).unwrap_or(url.len()));
    let wildcard = if is_http { path.find('*') } else { path.find(['*', '?', '[']) };
    if wildcard.is_none() && !path.ends_with('/') {
        let file = storage.locate(url.as_ref())?;
        let is_folder = !is_http && !is_shard(path.as_bytes()) && file.stamp().is_err();
        return if is_folder { remote_shards(storage, &format!("{url}/")) } else { Ok(vec![file]) };
    }
    let (folder, pattern) =
        path.split_at(path[..wildcard.unwrap_or(path.len())].rfind('/').map_or(0, |slash| slash + 1));
    let (folder, matcher) =
        (storage.locate(format!("{folder}{query}").as_ref())?, Pattern::new(pattern).map_err(bad_pattern)?);
    let Location::Remote(remote) = &folder else { return Ok(Vec::new()) };
    let all = remote.list().map_err(|error| folder.unlistable(error))?;
    let is_wanted = |name: &&[u8]| match pattern {
        "" => is_shard(name) && !name.contains(&b'/'),
        _ => !is_litter(name) && matcher.matches_with(&String::from_utf8_lossy(name), MATCHING),
    };
    let mut names = Vec::from_iter(all.iter().filter(is_wanted));
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// The shards that `pattern` names. Braces keep their order; what a glob or a folder gives is sorted.
pub(super) fn shards(storage: &Storage, pattern: &Path) -> Result<Vec<Location>> {
    let too_many = || Error::Argument(format!("the pattern names more than {MAX_NAMES} shards"));
    let names = match pattern.to_str().filter(|_| !pattern.exists()) {
        Some(text) => expand(text).ok_or_else(too_many)?.into_iter().map(PathBuf::from).collect(),
        None => vec![pattern.to_owned()],
    };
    let mut shards = Vec::new();
    for name in names {
        let found = match url_in(name.as_os_str().as_encoded_bytes()) {
            Some(url) => remote_shards(storage, url)?,
            None => local_shards(&name)?.iter().map(|path| storage.locate(path)).collect::<Result<_>>()?,
        };
        if found.is_empty() {
            return Err(storage
                .locate(&name)?
                .unlistable(io::Error::new(io::ErrorKind::NotFound, "no shard matches it")));
        }
        shards.extend(found);
    }
    Ok(shards)
}
