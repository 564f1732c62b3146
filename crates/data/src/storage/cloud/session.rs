//! What the requests of one dataset share.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use forebay_core::sync::Mutex;
use reqwest::header::{HeaderMap, HeaderName};

use super::client;
use super::hub::Hub;
use super::retry::Retries;
use super::s3::Bucket;
use super::settings::{Settings, wrong_setting};
use crate::Storage;
use crate::per_process::PerProcess;

/// The servers that have answered, as hashes of their names. The table has no lock, so that a forked child
/// can keep using it. Its size is fixed, since a manifest may name millions of servers.
pub(super) struct KnownServers {
    hasher: RandomState,
    slots: [AtomicU64; 1024],
}

impl KnownServers {
    fn slot(&self, server: &str) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(server);
        (&self.slots[hash as usize % self.slots.len()], hash)
    }

    pub(super) fn insert(&self, server: &str) {
        let (slot, hash) = self.slot(server);
        slot.store(hash, Ordering::Relaxed);
    }

    pub(super) fn contains(&self, server: &str) -> bool {
        let (slot, hash) = self.slot(server);
        slot.load(Ordering::Relaxed) == hash
    }
}

pub(crate) struct Connections {
    /// Created at the first request in each process. The error describes an invalid setting.
    session: PerProcess<OnceLock<Result<Session, String>>>,
    pub(super) known_servers: KnownServers,
}

impl Default for Connections {
    fn default() -> Self {
        let slots = std::array::from_fn(|_| AtomicU64::new(0));
        Self { session: PerProcess::new(), known_servers: KnownServers { hasher: RandomState::new(), slots } }
    }
}

/// One process's client and settings. Keeping the client lets requests reuse its connections.
pub(super) struct Session {
    pub(super) settings: Settings,
    pub(super) client: reqwest::Client,
    /// The headers that the user gave.
    pub(super) headers: HeaderMap,
    pub(super) retries: Retries,
    pub(super) hub: Hub,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
}

/// Builds headers that are marked as sensitive. Errors repeat neither a name nor a value, since a secret may
/// have been put into either.
pub(super) fn secret_headers<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> io::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| wrong_setting("a header's name has a space, a colon or the like"))?;
        let mut value = reqwest::header::HeaderValue::try_from(value.trim())
            .ok()
            .filter(|value| value.as_bytes().is_ascii())
            .ok_or_else(|| wrong_setting("a header's value has a line break or a character outside ASCII"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

impl Session {
    pub(super) fn of(storage: &Storage) -> io::Result<&Self> {
        let session = storage.connections.session.get();
        session
            .get_or_init(|| Self::new(storage).map_err(|error| error.to_string()))
            .as_ref()
            .map_err(wrong_setting)
    }

    fn new(storage: &Storage) -> io::Result<Self> {
        let settings = Settings::new(&storage.options)?;
        Ok(Self {
            client: client::build(&settings)?,
            headers: secret_headers(storage.headers.iter().map(|(name, value)| (&name[..], &value[..])))?,
            retries: Retries::new(&settings)?,
            hub: Hub::default(),
            buckets: Mutex::default(),
            settings,
        })
    }

    pub(super) fn bucket(&self, name: &str) -> io::Result<Arc<Bucket>> {
        let buckets = &mut *self.buckets.lock();
        if !buckets.contains_key(name) {
            buckets.insert(name.into(), Arc::new(Bucket::new(name, &self.settings)?));
        }
        Ok(buckets[name].clone())
    }
}
