//! What lies below a remote folder, named as it would be on a disk.
#![cfg_attr(not(feature = "cloud"), allow(dead_code))]

use std::collections::{HashMap, HashSet};
use std::io;

use super::Location;
use crate::strings::{Strings, quoted};

/// Chooses files by their relative paths.
pub(crate) type IsWanted<'a> = &'a dyn Fn(&[u8]) -> bool;

/// The keys that have `//` in them, by their paths with single slashes.
#[derive(Default)]
pub(crate) struct Spellings(HashMap<Vec<u8>, String>);

impl Spellings {
    /// Where the file is that the listing of `folder` called `path`.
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
    /// The folders directly in it, also those without a wanted file.
    pub(crate) folders: HashSet<String>,
    pub(crate) spellings: Spellings,
}

fn spelt_twice(path: &[u8]) -> io::Error {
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
                self.spellings.0.insert(path, key.into());
            }
        }
        Ok(())
    }

    /// Refuses two keys that would be one file on a disk.
    pub(super) fn check_spellings(&self) -> io::Result<()> {
        let mut seen = HashSet::new();
        let twice =
            self.files.iter().find(|path| self.spellings.0.contains_key(*path) && !seen.insert(*path));
        twice.map_or(Ok(()), |path| Err(spelt_twice(path)))
    }
}
