//! Sharing a buffer among the samples of a launch.

/// Hands out consecutive parts of a buffer. Splitting the batch into chunks keeps their sum within 32 bits.
#[derive(Default)]
pub(crate) struct Offsets(usize);

impl Offsets {
    /// Reserves `len` elements, and gives the offset of the first.
    pub(crate) fn take(&mut self, len: usize) -> u32 {
        self.0 += len;
        (self.0 - len) as u32
    }

    /// The number of elements reserved so far.
    pub(crate) fn end(&self) -> usize {
        self.0
    }
}
