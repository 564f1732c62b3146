//! Files behind `s3://`, `hf://` and `http(s)://` URLs.
//!
//! `object_store` finds credentials and signs requests. The requests themselves are made here, since its
//! stores cannot honour `Retry-After`, tell an outage from a bad file, or name an empty folder or a key with
//! `//`.

mod client;
mod file;
mod hub;
mod request;
mod retry;
mod runtime;
mod s3;
mod session;
mod settings;
mod webdav;

use std::io;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

pub(super) use self::runtime::Download;
pub(super) use self::session::Connections;
use self::session::Session;
use super::listing::{IsWanted, Listing};
use super::{Storage, secrets};

#[derive(Clone)]
enum Address {
    S3 {
        bucket: String,
        key: String,
    },
    /// The whole URL, including the password and the query, which may be secret.
    Http(Url),
    Hub {
        repository: Arc<hub::Repository>,
        path: String,
    },
}

/// A remote file or folder.
#[derive(Clone)]
pub(crate) struct Remote {
    storage: Arc<Storage>,
    address: Address,
}

/// The prefixes of the `name=value` pairs that make up a signature for S3, CloudFront or Google Cloud
/// Storage.
const SIGNING: &[&str] = &[
    "x-amz-",
    "x-goog-",
    "signature=",
    "expires=",
    "awsaccesskeyid=",
    "googleaccessid=",
    "key-pair-id=",
    "policy=",
];
/// The parameters of an Azure signature. These names are short enough to have other uses, so they count only
/// in a query that has `sig`.
const AZURE_SIGNING: &[&str] = &[
    "sig", "sv", "ss", "srt", "sp", "se", "st", "spr", "sip", "sr", "si", "sdd", "ses", "skoid", "sktid",
    "skt", "ske", "sks", "skv", "saoid", "suoid", "scid",
];

/// The pairs of a query that may select the file. A signature's pairs are left out, since they change while
/// the file does not.
fn unsigned_pairs(query: &str) -> impl Iterator<Item = &str> {
    let is_azure = query.split('&').any(|pair| pair.starts_with("sig="));
    query.split('&').filter(move |pair| {
        let pair = pair.to_ascii_lowercase();
        let name = pair.split('=').next().unwrap_or_default();
        !(SIGNING.iter().any(|start| pair.starts_with(start)) || (is_azure && AZURE_SIGNING.contains(&name)))
    })
}

impl Remote {
    pub(super) fn new(storage: &Storage, url: &str) -> Result<Self, String> {
        // Errors never repeat the URL, since it may hold credentials in a form that cannot be redacted.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let address = match &scheme.to_ascii_lowercase()[..] {
            "s3" | "s3a" => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
                    || secrets::has_credential_query(key)
                {
                    return Err(
                        "an S3 URL is s3://BUCKET/KEY; give credentials as options or AWS_ variables".into(),
                    );
                }
                Address::S3 { bucket: bucket.into(), key: key.trim_matches('/').into() }
            }
            "hf" => {
                let session = Session::of(storage).map_err(|error| error.to_string())?;
                let (repository, path) = session.hub.locate(rest)?;
                let root = Address::Hub { repository, path: String::new() };
                Self { storage: Arc::new(storage.clone()), address: root }.join(&path).address
            }
            "http" | "https" => {
                let advice = "in a password, write / as %2F, ? as %3F and # as %23";
                let parsed: Url =
                    url.parse().map_err(|error| format!("the URL is not valid: {error}; {advice}"))?;
                // If a password starts with `/`, `?` or `#`, the URL parses with the password in its path,
                // which messages would show.
                let (authority, after) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
                if authority.ends_with(':') && after.contains('@') {
                    return Err(format!("the URL is not valid: its port is empty; {advice}"));
                }
                Address::Http(parsed)
            }
            _ => {
                return Err(format!(
                    "{scheme}:// cannot be read; the choices are paths, s3://, hf://, http:// and https://"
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
            Address::Hub { repository, path } => repository.shown(path),
        }
    }

    /// The server's name, for messages and as the key in `KnownServers`.
    fn server(&self) -> String {
        match &self.address {
            Address::S3 { bucket, .. } => {
                match self.endpoint().and_then(|endpoint| Url::parse(endpoint).ok()) {
                    Some(endpoint) => endpoint.origin().ascii_serialization(),
                    None => format!("s3://{bucket}"),
                }
            }
            Address::Http(url) => url.origin().ascii_serialization(),
            Address::Hub { repository, .. } => repository.server(),
        }
    }

    fn endpoint(&self) -> Option<&str> {
        Session::of(&self.storage).ok()?.settings.endpoint()
    }

    pub(super) fn identity(&self) -> String {
        match &self.address {
            Address::S3 { .. } => format!("{} {}", self.endpoint().unwrap_or_default(), self.shown()),
            Address::Hub { .. } => format!("{} {}", self.server(), self.shown()),
            Address::Http(url) => {
                let choosing = Vec::from_iter(unsigned_pairs(url.query().unwrap_or_default()));
                format!("{}?{}", self.shown(), choosing.join("&"))
            }
        }
    }

    pub(super) fn max_file_size(&self) -> u64 {
        self.storage.max_file_size
    }

    /// Whether the file is on a web server. A manifest of links may name many servers, some of them dead.
    pub(super) fn is_web(&self) -> bool {
        matches!(self.address, Address::Http(_))
    }

    /// As `join`, but keeps empty components, which an S3 key with `//` has.
    pub(super) fn join_exactly(&self, relative: &str) -> Self {
        match self.address {
            Address::S3 { .. } => self.clone().push_or_pop(Some(relative)),
            _ => self.join(relative),
        }
    }

    pub(super) fn join(&self, relative: &str) -> Self {
        relative.split('/').fold(self.clone(), |remote, part| match part {
            "" | "." => remote,
            ".." => remote.parent(),
            _ => remote.push_or_pop(Some(part)),
        })
    }

    pub(super) fn resolve(&self, reference: &str) -> Self {
        let Some((path, query)) = reference.split_once('?').filter(|_| self.is_web()) else {
            return self.join(reference);
        };
        let mut remote = self.join(path);
        if let Address::Http(url) = &mut remote.address {
            url.set_query(Some(query));
        }
        remote
    }

    pub(super) fn parent(&self) -> Self {
        self.clone().push_or_pop(None)
    }

    /// Appends `part` to the path, or with `None` removes the last component.
    fn push_or_pop(mut self, part: Option<&str>) -> Self {
        match (&mut self.address, part) {
            (Address::S3 { key, .. } | Address::Hub { path: key, .. }, Some(part)) => {
                *key += &[if key.is_empty() { "" } else { "/" }, part].concat()
            }
            (Address::S3 { key, .. } | Address::Hub { path: key, .. }, None) => {
                key.truncate(key.rfind('/').unwrap_or(0))
            }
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

    /// Starts `work` on the network threads.
    fn start<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Download<T>
    where
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        Download::start(work(self.clone()))
    }

    /// Lists the wanted files anywhere below this folder, and the folders directly in it.
    pub(crate) fn list(&self, is_wanted: IsWanted<'_>) -> io::Result<Listing> {
        let mut listing = Listing::default();
        match &self.address {
            Address::S3 { key, .. } => s3::list(self, key, &mut listing, is_wanted)?,
            Address::Hub { repository, path } => {
                hub::listing::list(self, (repository, path), &mut listing, is_wanted)?
            }
            Address::Http(_) => webdav::list(self, &mut listing, is_wanted)?,
        }
        listing.check_duplicate_keys().map(|()| listing)
    }
}
