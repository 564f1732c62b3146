//! The hash behind [`Dataset::fingerprint`](crate::Dataset::fingerprint).

use xxhash_rust::xxh3::Xxh3Default;

/// Hashes numbers and byte strings, with the same result on every machine. Saved loader states hold the
/// result, so neither this hash nor what a dataset adds to it may change.
#[derive(Clone, Default)]
pub struct Fingerprint(Xxh3Default);

impl Fingerprint {
    /// Adds a number.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.update(&number.to_le_bytes());
        self
    }

    /// Adds a byte string with its length, so that "ab", "c" and "a", "bc" hash differently.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.update(bytes);
        self
    }

    /// The hash of all that was added.
    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
