//! A file that an operator reads in parts, as a clip needs little of a long video.

use std::ops::Range;

use crate::Result;

/// One version of a file, or of a member of an archive. It holds no descriptor or connection.
#[doc(hidden)]
pub trait FileHandle: Send + Sync + std::fmt::Debug {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// Equal for two handles only if they have the same bytes, so that what is learned of one holds for the
    /// other.
    fn identity(&self) -> &[u8];

    /// Reads ranges that lie within the file, and may block. The inner error says what is wrong with this
    /// file. The outer one is an outage of storage, or [`Error::Closed`](crate::Error::Closed) once
    /// `is_wanted` is false.
    fn read(
        &self,
        ranges: &[Range<u64>],
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Result<Vec<Vec<u8>>, String>>;
}
