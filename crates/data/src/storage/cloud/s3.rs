//! What is particular to S3: a bucket's address, signing, error codes and listing.

use std::collections::HashSet;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_core::sync::Mutex;
use md5::{Digest, Md5};
use object_store::RetryConfig;
use object_store::aws::{AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use url::Url;

use super::Remote;
use super::client::innermost;
use super::request::{Reply, RequestSpec, header_text};
use super::retry::Failure;
use super::session::secret_headers;
use super::settings::{Settings, wrong_setting};
use crate::storage::listing::{IsWanted, Listing};

/// The characters that AWS signatures expect to be escaped in a query's value, and in a key.
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_KEY: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

pub(super) struct Bucket {
    name: String,
    endpoint: Option<String>,
    is_virtual_hosted: bool,
    /// The zone of an S3 Express bucket, which is part of the bucket's name.
    zone: Option<String>,
    /// The configured region at first. It is replaced if S3 names another.
    region: Mutex<String>,
    /// `None` if requests are not signed.
    credentials: Option<AwsCredentialProvider>,
    is_requester_paying: bool,
    /// For objects that are encrypted with the user's own key.
    encryption_headers: HeaderMap,
}

fn encryption_headers(settings: &Settings) -> io::Result<HeaderMap> {
    let text = |name: &str| settings.text(name.parse().ok()?);
    let key = text("sse_customer_key_base64").filter(|_| text("server_side_encryption") == Some("sse-c"));
    let Some(key) = key else { return Ok(HeaderMap::new()) };
    let bytes =
        BASE64_STANDARD.decode(key).map_err(|_| wrong_setting("sse_customer_key_base64 is not Base64"))?;
    let digest = BASE64_STANDARD.encode(Md5::digest(bytes));
    let headers = [
        ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
        ("x-amz-server-side-encryption-customer-key", key),
        ("x-amz-server-side-encryption-customer-key-md5", &digest),
    ];
    secret_headers(headers.into_iter())
}

impl Bucket {
    pub(super) fn new(name: &str, settings: &Settings) -> io::Result<Self> {
        // A failure to fetch credentials is retried with the request that needs them.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let store = settings.s3_builder()?.with_bucket_name(name).with_retry(once).build();
        let store = store.map_err(|error| wrong_setting(innermost(&error)))?;
        let region = settings.text(Key::Region).or(settings.text(Key::DefaultRegion)).unwrap_or("us-east-1");
        let has_named_payer =
            settings.text(Key::RequestPayer).is_some_and(|who| who.eq_ignore_ascii_case("requester"));
        let is_express = settings.flag(Key::S3Express, false)?;
        Ok(Self {
            name: name.into(),
            endpoint: settings.endpoint().map(|endpoint| endpoint.trim_end_matches('/').into()),
            is_virtual_hosted: settings.flag(Key::VirtualHostedStyleRequest, false)?,
            zone: name.rsplit("--").nth(1).filter(|_| is_express).map(Into::into),
            region: Mutex::new(region.into()),
            credentials: (!settings.flag(Key::SkipSignature, false)?).then(|| store.credentials().clone()),
            is_requester_paying: has_named_payer || settings.flag(Key::RequestPayer, false)?,
            encryption_headers: encryption_headers(settings)?,
        })
    }

    pub(super) fn region(&self) -> String {
        self.region.lock().clone()
    }

    pub(super) fn set_region(&self, region: &str) {
        *self.region.lock() = region.into();
    }

    fn address(&self, region: &str) -> String {
        let name = &self.name;
        match (&self.endpoint, &self.zone, self.is_virtual_hosted) {
            (Some(endpoint), _, true) => endpoint.clone(),
            (Some(endpoint), _, false) => format!("{endpoint}/{name}"),
            (None, Some(zone), _) => format!("https://{name}.s3express-{zone}.{region}.amazonaws.com"),
            (None, None, true) => format!("https://{name}.s3.{region}.amazonaws.com"),
            (None, None, false) => format!("https://s3.{region}.amazonaws.com/{name}"),
        }
    }

    /// The URL and the headers of a GET for `key`, or with `bucket_query` for the bucket itself.
    pub(super) async fn signed(
        &self,
        region: &str,
        key: &str,
        bucket_query: Option<&str>,
        mut headers: HeaderMap,
    ) -> Result<(Url, HeaderMap), Failure> {
        let url = match bucket_query {
            Some(query) => format!("{}?{query}", self.address(region)),
            None => {
                headers.extend(self.encryption_headers.clone());
                format!("{}/{}", self.address(region), utf8_percent_encode(key, ESCAPED_IN_KEY))
            }
        };
        let url = Url::parse(&url)
            .map_err(|error| wrong_setting(format!("the bucket's URL is not valid: {error}")))?;
        let Some(credentials) = &self.credentials else { return Ok((url, headers)) };
        let credential = credentials.get_credential().await.map_err(|error| {
            // What follows the status is the response's body, which may hold credentials.
            let cause = innermost(&error);
            let cause = Vec::from_iter(cause.split(':').take(2)).join(":");
            Failure::Transient(format!(
                "found no credentials ({cause}); give access_key_id and secret_access_key, or skip_signature"
            ))
        })?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.as_str().parse().map_err(|_| io::Error::other("the key is too long"))?;
        *request.headers_mut() = headers;
        AwsAuthorizer::new(&credential, if self.zone.is_some() { "s3express" } else { "s3" }, region)
            .with_request_payer(self.is_requester_paying)
            .try_authorize(&mut request, None)
            .map_err(io::Error::other)?;
        Ok((url, request.into_parts().0.headers))
    }
}

fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The bucket's real region, if the response suggests that the request went to the wrong one.
pub(super) fn real_region(response: &Response) -> Option<&str> {
    let may_be_misplaced = matches!(response.status().as_u16(), 301 | 307 | 400);
    header_text(response, "x-amz-bucket-region").filter(|region| may_be_misplaced && is_name(region))
}

pub(super) fn error_code(error_body: &str) -> Option<&str> {
    Some(error_body.split_once("<Code>")?.1.split_once('<')?.0).filter(|code| is_name(code))
}

/// Advice for a refusal that would apply to every key. `None` if the refusal may be about this key alone.
pub(super) fn advice(status: StatusCode, code: Option<&str>) -> Option<&'static str> {
    Some(match code.unwrap_or_default() {
        "ExpiredToken" | "TokenRefreshRequired" | "InvalidToken" => "; renew the session token",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" => "; check access_key_id and secret_access_key",
        "NoSuchBucket" => "; check the bucket's name, and the endpoint",
        "AllAccessDisabled" => "; ask the bucket's owner to restore access",
        "RequestTimeTooSkewed" => "; set this machine's clock",
        code if status.is_redirection()
            || matches!(code, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") =>
        {
            "; the bucket is in another region, so set the storage option region or endpoint"
        }
        _ => return None,
    })
}

/// Checks the name of the root element, so that no other document passes for an empty listing.
#[derive(Deserialize)]
enum Document {
    ListBucketResult(Page),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Entry>,
    #[serde(default)]
    common_prefixes: Vec<Entry>,
    #[serde(default)]
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "Key", alias = "Prefix")]
    key: String,
}

/// Calls `add` with each key that starts with `prefix`, with the prefix removed. If `delimiter` adds a
/// delimiter to the query, each folder is reported in place of the keys in it.
fn list_keys(
    remote: &Remote,
    prefix: &str,
    delimiter: &str,
    mut add: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<()> {
    let escaped = |text: &str| utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string();
    let (mut continuation, mut continuations) = (String::new(), HashSet::new());
    // After a truncated page without a continuation token: the last key seen. The next page starts after it.
    let mut after = None;
    loop {
        let query = format!("list-type=2&prefix={}{delimiter}{continuation}", escaped(prefix));
        let spec = RequestSpec { bucket_query: Some(query), ..RequestSpec::default() };
        let Document::ListBucketResult(page) =
            remote.start(|remote| async move { remote.request(spec, Reply::page).await }).wait()?;
        let keys = || page.contents.iter().chain(&page.common_prefixes).map(|entry| &entry.key);
        for key in keys().filter(|key| after.as_ref().is_none_or(|after| *key > after)) {
            key.strip_prefix(prefix).map_or(Ok(()), &mut add)?;
        }
        match page.next_continuation_token.as_deref().filter(|token| !token.is_empty()) {
            Some(token) => continuation = format!("&continuation-token={}", escaped(token)),
            None if page.is_truncated => {
                after = after.max(keys().max().cloned());
                // A server that has only version 1 of the listing API reads `marker` in place of
                // `start-after`.
                continuation =
                    format!("&start-after={0}&marker={0}", escaped(after.as_deref().unwrap_or_default()));
            }
            None => return Ok(()),
        }
        if !continuations.insert(continuation.clone()) {
            return Err(io::Error::other(
                "the server cuts the listing short and does not go on with it; list the files in a manifest",
            ));
        }
    }
}

pub(super) fn list(
    remote: &Remote,
    key: &str,
    listing: &mut Listing,
    is_wanted: IsWanted<'_>,
) -> io::Result<()> {
    let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
    list_keys(remote, &prefix, "", |path| listing.add(path, is_wanted))?;
    if listing.folders.is_empty() {
        return Ok(());
    }
    // A server that stores real folders reports the empty ones only in a listing with a delimiter.
    list_keys(remote, &prefix, "&delimiter=%2F", |path| listing.add(path, &|_| false))
}
