//! Finds class folders and image files, in torchvision's order.

use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result};
use walkdir::WalkDir;

use crate::files::PathList;

/// The same as torchvision's, so that both see the same samples.
pub(crate) const EXTENSIONS: &[&str] = &["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp"];

/// What notebooks, archivers and file managers leave behind.
fn is_litter(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

fn is_image(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Python's order of file names: by code point, where a byte that is not UTF-8 is a surrogate.
fn compare(a: &OsStr, b: &OsStr) -> Ordering {
    fn code_points(name: &OsStr) -> impl Iterator<Item = u32> {
        name.as_encoded_bytes().utf8_chunks().flat_map(|chunk| {
            chunk
                .valid()
                .chars()
                .map(u32::from)
                .chain(chunk.invalid().iter().map(|&byte| 0xDC00 + u32::from(byte)))
        })
    }
    if a.is_ascii() || b.is_ascii() { a.cmp(b) } else { code_points(a).cmp(code_points(b)) }
}

pub(crate) fn unlistable(path: &Path, source: io::Error) -> Error {
    Error::Listing { path: path.to_owned(), source }
}

/// The names of the folders in `root`, sorted.
pub(crate) fn subfolders(root: &Path) -> Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in root.read_dir().map_err(|error| unlistable(root, error))? {
        let entry = entry.map_err(|error| unlistable(root, error))?;
        if !is_litter(&entry.file_name()) && entry.path().is_dir() {
            names.push(entry.file_name());
        }
    }
    names.sort_by(|a, b| compare(a, b));
    Ok(names)
}

/// The images anywhere below `folder`, relative to it, sorted by their folder and then their name.
///
/// Links are followed, except into a loop. A dangling link with an image's name is listed, so that
/// it is reported when it is read, and does not shift the other samples.
pub(crate) fn images_below(folder: &Path) -> Result<PathList> {
    let mut found: Vec<PathBuf> = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.file_name())) {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                if error.depth() == 0 || !path.is_symlink() || path.is_dir() {
                    return Err(unlistable(
                        &path,
                        error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
                    ));
                }
                path
            }
        };
        if is_image(&path) && !path.file_name().is_some_and(is_litter) {
            found.extend(path.strip_prefix(folder).map(Path::to_owned));
        }
    }
    fn key(path: &Path) -> [&OsStr; 2] {
        [path.parent().map(Path::as_os_str), path.file_name()].map(Option::unwrap_or_default)
    }
    let mut keyed: Vec<_> = found.iter().map(|path| (key(path), path)).collect();
    keyed.sort_unstable_by(|(a, _), (b, _)| compare(a[0], b[0]).then_with(|| compare(a[1], b[1])));
    let mut list = PathList::default();
    keyed.into_iter().for_each(|(_, path)| list.push(path));
    Ok(list)
}
