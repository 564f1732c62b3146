//! Counter-based randomness: a draw depends on its coordinates and on nothing else.
//!
//! A saved run resumes with the same samples and pixels only as long as this file's results never change, so
//! golden tests freeze them.

/// Philox 4x32 with 10 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
pub fn philox(key: u64, counter: [u64; 2]) -> [u64; 2] {
    let halves = |value: u64| [value as u32, (value >> 32) as u32];
    let [mut k0, mut k1] = halves(key);
    let ([mut c0, mut c1], [mut c2, mut c3]) = (halves(counter[0]), halves(counter[1]));
    for _ in 0..10 {
        let [low0, high0] = halves(0xD251_1F53 * u64::from(c0));
        let [low1, high1] = halves(0xCD9E_8D57 * u64::from(c2));
        [c0, c1, c2, c3] = [high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0];
        k0 = k0.wrapping_add(0x9E37_79B9);
        k1 = k1.wrapping_add(0xBB67_AE85);
    }
    [u64::from(c0) | u64::from(c1) << 32, u64::from(c2) | u64::from(c3) << 32]
}

/// Turns a name into the key of a family of draws, by 64-bit FNV-1a.
pub fn key_of(name: &str) -> u64 {
    name.bytes()
        .fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
}

/// The random values of one sample at one node.
#[derive(Clone, Debug)]
pub struct Rng {
    key: u64,
    position: u64,
    draws: u64,
}

impl Rng {
    /// The values for the sample at the global `position` of `epoch`, at the node with `key`.
    pub fn new(seed: u64, epoch: u64, position: u64, key: u64) -> Self {
        Self { key: philox(seed, [epoch, key])[0], position, draws: 0 }
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.draws += 1;
        philox(self.key, [self.draws - 1, self.position])[0]
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform between `low` and `high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Standard normal, by Box and Muller's method. `libm` makes it the same on every platform.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * libm::log(1.0 - self.unit())).sqrt() * libm::cos(std::f64::consts::TAU * self.unit())
    }

    /// True with probability `p`.
    pub fn coin_flip(&mut self, p: f64) -> bool {
        self.unit() < p
    }

    /// Uniform among the integers below `bound`, which must not be 0, without bias.
    pub fn below(&mut self, bound: u64) -> u64 {
        let threshold = bound.wrapping_neg() % bound;
        loop {
            let product = u128::from(self.bits()) * u128::from(bound);
            if product as u64 >= threshold {
                return (product >> 64) as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known-answer vectors that the authors of Philox publish with Random123.
    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(philox(0, [0, 0]), [0xe169c58d_6627e8d5, 0x9b00dbd8_bc57ac4c]);
        assert_eq!(philox(!0, [!0, !0]), [0x41c83b0e_408f276d, 0x6d5451fd_a20bc7c6]);
        assert_eq!(
            philox(0x299f31d0_a4093822, [0x85a308d3_243f6a88, 0x03707344_13198a2e]),
            [0x94fdcceb_d16cfe09, 0x24126ea1_5001e420]
        );
    }

    #[test]
    fn keys_are_fnv_1a() {
        assert_eq!(key_of("a"), 0xaf63dc4c8601ec8c);
        assert_eq!(key_of("foobar"), 0x85944171f73967e8);
    }

    #[test]
    fn every_coordinate_changes_the_draws() {
        let coordinates = [[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
        let draws =
            coordinates.map(|[seed, epoch, position, key]| Rng::new(seed, epoch, position, key).bits());
        assert_eq!(std::collections::HashSet::from(draws).len(), draws.len());
    }
}
