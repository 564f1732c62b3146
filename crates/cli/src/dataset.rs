//! Opening whatever dataset the user names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use forebay::ops::is_video;
use forebay::{
    Coco, DType, Dataset, Error, Field, FileList, FileListOptions, Folder, Lookup, Spec, WebDataset,
    WebDatasetOptions,
};

/// The extensions that count as the image of a sample in a shard, in order of preference.
const IMAGES: &[&str] = &["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pnm"];
/// The same for videos, where a sample has no image.
const VIDEOS: &[&str] = &["mp4", "webm", "mkv", "mov", "m4v", "avi"];
const PARQUET: &[&str] = &[".parquet", ".parq", ".pq"];
const MANIFESTS: &[&str] = &[".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".lst", ".list"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A folder of images or videos, a manifest, a COCO annotation file, or tar shards or Parquet files as a
    /// brace pattern, a glob or a folder; or a URL of those
    dataset: PathBuf,
    /// The folder that the paths in a manifest or a COCO file are relative to [default: that file's]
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
    /// The extension of the images or videos in shards, or their column in Parquet; "video" takes the videos
    /// of a folder that has images too [default: image, jpg, png and the like, or else video, mp4 and the
    /// like]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
}

pub struct Opened {
    pub dataset: Arc<dyn Dataset>,
    /// The field of the encoded images or videos.
    pub file: String,
    /// The field of the labels, if there is one.
    pub label: Option<String>,
    /// The name of each label, where labels have names.
    pub classes: BTreeMap<i64, String>,
    /// The fields of a COCO file's annotations.
    pub annotations: Vec<&'static str>,
}

impl Opened {
    fn new(dataset: impl Dataset, classes: Option<Vec<OsString>>) -> Self {
        let has = |name: &&str| {
            dataset.fields().iter().any(|field| field.name == *name && field.spec == Spec::new(DType::I64, 0))
        };
        let named = dataset.class_names().map(|classes| &classes.field[..]);
        let label = named.into_iter().chain(["label", "cls"]).find(has).map(Into::into);
        let names = classes.iter().flatten().map(|name| name.to_string_lossy().into_owned());
        let has_video = dataset.fields().contains(&Field::new("video", Spec::bytes()));
        Self {
            file: if has_video { "video" } else { "image" }.into(),
            label,
            dataset: Arc::new(dataset),
            classes: (0..).zip(names).collect(),
            annotations: Vec::new(),
        }
    }

    /// Whether the files are videos, by their field's name or else by the first one's content.
    pub fn has_videos(&self) -> bool {
        let is_first_a_video =
            || Ok::<_, Error>(is_video(self.dataset.read_rows(&[0], &[&self.file], None)?[0].host()?.get(0)));
        self.file == "video" || VIDEOS.contains(&&self.file[..]) || is_first_a_video().unwrap_or(false)
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Storage(_)))
}

/// Tries another kind of dataset if the first could not be opened. The first error stands, unless there are files of
/// the other kind or storage is out of reach.
fn or_next(first: Result<Opened>, next: impl FnOnce() -> Result<Opened>) -> Result<Opened> {
    first.or_else(|error| match is_outage(&error) {
        true => Err(error),
        false => next().map_err(|other| match other.downcast_ref() {
            Some(Error::Listing { source, .. }) if source.kind() != io::ErrorKind::InvalidData => error,
            _ => other,
        }),
    })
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
        let has_manifest_options = self.path_column.is_some() || self.encoding.is_some();
        let is_parquet = |name: &str| PARQUET.iter().any(|end| name.trim_end_matches('}').ends_with(end));
        if is_parquet(name) {
            self.parquet()
        } else if is_shard(name)
            || is_pattern
            || (has_shards && !entries.iter().any(|entry| entry.path().is_dir()))
        {
            self.shards()
        } else if self.dataset.is_file() && IMAGES.contains(&name.rsplit('.').next().unwrap_or_default()) {
            bail!("{} is an image, not a dataset; give its folder", self.dataset.display())
        } else if self.dataset.is_file() && VIDEOS.contains(&name.rsplit('.').next().unwrap_or_default()) {
            Ok(Opened::new(forebay::Files::new([&self.dataset], &Default::default())?, None))
        } else if name.ends_with(".json") && !self.dataset.is_dir() && !has_manifest_options {
            self.coco()
        } else if self.dataset.is_file()
            || (!self.dataset.is_dir() && MANIFESTS.iter().any(|end| name.ends_with(end)))
        {
            self.manifest()
        } else {
            let opened = or_next(self.folder(), || self.shards());
            or_next(opened, || self.parquet())
        }
    }

    fn folder(&self) -> Result<Opened> {
        if self.field.as_deref() == Some("video") {
            return Ok(self.folder_of::<true>()?);
        }
        match self.folder_of::<false>() {
            Err(error @ Error::Argument(_)) => Ok(self.folder_of::<true>().map_err(|_| error)?),
            opened => Ok(opened?),
        }
    }

    fn folder_of<const OF_VIDEOS: bool>(&self) -> forebay::Result<Opened> {
        match Folder::<OF_VIDEOS>::open(&self.dataset) {
            Ok(folder) => {
                let classes = folder.classes().to_vec();
                Ok(Opened::new(folder, Some(classes)))
            }
            // The folder has no class folders with such files, so open it without labels.
            Err(Error::Argument(_)) => Ok(Opened {
                label: None,
                ..Opened::new(Folder::<OF_VIDEOS>::unlabelled(&self.dataset)?, None)
            }),
            Err(error) => Err(error),
        }
    }

    /// Opens a COCO file, or a manifest if the JSON turns out not to be COCO.
    fn coco(&self) -> Result<Opened> {
        // Cut off a URL's query before taking its parent folder, because the query may contain slashes.
        let shown = self.dataset.to_str().filter(|name| name.starts_with("http"));
        let file = shown.and_then(|url| url.split('?').next()).map_or(&*self.dataset, Path::new);
        match Coco::open(self.root.as_deref().or(file.parent()).unwrap_or(file), &self.dataset) {
            Ok(coco) => {
                let (classes, annotations) = (coco.categories().clone(), coco.annotated_fields());
                let label = annotations.contains(&"labels").then(|| "labels".into());
                Ok(Opened { dataset: Arc::new(coco), file: "image".into(), label, classes, annotations })
            }
            Err(Error::Listing { source, .. }) if source.kind() == io::ErrorKind::InvalidInput => {
                self.manifest()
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

    #[cfg(feature = "parquet")]
    fn parquet(&self) -> Result<Opened> {
        let table = forebay::Parquet::open(&self.dataset)?;
        let files = Vec::from_iter(
            table.fields().into_iter().filter(|field| field.spec == Spec::bytes()).map(|field| field.name),
        );
        let usual = || {
            ["image", "img"]
                .iter()
                .chain(IMAGES)
                .chain(&["video"])
                .find_map(|usual| files.iter().find(|name| name == usual))
        };
        let image = match &self.field {
            Some(field) => files.iter().find(|name| *name == field),
            None => usual().or(files.first().filter(|_| files.len() == 1)),
        };
        let Some(file) = image.cloned() else {
            bail!("the table's columns of encoded files are {files:?}. Name that of the images with --field")
        };
        let classes = table.class_names().map(|classes| classes.names.to_vec());
        Ok(Opened { file, ..Opened::new(table, classes) })
    }

    #[cfg(not(feature = "parquet"))]
    fn parquet(&self) -> Result<Opened> {
        let why = "Forebay was built without the cargo feature parquet";
        Err(Error::listing(&self.dataset, io::Error::new(io::ErrorKind::Unsupported, why)).into())
    }

    fn shards(&self) -> Result<Opened> {
        let open = |name, usual: &[&str]| {
            let extensions = self.field.as_deref().map_or(usual.to_vec(), |field| vec![field]);
            WebDataset::open_with(&[&self.dataset], &WebDatasetOptions::default().alias(name, extensions))
        };
        let opened = match self.field.as_deref().is_some_and(|field| VIDEOS.contains(&field)) {
            true => open("video", VIDEOS),
            false => open("image", IMAGES).or_else(|error| match error {
                Error::Argument(_) if self.field.is_none() => open("video", VIDEOS).map_err(|_| error),
                error => Err(error),
            }),
        };
        match opened {
            Ok(shards) => Ok(Opened::new(shards, None)),
            Err(Error::Argument(why)) if why.contains("no extension") => {
                bail!("{why}. Name that of the images with --field")
            }
            Err(error) => Err(error.into()),
        }
    }
}
