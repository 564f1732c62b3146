//! Finding a dataset's files, and checking that they belong together.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use forebay_core::{ClassNames, Error, Result, printable};

use super::footer::{Footer, ParquetFile};
use super::schema::Schema;
use crate::Storage;
use crate::classes::composed;
use crate::listing::{has_extension, is_junk, is_separator};
use crate::pattern::{self, FileKind, Found};
use crate::progress::open_all;
use crate::storage::{Location, damaged};

const PARQUET: FileKind = FileKind { noun: "Parquet file", is_one: is_parquet, is_nested: true };

/// Spark and others keep unfinished files in folders that start with `_`.
fn is_parquet(path: &[u8]) -> bool {
    let is_unfinished = path.split(is_separator).any(|part| part == b"_temporary" || part == b"_delta_log");
    has_extension(path, &["parquet", "parq", "pq"]) && !is_junk(path) && !is_unfinished
}

/// Refuses a folder that holds training data beside validation or test data, as the Hub's `data` folders do.
fn refuse_mixed_splits(found: &Found) -> Result<()> {
    let Found::Listed { folder, names, is_glob: false, .. } = found else { return Ok(()) };
    let is_split =
        |word: &&[u8]| [&b"train"[..], b"validation", b"valid", b"val", b"dev", b"test"].contains(word);
    let split_of = |name| <[u8]>::split(name, |byte| !byte.is_ascii_alphabetic()).find(is_split);
    let splits = BTreeSet::from_iter(names.iter().filter_map(split_of));
    if splits.len() < 2 {
        return Ok(());
    }
    Err(Error::Argument(format!(
        "{} holds the splits {}, which must not be mixed by accident; name one with a glob such as train-*.parquet, \
         or all with **/*.parquet",
        printable(folder.shown().display()),
        Vec::from_iter(splits.into_iter().map(String::from_utf8_lossy)).join(" and ")
    )))
}

/// The files that the patterns name, each with its columns in the order of the first file's.
pub(super) fn open_files(patterns: &[impl AsRef<Path>], storage: &Storage) -> Result<Vec<ParquetFile>> {
    let found = pattern::find_all(storage, patterns, &PARQUET)?;
    found.iter().try_for_each(refuse_mixed_splits)?;
    let locations = Vec::from_iter(found.into_iter().flat_map(Found::into_locations));
    let (first, others) =
        locations.split_first().ok_or_else(|| Error::Argument("there are no Parquet files".into()))?;
    let first_footer = Footer::read(first).map_err(|error| first.listing_error(error))?;
    let first_schema = Arc::new(first_footer.schema());
    let mut files =
        vec![first_footer.check(first_schema.clone()).map_err(|error| first.listing_error(error))?];
    let open = |location: &Location| {
        let footer = Footer::read(location)?;
        if footer.has_schema_of(&first_footer) {
            return footer.check(first_schema.clone());
        }
        let mut schema = footer.schema();
        schema.align_with(&first_schema).map_err(|why| {
            damaged(format!("its schema differs from that of {}: {why}", printable(first.shown().display())))
        })?;
        footer.check(Arc::new(schema))
    };
    files.extend(open_all("opening Parquet files", others, |file| {
        open(file).map_err(|error| file.listing_error(error))
    })?);
    Ok(files)
}

/// The names of the `ClassLabel` called `label`, or else of the only one.
pub(super) fn class_names(schema: &Schema) -> Option<ClassNames> {
    let labelled = Vec::from_iter(
        schema.columns.iter().filter_map(|column| Some((&column.field.name, column.classes.as_ref()?))),
    );
    let &(field, names) = labelled.iter().find(|(name, _)| *name == "label" || labelled.len() == 1)?;
    // Some datasets give two classes one name, as ImageNet does with its cranes. The later one gets its label too.
    let mut seen = HashSet::new();
    let mut distinct =
        |(label, name): (usize, &String)| match seen.insert(composed(name.as_bytes()).into_owned()) {
            true => name.clone(),
            false => format!("{name} ({label})"),
        };
    let mut classes = ClassNames::found(names.iter().enumerate().map(&mut distinct));
    classes.field.clone_from(field);
    Some(classes)
}
