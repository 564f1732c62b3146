//! The options for URLs, from the `AWS_` environment variables and from the user. Errors never repeat a
//! value, since it may be secret.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use crate::storage::WRONG_SETTING;

/// The options that `object_store` does not have.
const OWN_OPTIONS: [&str; 3] = ["max_requests", "max_retries", "retry_timeout"];

pub(super) struct Settings {
    library: HashMap<AmazonS3ConfigKey, String>,
    own: HashMap<&'static str, String>,
}

pub(super) fn wrong_setting(why: impl Into<String>) -> io::Error {
    io::Error::new(WRONG_SETTING, why.into())
}

fn wrong_value(name: &str, rule: &str) -> io::Error {
    let name = name.trim_start_matches("aws_");
    wrong_setting(format!("the option {name}, or the variable AWS_{}, {rule}", name.to_ascii_uppercase()))
}

/// Parses a number of seconds, or a time with its unit.
fn duration(name: &str, text: &str) -> io::Result<Duration> {
    let parsed = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    // Adding a much longer time to the clock would overflow.
    let longest = Duration::from_secs(u32::MAX.into());
    parsed
        .map(|duration| duration.min(longest))
        .ok_or_else(|| wrong_value(name, "must be a number of seconds, or a time such as 500ms or 5min"))
}

impl Settings {
    /// Reads the environment, and then `options`. An option overrides the variable of the same name.
    pub(super) fn new(options: &[(String, String)]) -> io::Result<Self> {
        use AmazonS3ConfigKey::{AccessKeyId, Endpoint, S3Endpoint, Token};
        let (mut settings, mut given) = (Self::empty(), Self::empty());
        for (name, value) in std::env::vars_os() {
            if let Some((name, value)) =
                name.to_str().filter(|name| name.starts_with("AWS_")).zip(value.to_str())
            {
                settings.set(name, value);
            }
        }
        if let Some((name, _)) = options.iter().find(|(name, value)| !given.set(name, value)) {
            return Err(wrong_setting(format!("there is no storage option {name:?}")));
        }
        // A session token in the environment belongs to the keys there, so it is dropped if the user gives a
        // key. Likewise, the environment's S3 endpoint must not override an endpoint that the user gives.
        for (key, companion) in [(AccessKeyId, Token), (Endpoint, S3Endpoint)] {
            if given.library.contains_key(&key) {
                settings.library.remove(&companion);
            }
        }
        settings.library.extend(given.library);
        settings.own.extend(given.own);
        Ok(settings)
    }

    fn empty() -> Self {
        Self { library: HashMap::new(), own: HashMap::new() }
    }

    /// Sets an option, and returns false if no option has this name.
    fn set(&mut self, name: &str, value: &str) -> bool {
        let name = name.to_ascii_lowercase();
        if let Some(own) = OWN_OPTIONS.into_iter().find(|own| *own == name.trim_start_matches("aws_")) {
            self.own.insert(own, value.into());
            return true;
        }
        name.parse().map(|key| self.library.insert(key, value.into())).is_ok()
    }

    pub(super) fn text(&self, key: AmazonS3ConfigKey) -> Option<&str> {
        self.library.get(&key).map(String::as_str)
    }

    pub(super) fn flag(&self, key: AmazonS3ConfigKey, default: bool) -> io::Result<bool> {
        match self.text(key).map(str::to_ascii_lowercase).as_deref() {
            None => Ok(default),
            Some("1" | "true" | "on" | "yes" | "y") => Ok(true),
            Some("0" | "false" | "off" | "no" | "n") => Ok(false),
            Some(_) => Err(wrong_value(key.as_ref(), "must be true or false")),
        }
    }

    pub(super) fn duration(&self, key: ClientConfigKey) -> io::Result<Option<Duration>> {
        self.text(AmazonS3ConfigKey::Client(key)).map(|text| duration(key.as_ref(), text)).transpose()
    }

    pub(super) fn count(&self, key: ClientConfigKey) -> io::Result<Option<u32>> {
        count(key.as_ref(), self.text(AmazonS3ConfigKey::Client(key)))
    }

    pub(super) fn max_requests(&self) -> io::Result<u32> {
        let given = count("max_requests", self.own.get("max_requests").map(String::as_str))?;
        Ok(given.unwrap_or(128).clamp(1, u16::MAX.into()))
    }

    pub(super) fn max_retries(&self) -> io::Result<u32> {
        Ok(count("max_retries", self.own.get("max_retries").map(String::as_str))?.unwrap_or(u32::MAX))
    }

    pub(super) fn retry_timeout(&self) -> io::Result<Option<Duration>> {
        self.own.get("retry_timeout").map(|text| duration("retry_timeout", text)).transpose()
    }

    pub(super) fn endpoint(&self) -> Option<&str> {
        self.text(AmazonS3ConfigKey::S3Endpoint).or(self.text(AmazonS3ConfigKey::Endpoint))
    }

    /// `object_store`'s builder, which finds credentials. Refuses values that would make its signing panic.
    pub(super) fn s3_builder(&self) -> io::Result<AmazonS3Builder> {
        use AmazonS3ConfigKey::{
            AccessKeyId, Client, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token,
        };
        let mut builder = AmazonS3Builder::new();
        for (&key, value) in &self.library {
            let name = key.as_ref();
            let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
            let is_url = || url::Url::parse(value).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            builder = match key {
                Endpoint | S3Endpoint if !is_plain || !is_url() => {
                    return Err(wrong_value(name, "must be a URL that starts with http:// or https://"));
                }
                AccessKeyId | SecretAccessKey | Token | Region | DefaultRegion if !is_plain => {
                    return Err(wrong_value(name, "has a space, a line break or a character outside ASCII"));
                }
                // `object_store` accepts a time only with a unit.
                Client(_) if name.ends_with("timeout") || name.ends_with("interval") => {
                    builder.with_config(key, format!("{}ms", duration(name, value)?.as_millis()))
                }
                _ => builder.with_config(key, value),
            };
        }
        Ok(builder)
    }
}

fn count(name: &str, text: Option<&str>) -> io::Result<Option<u32>> {
    text.map(|text| text.trim().parse().map_err(|_| wrong_value(name, "must be a whole number"))).transpose()
}
