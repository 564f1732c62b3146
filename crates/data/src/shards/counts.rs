//! The number of samples in each shard, from the files that the tools which make shards leave beside them.

use std::collections::HashMap;
use std::io;

use forebay_core::{Result, printable};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::progress::with_bar;
use crate::storage::{Location, is_outage};

const MAX_FILE_SIZE: u64 = 256 << 20;
/// How many of img2dataset's files are requested at a time.
const FILES_AT_ONCE: usize = 1024;

/// What is claimed about each shard's number of samples.
pub(super) struct Counts {
    pub(super) of_shard: Vec<u64>,
    /// Who claims it, for the error about a wrong count.
    pub(super) source: &'static str,
}

impl Counts {
    /// The error for a shard that turns out to have `found` samples.
    pub(super) fn wrong(&self, shard: usize, found: u64) -> String {
        format!(
            "it has {found} samples, but {} says {}. samples_per_shard= takes one number, or one for each shard. \
             With index=True the shards are counted, and a sample's members may lie apart",
            self.source, self.of_shard[shard]
        )
    }
}

/// timm's `_info.json`.
#[derive(Deserialize)]
struct Info {
    splits: HashMap<String, Split>,
}

#[derive(Deserialize)]
struct Split {
    #[serde(default)]
    filenames: Vec<String>,
    #[serde(default)]
    shard_lengths: Vec<u64>,
}

/// img2dataset's `NNNNN_stats.json`. Only the downloads that succeeded are in the shard.
#[derive(Deserialize)]
struct Stats {
    successes: u64,
}

/// `None` if the file is absent or of another form. An outage is an error, since ranks that disagree on whether there
/// are counts would also disagree on the order.
fn parse<T: DeserializeOwned>(file: &Location, content: io::Result<Vec<u8>>) -> Result<Option<T>> {
    match content {
        Err(error) if is_outage(&error) => Err(file.listing_error(error)),
        Err(_) => Ok(None),
        Ok(content) => Ok(serde_json::from_slice(&content)
            .inspect_err(|error| {
                log::warn!("{} gives no counts of samples: {error}", printable(file.shown().display()))
            })
            .ok()),
    }
}

fn read<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    parse(file, file.start_reading(MAX_FILE_SIZE)())
}

/// Looks each shard up in the file `name` of its folder, which `to_map` turns into counts by shard names.
fn from_folders<T: DeserializeOwned>(
    shards: &[Location],
    name: &str,
    to_map: fn(T) -> HashMap<String, u64>,
) -> Result<Option<Vec<u64>>> {
    let (mut folders, mut counts) = (HashMap::new(), Vec::new());
    for shard in shards {
        let file = shard.parent().join(name.as_bytes());
        let identity = file.identity();
        if !folders.contains_key(&identity) {
            folders.insert(identity.clone(), read(&file)?.map(to_map).unwrap_or_default());
        }
        let Some(&count) = folders[&identity].get(&shard.file_name()) else { return Ok(None) };
        counts.push(count);
    }
    Ok(Some(counts))
}

fn from_stats(shards: &[Location]) -> Result<Option<Vec<u64>>> {
    let stats_of = |shard: &Location| {
        let name = shard.file_name();
        shard.parent().join(format!("{}_stats.json", name.split('.').next().unwrap_or_default()).as_bytes())
    };
    with_bar("counting samples", shards.len(), |bar| {
        let mut counts = Vec::new();
        // The first shard is tried alone, as most datasets have no such files.
        for some in shards.chunks(1).take(1).chain(shards[1..].chunks(FILES_AT_ONCE)) {
            let reads = Vec::from_iter(
                some.iter().map(stats_of).map(|file| (file.start_reading(MAX_FILE_SIZE), file)),
            );
            for (wait, file) in reads {
                let Some(Stats { successes }) = parse(&file, wait())? else { return Ok(None) };
                counts.push(successes);
                bar.inc(1);
            }
        }
        Ok(Some(counts))
    })
}

/// The counts from the first kind of file that covers all shards, of which there must be at least one.
pub(super) fn from_side_files(shards: &[Location]) -> Result<Option<Counts>> {
    let of_splits = |info: Info| {
        info.splits
            .into_values()
            .flat_map(|split| split.filenames.into_iter().zip(split.shard_lengths))
            .collect()
    };
    if let Some(of_shard) = from_folders(shards, "sizes.json", |sizes| sizes)? {
        return Ok(Some(Counts { of_shard, source: "sizes.json" }));
    }
    if let Some(of_shard) = from_folders(shards, "_info.json", of_splits)? {
        return Ok(Some(Counts { of_shard, source: "_info.json" }));
    }
    Ok(from_stats(shards)?.map(|of_shard| Counts { of_shard, source: "its _stats.json" }))
}
