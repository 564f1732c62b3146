//! Flips.

use serde::{Deserialize, Serialize};

use super::{Apply, Geometric};
use crate::arg::{Arg, Args};

fn flip(axis: usize, p: f64) -> Apply {
    Box::new(move |canvas, rng| {
        if rng.coin_flip(p) {
            canvas.flip(axis);
        }
        Ok(())
    })
}

macro_rules! flips {
    ($always:ident, $random:ident, $axis:literal, $how:literal) => {
        #[doc = concat!("Mirrors an image ", $how, ".")]
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $always {}

        impl Geometric for $always {
            fn args(&self) -> Vec<&Arg> {
                Vec::new()
            }

            fn bind(&self, _: Args<'_>) -> Result<Apply, String> {
                Ok(flip($axis, 1.0))
            }
        }

        #[doc = concat!("Mirrors an image ", $how, ", with a probability of one half by default.")]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $random {
            p: Arg,
        }

        impl $random {
            /// Mirrors with probability `p`.
            pub fn new(p: impl Into<Arg>) -> Self {
                Self { p: p.into() }
            }
        }

        impl Default for $random {
            fn default() -> Self {
                Self::new(0.5)
            }
        }

        impl Geometric for $random {
            fn args(&self) -> Vec<&Arg> {
                vec![&self.p]
            }

            fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
                Ok(flip($axis, args.probability("p", &self.p)?))
            }
        }
    };
}

flips!(HorizontalFlip, RandomHorizontalFlip, 1, "left to right");
flips!(VerticalFlip, RandomVerticalFlip, 0, "top to bottom");
