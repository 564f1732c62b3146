//! One file for each sample, by its path.

use std::path::PathBuf;

use forebay_core::{Dataset, Field, Fingerprint, MemoryKind, Request, Result, Spec, TensorList};

use crate::Storage;
use crate::listing::{IMAGES, VIDEOS, has_extension};
use crate::storage::{Location, OriginalKeys, read_files, url_in};
use crate::strings::Strings;

pub(crate) struct Paths {
    storage: Storage,
    root: Location,
    /// Each is relative to `root`, or absolute, or a URL.
    pub(crate) paths: Strings,
    /// Present if the paths come from a listing of `root`, and so are names that cannot hold a URL or a query.
    listed: Option<OriginalKeys>,
}

/// Removes the query from an image's URL. Such a query is a signature, which changes while the file does not.
fn without_signature(path: &[u8]) -> &[u8] {
    let name = path.split(|&byte| byte == b'?').next().unwrap_or(path);
    if has_extension(name, IMAGES.extensions) { name } else { path }
}

impl Paths {
    /// Paths that a user wrote.
    pub(crate) fn new(storage: Storage, root: Location, paths: Strings) -> Self {
        Self { storage, root, paths, listed: None }
    }

    /// Paths that a listing of `root` gave.
    pub(crate) fn listed(
        storage: Storage,
        root: Location,
        paths: Strings,
        original_keys: OriginalKeys,
    ) -> Self {
        Self { storage, root, paths, listed: Some(original_keys) }
    }

    pub(crate) fn len(&self) -> u64 {
        self.paths.len() as u64
    }

    /// The fields that hold the files: `image`, and `video` too if the first is one.
    pub(crate) fn fields(&self) -> Vec<Field> {
        let first = self.paths.iter().next().and_then(|path| path.split(|&byte| byte == b'?').next());
        let video = first.is_some_and(|name| has_extension(name, VIDEOS.extensions)).then_some(VIDEOS.noun);
        [IMAGES.noun].into_iter().chain(video).map(|name| Field::new(name, Spec::bytes())).collect()
    }

    fn locate(&self, index: u64) -> Result<Location, String> {
        let path = self.paths.get(index as usize);
        match (&self.listed, url_in(path)) {
            _ if path.is_empty() => Err("it names no file".into()),
            (Some(original_keys), _) => Ok(original_keys.locate(&self.root, path)),
            (None, Some(url)) => self.storage.locate(url.as_ref()).map_err(|error| error.to_string()),
            (None, None) => Ok(self.root.resolve(path)),
        }
    }

    pub(crate) fn shown(&self, index: u64) -> Option<PathBuf> {
        (index < self.len()).then(|| self.locate(index).ok().map(|location| location.shown()))?
    }

    /// Reads the files of a request to `dataset`.
    pub(crate) fn read(
        &self,
        dataset: &dyn Dataset,
        request: &Request<'_>,
        field: (&str, MemoryKind),
    ) -> Result<TensorList> {
        read_files(dataset, request, &self.storage, field, |index| self.locate(index))
    }

    /// Hashes the paths relative to their common folder, so that the dataset may be moved.
    pub(crate) fn hash_into(&self, hash: &mut Fingerprint) {
        let paths = || self.paths.iter().map(without_signature);
        let common = paths()
            .reduce(|common, path| &common[..common.iter().zip(path).take_while(|(a, b)| a == b).count()]);
        let folder_len =
            common.and_then(|common| common.iter().rposition(|&byte| byte == b'/')).map_or(0, |at| at + 1);
        for path in paths() {
            hash.bytes(&path[folder_len..]);
        }
    }
}
