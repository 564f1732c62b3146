//! One request, from its headers through redirects to the last byte of its response.
//!
//! Of an error response, messages show only the status and S3's error code. The rest of the body may repeat
//! the request, with its credentials.

use std::io;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use percent_encoding::percent_decode_str;
use reqwest::header::{self, AsHeaderName, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode, Version};
use serde::de::DeserializeOwned;
use url::Url;

use super::client::cause;
use super::retry::{DEFAULT_TIMEOUT, Failure};
use super::session::{Session, secret_headers};
use super::{Address, Remote, hub, s3};
use crate::storage::{OUTAGE, REFUSED, check_size};

const MAX_REDIRECTS: usize = 10;
/// How often one attempt asks the Hub again, after a URL that it redirected to was refused.
const MAX_RENEWALS: usize = 2;
/// The most bytes that are read of an error response's body.
const MAX_ERROR_BODY: usize = 16 << 10;
/// The most bytes in one page of a listing. WebDAV sends even a folder of a million files as one page.
pub(super) const MAX_PAGE: u64 = 2 << 30;
/// The most memory that is reserved on the strength of `Content-Length` alone, before the bytes arrive.
const MAX_RESERVED: usize = 16 << 20;

/// The parts of a request that do not depend on the address or the credentials.
#[derive(Default)]
pub(super) struct RequestSpec {
    pub(super) method: Method,
    /// Headers without secrets, which therefore follow every redirect.
    pub(super) headers: HeaderMap,
    /// If set, the request goes to the bucket itself with this query, and not to the key.
    pub(super) bucket_query: Option<String>,
    /// If set, the request goes to this URL of the Hub's API, and not to the file.
    pub(super) hub_api: Option<Url>,
}

/// A successful response whose body has not been read yet.
pub(super) struct Reply(Response);

pub(super) fn header_text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

impl Reply {
    pub(super) fn status(&self) -> StatusCode {
        self.0.status()
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        header_text(&self.0, name)
    }

    pub(super) fn stated_len(&self) -> Option<u64> {
        self.0.content_length()
    }

    /// Whether a truncated body can be told from a complete one.
    pub(super) fn can_detect_truncation(&self) -> bool {
        self.stated_len().is_some()
            || self.0.version() >= Version::HTTP_2
            || self.0.headers().contains_key(header::TRANSFER_ENCODING)
    }

    /// The body, which may have at most `limit` bytes.
    pub(super) async fn body(mut self, limit: u64) -> Result<Vec<u8>, Failure> {
        let mut body =
            Vec::with_capacity(check_size(self.stated_len().unwrap_or(0), limit)?.min(MAX_RESERVED));
        let cut = |error| Failure::Transient(format!("the answer broke off: {}", cause(error)));
        while let Some(chunk) = self.0.chunk().await.map_err(cut)? {
            check_size((body.len() + chunk.len()) as u64, limit)?;
            body.try_reserve(chunk.len()).map_err(io::Error::from)?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Parses the body as one page of a listing in XML.
    pub(super) async fn page<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let can_detect_truncation = self.can_detect_truncation();
        quick_xml::de::from_reader(&self.body(MAX_PAGE).await?[..]).map_err(|_| match can_detect_truncation {
            true => io::Error::other("the server's answer is not a listing; check the URL, or the endpoint")
                .into(),
            false => Failure::Transient("the listing broke off".into()),
        })
    }
}

impl Remote {
    /// Sends the request, and passes the response to `read`. A transient failure of either step is retried.
    pub(super) async fn request<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        spec: RequestSpec,
        read: impl Fn(Reply) -> F,
    ) -> io::Result<T> {
        let (session, server) = (Session::of(&self.storage)?, self.server());
        let known_servers = &self.storage.connections.known_servers;
        let attempt = || async {
            let response = self.send(session, &spec).await?;
            if !is_transient(response.status()) {
                known_servers.insert(&server);
            }
            read(self.accept(response).await?).await
        };
        let timeout =
            if matches!(self.address, Address::Hub { .. }) { hub::RETRY_TIMEOUT } else { DEFAULT_TIMEOUT };
        session.retries.run(&server, known_servers, timeout, attempt).await
    }

    /// Sends the request and follows redirects. Returns the first response that is not a redirect.
    async fn send(&self, session: &Session, spec: &RequestSpec) -> Result<Response, Failure> {
        let (mut request, mut region) = self.first_request(session, spec).await?;
        let mut renewals = 0;
        for _ in 0..MAX_REDIRECTS {
            let (url, headers) = (request.url().clone(), request.headers().clone());
            let response =
                session.client.execute(request).await.map_err(|error| match error.is_builder() {
                    true => io::Error::other(format!("the URL cannot be asked for: {}", cause(error))).into(),
                    false => Failure::Transient(cause(error)),
                })?;
            if let Address::S3 { bucket, .. } = &self.address
                && let Some(home) = s3::real_region(&response).filter(|home| Some(*home) != region.as_deref())
            {
                session.bucket(bucket)?.set_region(home);
                (request, region) = self.first_request(session, spec).await?;
                continue;
            }
            if let Address::Hub { repository, path } = &self.address
                && spec.hub_api.is_none()
            {
                let (is_pinned_commit, status) = (repository.pin(&response), response.status());
                let own = repository.file_url(path);
                let is_redirected = !repository.is_file_url(&url);
                // The URL that the Hub redirects to expires, and the Hub then gives a new one.
                let has_expired =
                    is_redirected && matches!(status.as_u16(), 400..=404 | 410) && renewals < MAX_RENEWALS;
                if is_redirected && !status.is_redirection() {
                    session.hub.set_redirect(own, status.is_success().then(|| url.clone()));
                }
                if has_expired || !is_pinned_commit {
                    renewals += 1;
                    (request, region) = self.first_request(session, spec).await?;
                    continue;
                }
            }
            let location =
                response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = url
                .join(&String::from_utf8_lossy(location.as_bytes()))
                .ok()
                .filter(|next| matches!(next.scheme(), "http" | "https"))
                .ok_or_else(|| {
                    io::Error::other("the server redirects to something that is no web address")
                })?;
            let headers = if is_same_server(&url, &next) { headers } else { spec.headers.clone() };
            request = Request::new(spec.method.clone(), next);
            *request.headers_mut() = headers;
        }
        Err(io::Error::other(format!("the server redirects more than {MAX_REDIRECTS} times")).into())
    }

    /// Builds the request with all credentials. For S3, also returns the region that it was signed for.
    ///
    /// Each attempt builds its own request, since signatures and temporary credentials expire.
    async fn first_request(
        &self,
        session: &Session,
        spec: &RequestSpec,
    ) -> Result<(Request, Option<String>), Failure> {
        let (mut headers, mut region) = (session.headers.clone(), None);
        headers.extend(spec.headers.clone());
        let (url, mut headers) = match &self.address {
            Address::S3 { bucket, key } => {
                let bucket = session.bucket(bucket)?;
                let region = region.insert(bucket.region());
                bucket.signed(region, key, spec.bucket_query.as_deref(), headers).await?
            }
            Address::Http(url) => without_user(url.clone(), headers)?,
            Address::Hub { repository, path } => {
                let file = repository.file_url(path);
                let url = spec.hub_api.clone().or_else(|| session.hub.redirect_of(&file)).unwrap_or(file);
                let mut headers = repository.headers(&url, &session.headers)?;
                headers.extend(spec.headers.clone());
                without_user(url, headers)?
            }
        };
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let mut request = Request::new(spec.method.clone(), url);
        *request.headers_mut() = headers;
        Ok((request, region))
    }

    /// Passes a successful response on, and classifies any other as a [`Failure`].
    async fn accept(&self, mut response: Response) -> Result<Reply, Failure> {
        let status = response.status();
        // A request for the first byte of an empty file gets 416, Range Not Satisfiable.
        if status.is_success() || status == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(Reply(response));
        }
        if let Address::Hub { repository, .. } = &self.address
            && let Some(refusal) = repository.refusal(&response)
        {
            return Err(refusal.into());
        }
        let mut error_body = Vec::new();
        while error_body.len() < MAX_ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            error_body.extend_from_slice(&chunk);
        }
        let error_body = String::from_utf8_lossy(&error_body);
        let code = s3::error_code(&error_body);
        let why =
            format!("the server answers {status}{}", code.map_or(String::new(), |code| format!(" ({code})")));
        let is_s3 = matches!(self.address, Address::S3 { .. });
        let refusal = |kind, advice: &str| Failure::Permanent(io::Error::new(kind, format!("{why}{advice}")));
        Err(match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                match retry_after(&response).or_else(|| hub::rate_limit_reset(&response)) {
                    Some(pause) => Failure::Busy(
                        format!("{why}, and asks to wait {:.0} s", pause.as_secs_f64()),
                        Some(pause),
                    ),
                    None => Failure::Busy(why, None),
                }
            }
            _ if is_transient(status) || code == Some("RequestTimeout") => Failure::Transient(why),
            _ if is_s3 && let Some(advice) = s3::advice(status, code) => refusal(OUTAGE, advice),
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                io::Error::new(io::ErrorKind::NotFound, "it does not exist on the server").into()
            }
            StatusCode::UNAUTHORIZED if self.storage.headers.is_empty() => {
                refusal(REFUSED, "; a token can be sent with headers=")
            }
            // The token may have expired, which is no fault of this file.
            StatusCode::UNAUTHORIZED => refusal(OUTAGE, "; check or renew the token in headers="),
            _ => refusal(REFUSED, ""),
        })
    }
}

fn is_transient(status: StatusCode) -> bool {
    let is_unsupported =
        matches!(status, StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED);
    (status.is_server_error() && !is_unsupported)
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

/// How long `Retry-After` asks to wait. It holds seconds or a date, and a date refers to the server's clock.
fn retry_after(response: &Response) -> Option<Duration> {
    let date = |name| DateTime::parse_from_rfc2822(header_text(response, name)?).ok().map(SystemTime::from);
    match header_text(response, header::RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            date(header::RETRY_AFTER)?.duration_since(date(header::DATE).unwrap_or_else(SystemTime::now)).ok()
        }
    }
}

/// Whether credentials may follow a redirect: to the same origin, or from HTTP to HTTPS on the same host.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (is_upgrade && from.host() == to.host())
}

/// Moves the user and the password of a URL into the headers.
fn without_user(mut url: Url, mut headers: HeaderMap) -> io::Result<(Url, HeaderMap)> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    if pair != ":" {
        let value = format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair))));
        headers.extend(secret_headers([("authorization", &value[..])].into_iter())?);
        url.set_username("")
            .and(url.set_password(None))
            .map_err(|()| io::Error::other("the URL has no host"))?;
    }
    Ok((url, headers))
}
