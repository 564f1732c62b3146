//! Files behind `s3://` and `http(s)://` URLs.

mod connect;
mod runtime;
mod secrets;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use percent_encoding::percent_decode_str;
use url::Url;

pub(super) use self::connect::Connections;
pub(super) use self::runtime::Download;
use super::read::CHANGED;
use super::{Stamp, Storage};
use crate::strings::Strings;

pub(super) use bytes::Bytes;

/// How deep a WebDAV server's folders are followed, as its links may form a loop.
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
enum Address {
    S3 {
        bucket: String,
        key: String,
    },
    /// With the password and the query, which may be secret.
    Http(Url),
}

/// A remote file or folder.
#[derive(Clone)]
pub(crate) struct Remote {
    storage: Arc<Storage>,
    address: Address,
}

fn stamp_of(meta: ObjectMeta) -> Stamp {
    Stamp { size: meta.size, version: meta.e_tag.unwrap_or_else(|| meta.last_modified.to_rfc3339()) }
}

/// Whether a query's `name=value` belongs to a signature of S3, CloudFront or Google Cloud Storage.
fn is_signing(pair: &str) -> bool {
    let pair = pair.to_ascii_lowercase();
    [
        "x-amz-",
        "x-goog-",
        "signature=",
        "expires=",
        "awsaccesskeyid=",
        "googleaccessid=",
        "key-pair-id=",
        "policy=",
    ]
    .iter()
    .any(|start| pair.starts_with(start))
}

impl Remote {
    pub(super) fn new(storage: &Storage, url: &str) -> Result<Self, String> {
        // The URL is never repeated here, as it may hold credentials in a form that cannot be found.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let address = match &scheme.to_ascii_lowercase()[..] {
            "s3" | "s3a" => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
                {
                    return Err(
                        "an S3 URL is s3://BUCKET/KEY; give credentials as options or AWS_ variables".into(),
                    );
                }
                Address::S3 { bucket: bucket.into(), key: key.trim_matches('/').into() }
            }
            "http" | "https" => {
                Address::Http(url.parse().map_err(|error| format!("the URL is not valid: {error}"))?)
            }
            _ => {
                return Err(format!(
                    "{scheme}:// cannot be read; the choices are paths, s3://, http:// and https://"
                ));
            }
        };
        Ok(Self { storage: Arc::new(storage.clone()), address })
    }

    pub(super) fn shown(&self) -> String {
        match &self.address {
            Address::S3 { bucket, key } => format!("s3://{bucket}/{key}"),
            Address::Http(url) => {
                url.origin().ascii_serialization() + &percent_decode_str(url.path()).decode_utf8_lossy()
            }
        }
    }

    pub(super) fn identity(&self) -> String {
        match &self.address {
            Address::S3 { .. } => {
                format!("{} {}", connect::endpoint(&self.storage).unwrap_or_default(), self.shown())
            }
            // A query may choose the file, but a signature changes while the file stays.
            Address::Http(url) => {
                let choosing = url.query().unwrap_or_default().split('&').filter(|pair| !is_signing(pair));
                format!("{}?{}", self.shown(), Vec::from_iter(choosing).join("&"))
            }
        }
    }

    pub(super) fn join(&self, relative: &str) -> Self {
        relative.split('/').fold(self.clone(), |remote, part| match part {
            "" | "." => remote,
            ".." => remote.parent(),
            _ => remote.edited(Some(part)),
        })
    }

    pub(super) fn resolve(&self, reference: &str) -> Self {
        let is_http = matches!(self.address, Address::Http(_));
        let Some((path, query)) = reference.split_once('?').filter(|_| is_http) else {
            return self.join(reference);
        };
        let mut remote = self.join(path);
        if let Address::Http(url) = &mut remote.address {
            url.set_query(Some(query));
        }
        remote
    }

    pub(super) fn parent(&self) -> Self {
        self.clone().edited(None)
    }

    /// With one more part in its path, or without the last.
    fn edited(mut self, part: Option<&str>) -> Self {
        match (&mut self.address, part) {
            (Address::S3 { key, .. }, Some(part)) => {
                *key += &[if key.is_empty() { "" } else { "/" }, part].concat()
            }
            (Address::S3 { key, .. }, None) => key.truncate(key.rfind('/').unwrap_or(0)),
            (Address::Http(url), _) => {
                if let Ok(mut parts) = url.path_segments_mut() {
                    match part {
                        Some(part) => parts.pop_if_empty().push(part),
                        None => parts.pop_if_empty().pop(),
                    };
                }
            }
        }
        self
    }

    /// Starts `work` on the store and this file's path in it, as soon as a request is allowed.
    fn start<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Download<T>
    where
        F: Future<Output = object_store::Result<T>> + Send,
    {
        let remote = self.clone();
        let connected = self.storage.connections.connect(&self.storage, &self.address);
        Download::start(async move {
            let run = async {
                let (store, path, requests) = connected?;
                let _turn = requests.acquire().await;
                work(store, path).await
            };
            run.await.map_err(|error| secrets::explain(&error, &remote))
        })
    }

    /// By reading one byte, as a signed URL allows no other method.
    pub(super) fn stamp(&self) -> io::Result<Stamp> {
        let options = GetOptions { range: Some((0..1).into()), ..GetOptions::default() };
        self.start(async move |store, path| Ok(stamp_of(store.get_opts(&path, options).await?.meta))).wait()
    }

    /// Starts fetching the file or a range of it, provided that it has this stamp and at most `limit` bytes.
    pub(super) fn get(
        &self,
        range: Option<Range<u64>>,
        stamp: Option<&Stamp>,
        limit: u64,
    ) -> Download<Bytes> {
        let (stamp, storage) = (stamp.cloned(), Storage::default().max_file_size(limit));
        self.start(async move |store, path| {
            let options = GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
            let answer = store.get_opts(&path, options).await?;
            if stamp.is_some_and(|stamp| stamp != stamp_of(answer.meta.clone())) {
                return Err(refusal(CHANGED));
            }
            storage.admit(answer.meta.size).map_err(refusal)?;
            let (len, bytes) =
                (range.map_or(answer.meta.size, |range| range.end - range.start), answer.bytes().await?);
            if bytes.len() as u64 == len {
                Ok(bytes)
            } else {
                Err(refusal("the server's answer is incomplete"))
            }
        })
    }

    /// The files anywhere below this folder, relative to it, in no particular order.
    pub(crate) fn list(&self) -> io::Result<Strings> {
        if let Address::Http(_) = self.address {
            return self.list_dav();
        }
        let list = async move |store: Arc<dyn ObjectStore>, folder: Path| {
            let (mut names, mut objects) = (Strings::default(), store.list(Some(&folder)));
            while let Some(object) = objects.try_next().await? {
                let name = object.location.as_ref().strip_prefix(folder.as_ref()).unwrap_or_default();
                names.push(name.trim_start_matches('/').as_bytes());
            }
            Ok(names)
        };
        self.start(list).wait()
    }

    /// One level at a time, as most WebDAV servers refuse to list deeper.
    fn list_dav(&self) -> io::Result<Strings> {
        let (mut names, mut level) = (Strings::default(), vec![String::new()]);
        for _ in 0..MAX_DEPTH {
            let list = |folder: &String| {
                self.join(folder)
                    .edited(Some(""))
                    .start(async |store, _| store.list_with_delimiter(None).await)
            };
            let listings = Vec::from_iter(level.iter().map(list));
            for (folder, listing) in std::mem::take(&mut level).into_iter().zip(listings) {
                let advice =
                    "a folder on a web server is listed by WebDAV; without it, list the files in a manifest";
                let listing = listing
                    .wait()
                    .map_err(|error| io::Error::new(error.kind(), format!("{error} ({advice})")))?;
                let below = |path: &Path| path.filename().map(|name| format!("{folder}{name}"));
                listing
                    .objects
                    .iter()
                    .filter_map(|object| below(&object.location))
                    .for_each(|name| names.push(name.as_bytes()));
                level.extend(listing.common_prefixes.iter().filter_map(below).map(|name| name + "/"));
            }
        }
        Ok(names)
    }
}

const OURSELVES: &str = "Forebay";

/// One of our own reasons as the library's error.
fn refusal(why: impl ToString) -> object_store::Error {
    object_store::Error::Generic { store: OURSELVES, source: why.to_string().into() }
}
