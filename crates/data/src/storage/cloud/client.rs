//! Builds the HTTP client, from the same options as `object_store`'s client.
//!
//! That client cannot be used itself. On a redirect it sends the signed URL on as `Referer`, along with all
//! headers but `Authorization`.

use std::io;
use std::time::Duration;

use object_store::ClientConfigKey as Key;
use object_store::aws::AmazonS3ConfigKey;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};

use super::settings::{Settings, wrong_setting};

/// Spreads connections over all addresses of a host name, which S3 needs for its full throughput.
struct ShuffledAddresses;

impl Resolve for ShuffledAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let mut addresses = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            fastrand::shuffle(&mut addresses);
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Builds a client that follows no redirects and does not decompress bodies.
pub(super) fn build(settings: &Settings) -> io::Result<Client> {
    let text = |key| settings.text(AmazonS3ConfigKey::Client(key));
    let flag = |key, default| settings.flag(AmazonS3ConfigKey::Client(key), default);
    let seconds =
        |key, default| settings.duration(key).map(|given| given.unwrap_or(Duration::from_secs(default)));
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .user_agent(text(Key::UserAgent).unwrap_or(concat!("forebay/", env!("CARGO_PKG_VERSION"))))
        .https_only(!flag(Key::AllowHttp, true)?)
        .tls_danger_accept_invalid_certs(flag(Key::AllowInvalidCertificates, false)?)
        .timeout(seconds(Key::Timeout, 300)?)
        .read_timeout(seconds(Key::ReadTimeout, 30)?)
        .connect_timeout(seconds(Key::ConnectTimeout, 5)?)
        .pool_idle_timeout(seconds(Key::PoolIdleTimeout, 90)?)
        .pool_max_idle_per_host(
            settings.count(Key::PoolMaxIdlePerHost)?.map_or(usize::MAX, |most| most as usize),
        )
        .http2_keep_alive_interval(settings.duration(Key::Http2KeepAliveInterval)?)
        .http2_keep_alive_timeout(seconds(Key::Http2KeepAliveTimeout, 20)?)
        .http2_keep_alive_while_idle(flag(Key::Http2KeepAliveWhileIdle, false)?)
        .http2_max_frame_size(settings.count(Key::Http2MaxFrameSize)?);
    if flag(Key::Http2Only, false)? {
        builder = builder.http2_prior_knowledge();
    } else if flag(Key::Http1Only, true)? {
        builder = builder.http1_only();
    }
    if flag(Key::RandomizeAddresses, true)? {
        builder = builder.dns_resolver(ShuffledAddresses);
    }
    if flag(Key::NoSystemCertificates, false)? {
        builder = builder.tls_certs_only([]);
    }
    if let Some(url) = text(Key::ProxyUrl) {
        let proxy = Proxy::all(url).map_err(|_| wrong_setting("the option proxy_url is not a URL"))?;
        builder = builder.proxy(proxy.no_proxy(text(Key::ProxyExcludes).and_then(NoProxy::from_string)));
        if let Some(pem) = text(Key::ProxyCaCertificate) {
            let certificate = Certificate::from_pem(pem.as_bytes())
                .map_err(|_| wrong_setting("the option proxy_ca_certificate is not a certificate in PEM"))?;
            builder = builder.tls_certs_merge([certificate]);
        }
    }
    builder.build().map_err(|error| wrong_setting(format!("cannot make an HTTP client: {}", cause(error))))
}

/// The innermost cause of an error. The URL is left out, since it may be signed.
pub(super) fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "the request timed out".into();
    }
    innermost(&error.without_url())
}

pub(super) fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
