//! Files without labels.

use std::path::{Path, PathBuf};

use forebay_core::{
    Dataset, Error, Field, Fingerprint, Request, Result, Source, Spec, TensorList, printable, unknown_name,
};

use crate::Storage;
use crate::folder::read_paths;
use crate::listing::{is_image, is_separator};
use crate::paths::Paths;
use crate::pattern::{self, FileKind, Found};
use crate::strings::Strings;

const IMAGES: FileKind = FileKind { noun: "image", is_one: is_image, is_nested: true };

/// Files without labels. Its fields are `image` (the encoded file) and `path`. Videos are also the field
/// `video`.
pub struct Files(pub(crate) Paths);

impl Files {
    /// The images at any depth of a folder, or the files that a glob matches, in sorted order. A glob that ends in
    /// `*` takes only images.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(source, &Storage::default())
    }

    /// As [`open`](Self::open), with settings for URLs.
    pub fn open_with(source: impl AsRef<Path>, storage: &Storage) -> Result<Self> {
        let source = source.as_ref();
        match pattern::find(storage, source, &IMAGES)? {
            Found::File(file) => {
                file.version().map_err(|error| file.listing_error(error))?;
                if !is_image(file.file_name().as_bytes()) {
                    return Err(Error::Argument(format!(
                        "{} is neither a folder nor an image; file_list reads a list of files",
                        printable(file.shown().display())
                    )));
                }
                Self::new([source], storage)
            }
            Found::Listed { folder, names, original_keys, .. } => {
                let takes_all = !source.as_os_str().as_encoded_bytes().ends_with(b"*");
                let mut kept = Strings::default();
                kept.extend(
                    names
                        .iter()
                        .filter(|name| takes_all || name.rsplit(is_separator).next().is_some_and(is_image)),
                );
                Self::of(Paths::listed(storage.clone(), folder, kept, original_keys))
            }
        }
    }

    /// The files at these paths or URLs, in this order.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>, storage: &Storage) -> Result<Self> {
        let mut listed = Strings::default();
        paths.into_iter().for_each(|path| listed.push(path.as_ref().as_os_str().as_encoded_bytes()));
        Self::of(Paths::new(storage.clone(), storage.locate("".as_ref())?, listed))
    }

    fn of(paths: Paths) -> Result<Self> {
        if paths.len() == 0 {
            Err(Error::Argument(
                "there are no images; for videos, use video_folder or a glob such as *.mp4".into(),
            ))
        } else {
            Ok(Self(paths))
        }
    }
}

impl Source for Files {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let read = |&(name, kind)| match name {
            "image" | "video" => self.0.read(self, request, (name, kind)),
            "path" => read_paths(self, request, kind),
            _ => Err(Error::Graph(unknown_name("field", name, ["image", "path"]))),
        };
        request.fields.iter().map(read).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.0.shown(index)
    }
}

impl Dataset for Files {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn fields(&self) -> Vec<Field> {
        self.0.fields().into_iter().chain([Field::new("path", Spec::text())]).collect()
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprint::default();
        self.0.hash_into(&mut hash);
        hash.finish()
    }
}
