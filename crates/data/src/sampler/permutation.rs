//! A random permutation that is computed for each position, and never stored.

use forebay_core::random::{key_of, philox};

const ROUNDS: usize = 8;

/// A Feistel network that permutes a power of four of at least `len`. It is applied repeatedly until the
/// result is below `len`, which is known as cycle walking.
pub(crate) struct Permutation {
    len: u64,
    half_bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    pub(crate) fn new(len: u64, seed: u64, epoch: u64) -> Self {
        // With halves of under 4 bits, the keys would produce too few of a small range's permutations.
        let half_bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).div_ceil(2).max(4);
        let key = philox(seed, [epoch, key_of("shuffle")])[0];
        Self { len, half_bits, keys: std::array::from_fn(|round| philox(key, [round as u64, 0])[0]) }
    }

    /// The index at `position`, which must be below the length.
    pub(crate) fn get(&self, position: u64) -> u64 {
        assert!(position < self.len);
        let mask = (1 << self.half_bits) - 1;
        let mut value = position;
        loop {
            let halves = (value >> self.half_bits, value & mask);
            let (left, right) =
                self.keys.iter().fold(halves, |(left, right), key| (right, left ^ (mix(right ^ key) & mask)));
            value = left << self.half_bits | right;
            if value < self.len {
                return value;
            }
        }
    }
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}
