//! The library's errors, made short and free of credentials.

use std::io;

use object_store::Error;
use object_store::aws::AmazonS3ConfigKey;

use super::{Address, OURSELVES, Remote, connect};

/// Everything that must not be shown, the longest first.
fn secrets(remote: &Remote) -> Vec<String> {
    use AmazonS3ConfigKey::{AccessKeyId, SecretAccessKey, Token};
    let mut secrets = Vec::new();
    for (key, value) in connect::settings(&remote.storage).unwrap_or_default() {
        secrets.extend(url::Url::parse(&value).ok().and_then(|url| url.password().map(str::to_owned)));
        if matches!(key, AccessKeyId | SecretAccessKey | Token) || key.as_ref().contains("key") {
            secrets.push(value);
        }
    }
    if let Address::Http(url) = &remote.address {
        secrets.extend([url.query(), url.password()].into_iter().flatten().map(str::to_owned));
        secrets
            .extend(url.query_pairs().map(|(_, value)| value.into_owned()).filter(|value| value.len() >= 8));
        secrets.extend(connect::authorization(url));
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}

/// Of a server's answer only the status and S3's error code are kept: the rest may repeat the request,
/// with credentials that came from elsewhere.
fn without_answer(text: &str) -> String {
    const STATUS: &str = "status code: ";
    let Some((before, answer)) = text.split_once(STATUS) else { return text.into() };
    let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    let code = code.map(|(code, _)| format!(" ({code:.64})")).unwrap_or_default();
    format!("{before}{STATUS}{}{code}", answer.split(':').next().unwrap_or_default())
}

pub(super) fn explain(error: &Error, remote: &Remote) -> io::Error {
    let mut text = match error {
        Error::NotFound { .. } => {
            return io::Error::new(io::ErrorKind::NotFound, "it does not exist on the server");
        }
        Error::Generic { store: OURSELVES, source } => return io::Error::other(source.to_string()),
        _ => error.to_string(),
    };
    if let Some(cause) =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last()
    {
        text += &Some(cause.to_string())
            .filter(|cause| !text.contains(cause))
            .map_or(String::new(), |cause| format!(": {cause}"));
    }
    let text = secrets(remote).iter().fold(without_answer(&text), |text, secret| text.replace(secret, "***"));
    io::Error::other(text)
}
