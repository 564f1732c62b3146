//! Parquet files.
//!
//! Opening reads only the footers. A column of a row group, which Parquet calls a chunk, is divided into runs of
//! `pages`. When a batch needs a row of a run, the `parquet` crate decodes the run into `cells`, which wait in memory or
//! in the cache for the run's other rows. Uncompressed values in a local file are instead read `in_place`.

mod blocks;
mod cells;
mod durations;
mod footer;
mod header;
mod in_place;
mod open;
mod pages;
mod panics;
mod read;
mod schema;
mod thrift;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::{
    Blocked, Blocks, ClassNames, Dataset, Error, Field, Fingerprint, Request, Result, Source, TensorList,
    printable, unknown_name,
};

use self::blocks::{ChunkId, Divisions, Store};
use self::footer::{ParquetFile, RowGroup};
use self::pages::{RUN_ROWS, RUN_SIZE};
use self::read::{Place, run_with};
use self::schema::{FilePart, Schema};
use crate::Storage;
use crate::cache::{self, BlockCache, Cache, Fetcher};

/// The smallest columns stay in memory once decoded, up to this many bytes together.
const MAX_IN_MEMORY: u64 = 128 << 20;
/// What a row takes in a decoded block besides its bytes, with some allowance for a dictionary's values.
const ROW_OVERHEAD: u64 = 32;
/// The bytes of a stream's full window in the order by blocks, and how many times smaller its first window is.
const WINDOW_SIZE: u64 = 64 << 20;
const FIRST_WINDOW_SHARE: u64 = 16;
/// This keeps the windows of a table with short rows within memory.
const MAX_WINDOW_ROWS: u64 = 1 << 13;
/// pyarrow ends a page only at a multiple of this many rows, unless it writes an offset index.
const WRITE_BATCH: u64 = 1024;

/// How [`Parquet::open_with`] reads files.
#[derive(Clone)]
pub struct ParquetOptions {
    storage: Storage,
    cache_dir: Option<PathBuf>,
    max_cache_size: u64,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self { storage: Storage::default(), cache_dir: None, max_cache_size: cache::DEFAULT_LIMIT }
    }
}

impl ParquetOptions {
    /// Sets how the files are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Sets the folder that decoded blocks wait in; by default `FOREBAY_CACHE`, else the user's cache.
    #[must_use]
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Sets the most bytes in that folder; 128 GiB by default.
    #[must_use]
    pub fn max_cache_size(self, max_cache_size: u64) -> Self {
        Self { max_cache_size, ..self }
    }
}

/// The rows of Parquet files.
///
/// It has a field for each column. A struct's members are called `struct.member`, a list of numbers is an array, and a
/// list of strings is a JSON array. Hugging Face's `struct<bytes, path>` is one field of encoded files. A null in a
/// column that is read makes a bad sample.
pub struct Parquet {
    blocks: Fetcher<Store>,
    divisions: Fetcher<Divisions>,
    /// For each row group of all files: the index after its last row, its file, and its number there.
    groups: Vec<(u64, usize, usize)>,
    /// The index of each file's first row.
    file_starts: Vec<u64>,
    classes: Option<ClassNames>,
    /// Whether the `path` of a `struct<bytes, path>` is a field, because some rows have nothing else.
    shows_paths: bool,
    storage: Storage,
}

/// For each column, whether it is among the smallest, which fit into memory together.
fn small_columns(files: &[ParquetFile]) -> Vec<bool> {
    let mut sizes = Vec::from_iter((0..files[0].schema.columns.len()).map(|column| (0u64, column)));
    for (file, group) in files.iter().flat_map(|file| file.groups.iter().map(move |group| (file, group))) {
        for ((size, _), chunk) in sizes.iter_mut().zip(&group.chunks) {
            let values = if chunk.is_verbatim && !file.location.is_remote() { 0 } else { chunk.size };
            *size = size.saturating_add(values).saturating_add(group.rows * ROW_OVERHEAD);
        }
    }
    sizes.sort_unstable();
    let (mut is_small, mut total) = (vec![false; sizes.len()], 0u64);
    for (size, column) in sizes {
        total = total.saturating_add(size);
        is_small[column] = total <= MAX_IN_MEMORY;
    }
    is_small
}

/// Where the blocks of a row group end, counted from its start. They are the runs of its largest chunk.
fn block_ends(group: &RowGroup) -> Vec<u64> {
    let Some(chunk) = group.chunks.iter().max_by_key(|chunk| chunk.size) else { return vec![group.rows] };
    if let Some(division) = &chunk.division {
        return division.iter().map(|run| run.rows.end).collect();
    }
    let runs = ((chunk.bytes.end - chunk.bytes.start) / RUN_SIZE).max(group.rows / RUN_ROWS).max(1);
    let rows = (group.rows / runs).max(1).next_multiple_of(WRITE_BATCH);
    (1..=group.rows.div_ceil(rows)).map(|block| group.rows.min(block * rows)).collect()
}

impl Parquet {
    /// Opens the files that a path, a URL, a brace pattern, a glob or a folder names.
    pub fn open(files: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(&[files], &ParquetOptions::default())
    }

    /// As [`open`](Self::open), for several patterns. All files must have the same columns.
    pub fn open_with(patterns: &[impl AsRef<Path>], options: &ParquetOptions) -> Result<Self> {
        let files = open::open_files(patterns, &options.storage)?;
        let (mut groups, mut file_starts, mut len) = (Vec::new(), Vec::new(), 0);
        for (at, file) in files.iter().enumerate() {
            file_starts.push(len);
            for (number, group) in file.groups.iter().enumerate() {
                len += group.rows;
                groups.push((len, at, number));
            }
        }
        let (first, schema) = (printable(files[0].location.shown().display()), &files[0].schema);
        if len == 0 || schema.columns.is_empty() {
            let others = if files.len() > 1 { " and the other files" } else { "" };
            return Err(Error::Argument(format!(
                "there are no rows, or no usable columns, in {first}{others}"
            )));
        }
        if !schema.left_out.is_empty() {
            log::warn!(
                "{first} has lists of files, or nested lists of text, which no field can hold: {:?}",
                schema.left_out
            );
        }
        let is_small = small_columns(&files);
        let fits_memory = !is_small.contains(&false) && files.iter().all(|file| !file.location.is_remote());
        let cache = (!fits_memory).then(|| Cache::new(options.cache_dir.as_deref())).transpose()?;
        let (classes, max_file_size) = (open::class_names(schema), options.storage.max_file_size);
        let shows_paths = files.iter().any(|file| file.has_bare_paths);
        let store = Arc::new(Store {
            files,
            is_small,
            cache: cache.map(|cache| BlockCache::new(cache, options.max_cache_size)),
            max_run_size: max_file_size.max(1 << 30).saturating_mul(2),
        });
        let divisions = Fetcher::new(Arc::new(Divisions(store.clone())));
        Ok(Self {
            blocks: Fetcher::new(store),
            divisions,
            groups,
            file_starts,
            classes,
            shows_paths,
            storage: options.storage.clone(),
        })
    }

    fn store(&self) -> &Store {
        &self.blocks.origin
    }

    fn schema(&self) -> &Schema {
        &self.store().files[0].schema
    }

    fn column_of(&self, name: &str) -> Option<usize> {
        self.schema().columns.iter().position(|column| column.field.name == name)
    }

    fn place(&self, index: u64, column: usize) -> Place {
        let (end, file, group) = self.groups[self.groups.partition_point(|&(end, ..)| end <= index)];
        Place {
            chunk: ChunkId { file, group, column },
            row: self.store().files[file].groups[group].rows - (end - index),
        }
    }
}

impl Source for Parquet {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let find = |&(name, kind)| {
            let unknown = || {
                Error::Graph(unknown_name("field", name, self.fields().iter().map(|field| &field.name[..])))
            };
            Ok((self.column_of(name).ok_or_else(unknown)?, kind))
        };
        self.read_columns(request, &request.fields.iter().map(find).collect::<Result<Vec<_>>>()?)
    }

    /// The file's path, with the number of the row appended as if the file were a folder.
    fn path(&self, index: u64) -> Option<PathBuf> {
        let file = (index < self.len()).then(|| self.place(index, 0).chunk.file)?;
        Some(self.store().files[file].location.shown().join((index - self.file_starts[file]).to_string()))
    }
}

impl Dataset for Parquet {
    fn len(&self) -> u64 {
        self.groups.last().map_or(0, |&(end, ..)| end)
    }

    fn fields(&self) -> Vec<Field> {
        let columns = self
            .schema()
            .columns
            .iter()
            .filter(|column| self.shows_paths || column.file_part != Some(FilePart::Path));
        columns.map(|column| column.field.clone()).collect()
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprint::default();
        for file in &self.store().files {
            hash.number(file.hash);
        }
        hash.finish()
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.classes.as_ref()
    }

    fn blocked(&self) -> Option<&dyn Blocked> {
        Some(self)
    }
}

impl Blocked for Parquet {
    fn blocks(&self) -> Blocks {
        let (mut ends, mut size) = (Vec::new(), 0.0);
        for group in self.store().files.iter().flat_map(|file| &file.groups) {
            let start = ends.last().copied().unwrap_or(0);
            ends.extend(block_ends(group).into_iter().map(|end| start + end));
            size += group
                .chunks
                .iter()
                .map(|chunk| chunk.size as f64 + (group.rows * ROW_OVERHEAD) as f64)
                .sum::<f64>();
        }
        // A window spans several blocks even where those are large.
        let window =
            ((WINDOW_SIZE as f64 * self.len() as f64 / size) as u64).max(2 * self.len() / ends.len() as u64);
        Blocks {
            ends,
            members: None,
            window: window.min(MAX_WINDOW_ROWS),
            first_window: window / FIRST_WINDOW_SHARE,
        }
    }

    fn is_costly(&self) -> bool {
        self.store().cache.is_some()
    }

    fn outline(&self) -> u64 {
        self.fingerprint()
    }

    fn read_ahead(&self, indices: &[u64], fields: &[&str]) {
        let (mut runs, mut undivided) = (Vec::new(), Vec::new());
        for column in fields.iter().filter_map(|name| self.column_of(name)) {
            for Place { chunk, row } in indices.iter().map(|&index| self.place(index, column)) {
                let known = self.store().get(chunk).1.division.clone();
                match known.or_else(|| self.divisions.peek(&chunk).as_deref().cloned()) {
                    Some(division) => runs.push((chunk, run_with(&division, row))),
                    None => undivided.push(chunk),
                }
            }
        }
        self.divisions.read_ahead(undivided);
        self.blocks.read_ahead(runs);
    }
}
