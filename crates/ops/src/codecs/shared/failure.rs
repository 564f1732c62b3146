//! Why a format's decoder gave no pixels.

/// The decoder's part of an error message. `decoder/other_formats.rs` words the rest.
pub(crate) enum Failure {
    /// The file is damaged, for this reason.
    Damaged(String),
    /// The file is of a kind that cannot be decoded, such as "a TIFF of floats".
    Unsupported(String),
    /// This many bytes could not be allocated.
    NoRoom(usize),
    /// The file is valid, but does not fit the options. Holds the whole message.
    Refused(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) type FormatResult<T> = Result<T, Failure>;

/// Allocates zeroed bytes. Unlike `vec!`, this does not abort the process when memory runs out. `None` stands
/// for a length that overflowed.
pub(crate) fn zeroed(len: Option<usize>) -> FormatResult<Vec<u8>> {
    let len = len.unwrap_or(usize::MAX);
    bytemuck::try_zeroed_vec(len).map_err(|()| Failure::NoRoom(len))
}
