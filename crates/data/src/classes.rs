//! Comparing class names.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsString;

use forebay_core::{Error, Result};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// A class name in Unicode's composed form, NFC. macOS stores `é` as `e` and an accent, and other systems as
/// one character. Names are compared in this form, so that both spellings are one class.
pub(crate) fn composed(name: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(name) {
        Ok(text) if !is_nfc(text) => String::from_iter(text.nfc()).into_bytes().into(),
        _ => name.into(),
    }
}

/// The label of each class, by its composed name.
pub(crate) type LabelsByName = HashMap<Vec<u8>, usize>;

/// Numbers the classes in order. Refuses a list that names a class twice.
pub(crate) fn labels_by_name(classes: &[OsString]) -> Result<LabelsByName> {
    let mut labels = HashMap::with_capacity(classes.len());
    for (label, class) in classes.iter().enumerate() {
        if labels.insert(composed(class.as_encoded_bytes()).into_owned(), label).is_some() {
            return Err(Error::Argument(format!("classes names {class:?} twice")));
        }
    }
    Ok(labels)
}

/// A key that is equal for names that differ only in letter case, spacing, a final period, or Unicode
/// normalization. Such names are most likely one class that was typed in two ways.
pub(crate) fn folded(name: &[u8]) -> String {
    let Ok(text) = str::from_utf8(name) else { return name.escape_ascii().to_string() };
    let text = String::from_iter(text.nfkc()).to_lowercase();
    Vec::from_iter(text.trim_end_matches('.').split_whitespace()).join(" ")
}
