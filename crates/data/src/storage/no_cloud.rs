//! Stands in for remote storage when the feature `cloud` is off. No value of these types can exist.

use std::convert::Infallible;
use std::io;
use std::ops::Range;

use super::{Stamp, Storage};
use crate::strings::Strings;

pub(super) type Bytes = Vec<u8>;
pub(super) type Connections = ();

#[derive(Clone)]
pub(crate) struct Remote(Infallible);

pub(super) struct Download<T>(Infallible, std::marker::PhantomData<T>);

impl<T> Download<T> {
    pub(super) fn wait(self) -> io::Result<T> {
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

    pub(super) fn stamp(&self) -> io::Result<Stamp> {
        match self.0 {}
    }

    pub(super) fn get(&self, _: Option<Range<u64>>, _: Option<&Stamp>, _: u64) -> Download<Bytes> {
        match self.0 {}
    }

    pub(crate) fn list(&self) -> io::Result<Strings> {
        match self.0 {}
    }
}
