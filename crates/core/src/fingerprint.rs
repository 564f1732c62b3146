//! The hash behind [`Dataset::fingerprint`](crate::Dataset::fingerprint).

use xxhash_rust::xxh3::Xxh3Default;

/// Hashes numbers and byte strings alike on every machine. Saved states hold the result, so neither
/// this hash nor what a dataset feeds it may change.
#[derive(Clone, Default)]
pub struct Fingerprint(Xxh3Default);

impl Fingerprint {
    /// Adds a number.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.update(&number.to_le_bytes());
        self
    }

    /// Adds a byte string with its length, so that neighbours cannot run together.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.update(bytes);
        self
    }

    /// The hash of all that was added.
    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
