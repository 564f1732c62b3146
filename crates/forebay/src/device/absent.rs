//! Stands in for a backend whose feature is off.

use forebay_core::{Error, Result};

use super::Family;

fn refuse<T>() -> Result<T> {
    Err(Error::Device("Forebay was built without the cargo feature of that name".into()))
}

pub(super) const fn family(name: &'static str) -> Family {
    Family { name, list: refuse, open: |_| refuse(), is_present: || false }
}
