//! The options for reading a manifest.

use std::ffi::OsString;
use std::path::PathBuf;

use forebay_core::Spec;

use crate::Storage;

/// How [`FileList::open_with`] reads a manifest.
#[derive(Clone)]
pub struct FileListOptions {
    pub(super) storage: Storage,
    pub(super) encoding: Option<String>,
    pub(super) root: Option<PathBuf>,
    pub(super) path_column: Option<String>,
    pub(super) label_column: Option<String>,
    pub(super) unlabelled: bool,
    pub(super) classes: Option<Vec<OsString>>,
    pub(super) types: Vec<(String, Spec)>,
    pub(super) max_line_length: usize,
}

impl Default for FileListOptions {
    fn default() -> Self {
        let (storage, encoding, root, path_column, label_column, classes, types) = Default::default();
        Self {
            storage,
            encoding,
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

    /// Sets the manifest's encoding by its name on the web, such as `windows-1252` or `shift_jis`. The
    /// default is UTF-8. A byte order mark overrides both.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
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

    /// Sets the type of a column. By default the type is inferred from the cells.
    #[must_use]
    pub fn field_type(mut self, name: impl Into<String>, spec: Spec) -> Self {
        self.types.push((name.into(), spec));
        self
    }

    /// Sets the most bytes that a line may have; 16 MiB by default.
    #[must_use]
    pub fn max_line_length(self, max_line_length: usize) -> Self {
        Self { max_line_length, ..self }
    }
}
