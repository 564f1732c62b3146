//! Replaces remote storage when the feature `cloud` is off. No value of these types can exist.

use std::convert::Infallible;
use std::io;
use std::ops::Range;

use super::listing::{IsWanted, Listing};
use super::{FileVersion, Storage};

pub(super) type Connections = ();

#[derive(Clone)]
pub(crate) struct Remote(Infallible);

pub(super) struct Download<T>(Infallible, std::marker::PhantomData<T>);

impl<T> Download<T> {
    pub(super) fn wait(self) -> io::Result<T> {
        match self.0 {}
    }

    pub(super) fn wait_while(self, _: &dyn Fn() -> bool) -> Option<io::Result<T>> {
        match self.0 {}
    }
}

impl Remote {
    pub(super) fn new(_: &Storage, _: &str) -> Result<Self, String> {
        Err("a URL was given, but Forebay was built without the cargo feature cloud".into())
    }

    pub(super) fn shown(&self) -> String {
        match self.0 {}
    }

    pub(super) fn identity(&self) -> String {
        match self.0 {}
    }

    pub(super) fn join(&self, _: &str) -> Self {
        match self.0 {}
    }

    pub(super) fn resolve(&self, _: &str) -> Self {
        match self.0 {}
    }

    pub(super) fn parent(&self) -> Self {
        match self.0 {}
    }

    pub(super) fn max_file_size(&self) -> u64 {
        match self.0 {}
    }

    pub(super) fn is_web(&self) -> bool {
        match self.0 {}
    }

    pub(super) fn join_exactly(&self, _: &str) -> Self {
        match self.0 {}
    }

    pub(super) fn get_version(&self) -> Download<FileVersion> {
        match self.0 {}
    }

    pub(super) fn get(&self, _: u64) -> Download<Vec<u8>> {
        match self.0 {}
    }

    pub(super) fn get_range(&self, _: Range<u64>, _: &FileVersion) -> Download<Vec<u8>> {
        match self.0 {}
    }

    pub(crate) fn list(&self, _: IsWanted<'_>) -> io::Result<Listing> {
        match self.0 {}
    }
}
