//! Flips.

use serde::{Deserialize, Serialize};

use super::{Apply, Geometric};
use crate::arg::{Arg, Args};
use crate::define::attributes;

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

        attributes! {
            #[doc = concat!("Mirrors an image ", $how, ", or leaves it, at random.")]
            $random() {
                /// Sets the probability that it is mirrored; 0.5 by default.
                p: Arg = 0.5,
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
