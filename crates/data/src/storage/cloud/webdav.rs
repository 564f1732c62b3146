//! Listing a web server's folders, one level at a time, as most WebDAV servers refuse to list deeper.

use std::io;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::request::{Reply, RequestSpec};
use super::retry::Failure;
use super::{Address, Remote};
use crate::listing::is_junk;
use crate::storage::is_outage;
use crate::storage::listing::{IsWanted, Listing};
use crate::strings::quoted;

/// How deep folders are followed. The limit ends link loops, since WebDAV shows a link as an ordinary folder.
const MAX_DEPTH: usize = 32;
/// How many folders are listed at a time. The deepest go first, so that a link loop reaches [`MAX_DEPTH`]
/// before it multiplies the number of folders.
const FOLDERS_AT_ONCE: usize = 128;

#[derive(Deserialize)]
struct MultiStatus {
    #[serde(default)]
    response: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    href: String,
    #[serde(default)]
    propstat: Vec<PropertyGroup>,
}

#[derive(Deserialize)]
struct PropertyGroup {
    prop: Properties,
}

#[derive(Deserialize)]
struct Properties {
    resourcetype: Option<ResourceType>,
}

#[derive(Deserialize)]
struct ResourceType {
    collection: Option<IgnoredAny>,
}

impl Resource {
    fn is_folder(&self) -> bool {
        let mut types = self.propstat.iter().filter_map(|group| group.prop.resourcetype.as_ref());
        self.href.trim().ends_with('/') || types.any(|kind| kind.collection.is_some())
    }

    /// The components of the resource's path. An `href` is a path or a whole URL.
    fn parts(&self) -> Vec<String> {
        let href = self.href.trim();
        let after_scheme = href.split_once("://").filter(|(scheme, _)| !scheme.contains('/'));
        parts(after_scheme.map_or(href, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path)))
    }
}

fn parts(path: &str) -> Vec<String> {
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect()
}

async fn read_page(reply: Reply) -> Result<MultiStatus, Failure> {
    match reply.status() {
        StatusCode::MULTI_STATUS => reply.page().await,
        status => Err(io::Error::other(format!("the server answers {status}, without a listing")).into()),
    }
}

/// The names in a folder. A subfolder's name ends in a slash.
async fn children(folder: Remote) -> io::Result<Vec<String>> {
    let spec = RequestSpec {
        method: Method::from_bytes(b"PROPFIND").map_err(io::Error::other)?,
        headers: [(HeaderName::from_static("depth"), HeaderValue::from_static("1"))].into_iter().collect(),
        ..RequestSpec::default()
    };
    let resources = folder.request(spec, read_page).await?.response;
    let paths = Vec::from_iter(resources.iter().map(Resource::parts));
    let is_listing_of =
        |own: &&Vec<String>| paths.iter().all(|path| path.starts_with(own) && path.len() <= own.len() + 1);
    let asked = match &folder.address {
        Address::Http(url) => Some(parts(url.path())),
        _ => None,
    };
    // The response also lists the folder itself. Behind a proxy or a redirect, the folder's path differs from
    // the requested one, and is then the shortest path in the response.
    let own = asked.iter().chain(paths.iter().min_by_key(|path| path.len())).find(is_listing_of);
    let own = own.ok_or_else(|| io::Error::other("the server's listing is not that of one folder"))?;
    let name = |(path, resource): (&Vec<String>, &Resource)| {
        path.get(own.len()).map(|name| format!("{name}{}", if resource.is_folder() { "/" } else { "" }))
    };
    let mut names = Vec::from_iter(paths.iter().zip(&resources).filter_map(name));
    names.sort();
    names.dedup();
    Ok(names)
}

pub(super) fn list(root: &Remote, listing: &mut Listing, is_wanted: IsWanted<'_>) -> io::Result<()> {
    let mut waiting = vec![String::new()];
    while !waiting.is_empty() {
        let folders = waiting.split_off(waiting.len().saturating_sub(FOLDERS_AT_ONCE));
        let downloads = Vec::from_iter(
            folders.iter().map(|folder| root.join(folder).push_or_pop(Some("")).start(children)),
        );
        for (folder, download) in folders.iter().zip(downloads) {
            for name in download.wait().map_err(|error| with_context(folder, error))? {
                let path = format!("{folder}{name}");
                listing.add(&path, is_wanted)?;
                if name.ends_with('/') && !is_junk(name.as_bytes()) {
                    if path.matches('/').count() > MAX_DEPTH {
                        return Err(io::Error::other(format!(
                            "{} is more than {MAX_DEPTH} folders deep; remove the link that forms a loop",
                            quoted(path.as_bytes())
                        )));
                    }
                    waiting.push(path);
                }
            }
        }
    }
    Ok(())
}

/// Adds the folder, or advice about WebDAV, to an error from listing.
fn with_context(folder: &str, error: io::Error) -> io::Error {
    let message = match folder {
        _ if is_outage(&error) => return error,
        "" => format!(
            "{error} (a folder on a web server is listed by WebDAV; without it, list the files in a manifest)"
        ),
        _ => format!("in {}: {error}", quoted(folder.as_bytes())),
    };
    io::Error::new(error.kind(), message)
}
