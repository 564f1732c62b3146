//! Dataset repositories on the Hugging Face Hub, behind `hf://datasets/OWNER/NAME[@REVISION]/PATH`.

pub(super) mod listing;
mod settings;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use forebay_core::printable;
use forebay_core::sync::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Response, StatusCode};
use url::Url;

use self::settings::Token;
use super::request::header_text;
use super::session::secret_headers;
use crate::storage::OUTAGE;

/// The Hub counts requests over five minutes, so by default a request is retried for longer than that.
pub(super) const RETRY_TIMEOUT: Duration = Duration::from_secs(600);
/// The most redirects that are remembered. When there are more, all are forgotten.
const MAX_REDIRECTS: usize = 16_384;
const FORM: &str = "a URL on the Hub is hf://datasets/OWNER/NAME/PATH, or with NAME@REVISION";

/// One revision of a repository.
pub(super) struct Repository {
    endpoint: Url,
    owner: String,
    name: String,
    revision: Option<String>,
    /// The commit that the revision named at the first answer. All later requests ask for that commit, so that a
    /// push to the repository does not change a dataset that is open.
    commit: OnceLock<String>,
    token: Token,
}

/// What one dataset's requests to the Hub share.
#[derive(Default)]
pub(super) struct Hub {
    repositories: Mutex<HashMap<String, Arc<Repository>>>,
    /// Where the Hub has redirected each file's URL to. Asking there directly spares its limit on requests.
    redirects: Mutex<HashMap<Url, Url>>,
}

/// Splits `REVISION/PATH`. Only the Hub's own references may have slashes that are not written as `%2F`.
fn split_revision(text: &str) -> (&str, &str) {
    let slashes = if text.starts_with("refs/convert/") || text.starts_with("refs/pr/") { 2 } else { 0 };
    text.match_indices('/').nth(slashes).map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]))
}

impl Hub {
    /// Parses what follows `hf://` into a repository and a path in it.
    pub(super) fn locate(&self, text: &str) -> Result<(Arc<Repository>, String), String> {
        let (owner, rest) =
            text.strip_prefix("datasets/").and_then(|rest| rest.split_once('/')).ok_or(FORM)?;
        let (name, rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
        let (revision, path) = rest.strip_prefix('@').map_or((None, rest), |rest| {
            let (revision, path) = split_revision(rest);
            (Some(percent_decode_str(revision).decode_utf8_lossy().into_owned()), path)
        });
        let is_name = |name: &str| {
            !name.trim_matches('.').is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if !is_name(owner)
            || !is_name(name)
            || revision.as_deref().is_some_and(|revision| revision.trim_matches('.').is_empty())
        {
            return Err(FORM.into());
        }
        if crate::storage::secrets::has_credential_query(text) {
            return Err(format!("{FORM}; give a token in the variable HF_TOKEN"));
        }
        let key = format!("{owner}/{name}@{}", revision.as_deref().unwrap_or("main"));
        let repositories = &mut *self.repositories.lock();
        if !repositories.contains_key(&key) {
            let (endpoint, token, commit) = (settings::endpoint()?, Token::find(), OnceLock::new());
            let repository =
                Repository { endpoint, owner: owner.into(), name: name.into(), revision, commit, token };
            repositories.insert(key.clone(), Arc::new(repository));
        }
        Ok((repositories[&key].clone(), path.into()))
    }

    pub(super) fn redirect_of(&self, url: &Url) -> Option<Url> {
        self.redirects.lock().get(url).cloned()
    }

    /// Remembers where a file's URL leads, or with `None` forgets it.
    pub(super) fn set_redirect(&self, url: Url, target: Option<Url>) {
        let redirects = &mut *self.redirects.lock();
        if redirects.len() >= MAX_REDIRECTS {
            redirects.clear();
        }
        match target {
            Some(target) => redirects.insert(url, target),
            None => redirects.remove(&url),
        };
    }
}

impl Repository {
    pub(super) fn shown(&self, path: &str) -> String {
        let revision = self.revision.as_ref().map_or(String::new(), |revision| format!("@{revision}"));
        format!("hf://datasets/{}/{}{revision}/{path}", self.owner, self.name)
    }

    pub(super) fn server(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }

    /// The URL of `path` at the pinned commit, or at the revision if none is pinned yet.
    fn url<'a>(&'a self, prefix: &[&'a str], action: &'a str, path: &'a str) -> Url {
        let revision = self.commit.get().or(self.revision.as_ref()).map_or("main", String::as_str);
        let mut url = self.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(prefix).extend([
                "datasets",
                &self.owner,
                &self.name,
                action,
                revision,
            ]);
            parts.extend(path.split('/').filter(|part| !part.is_empty()));
        }
        url
    }

    pub(super) fn file_url(&self, path: &str) -> Url {
        self.url(&[], "resolve", path)
    }

    /// Whether a URL asks the Hub itself for a file of this repository, at any revision.
    pub(super) fn is_file_url(&self, url: &Url) -> bool {
        let start = format!("/datasets/{}/{}/resolve/", self.owner, self.name);
        url.origin() == self.endpoint.origin() && url.query().is_none() && url.path().contains(&start)
    }

    /// The headers for a request to `url`. The user's `own` headers and the token go only to the Hub itself.
    pub(super) fn headers(&self, url: &Url, own: &HeaderMap) -> io::Result<HeaderMap> {
        if url.origin() != self.endpoint.origin() {
            return Ok(HeaderMap::new());
        }
        let token = (!own.contains_key(AUTHORIZATION)).then(|| self.token.read()).flatten();
        let value = token.map(|token| format!("Bearer {token}"));
        let mut headers = secret_headers(value.iter().map(|value| ("authorization", &value[..])))?;
        headers.extend(own.clone());
        Ok(headers)
    }

    /// Pins the commit that a response names. Returns false if another one was pinned while it was under way.
    pub(super) fn pin(&self, response: &Response) -> bool {
        let is_hash =
            |commit: &&str| !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        let commit = header_text(response, "x-repo-commit").filter(is_hash);
        let is_from_hub = response.url().origin() == self.endpoint.origin();
        commit
            .filter(|_| is_from_hub)
            .is_none_or(|commit| self.commit.get_or_init(|| commit.into()) == commit)
    }

    /// The error for a response that refuses the whole repository, and so is no file's fault.
    pub(super) fn refusal(&self, response: &Response) -> Option<io::Error> {
        let (repository, status) = (format!("{}/{}", self.owner, self.name), response.status());
        let login = match self.token.read() {
            Some(_) => "check or renew the token",
            None => "log in with `hf auth login`, or set the variable HF_TOKEN",
        };
        let (kind, why) = match header_text(response, "x-error-code") {
            _ if response.url().origin() != self.endpoint.origin() => return None,
            Some("RevisionNotFound") => {
                let revision = printable(self.revision.as_deref().unwrap_or("main"));
                (io::ErrorKind::NotFound, format!("{repository} has no revision {revision}"))
            }
            Some("GatedRepo") => {
                (OUTAGE, format!("{repository} is gated; accept its terms on the Hub, and {login}"))
            }
            Some("RepoNotFound") if status == StatusCode::NOT_FOUND => (
                io::ErrorKind::NotFound,
                format!("there is no dataset {repository} that this token may read"),
            ),
            _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                (OUTAGE, format!("{repository} is private or does not exist; {login}"))
            }
            _ => return None,
        };
        // A repository that has answered before and is gone now must not turn its files into bad samples.
        let kind = if self.commit.get().is_some() { OUTAGE } else { kind };
        Some(io::Error::new(kind, format!("the Hub answers {status}: {why}")))
    }
}

/// How long the header `RateLimit`, such as `"resolvers";r=0;t=55`, says that it takes until requests are served again.
pub(super) fn rate_limit_reset(response: &Response) -> Option<Duration> {
    let seconds =
        header_text(response, "ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="))?;
    seconds.parse().ok().map(Duration::from_secs)
}
