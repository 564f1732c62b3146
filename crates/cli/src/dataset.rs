//! Opening whatever dataset the user names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use forebay::{
    Content, Dataset, Error, FileList, FileListOptions, ImageFolder, WebDataset, WebDatasetOptions,
};

/// The extensions that make a shard's image field, in order of preference.
const IMAGES: &[&str] = &["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pnm"];
const MANIFESTS: &[&str] = &[".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".lst", ".list"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A folder of images, a manifest, or tar shards as a brace pattern, a glob or a folder; or a URL of those
    dataset: PathBuf,
    /// The folder that a manifest's paths are relative to [default: the manifest's]
    #[arg(long)]
    root: Option<PathBuf>,
    /// A manifest's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// A manifest's column of paths, where its name is not a usual one
    #[arg(long, value_name = "NAME")]
    path_column: Option<String>,
    /// A manifest's column of labels, where its name is not a usual one
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// Takes no column of a manifest as its labels
    #[arg(long, conflicts_with = "label_column")]
    unlabelled: bool,
    /// The names of a manifest's labels, in order
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    classes: Option<Vec<OsString>>,
    /// The extension of the images in shards [default: jpg, png and the like]
    #[arg(long, value_name = "EXTENSION")]
    field: Option<String>,
}

pub struct Opened {
    /// It has a field `image`.
    pub dataset: Arc<dyn Dataset>,
    /// The field of the labels, if there is one.
    pub label: Option<&'static str>,
    pub classes: Option<Vec<OsString>>,
}

impl Opened {
    fn new(dataset: impl Dataset, classes: Option<Vec<OsString>>) -> Self {
        let has = |name: &&str| {
            dataset.fields().iter().any(|field| field.name == *name && field.spec.content == Content::Numbers)
        };
        Self { label: ["label", "cls"].into_iter().find(has), dataset: Arc::new(dataset), classes }
    }
}

impl Options {
    pub fn open(&self) -> Result<Opened> {
        let name = self.dataset.to_string_lossy().to_lowercase();
        let name = name.split('?').next().filter(|_| name.starts_with("http")).unwrap_or(&name);
        let is_shard =
            |name: &str| WebDataset::is_shard(name.rsplit('/').next().unwrap_or(name).trim_end_matches('}'));
        let entries = Vec::from_iter(self.dataset.read_dir().into_iter().flatten().flatten());
        let has_shards = entries.iter().any(|entry| is_shard(&entry.file_name().to_string_lossy()));
        let is_pattern = !self.dataset.exists() && name.contains(['*', '{']);
        if is_shard(name) || is_pattern || (has_shards && !entries.iter().any(|entry| entry.path().is_dir()))
        {
            self.shards()
        } else if self.dataset.is_file() && IMAGES.contains(&name.rsplit('.').next().unwrap_or_default()) {
            bail!("{} is an image, not a dataset; give its folder", self.dataset.display())
        } else if self.dataset.is_file()
            || (!self.dataset.is_dir() && MANIFESTS.iter().any(|end| name.ends_with(end)))
        {
            self.manifest()
        } else {
            self.folder()
                .or_else(|error| self.shards().map_err(|other| if has_shards { other } else { error }))
        }
    }

    fn folder(&self) -> Result<Opened> {
        match ImageFolder::open(&self.dataset) {
            Ok(folder) => {
                let classes = folder.classes().to_vec();
                Ok(Opened::new(folder, Some(classes)))
            }
            // It has no class folders with images.
            Err(Error::Argument(_)) => {
                Ok(Opened { label: None, ..Opened::new(ImageFolder::unlabelled(&self.dataset)?, None) })
            }
            Err(error) => Err(error.into()),
        }
    }

    fn manifest(&self) -> Result<Opened> {
        let mut options = self.root.iter().fold(FileListOptions::default(), FileListOptions::root);
        options = self.encoding.iter().fold(options, FileListOptions::encoding);
        options = self.path_column.iter().fold(options, FileListOptions::path_column);
        options = self.label_column.iter().fold(options, |options, name| options.label_column(Some(name)));
        options = self.classes.iter().fold(options, FileListOptions::classes);
        options = if self.unlabelled { options.label_column(None) } else { options };
        let list = FileList::open_with(&self.dataset, &options)?;
        let classes = list.classes().map(<[_]>::to_vec);
        Ok(Opened::new(list, classes))
    }

    fn shards(&self) -> Result<Opened> {
        let extensions = self.field.as_deref().map_or(IMAGES.to_vec(), |field| vec![field]);
        match WebDataset::open_with(
            &[&self.dataset],
            &WebDatasetOptions::default().alias("image", extensions),
        ) {
            Ok(shards) => Ok(Opened::new(shards, None)),
            Err(Error::Argument(why)) if why.contains("no extension") => {
                bail!("{why}. Name that of the images with --field")
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Text with its control characters escaped, so that a file's name cannot steer a terminal or forge a line.
pub fn printable(text: &str) -> String {
    let escaped = |character: char| {
        if character.is_control() { character.escape_default().to_string() } else { character.into() }
    };
    text.chars().map(escaped).collect()
}
