//! Files that a text, CSV, TSV or JSON Lines manifest lists.

mod columns;
mod labels;
mod layout;
mod lines;
mod rows;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use forebay_core::{
    DType, Dataset, Error, Field, MemoryKind, Request, Result, Source, Spec, TensorList, TensorListMut,
    unknown_name,
};

use self::columns::{Column, with_point};
use self::labels::Labels;
use self::lines::Lines;
use self::rows::Rows;
use crate::folder::read_paths;
use crate::storage::{Location, read_files, url_in};
use crate::strings::Strings;
use crate::{Storage, text};

/// How [`FileList::open_with`] reads a manifest.
#[derive(Clone)]
pub struct FileListOptions {
    storage: Storage,
    root: Option<PathBuf>,
    path_column: Option<String>,
    label_column: Option<String>,
    unlabelled: bool,
    classes: Option<Vec<OsString>>,
    types: Vec<(String, Spec)>,
    max_line_length: usize,
}

impl Default for FileListOptions {
    fn default() -> Self {
        let (storage, root, path_column, label_column, classes, types) = Default::default();
        Self {
            storage,
            root,
            path_column,
            label_column,
            unlabelled: false,
            classes,
            types,
            max_line_length: 16 << 20,
        }
    }
}

impl FileListOptions {
    /// Sets how the manifest and its files are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Sets the folder or the URL that paths are relative to; by default the manifest's folder.
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// Names the column of the paths, where its name is not a usual one.
    #[must_use]
    pub fn path_column(self, name: impl Into<String>) -> Self {
        Self { path_column: Some(name.into()), ..self }
    }

    /// Names the column of the labels, or with `None` makes every column but the paths an ordinary field.
    #[must_use]
    pub fn label_column(self, name: Option<&str>) -> Self {
        Self { label_column: name.map(str::to_owned), unlabelled: name.is_none(), ..self }
    }

    /// Sets the name of each label; by default names are numbered in sorted order.
    #[must_use]
    pub fn classes(self, classes: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { classes: Some(classes.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the type of a column, which by default follows from its cells.
    #[must_use]
    pub fn field_type(mut self, name: impl Into<String>, spec: Spec) -> Self {
        self.types.push((name.into(), spec));
        self
    }

    /// Sets the most bytes that a row may have; 16 MiB by default.
    #[must_use]
    pub fn max_line_length(self, max_line_length: usize) -> Self {
        Self { max_line_length, ..self }
    }
}

/// The files that a manifest lists, in its order.
///
/// Its fields are `image` (the encoded file), `label` (`int64`) if there are labels, `path`, and the
/// manifest's other columns.
pub struct FileList {
    storage: Storage,
    root: Location,
    paths: Strings,
    labels: Option<Vec<i64>>,
    classes: Option<Vec<OsString>>,
    columns: Vec<(Field, Column)>,
}

impl FileList {
    /// Reads the manifest at a path or a URL. Its format is told by its content.
    pub fn open(manifest: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(manifest, &FileListOptions::default())
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with(manifest: impl AsRef<Path>, options: &FileListOptions) -> Result<Self> {
        let storage = options.storage.clone();
        let manifest = storage.locate(manifest.as_ref())?;
        let root =
            options.root.as_ref().map_or_else(|| Ok(manifest.parent()), |root| storage.locate(root))?;
        let labels = Labels::new(options.classes.clone()).map_err(Error::Argument)?;
        let exists = |path: &[u8]| root.join(path).is_local_file();
        let rows = manifest
            .open()
            .and_then(|file| Rows::read(options, labels, Lines::new(file, options.max_line_length), exists));
        let Rows { paths, labels, columns, special, .. } =
            rows.map_err(|error| manifest.unlistable(error))?;
        let (path, label) = special.ok_or_else(|| {
            manifest.unlistable(io::Error::new(io::ErrorKind::InvalidData, "it lists no files"))
        })?;

        let taken = &["image", "path", "label"][..if label.is_some() { 3 } else { 2 }];
        let mut fields = Vec::<(Field, Column)>::new();
        for (_, column) in columns
            .into_iter()
            .enumerate()
            .filter(|(at, column)| *at != path && Some(*at) != label && !column.name.is_empty())
        {
            let mut name = text::field_name(&column.name, taken);
            while fields.iter().any(|(field, _)| field.name == name) {
                name.push('_');
            }
            fields.push((Field::new(name, column.spec()), column));
        }
        text::set_types(&mut fields, &options.types)?;
        let (labels, classes) = labels.finish();
        Ok(Self { storage, root, paths, labels: label.map(|_| labels), classes, columns: fields })
    }

    /// The files at these paths with these labels, without a manifest.
    pub fn new(files: impl IntoIterator<Item = (impl AsRef<Path>, i64)>) -> Result<Self> {
        let (storage, mut paths, mut labels) = (Storage::default(), Strings::default(), Vec::new());
        for (path, label) in files {
            paths.push(path.as_ref().as_os_str().as_encoded_bytes());
            labels.push(label);
        }
        Ok(Self {
            root: storage.locate("".as_ref())?,
            storage,
            paths,
            labels: Some(labels),
            classes: None,
            columns: Vec::new(),
        })
    }

    /// The name of each label, if labels are names or classes were given.
    pub fn classes(&self) -> Option<&[OsString]> {
        self.classes.as_deref()
    }

    fn locate(&self, index: u64) -> Result<Location, String> {
        let path = self.paths.get(index as usize);
        url_in(path).map_or_else(
            || Ok(self.root.resolve(path)),
            |url| self.storage.locate(url.as_ref()).map_err(|error| error.to_string()),
        )
    }

    fn read_column(&self, request: &Request<'_>, wanted: (&str, MemoryKind)) -> Result<TensorList> {
        let Some((Field { spec, .. }, column)) =
            self.columns.iter().find(|(field, _)| field.name == wanted.0)
        else {
            return Err(Error::Graph(unknown_name(
                "field",
                wanted.0,
                self.fields().iter().map(|field| &field.name[..]),
            )));
        };
        let cells = request.samples.iter().map(|sample| column.cells.get(sample.index as usize));
        if column.has_commas && spec.is_numeric() && spec.ndim == 0 {
            return text::read(
                self,
                request,
                wanted,
                spec,
                Vec::from_iter(cells.map(with_point)).iter().map(Vec::as_slice),
            );
        }
        text::read(self, request, wanted, spec, cells)
    }
}

impl Source for FileList {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let read = |&(name, kind)| match (name, &self.labels) {
            ("image", _) => read_files(self, request, &self.storage, kind, |index| self.locate(index)),
            ("label", Some(labels)) => TensorListMut::from_scalars(
                request.memory,
                kind,
                request.samples.iter().map(|sample| labels[sample.index as usize]),
            ),
            ("path", _) => read_paths(self, request, kind),
            _ => self.read_column(request, (name, kind)),
        };
        request.fields.iter().map(read).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        (index < self.len()).then(|| self.locate(index).ok().map(|location| location.shown()))?
    }
}

impl Dataset for FileList {
    fn len(&self) -> u64 {
        self.paths.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        let label = self.labels.as_ref().map(|_| Field::new("label", Spec::new(DType::I64, 0)));
        let own = [Some(Field::new("image", Spec::bytes())), label, Some(Field::new("path", Spec::text()))];
        own.into_iter().flatten().chain(self.columns.iter().map(|(field, _)| field.clone())).collect()
    }
}
