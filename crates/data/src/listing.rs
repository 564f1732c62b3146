//! Finds class folders and their files, in torchvision's order.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::io;
use std::path::{MAIN_SEPARATOR, Path};

use forebay_core::Result;
use walkdir::WalkDir;

use crate::storage::listing_error;
use crate::strings::Strings;

/// What the files of a folder are.
pub(crate) struct Media {
    /// The name of their field, and what messages call one.
    pub(crate) noun: &'static str,
    pub(crate) extensions: &'static [&'static str],
}

impl Media {
    pub(crate) fn has(&self, path: &[u8]) -> bool {
        has_extension(path, self.extensions) && !is_junk(path)
    }
}

/// With the extensions that torchvision lists, so that both libraries see the same samples.
pub(crate) const IMAGES: Media =
    Media { noun: "image", extensions: &["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp"] };

/// With the containers that cannot be decoded too, so that such a file is reported and not left out in
/// silence.
pub(crate) const VIDEOS: Media = Media {
    noun: "video",
    extensions: &[
        "mp4", "m4v", "mov", "mkv", "webm", "3gp", "avi", "flv", "h264", "hevc", "ivf", "mxf", "qt", "vob",
        "m2ts", "mpeg", "mpg", "mts", "ogv", "ts", "wmv",
    ],
};

pub(crate) fn is_separator(byte: &u8) -> bool {
    [b'/', MAIN_SEPARATOR as u8].contains(byte)
}

/// Whether a relative path is, or lies inside, a file or folder that notebooks, archivers and file managers
/// leave behind.
pub(crate) fn is_junk(path: &[u8]) -> bool {
    let is_junk = |name: &[u8]| {
        (name.starts_with(b".") && name != b"." && name != b"..")
            || name == b"__MACOSX"
            || name.eq_ignore_ascii_case(b"Thumbs.db")
    };
    path.split(is_separator).any(is_junk)
}

pub(crate) fn has_extension(name: &[u8], extensions: &[&str]) -> bool {
    let extension = name.iter().rposition(|&byte| byte == b'.').map(|dot| &name[dot + 1..]);
    extension.is_some_and(|extension| {
        extensions.iter().any(|known| extension.eq_ignore_ascii_case(known.as_bytes()))
    })
}

pub(crate) fn is_image(path: &[u8]) -> bool {
    IMAGES.has(path)
}

/// Compares file names as Python does: by code point, where a byte that is not UTF-8 counts as a surrogate.
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    fn code_points(name: &[u8]) -> impl Iterator<Item = u32> {
        name.utf8_chunks().flat_map(|chunk| {
            chunk
                .valid()
                .chars()
                .map(u32::from)
                .chain(chunk.invalid().iter().map(|&byte| 0xDC00 + u32::from(byte)))
        })
    }
    if a.is_ascii() || b.is_ascii() { a.cmp(b) } else { code_points(a).cmp(code_points(b)) }
}

/// The paths, sorted by their folder and then by their file name.
pub(crate) fn sorted(paths: &Strings) -> Strings {
    let key = |at: usize| paths.get(at).split_at(paths.get(at).iter().rposition(is_separator).unwrap_or(0));
    let mut order = Vec::from_iter(0..paths.len());
    order.sort_unstable_by(|&a, &b| compare(key(a).0, key(b).0).then_with(|| compare(key(a).1, key(b).1)));
    let mut sorted = Strings::default();
    sorted.extend(order.into_iter().map(|at| paths.get(at)));
    sorted
}

/// The names of the folders in `root`, sorted.
pub(crate) fn subfolders(root: &Path) -> Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in root.read_dir().map_err(|error| listing_error(root, error))? {
        let entry = entry.map_err(|error| listing_error(root, error))?;
        if !is_junk(entry.file_name().as_encoded_bytes()) && entry.path().is_dir() {
            names.push(entry.file_name());
        }
    }
    names.sort_by(|a, b| compare(a.as_encoded_bytes(), b.as_encoded_bytes()));
    Ok(names)
}

/// The wanted files at most `depth` levels below `folder`, relative to it, in no particular order.
///
/// Links are followed, except into a loop. A dangling link with a wanted name is listed, so that reading it
/// reports an error and the other samples keep their indices.
pub(crate) fn files_below(folder: &Path, depth: usize, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Strings> {
    let mut found = Strings::default();
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !is_junk(entry.file_name().as_encoded_bytes()))
    {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                if error.depth() == 0 || !path.is_symlink() || path.is_dir() {
                    return Err(listing_error(
                        &path,
                        error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
                    ));
                }
                path
            }
        };
        let relative = path.strip_prefix(folder).map(|relative| relative.as_os_str().as_encoded_bytes());
        found.extend(relative.ok().filter(|relative| is_wanted(relative)));
    }
    Ok(found)
}
