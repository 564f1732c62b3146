//! Flips.

use serde::{Deserialize, Serialize};

use super::{Apply, Geometric};
use crate::arg::{Arg, Args};

/// Mirrors an image left to right.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HorizontalFlip {}

impl Geometric for HorizontalFlip {
    fn args(&self) -> Vec<&Arg> {
        Vec::new()
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        RandomHorizontalFlip::new(1.0).bind(args)
    }
}

/// Mirrors an image left to right, with a probability of one half by default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomHorizontalFlip {
    p: Arg,
}

impl RandomHorizontalFlip {
    /// Mirrors with probability `p`.
    pub fn new(p: impl Into<Arg>) -> Self {
        Self { p: p.into() }
    }
}

impl Default for RandomHorizontalFlip {
    fn default() -> Self {
        Self::new(0.5)
    }
}

impl Geometric for RandomHorizontalFlip {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.p]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let p = args.probability("p", &self.p)?;
        Ok(Box::new(move |geometry, rng| {
            if rng.coin_flip(p) {
                geometry.flip_horizontally();
            }
            Ok(())
        }))
    }
}
