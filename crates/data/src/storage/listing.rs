//! The files below a remote folder, with the paths that they would have on a disk.
#![cfg_attr(not(feature = "cloud"), allow(dead_code))]

use std::collections::{HashMap, HashSet};
use std::io;

use super::Location;
use crate::strings::{Strings, quoted};

/// Chooses files by their relative paths.
pub(crate) type IsWanted<'a> = &'a dyn Fn(&[u8]) -> bool;

/// The original spelling of each key that contains `//`, by its path with single slashes.
#[derive(Default)]
pub(crate) struct OriginalKeys(HashMap<Vec<u8>, String>);

impl OriginalKeys {
    /// The location of the file that the listing of `folder` reported as `path`.
    pub(crate) fn locate(&self, folder: &Location, path: &[u8]) -> Location {
        match (folder, self.0.get(path)) {
            (Location::Remote(remote), Some(key)) => Location::Remote(remote.join_exactly(key)),
            _ => folder.join(path),
        }
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    /// The wanted files at any depth, relative to the folder, in no particular order.
    pub(crate) files: Strings,
    /// The direct subfolders, including those without a wanted file.
    pub(crate) folders: HashSet<String>,
    pub(crate) original_keys: OriginalKeys,
}

fn duplicate_key_error(path: &[u8]) -> io::Error {
    io::Error::other(format!("{} is there twice, once with // in its key; remove one of them", quoted(path)))
}

impl Listing {
    /// Adds a file, or a folder if `key` ends in a slash.
    pub(super) fn add(&mut self, key: &str, is_wanted: IsWanted<'_>) -> io::Result<()> {
        let parts = Vec::from_iter(key.split('/').filter(|part| !part.is_empty()));
        let (path, is_folder) = (parts.join("/").into_bytes(), key.ends_with('/'));
        let is_file_wanted = !is_folder && is_wanted(&path);
        if parts.iter().any(|part| matches!(*part, "." | "..")) {
            let why = "has . or .. as a folder, which no URL can name; rename it";
            return if is_file_wanted {
                Err(io::Error::other(format!("{} {why}", quoted(&path))))
            } else {
                Ok(())
            };
        }
        if let Some(&folder) = parts.first().filter(|_| is_folder || parts.len() > 1)
            && !self.folders.contains(folder)
        {
            self.folders.insert(folder.into());
        }
        if is_file_wanted {
            self.files.push(&path);
            if path != key.as_bytes() {
                self.original_keys.0.insert(path, key.into());
            }
        }
        Ok(())
    }

    /// Refuses two keys that would be one file on a disk.
    pub(super) fn check_duplicate_keys(&self) -> io::Result<()> {
        let mut seen = HashSet::new();
        let twice =
            self.files.iter().find(|path| self.original_keys.0.contains_key(*path) && !seen.insert(*path));
        twice.map_or(Ok(()), |path| Err(duplicate_key_error(path)))
    }
}
