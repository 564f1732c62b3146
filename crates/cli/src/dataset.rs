//! Opening whatever dataset the user names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use forebay::{
    Coco, DType, Dataset, Error, FileList, FileListOptions, ImageFolder, Spec, WebDataset, WebDatasetOptions,
};

/// The extensions that count as the image of a sample in a shard, in order of preference.
const IMAGES: &[&str] = &["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pnm"];
const PARQUET: &[&str] = &[".parquet", ".parq", ".pq"];
const MANIFESTS: &[&str] = &[".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".lst", ".list"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A folder of images, a manifest, a COCO annotation file, or tar shards or Parquet files as a brace pattern, a glob or a folder; or a URL of those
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
    /// The extension of the images in shards, or their column in Parquet [default: image, jpg, png and the like]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
}

pub struct Opened {
    pub dataset: Arc<dyn Dataset>,
    /// The field of the encoded images.
    pub image: String,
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
        Self {
            image: "image".into(),
            label,
            dataset: Arc::new(dataset),
            classes: (0..).zip(names).collect(),
            annotations: Vec::new(),
        }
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
        match ImageFolder::open(&self.dataset) {
            Ok(folder) => {
                let classes = folder.classes().to_vec();
                Ok(Opened::new(folder, Some(classes)))
            }
            // The folder has no class folders with images, so open it without labels.
            Err(Error::Argument(_)) => {
                Ok(Opened { label: None, ..Opened::new(ImageFolder::unlabelled(&self.dataset)?, None) })
            }
            Err(error) => Err(error.into()),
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
                Ok(Opened { dataset: Arc::new(coco), image: "image".into(), label, classes, annotations })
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
            ["image", "img"].iter().chain(IMAGES).find_map(|usual| files.iter().find(|name| name == usual))
        };
        let image = match &self.field {
            Some(field) => files.iter().find(|name| *name == field),
            None => usual().or(files.first().filter(|_| files.len() == 1)),
        };
        let Some(image) = image.cloned() else {
            bail!("the table's columns of encoded files are {files:?}. Name that of the images with --field")
        };
        let classes = table.class_names().map(|classes| classes.names.to_vec());
        Ok(Opened { image, ..Opened::new(table, classes) })
    }

    #[cfg(not(feature = "parquet"))]
    fn parquet(&self) -> Result<Opened> {
        let why = "Forebay was built without the cargo feature parquet";
        Err(Error::listing(&self.dataset, io::Error::new(io::ErrorKind::Unsupported, why)).into())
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
