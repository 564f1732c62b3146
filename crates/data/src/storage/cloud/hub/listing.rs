//! Listing a folder of a repository on the Hub, page by page.

use std::collections::HashSet;
use std::io;

use reqwest::header::LINK;
use serde::Deserialize;
use url::Url;

use super::Repository;
use crate::storage::cloud::Remote;
use crate::storage::cloud::request::{MAX_PAGE, Reply, RequestSpec};
use crate::storage::cloud::retry::Failure;
use crate::storage::listing::{IsWanted, Listing};

#[derive(Deserialize)]
struct Item {
    r#type: String,
    /// From the repository's root.
    path: String,
}

/// The items of one page, and the reference to the next page.
async fn read_page(reply: Reply) -> Result<(Vec<Item>, Option<String>), Failure> {
    let links = reply.header(LINK).unwrap_or_default().split('<').filter_map(|link| link.split_once('>'));
    let is_next = |parameters: &str| {
        parameters.replace(['"', ' '], "").split([';', ',']).any(|each| each == "rel=next")
    };
    let next = links.filter(|(_, parameters)| is_next(parameters)).map(|(url, _)| url.to_owned()).next();
    let items =
        serde_json::from_slice(&reply.body(MAX_PAGE).await?).map_err(|error| match error.is_eof() {
            true => Failure::Transient("the listing broke off".into()),
            false => io::Error::other("the server's answer is not a listing; check the variable HF_ENDPOINT")
                .into(),
        })?;
    Ok((items, next))
}

fn first_page(repository: &Repository, folder: &str) -> Url {
    let mut url = repository.url(&["api"], "tree", folder);
    url.set_query(Some("recursive=true"));
    url
}

pub(in crate::storage::cloud) fn list(
    root: &Remote,
    (repository, folder): (&Repository, &str),
    listing: &mut Listing,
    is_wanted: IsWanted<'_>,
) -> io::Result<()> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let (mut page, mut seen) = (Some(first_page(repository, folder)), HashSet::new());
    let mut is_pinned = repository.commit.get().is_some();
    while let Some(url) = page.take() {
        let spec = RequestSpec { hub_api: Some(url.clone()), ..RequestSpec::default() };
        let (items, next) =
            root.start(|remote| async move { remote.request(spec, read_page).await }).wait()?;
        // Only a file's response names the commit. So the listing starts again once a file has been asked for.
        if !is_pinned && let Some(file) = items.iter().find(|item| item.r#type == "file") {
            root.join(file.path.strip_prefix(&prefix).unwrap_or_default()).get_version().wait()?;
            (page, is_pinned, *listing) = (Some(first_page(repository, folder)), true, Listing::default());
            seen.clear();
            continue;
        }
        for Item { r#type, path } in &items {
            if let Some(relative) = path.strip_prefix(&prefix) {
                listing.add(&format!("{relative}{}", if r#type == "file" { "" } else { "/" }), is_wanted)?;
            }
        }
        if let Some(next) = next {
            let next = url
                .join(&next)
                .ok()
                .filter(|next| next.origin() == url.origin() && seen.insert(next.clone()));
            page = Some(next.ok_or_else(|| {
                io::Error::other("the listing's next page is on another server, or repeats")
            })?);
        }
    }
    Ok(())
}
