//! A folder with one subfolder of images or videos for each class.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use forebay_core::{
    ClassNames, DType, Dataset, Error, Field, Fingerprint, Request, Result, Source, Spec, TensorList,
    TensorListMut, printable, unknown_name,
};
use rayon::prelude::*;

use crate::Storage;
use crate::classes::{composed, labels_by_name};
use crate::listing::{self, IMAGES, Media, VIDEOS, files_below, is_junk, subfolders};
use crate::storage::{Location, OriginalKeys, Remote, read_files, thread_pool};
use crate::strings::{Strings, os_string};

/// Images in one folder for each class, in the order of torchvision's `ImageFolder`.
///
/// Its fields are `image` (the encoded file), `label` (`int64`) and `path`. Names that start with a
/// dot, and `__MACOSX`, are neither classes nor samples. Folders whose names differ only in how an
/// accent is stored are one class.
pub type ImageFolder = Folder<false>;

/// Videos in one folder for each class. It is like an [`ImageFolder`], with the field `video` in place of
/// `image`.
pub type VideoFolder = Folder<true>;

/// An [`ImageFolder`] or a [`VideoFolder`].
pub struct Folder<const OF_VIDEOS: bool> {
    storage: Storage,
    root: Location,
    /// `None` for an unlabelled dataset, whose only folder is the root itself.
    classes: Option<ClassNames>,
    folders: Vec<ClassFolder>,
    /// The index after each folder's last sample.
    folder_ends: Vec<usize>,
    /// The path of each sample, relative to its class's folder.
    files: Strings,
    original_keys: OriginalKeys,
}

/// A subfolder of the root, and the label of its files.
struct ClassFolder {
    name: OsString,
    label: usize,
}

/// The source of a root folder's subfolders, and of the files in each.
enum Tree {
    Local(PathBuf),
    /// The paths in each subfolder, all from one recursive listing.
    Remote(HashMap<OsString, Strings>, OriginalKeys),
}

impl Tree {
    /// With `flat`, the root counts as its own only subfolder, whose name is empty.
    fn new(root: &Location, media: &Media, flat: bool) -> Result<Self> {
        match root {
            Location::Local { .. } => Ok(Self::Local(root.shown())),
            Location::Remote(remote) => {
                Self::of_remote(remote, media, flat).map_err(|error| root.listing_error(error))
            }
        }
    }

    fn of_remote(remote: &Remote, media: &Media, flat: bool) -> std::io::Result<Self> {
        let listing = remote.list(&|path| media.has(path) && (flat || path.contains(&b'/')))?;
        let folders = listing.folders.iter().map(String::as_bytes).filter(|name| !is_junk(name));
        let mut classes: HashMap<_, _> = folders.map(|name| (os_string(name), Strings::default())).collect();
        for path in listing.files.iter() {
            let slash = path.iter().position(|&byte| byte == b'/').filter(|_| !flat);
            let (class, name) = slash.map_or((&[][..], path), |at| (&path[..at], &path[at + 1..]));
            classes.entry(os_string(class)).or_default().push(name);
        }
        Ok(Self::Remote(classes, listing.original_keys))
    }

    fn into_original_keys(self) -> OriginalKeys {
        match self {
            Self::Local(_) => OriginalKeys::default(),
            Self::Remote(_, original_keys) => original_keys,
        }
    }

    fn subfolders(&self) -> Result<Vec<OsString>> {
        match self {
            Self::Local(root) => subfolders(root),
            Self::Remote(classes, _) => {
                let mut names = Vec::from_iter(classes.keys().cloned());
                names.sort();
                Ok(names)
            }
        }
    }

    fn files(&self, class: &OsString, media: &Media) -> Result<Strings> {
        match self {
            Self::Local(root) => files_below(&root.join(class), usize::MAX, |path| media.has(path))
                .map(|found| listing::sorted(&found)),
            Self::Remote(classes, _) => Ok(classes.get(class).map(listing::sorted).unwrap_or_default()),
        }
    }
}

/// Makes a class of each folder, in their order.
fn find_classes(folders: Vec<OsString>) -> (ClassNames, Vec<ClassFolder>) {
    let (mut labels, mut classes) = (HashMap::new(), Vec::new());
    let folders = Vec::from_iter(folders.into_iter().map(|name| {
        let label = *labels.entry(composed(name.as_encoded_bytes()).into_owned()).or_insert(classes.len());
        if label == classes.len() {
            classes.push(name.clone());
        }
        ClassFolder { name, label }
    }));
    (ClassNames::found(classes), folders)
}

/// The folders that `classes` names, in that order. Refuses a class that looks misspelt.
fn choose_folders(root: &Location, classes: &[OsString], folders: Vec<OsString>) -> Result<Vec<ClassFolder>> {
    let labels = labels_by_name(classes)?;
    let (mut chosen, mut unnamed, mut has_folder) = (Vec::new(), Vec::new(), vec![false; classes.len()]);
    for name in folders {
        match labels.get(&*composed(name.as_encoded_bytes())) {
            Some(&label) => {
                has_folder[label] = true;
                chosen.push(ClassFolder { name, label });
            }
            None => unnamed.push(name.to_string_lossy().into_owned()),
        }
    }
    if let Some(label) = has_folder.iter().position(|has| !has).filter(|_| !unnamed.is_empty()) {
        let class = classes[label].to_string_lossy();
        let why = unknown_name("class folder", &class, unnamed.iter().map(String::as_str));
        return Err(Error::Argument(format!("in {}, {why}", printable(root.shown().display()))));
    }
    chosen.sort_by_key(|folder| folder.label);
    Ok(chosen)
}

/// How a [`VideoFolder`] is listed.
pub type VideoFolderOptions = ImageFolderOptions;

/// How an [`ImageFolder`] is listed.
#[derive(Clone, Default)]
pub struct ImageFolderOptions {
    storage: Storage,
    classes: Option<Vec<OsString>>,
}

impl ImageFolderOptions {
    /// Sets how files are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Takes only these subfolders, and labels them in this order. A class may lack a folder, as in a
    /// validation set. But if there is also a folder that no class names, the class is refused as a likely
    /// misspelling.
    #[must_use]
    pub fn classes(self, classes: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { classes: Some(classes.into_iter().map(Into::into).collect()), ..self }
    }
}

impl<const OF_VIDEOS: bool> Folder<OF_VIDEOS> {
    const MEDIA: &Media = if OF_VIDEOS { &VIDEOS } else { &IMAGES };

    /// Lists `root`, a path or a URL. Its subfolders, sorted, are the classes.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(root, &ImageFolderOptions::default())
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with(root: impl AsRef<Path>, options: &ImageFolderOptions) -> Result<Self> {
        let ImageFolderOptions { storage, classes } = options.clone();
        let root = storage.locate(root.as_ref())?;
        let tree = Tree::new(&root, Self::MEDIA, false)?;
        let folders = tree.subfolders()?;
        if folders.is_empty() {
            let root = printable(root.shown().display());
            return Err(Error::Argument(format!(
                "{root} has no class folders; {}s belong in {root}/<class>/",
                Self::MEDIA.noun
            )));
        }
        let (classes, folders) = match classes {
            Some(classes) => (ClassNames::given(&classes), choose_folders(&root, &classes, folders)?),
            None => find_classes(folders),
        };
        Self::list(storage, root, tree, Some(classes), folders)
    }

    /// Lists all files below `root` with the label 0, which has no name.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        let storage = Storage::default();
        let root = storage.locate(root.as_ref())?;
        let tree = Tree::new(&root, Self::MEDIA, true)?;
        Self::list(storage, root, tree, None, vec![ClassFolder { name: OsString::new(), label: 0 }])
    }

    fn list(
        storage: Storage,
        root: Location,
        tree: Tree,
        classes: Option<ClassNames>,
        folders: Vec<ClassFolder>,
    ) -> Result<Self> {
        let list = |folder: &ClassFolder| tree.files(&folder.name, Self::MEDIA);
        let lists: Vec<_> = thread_pool(folders.len())?.install(|| folders.par_iter().map(list).collect());
        let (mut files, mut folder_ends) = (Strings::default(), Vec::new());
        for list in lists {
            files.extend(list?.iter());
            folder_ends.push(files.len());
        }
        if files.len() == 0 {
            let advice = if OF_VIDEOS { "" } else { ". For videos, use video_folder" };
            let (noun, extensions) = (Self::MEDIA.noun, Self::MEDIA.extensions.join(", ."));
            return Err(Error::Argument(format!(
                "found no {noun}s in {}; their names must end in .{extensions}{advice}",
                printable(root.shown().display())
            )));
        }
        Ok(Self {
            storage,
            root,
            classes,
            folders,
            folder_ends,
            files,
            original_keys: tree.into_original_keys(),
        })
    }

    /// The name of each label.
    pub fn classes(&self) -> &[OsString] {
        self.classes.as_ref().map_or(&[][..], |classes| &classes.names[..])
    }

    fn folder(&self, index: u64) -> &ClassFolder {
        &self.folders[self.folder_ends.partition_point(|&end| end as u64 <= index)]
    }

    fn locate(&self, index: u64) -> Location {
        let (class, file) = (self.folder(index).name.as_encoded_bytes(), self.files.get(index as usize));
        let separator = if class.is_empty() {
            ""
        } else if matches!(self.root, Location::Remote(_)) {
            "/"
        } else {
            std::path::MAIN_SEPARATOR_STR
        };
        self.original_keys.locate(&self.root, &[class, separator.as_bytes(), file].concat())
    }
}

/// Reads the field `path`, for any source that knows its samples' paths.
pub(crate) fn read_paths(
    source: &dyn Source,
    request: &Request<'_>,
    kind: forebay_core::MemoryKind,
) -> Result<TensorList> {
    let path = |index| source.path(index).unwrap_or_default().into_os_string().into_encoded_bytes();
    let paths = Vec::from_iter(request.samples.iter().map(|sample| path(sample.index)));
    TensorListMut::from_strings(request.memory, kind, Spec::text(), &paths)
}

impl<const OF_VIDEOS: bool> Source for Folder<OF_VIDEOS> {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let labels = || request.samples.iter().map(|sample| self.folder(sample.index).label as i64);
        let read = |&(name, kind)| match name {
            _ if name == Self::MEDIA.noun => {
                read_files(self, request, &self.storage, (name, kind), |index| Ok(self.locate(index)))
            }
            "label" => TensorListMut::from_scalars(request.memory, kind, labels()),
            "path" => read_paths(self, request, kind),
            _ => Err(Error::Graph(unknown_name("field", name, [Self::MEDIA.noun, "label", "path"]))),
        };
        request.fields.iter().map(read).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        (index < self.len()).then(|| self.locate(index).shown())
    }
}

impl<const OF_VIDEOS: bool> Dataset for Folder<OF_VIDEOS> {
    fn len(&self) -> u64 {
        self.files.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::new(Self::MEDIA.noun, Spec::bytes()),
            Field::new("label", Spec::new(DType::I64, 0)),
            Field::new("path", Spec::text()),
        ]
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.classes.as_ref()
    }

    fn fingerprint(&self) -> u64 {
        let mut fingerprint = Fingerprint::default();
        for (index, file) in (0..).zip(self.files.iter()) {
            let ClassFolder { name, label } = self.folder(index);
            // A copy of the dataset on another system may have other separators and another Unicode
            // normalization.
            fingerprint.number(*label as u64).bytes(&composed(name.as_encoded_bytes()));
            for part in file.split(listing::is_separator) {
                fingerprint.bytes(&composed(part));
            }
        }
        fingerprint.finish()
    }
}
