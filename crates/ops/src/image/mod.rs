//! Image operators. Each is a chain of one step, and fusing two joins their chains.
//!
//! A chain runs as: decode only the needed pixels, then one resample job that writes the output. A step
//! that such a job cannot do stays a chain of its own, and runs as effects.

mod canvas;
mod chain;
mod colours;
mod crops;
mod flips;
mod indices;
mod learned;
mod normalize;
mod padding;
mod plan;
mod policies;
mod projections;
mod resize;
mod run;
mod warps;

use std::sync::Arc;

use forebay_core::{Operator, Rng};
use serde::Serialize;

pub(crate) use self::canvas::{Border, Canvas};
pub(crate) use self::chain::{FuseImageSteps, only_step};
pub use self::colours::*;
pub use self::crops::{CenterCrop, RandomResizedCrop, ResizedCrop};
pub use self::flips::*;
pub(crate) use self::indices::for_indices_beside_image;
pub use self::learned::AutoAugmentPolicy;
pub use self::normalize::Normalize;
pub use self::padding::{Crop, Pad, PaddingMode, RandomCrop};
pub use self::policies::{AutoAugment, RandAugment, TrivialAugmentWide};
pub use self::resize::Resize;
pub use self::warps::*;

use crate::arg::{Arg, Args};
use crate::effects::Effect;
use crate::{DecodeImage, IntoOperator};

/// What a geometric step does with one sample, once its arguments are known to be valid.
pub(crate) type Apply = Box<dyn FnOnce(&mut dyn Canvas, &mut Rng) -> Result<(), String>>;

/// The same for any other step: it gives the effects for an image of some shape.
pub(crate) type Draw = Box<dyn FnOnce([usize; 3], &mut Rng) -> Result<Vec<Effect>, String>>;

/// A step that works on images alone, and leaves boxes and masks as they are.
pub(crate) trait Photometric {
    /// The attributes that may come from the graph.
    fn args(&self) -> Vec<&Arg>;

    /// Reads and validates the arguments of one sample.
    fn bind(&self, args: Args<'_>) -> Result<Draw, String>;

    /// Whether it may need histograms, which the host waits for.
    fn measures(&self) -> bool {
        self.is_policy()
    }

    /// Whether it may move pixels after all, so that it cannot be given boxes or masks.
    fn is_policy(&self) -> bool {
        false
    }
}

/// A step that moves pixels.
pub(crate) trait Geometric {
    /// The attributes that may come from the graph.
    fn args(&self) -> Vec<&Arg>;

    /// Reads and validates the arguments of one sample.
    fn bind(&self, args: Args<'_>) -> Result<Apply, String>;

    /// Whether its draw depends on the image's size, so that images which share it need one size.
    fn draws_by_size(&self) -> bool {
        false
    }

    /// What masks get outside the image.
    fn fill_of_masks(&self) -> u8 {
        0
    }

    /// Whether the step resizes, which only crops may come before in a chain.
    fn resizes(&self) -> bool {
        false
    }

    /// Whether the step does nothing but crop.
    fn only_crops(&self) -> bool {
        false
    }

    /// Whether a resample job can do the step: it only crops, pads with black, flips and resizes.
    fn can_be_resampled(&self) -> bool {
        true
    }
}

pub(crate) enum Kind<'a> {
    Decode(&'a DecodeImage),
    Geometric(&'a dyn Geometric),
    Photometric(&'a dyn Photometric),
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

            pub(crate) fn name(&self) -> &'static str {
                match self { $(Self::$step(_) => $name,)* }
            }

            pub(crate) fn kind(&self) -> Kind<'_> {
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
    "vertical_flip" => VerticalFlip as Geometric,
    "random_vertical_flip" => RandomVerticalFlip as Geometric,
    "crop" => Crop as Geometric,
    "random_crop" => RandomCrop as Geometric,
    "pad" => Pad as Geometric,
    "rotate" => Rotate as Geometric,
    "random_rotation" => RandomRotation as Geometric,
    "affine" => Affine as Geometric,
    "random_affine" => RandomAffine as Geometric,
    "perspective" => Perspective as Geometric,
    "random_perspective" => RandomPerspective as Geometric,
    "adjust_brightness" => AdjustBrightness as Photometric,
    "adjust_contrast" => AdjustContrast as Photometric,
    "adjust_saturation" => AdjustSaturation as Photometric,
    "adjust_hue" => AdjustHue as Photometric,
    "adjust_sharpness" => AdjustSharpness as Photometric,
    "color_jitter" => ColorJitter as Photometric,
    "grayscale" => Grayscale as Photometric,
    "random_grayscale" => RandomGrayscale as Photometric,
    "posterize" => Posterize as Photometric,
    "solarize" => Solarize as Photometric,
    "invert" => Invert as Photometric,
    "autocontrast" => Autocontrast as Photometric,
    "equalize" => Equalize as Photometric,
    "gaussian_blur" => GaussianBlur as Photometric,
    "random_gaussian_blur" => RandomGaussianBlur as Photometric,
    "gaussian_noise" => GaussianNoise as Photometric,
    "rand_augment" => RandAugment as Photometric,
    "trivial_augment_wide" => TrivialAugmentWide as Photometric,
    "auto_augment" => AutoAugment as Photometric,
    "normalize" => Normalize as Normalize,
}

impl IntoOperator for Step {
    fn into_operator(self) -> Arc<dyn Operator> {
        Arc::new(chain::Chain::new(vec![self]))
    }
}
