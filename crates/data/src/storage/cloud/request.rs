//! One request, from its headers through redirects to the last byte of its answer.
//!
//! Of a server's complaint only the status and S3's error code are shown. The rest may repeat the request,
//! with its credentials.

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
use super::retry::Failure;
use super::s3;
use super::session::{Session, secret_headers};
use super::{Address, Remote};
use crate::storage::{OUTAGE, REFUSED, admit};

const MAX_REDIRECTS: usize = 10;
/// The most that is read of an error's page.
const MAX_COMPLAINT: usize = 16 << 10;
/// The most that one page of a listing may have. WebDAV gives a folder of a million files in one.
const MAX_PAGE: u64 = 2 << 30;
/// The most memory that is taken on the word of a server, before it has sent as much.
const MAX_RESERVED: usize = 16 << 20;

/// What is asked of a file or a folder.
#[derive(Default)]
pub(super) struct Question {
    pub(super) method: Method,
    /// They hold no secret, and so follow every redirect.
    pub(super) headers: HeaderMap,
    /// Asks the bucket itself, with this query, in place of the key.
    pub(super) bucket_query: Option<String>,
}

/// A success whose body has yet to be read.
pub(super) struct Answer(Response);

pub(super) fn header_text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

impl Answer {
    pub(super) fn status(&self) -> StatusCode {
        self.0.status()
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        header_text(&self.0, name)
    }

    pub(super) fn stated_len(&self) -> Option<u64> {
        self.0.content_length()
    }

    /// Whether a body that is cut can be told from a whole one.
    pub(super) fn has_marked_end(&self) -> bool {
        self.stated_len().is_some()
            || self.0.version() >= Version::HTTP_2
            || self.0.headers().contains_key(header::TRANSFER_ENCODING)
    }

    /// The body, which may have at most `limit` bytes.
    pub(super) async fn body(mut self, limit: u64) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::with_capacity(admit(self.stated_len().unwrap_or(0), limit)?.min(MAX_RESERVED));
        let cut = |error| Failure::Passing(format!("the answer broke off: {}", cause(error)));
        while let Some(chunk) = self.0.chunk().await.map_err(cut)? {
            admit((body.len() + chunk.len()) as u64, limit)?;
            body.try_reserve(chunk.len()).map_err(io::Error::from)?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The body as a page of a listing.
    pub(super) async fn page<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let has_marked_end = self.has_marked_end();
        quick_xml::de::from_reader(&self.body(MAX_PAGE).await?[..]).map_err(|_| match has_marked_end {
            true => io::Error::other("the server's answer is not a listing; check the URL, or the endpoint")
                .into(),
            false => Failure::Passing("the listing broke off".into()),
        })
    }
}

impl Remote {
    /// Asks, and gives what `read` makes of the answer. A passing failure of either is retried.
    pub(super) async fn ask<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        question: Question,
        read: impl Fn(Answer) -> F,
    ) -> io::Result<T> {
        let (session, server) = (Session::of(&self.storage)?, self.server());
        let known_servers = &self.storage.connections.known_servers;
        let attempt = || async {
            let response = self.send(session, &question).await?;
            if !is_passing(response.status()) {
                known_servers.insert(&server);
            }
            read(self.accept(response).await?).await
        };
        session.retries.run(&server, known_servers, attempt).await
    }

    /// Gives the first response that is no redirect.
    async fn send(&self, session: &Session, question: &Question) -> Result<Response, Failure> {
        let (mut request, mut region) = self.first_request(session, question).await?;
        for _ in 0..MAX_REDIRECTS {
            let (url, headers) = (request.url().clone(), request.headers().clone());
            let response =
                session.client.execute(request).await.map_err(|error| match error.is_builder() {
                    true => io::Error::other(format!("the URL cannot be asked for: {}", cause(error))).into(),
                    false => Failure::Passing(cause(error)),
                })?;
            if let Address::S3 { bucket, .. } = &self.address
                && let Some(home) = s3::home_region(&response).filter(|home| Some(*home) != region.as_deref())
            {
                session.bucket(bucket)?.set_region(home);
                (request, region) = self.first_request(session, question).await?;
                continue;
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
            let headers = if is_same_server(&url, &next) { headers } else { question.headers.clone() };
            request = Request::new(question.method.clone(), next);
            *request.headers_mut() = headers;
        }
        Err(io::Error::other(format!("the server redirects more than {MAX_REDIRECTS} times")).into())
    }

    /// The request with all credentials, and for S3 the region that it is meant for. It is made for each
    /// attempt, as signatures and roles expire.
    async fn first_request(
        &self,
        session: &Session,
        question: &Question,
    ) -> Result<(Request, Option<String>), Failure> {
        let (mut headers, mut region) = (session.headers.clone(), None);
        headers.extend(question.headers.clone());
        let (url, mut headers) = match &self.address {
            Address::S3 { bucket, key } => {
                let bucket = session.bucket(bucket)?;
                let region = region.insert(bucket.region());
                bucket.signed(region, key, question.bucket_query.as_deref(), headers).await?
            }
            Address::Http(url) => without_user(url.clone(), headers)?,
        };
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let mut request = Request::new(question.method.clone(), url);
        *request.headers_mut() = headers;
        Ok((request, region))
    }

    /// Turns a response that is no success into the failure that it means.
    async fn accept(&self, mut response: Response) -> Result<Answer, Failure> {
        let status = response.status();
        // The range of an empty file cannot be satisfied.
        if status.is_success() || status == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(Answer(response));
        }
        let mut complaint = Vec::new();
        while complaint.len() < MAX_COMPLAINT
            && let Ok(Some(chunk)) = response.chunk().await
        {
            complaint.extend_from_slice(&chunk);
        }
        let complaint = String::from_utf8_lossy(&complaint);
        let code = s3::error_code(&complaint);
        let why =
            format!("the server answers {status}{}", code.map_or(String::new(), |code| format!(" ({code})")));
        let is_s3 = matches!(self.address, Address::S3 { .. });
        let refusal = |kind, advice: &str| Failure::Lasting(io::Error::new(kind, format!("{why}{advice}")));
        Err(match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => match retry_after(&response) {
                Some(pause) => Failure::Busy(
                    format!("{why}, and asks to wait {:.0} s", pause.as_secs_f64()),
                    Some(pause),
                ),
                None => Failure::Busy(why, None),
            },
            _ if is_passing(status) || code == Some("RequestTimeout") => Failure::Passing(why),
            _ if is_s3 && let Some(advice) = s3::advice(status, code) => refusal(OUTAGE, advice),
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                io::Error::new(io::ErrorKind::NotFound, "it does not exist on the server").into()
            }
            StatusCode::UNAUTHORIZED if self.storage.headers.is_empty() => {
                refusal(REFUSED, "; a token can be sent with headers=")
            }
            // As when a token expires. That says nothing about the file.
            StatusCode::UNAUTHORIZED => refusal(OUTAGE, "; check or renew the token in headers="),
            _ => refusal(REFUSED, ""),
        })
    }
}

fn is_passing(status: StatusCode) -> bool {
    let is_unsupported =
        matches!(status, StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED);
    (status.is_server_error() && !is_unsupported)
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

/// `Retry-After` is a number of seconds or a date. A date is by the server's clock.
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
