//! Image operators. Each is a chain of one step, and fusing two joins their chains.
//!
//! A chain runs as: decode only the needed pixels, then one resample job that writes the output.

mod chain;
mod crops;
mod flips;
mod normalize;
mod plan;
mod resize;
mod run;

use std::sync::Arc;

use forebay_core::{Operator, Rng};
use serde::Serialize;

pub(crate) use self::chain::FuseImageSteps;
pub use self::crops::{CenterCrop, RandomResizedCrop, ResizedCrop};
pub use self::flips::{HorizontalFlip, RandomHorizontalFlip};
pub use self::normalize::Normalize;
pub use self::resize::Resize;

use crate::arg::{Arg, Args};
use crate::resample::Geometry;
use crate::{DecodeImage, IntoOperator};

/// What a geometric step does with one sample, once its arguments are known to be valid.
type Apply = Box<dyn FnOnce(&mut Geometry, &mut Rng) -> Result<(), String>>;

/// A step that moves pixels.
trait Geometric {
    /// The attributes that may come from the graph.
    fn args(&self) -> Vec<&Arg>;

    /// Reads and validates the arguments of one sample.
    fn bind(&self, args: Args<'_>) -> Result<Apply, String>;

    /// Whether the step resizes, which only crops may come before in a chain.
    fn resizes(&self) -> bool {
        false
    }

    /// Whether the step does nothing but crop.
    fn only_crops(&self) -> bool {
        false
    }
}

enum Kind<'a> {
    Decode(&'a DecodeImage),
    Geometric(&'a dyn Geometric),
    Normalize(&'a Normalize),
}

macro_rules! steps {
    ($($name:literal => $step:ident as $kind:ident,)*) => {
        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub(crate) enum Step {
            $($step($step),)*
        }

        impl Step {
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            /// The operator with one of those names.
            pub(crate) fn build(name: &str, attributes: &str) -> serde_json::Result<Arc<dyn Operator>> {
                match name {
                    $($name => serde_json::from_str(attributes).map($step::into_operator),)*
                    _ => Err(serde::de::Error::unknown_variant(name, Self::NAMES)),
                }
            }

            fn name(&self) -> &'static str {
                match self { $(Self::$step(_) => $name,)* }
            }

            fn kind(&self) -> Kind<'_> {
                match self { $(Self::$step(step) => Kind::$kind(step),)* }
            }
        }

        $(impl IntoOperator for $step {
            fn into_operator(self) -> Arc<dyn Operator> {
                Step::$step(self).into_operator()
            }
        })*
    };
}

steps! {
    "decode_image" => DecodeImage as Decode,
    "resize" => Resize as Geometric,
    "center_crop" => CenterCrop as Geometric,
    "resized_crop" => ResizedCrop as Geometric,
    "random_resized_crop" => RandomResizedCrop as Geometric,
    "horizontal_flip" => HorizontalFlip as Geometric,
    "random_horizontal_flip" => RandomHorizontalFlip as Geometric,
    "normalize" => Normalize as Normalize,
}

impl IntoOperator for Step {
    fn into_operator(self) -> Arc<dyn Operator> {
        Arc::new(chain::Chain::new(vec![self]))
    }
}
