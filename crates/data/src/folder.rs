//! A folder with one subfolder of images for each class.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use forebay_core::{
    DType, Dataset, Error, Field, Request, Result, Source, Spec, TensorList, TensorListMut, unknown_name,
};
use rayon::prelude::*;

use crate::files::{PathList, read_files};
use crate::listing::{EXTENSIONS, images_below, subfolders, unlistable};

/// Listing waits on storage more than it computes.
const LISTING_THREADS: usize = 16;

/// Images in one folder for each class, in the order of torchvision's `ImageFolder`.
///
/// Its fields are `image` (the encoded file), `label` (`int64`) and `path`. Names that start with a
/// dot, and `__MACOSX`, are neither classes nor samples.
pub struct ImageFolder {
    /// As the user gave it, for `path` and errors.
    root: PathBuf,
    /// What is read, so that changing the working folder does no harm.
    absolute_root: PathBuf,
    classes: Vec<OsString>,
    /// The index after each class's last sample.
    class_ends: Vec<usize>,
    /// Relative to their class's folder.
    files: PathList,
}

impl ImageFolder {
    /// Lists `root`. Its subfolders, sorted, are the classes.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let classes = subfolders(root)?;
        if classes.is_empty() {
            let root = root.display();
            return Err(Error::Argument(format!(
                "{root} has no class folders; images belong in {root}/<class>/"
            )));
        }
        Self::list(root, classes, |_| true)
    }

    /// Lists the subfolders of `root` that `classes` names, and labels them in that order. A class
    /// may lack a folder, as in a validation set, unless some folder is not named either: that looks
    /// like a misspelling.
    pub fn with_classes(
        root: impl AsRef<Path>,
        classes: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self> {
        let (root, classes) = (root.as_ref(), classes.into_iter().map(Into::into).collect::<Vec<OsString>>());
        let mut named = HashSet::new();
        if let Some(twice) = classes.iter().find(|class| !named.insert(*class)) {
            return Err(Error::Argument(format!("classes names {twice:?} twice")));
        }
        let folders = subfolders(root)?;
        let unnamed: Vec<_> = folders
            .iter()
            .filter(|folder| !named.contains(folder))
            .map(|name| name.to_string_lossy())
            .collect();
        let folders: HashSet<&OsString> = folders.iter().collect();
        if let Some(class) =
            classes.iter().find(|class| !folders.contains(class)).filter(|_| !unnamed.is_empty())
        {
            let why =
                unknown_name("class folder", &class.to_string_lossy(), unnamed.iter().map(AsRef::as_ref));
            return Err(Error::Argument(format!("in {}, {why}", root.display())));
        }
        Self::list(root, classes, |class| folders.contains(class))
    }

    /// Lists all images below `root` as one class, whose name is empty.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        Self::list(root.as_ref(), vec![OsString::new()], |_| true)
    }

    fn list(root: &Path, classes: Vec<OsString>, exists: impl Fn(&OsString) -> bool + Sync) -> Result<Self> {
        let absolute_root = std::path::absolute(root).map_err(|error| unlistable(root, error))?;
        // Not rayon's global pool: its threads would outlive this call, and not survive a fork.
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(classes.len().clamp(1, LISTING_THREADS)).build();
        let pool = pool.map_err(|error| unlistable(root, std::io::Error::other(error)))?;
        let list =
            |class| if exists(class) { images_below(&root.join(class)) } else { Ok(PathList::default()) };
        let lists: Vec<_> = pool.install(|| classes.par_iter().map(list).collect());

        let (mut files, mut class_ends) = (PathList::default(), Vec::new());
        for list in lists {
            files.append(&list?);
            class_ends.push(files.len());
        }
        if files.len() == 0 {
            let extensions = EXTENSIONS.join(", .");
            return Err(Error::Argument(format!(
                "found no images in {}; their names must end in .{extensions}",
                root.display()
            )));
        }
        Ok(Self { root: root.to_owned(), absolute_root, classes, class_ends, files })
    }

    /// The name of each label.
    pub fn classes(&self) -> &[OsString] {
        &self.classes
    }

    fn label(&self, index: u64) -> usize {
        self.class_ends.partition_point(|&end| end as u64 <= index)
    }

    fn path_below(&self, root: &Path, index: u64) -> PathBuf {
        let mut path = root.join(&self.classes[self.label(index)]);
        path.push(self.files.get(index as usize));
        path
    }
}

impl Source for ImageFolder {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let indices = || request.samples.iter().map(|sample| sample.index);
        let read = |&(name, kind)| match name {
            "image" => read_files(self, request, kind, |index| self.path_below(&self.absolute_root, index)),
            "label" => TensorListMut::from_scalars(
                request.memory,
                kind,
                indices().map(|index| self.label(index) as i64),
            ),
            "path" => {
                let paths = indices()
                    .map(|index| self.path_below(&self.root, index).into_os_string().into_encoded_bytes());
                TensorListMut::from_strings(request.memory, kind, Spec::text(), &paths.collect::<Vec<_>>())
            }
            _ => Err(Error::Graph(unknown_name("field", name, ["image", "label", "path"]))),
        };
        request.fields.iter().map(read).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        (index < self.len()).then(|| self.path_below(&self.root, index))
    }
}

impl Dataset for ImageFolder {
    fn len(&self) -> u64 {
        self.files.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::new("image", Spec::bytes()),
            Field::new("label", Spec::new(DType::I64, 0)),
            Field::new("path", Spec::text()),
        ]
    }
}
