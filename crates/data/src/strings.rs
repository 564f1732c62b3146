//! Many short strings in little memory.

use std::ffi::OsString;

/// Strings packed end to end: millions of them take little more than their text.
#[derive(Default)]
pub(crate) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn get(&self, at: usize) -> &[u8] {
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|at| self.get(at))
    }
}

impl<'a> Extend<&'a [u8]> for Strings {
    fn extend<T: IntoIterator<Item = &'a [u8]>>(&mut self, strings: T) {
        strings.into_iter().for_each(|string| self.push(string));
    }
}

/// A file name from its bytes. Only on Unix may the bytes be invalid UTF-8.
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec());
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// Masks the user, the password and the query, if the word is a URL.
fn redacted(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
    let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?***"));
    let user_end = rest.rfind('@').filter(|&at| !rest[..at].contains('/') || rest[..at].contains(':'));
    format!("{scheme}://{}{query}", user_end.map_or(rest.into(), |at| format!("***{}", &rest[at..])))
}

/// A string in quotes, for a message: short, on one line, and without a URL's credentials.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    let text =
        String::from_iter(String::from_utf8_lossy(bytes).split_inclusive(char::is_whitespace).map(redacted));
    let end = text.floor_char_boundary(200);
    format!("{:?}{}", &text[..end], if end < text.len() { "..." } else { "" })
}
