//! A dataset with one more file for each sample.

use std::path::{Path, PathBuf};

use forebay_core::{
    Blocked, Blocks, CategoryNames, ClassNames, Dataset, Error, Field, Fingerprint, Request, Result, Source,
    Spec, TensorList,
};

use crate::files::Files;
use crate::paths::Paths;
use crate::strings::Strings;
use crate::{Storage, text};

/// A dataset with a further field, which holds the bytes of one file for each sample, such as its mask.
pub struct WithFile {
    dataset: Box<dyn Dataset>,
    name: String,
    files: Files,
}

impl WithFile {
    /// Adds the field `name`, or replaces the dataset's own of that name. `paths` has one path or URL for each sample,
    /// and relative ones start from `root`. An empty path makes a bad sample.
    pub fn new(
        dataset: impl Dataset,
        name: impl Into<String>,
        root: impl AsRef<Path>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        storage: &Storage,
    ) -> Result<Self> {
        let (name, mut listed) = (name.into(), Strings::default());
        paths.into_iter().for_each(|path| listed.push(path.as_ref().as_os_str().as_encoded_bytes()));
        text::refuse_built_in(&name, &[])?;
        if listed.len() as u64 != dataset.len() {
            return Err(Error::Argument(format!(
                "there are {} paths for {} samples",
                listed.len(),
                dataset.len()
            )));
        }
        let files = Files(Paths::new(storage.clone(), storage.locate(root.as_ref())?, listed));
        Ok(Self { dataset: Box::new(dataset), name, files })
    }

    fn hash_with(&self, of_dataset: u64) -> u64 {
        Fingerprint::default().number(of_dataset).number(self.files.fingerprint()).finish()
    }
}

impl Source for WithFile {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let others = Vec::from_iter(request.fields.iter().copied().filter(|(name, _)| *name != self.name));
        let mut narrowed = *request;
        narrowed.fields = &others;
        let mut lists = if others.is_empty() { Vec::new() } else { self.dataset.read(&narrowed)? };
        if let Some(at) = request.fields.iter().position(|(name, _)| *name == self.name) {
            lists.insert(at, self.files.0.read(&self.files, request, request.fields[at])?);
        }
        Ok(lists)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.dataset.path(index).or_else(|| self.files.path(index))
    }

    fn path_of_field(&self, field: &str, index: u64) -> Option<PathBuf> {
        if field == self.name { self.files.path(index) } else { self.dataset.path_of_field(field, index) }
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        self.dataset.stated_size(index)
    }
}

impl Dataset for WithFile {
    fn len(&self) -> u64 {
        self.dataset.len()
    }

    fn fields(&self) -> Vec<Field> {
        let others = self.dataset.fields().into_iter().filter(|field| field.name != self.name);
        others.chain([Field::new(&self.name, Spec::bytes())]).collect()
    }

    fn is_pure(&self) -> bool {
        self.dataset.is_pure()
    }

    fn weight(&self, index: u64) -> Option<f64> {
        self.dataset.weight(index)
    }

    fn fingerprint(&self) -> u64 {
        self.hash_with(self.dataset.fingerprint())
    }

    fn listed_label(&self, index: u64) -> Option<i64> {
        self.dataset.listed_label(index).filter(|_| self.name != "label")
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.dataset.class_names().filter(|classes| classes.field != self.name)
    }

    fn category_names(&self) -> Option<CategoryNames> {
        self.dataset.category_names()
    }

    fn blocked(&self) -> Option<&dyn Blocked> {
        self.dataset.blocked().map(|_| self as &dyn Blocked)
    }
}

/// These are called only if the inner dataset has blocks.
impl Blocked for WithFile {
    fn blocks(&self) -> Blocks {
        self.dataset.blocked().map(Blocked::blocks).unwrap_or_default()
    }

    fn is_costly(&self) -> bool {
        self.dataset.costly_blocks().is_some()
    }

    fn outline(&self) -> u64 {
        self.hash_with(self.dataset.blocked().map_or(0, Blocked::outline))
    }

    fn read_ahead(&self, indices: &[u64], fields: &[&str]) {
        let others = Vec::from_iter(fields.iter().copied().filter(|name| *name != self.name));
        self.dataset.blocked().inspect(|blocked| blocked.read_ahead(indices, &others));
    }

    fn index_all(&self) -> Result<()> {
        self.dataset.blocked().map_or(Ok(()), Blocked::index_all)
    }
}
