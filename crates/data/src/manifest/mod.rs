//! Files that a text, CSV, TSV or JSON Lines manifest lists.
//!
//! A manifest goes through four steps: `decode` makes text, `layout` finds the format and the header, `table`
//! or `json` reads each row, and `rows` collects the rows.

mod cells;
mod columns;
mod decode;
mod header;
mod json;
mod labels;
mod layout;
mod options;
mod rows;
mod table;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use forebay_core::{
    ClassNames, DType, Dataset, Error, Field, Fingerprint, MemoryKind, Request, Result, Source, Spec,
    TensorList, TensorListMut, unknown_name,
};

use self::columns::{Column, Kind};
use self::labels::Labels;
use self::layout::Layout;
pub use self::options::FileListOptions;
use self::rows::Rows;
use crate::folder::read_paths;
use crate::paths::Paths;
use crate::storage::url_in;
use crate::strings::Strings;
use crate::{Storage, text};

const MAX_COLUMNS: usize = 10_000;

/// Tells whether a path in the manifest names an existing local file.
type FileExists<'a> = &'a dyn Fn(&str) -> bool;

/// An error about one line of a manifest.
fn line_error(line: usize, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {why}"))
}

/// A path with forward slashes in place of Windows' backslashes, and without a leading `./`. A URL is kept.
fn with_slashes(path: &str) -> String {
    if url_in(path.as_bytes()).is_some() {
        return path.into();
    }
    path.replace('\\', "/").trim_start_matches("./").into()
}

/// The files that a manifest lists, in its order.
///
/// Its fields are `image` (the encoded file), `label` (`int64`) if there are labels, `path`, and the
/// manifest's other columns.
pub struct FileList {
    paths: Paths,
    labels: Option<Vec<i64>>,
    classes: Option<ClassNames>,
    columns: Vec<(Field, Column)>,
    /// False for [`FileList::new`]. Its labels come from a program and may mean anything, so they are never
    /// checked against class names.
    has_manifest: bool,
}

impl FileList {
    /// Reads the manifest at a path or a URL. The format is detected from the content.
    pub fn open(manifest: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(manifest, &FileListOptions::default())
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with(manifest: impl AsRef<Path>, options: &FileListOptions) -> Result<Self> {
        let storage = options.storage.clone();
        let manifest = storage.locate(manifest.as_ref())?;
        let root =
            options.root.as_ref().map_or_else(|| Ok(manifest.parent()), |root| storage.locate(root))?;
        let encoding = options.encoding.as_deref().map(find_encoding).transpose()?;
        let exists = |path: &str| root.join(with_slashes(path).as_bytes()).is_local_file();
        let mut rows = Rows::new(options, Labels::new(options.classes.as_deref())?, &exists);
        let read = manifest.open().and_then(|file| {
            let text = decode::decode(file, encoding, options.max_line_length)?;
            match layout::layout(&text, options, &exists)? {
                Layout::JsonLines => json::read(&text, &mut rows)?,
                Layout::Table(table) => table::read(&text, &table, &mut rows)?,
            }
            match rows.paths.len() {
                0 => Err(io::Error::new(io::ErrorKind::InvalidData, "it lists no files")),
                _ => Ok(()),
            }
        });
        read.map_err(|error| manifest.listing_error(error))?;
        let Rows { paths, labels, names, columns, key_columns, .. } = rows;

        let taken = &["image", "path", "label"][..if key_columns.label.is_some() { 3 } else { 2 }];
        let has = |kind| columns.iter().any(|column| column.has(kind));
        let points_are_decimal = has(Kind::Float) && !has(Kind::CommaFloat);
        let mut fields = Vec::<(Field, Column)>::new();
        for (at, column) in columns.into_iter().enumerate() {
            if key_columns.contains(at) || names[at].is_empty() {
                continue;
            }
            let name = text::unique_field_name(&names[at], taken, |name| {
                fields.iter().any(|(field, _)| field.name == name)
            });
            fields.push((Field::new(name, column.spec(points_are_decimal)), column));
        }
        text::set_types(&mut fields, &options.types)?;
        let (labels, classes) = labels.finish();
        Ok(Self {
            paths: Paths::new(storage, root, paths),
            labels: key_columns.label.map(|_| labels),
            classes,
            columns: fields,
            has_manifest: true,
        })
    }

    /// The files at these paths with these labels, without a manifest.
    pub fn new(files: impl IntoIterator<Item = (impl AsRef<Path>, i64)>) -> Result<Self> {
        let (storage, mut paths, mut labels) = (Storage::default(), Strings::default(), Vec::new());
        for (path, label) in files {
            paths.push(path.as_ref().as_os_str().as_encoded_bytes());
            labels.push(label);
        }
        Ok(Self {
            paths: Paths::new(storage.clone(), storage.locate("".as_ref())?, paths),
            labels: Some(labels),
            classes: None,
            columns: Vec::new(),
            has_manifest: false,
        })
    }

    /// The name of each label, if labels are names or classes were given.
    pub fn classes(&self) -> Option<&[OsString]> {
        self.classes.as_ref().map(|classes| &classes.names[..])
    }

    fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|(field, _)| field.name == name)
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
        let cells =
            Vec::from_iter(request.samples.iter().map(|sample| column.get(sample.index as usize, spec)));
        text::read(self, request, wanted, spec, cells.iter().map(|cell| &**cell))
    }
}

fn find_encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        let usual = [
            "utf-8",
            "windows-1252",
            "windows-1251",
            "macintosh",
            "shift_jis",
            "gbk",
            "big5",
            "euc-kr",
            "utf-16le",
        ];
        Error::Argument(unknown_name("encoding", name, usual))
    })
}

impl Source for FileList {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let read = |&(name, kind)| match (name, &self.labels) {
            ("image", _) => self.paths.read(self, request, (name, kind)),
            ("video", _) if !self.has_column(name) => self.paths.read(self, request, (name, kind)),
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
        self.paths.shown(index)
    }
}

impl Dataset for FileList {
    fn len(&self) -> u64 {
        self.paths.len()
    }

    fn fields(&self) -> Vec<Field> {
        let label = self.labels.as_ref().map(|_| Field::new("label", Spec::new(DType::I64, 0)));
        let files = self.paths.fields().into_iter().filter(|field| !self.has_column(&field.name));
        files
            .chain(label)
            .chain([Field::new("path", Spec::text())])
            .chain(self.columns.iter().map(|(field, _)| field.clone()))
            .collect()
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprint::default();
        self.paths.hash_into(&mut hash);
        for &label in self.labels.iter().flatten() {
            hash.number(label as u64);
        }
        hash.finish()
    }

    fn listed_label(&self, index: u64) -> Option<i64> {
        self.labels.as_ref().filter(|_| self.has_manifest)?.get(index as usize).copied()
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.classes.as_ref()
    }
}
