//! From options to clients, which are kept so that their connections are reused.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_core::sync::Mutex;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore, Result, RetryConfig};
use percent_encoding::percent_decode_str;
use tokio::sync::Semaphore;
use url::Url;

use super::runtime::PerProcess;
use super::{Address, refusal};
use crate::Storage;

/// The options that are ours and not the library's, with their defaults.
const MAX_REQUESTS: (&str, usize) = ("max_requests", 128);
const MAX_RETRIES: (&str, usize) = ("max_retries", 5);

#[derive(Default)]
struct Clients {
    /// By bucket.
    s3: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    /// By the authorization that they send.
    http: Mutex<HashMap<Option<String>, HttpClient>>,
    requests: OnceLock<Arc<Semaphore>>,
}

pub(crate) struct Connections(PerProcess<Clients>);

impl Default for Connections {
    fn default() -> Self {
        Self(PerProcess::new())
    }
}

/// Gives a store a client that already exists.
#[derive(Debug)]
struct Existing(HttpClient);

impl HttpConnector for Existing {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(self.0.clone())
    }
}

fn count(storage: &Storage, (name, default): (&str, usize)) -> Result<usize> {
    let given = storage.options.iter().rfind(|(other, _)| other == name);
    let parsed = given.map_or(Ok(default), |(_, value)| value.parse::<u16>().map(usize::from));
    parsed.map_err(|_| refusal(format!("the option {name} must be a whole number from 0 to 65535")))
}

/// The library's options, from the variables and then from the user, so that the later ones win.
pub(super) fn settings(storage: &Storage) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    let variable = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase();
        Some((name.parse().ok()?, value.into_string().ok()?))
    };
    let mut settings = Vec::from_iter(std::env::vars_os().filter_map(variable));
    for (name, value) in
        storage.options.iter().filter(|(name, _)| name != MAX_REQUESTS.0 && name != MAX_RETRIES.0)
    {
        let key = name
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| refusal(format!("there is no storage option {name:?}")))?;
        // What goes with the variables' keys or endpoint does not go with the user's.
        let replaced = match key {
            AmazonS3ConfigKey::AccessKeyId
                if !storage.options.iter().any(|(name, _)| name.to_ascii_lowercase().ends_with("token")) =>
            {
                AmazonS3ConfigKey::Token
            }
            AmazonS3ConfigKey::Endpoint => AmazonS3ConfigKey::S3Endpoint,
            key => key,
        };
        settings.retain(|(other, _)| *other != replaced);
        settings.push((key, value.clone()));
    }
    Ok(settings)
}

/// Refuses what the library would panic on. Values are not repeated, as they may be secret.
fn checked_settings(storage: &Storage) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    use AmazonS3ConfigKey::{
        AccessKeyId, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token,
    };
    let settings = settings(storage)?;
    for (key, value) in &settings {
        let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
        let why = match key {
            Endpoint | S3Endpoint
                if !is_plain
                    || !Url::parse(value).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) =>
            {
                "must be a URL that starts with http:// or https://"
            }
            AccessKeyId | SecretAccessKey | Token | Region | DefaultRegion if !is_plain => {
                "has a space, a line break or a character outside ASCII"
            }
            _ => continue,
        };
        return Err(refusal(format!("the option or variable {} {why}", key.as_ref())));
    }
    Ok(settings)
}

pub(super) fn endpoint(storage: &Storage) -> Option<String> {
    let settings = settings(storage).ok()?;
    let find = |wanted| settings.iter().rfind(|(key, _)| *key == wanted).map(|(_, value)| value.clone());
    find(AmazonS3ConfigKey::S3Endpoint).or_else(|| find(AmazonS3ConfigKey::Endpoint))
}

fn client_options(settings: &[(AmazonS3ConfigKey, String)]) -> ClientOptions {
    let defaults = ClientOptions::new()
        .with_allow_http(true)
        .with_read_timeout(Duration::from_secs(30))
        .with_timeout(Duration::from_secs(300));
    settings.iter().fold(defaults, |options, (key, value)| match key {
        AmazonS3ConfigKey::Client(key) => options.with_config(*key, value),
        _ => options,
    })
}

/// The header for the user and the password in a URL.
pub(super) fn authorization(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":")
        .then(|| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)))))
}

impl Connections {
    /// The store that has the file, its path there, and the turns that requests take.
    pub(super) fn connect(
        &self,
        storage: &Storage,
        address: &Address,
    ) -> Result<(Arc<dyn ObjectStore>, Path, Arc<Semaphore>)> {
        let clients = self.0.get();
        let most = count(storage, MAX_REQUESTS)?.max(1);
        let requests = clients.requests.get_or_init(|| Arc::new(Semaphore::new(most))).clone();
        let retry = RetryConfig { max_retries: count(storage, MAX_RETRIES)?, ..RetryConfig::default() };
        match address {
            Address::S3 { bucket, key } => {
                let stores = &mut *clients.s3.lock();
                if !stores.contains_key(bucket) {
                    let settings = checked_settings(storage)?;
                    let builder = AmazonS3Builder::new()
                        .with_client_options(client_options(&settings))
                        .with_retry(retry);
                    let builder = settings
                        .into_iter()
                        .fold(builder, |builder, (key, value)| builder.with_config(key, value));
                    stores.insert(bucket.clone(), Arc::new(builder.with_bucket_name(bucket).build()?));
                }
                Ok((stores[bucket].clone(), Path::parse(key)?, requests))
            }
            // A store for each URL keeps it as it was signed, and costs little as the client is shared.
            Address::Http(url) => {
                let (known, authorization) = (&mut *clients.http.lock(), authorization(url));
                if !known.contains_key(&authorization) {
                    let mut headers = HeaderMap::new();
                    if let Some(mut value) =
                        authorization.as_deref().and_then(|text| HeaderValue::from_str(text).ok())
                    {
                        value.set_sensitive(true);
                        headers.insert("authorization", value);
                    }
                    let options = client_options(&settings(storage)?).with_default_headers(headers);
                    known.insert(authorization.clone(), ReqwestConnector::default().connect(&options)?);
                }
                let mut url = url.clone();
                url.set_username("")
                    .and(url.set_password(None))
                    .map_err(|()| refusal("the URL has no host"))?;
                let builder = HttpBuilder::new().with_url(url).with_retry(retry);
                let store = builder.with_http_connector(Existing(known[&authorization].clone())).build()?;
                Ok((Arc::new(store), Path::default(), requests))
            }
        }
    }
}
