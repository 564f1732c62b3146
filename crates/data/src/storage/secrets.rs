//! Hides credentials in text that was meant as a URL or a command, but is being treated as a path or an S3
//! key.

use std::path::{Path, PathBuf};

/// How the `webdataset` package marks a shell command.
pub(super) const PIPE: &str = "pipe:";

/// The offset of a question mark that starts a query. It is followed by `name=`, unlike one in a glob.
fn query_start(text: &str) -> Option<usize> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let start = text.find('?')?;
    text[start + 1..].split_once('=').filter(|(name, _)| is_name(name)).map(|_| start)
}

/// Whether the text has a query with a token or a signature.
#[cfg(feature = "cloud")]
pub(super) fn has_credential_query(text: &str) -> bool {
    let query = query_start(text).map_or(String::new(), |start| text[start..].to_ascii_lowercase());
    ["token=", "signature=", "sig=", "secret", "password=", "key="].iter().any(|name| query.contains(name))
}

/// The text with any command, query or password masked. `None` if there is nothing to mask.
fn redacted(text: &str) -> Option<String> {
    let end = text.find(PIPE).map(|at| at + PIPE.len()).or_else(|| query_start(text).map(|at| at + 1));
    let kept = &text[..end.unwrap_or(text.len())];
    let rest = if end.is_some() { "***" } else { "" };
    // The colon of a drive letter, as in `C:`, does not start a password.
    let colon = kept.match_indices(':').map(|(at, _)| at).find(|&at| at > 1);
    match colon.zip(kept.rfind('@')).filter(|(colon, at)| colon < at) {
        Some((colon, at)) => Some(format!("{}***{}{rest}", &kept[..=colon], &kept[at..])),
        None => end.map(|_| format!("{kept}{rest}")),
    }
}

/// A local path, made safe to show. A path that exists is no mistyped URL, and is shown in full.
pub(super) fn shown_path(given: &Path, absolute: &Path) -> PathBuf {
    let redacted = redacted(&given.to_string_lossy()).filter(|_| absolute.symlink_metadata().is_err());
    redacted.map_or_else(|| given.to_owned(), PathBuf::from)
}
