//! The list of all operators, so that front ends and stored pipelines can find one by its name.

use std::sync::Arc;

use forebay_core::{Error, Operator, Result, Rewrite, unknown_name};
use serde::de::DeserializeOwned;

use crate::op::declare::Declared;
use crate::op::{IntoOperator, SimpleOperator, simple};
use crate::operators::annotations::*;
use crate::operators::array::*;
use crate::operators::image::*;
use crate::operators::video::*;

/// An operator's names, and the function that builds it from its attributes in JSON.
type Entry = (&'static [&'static str], fn(&str) -> serde_json::Result<Arc<dyn Operator>>);

fn from_attributes<T: DeserializeOwned + IntoOperator>(
    attributes: &str,
) -> serde_json::Result<Arc<dyn Operator>> {
    serde_json::from_str(attributes).map(T::into_operator)
}

/// Makes each type an [`IntoOperator`], and lists it in `REGULAR`. The groups are named after their traits.
macro_rules! register {
    (ImageOperator { $($image:ident,)* } SimpleOperator { $($simple:ident,)* }) => {
        $(impl IntoOperator for $image {
            fn into_operator(self) -> Arc<dyn Operator> {
                FusedSteps::of(ImageStep::new(self))
            }
        })*

        $(impl IntoOperator for $simple {
            fn into_operator(self) -> Arc<dyn Operator> {
                simple(self)
            }
        })*

        const REGULAR: &[Entry] = &[
            $((&[$image::NAME], from_attributes::<$image>),)*
            $(($simple::NAMES, from_attributes::<$simple>),)*
        ];
    };
}

register! {
    ImageOperator {
        AdjustBrightness, AdjustContrast, AdjustHue, AdjustSaturation, AdjustSharpness, Affine,
        AutoAugment, Autocontrast, CenterCrop, ColorJitter, Crop, Equalize, GaussianBlur, GaussianNoise,
        Grayscale, HorizontalFlip, Invert, Pad, Perspective, Posterize, RandAugment, RandomAffine,
        RandomCrop, RandomGaussianBlur, RandomGrayscale, RandomHorizontalFlip, RandomPerspective,
        RandomResizedCrop, RandomRotation, RandomVerticalFlip, Resize, ResizedCrop, Rotate, Solarize,
        TrivialAugmentWide, VerticalFlip,
    }
    SimpleOperator {
        Annotate, Binary, Cast, Cat, Constant, Contiguous, CutMix, Index, KeepBoxes, MixLabels, MixUp,
        OneHot, PeekImageShape, PeekVideo, Permute, Random, RandomErasing, RandomIouCrop, Reduce, Reshape,
        SameSize, SanitizeBoundingBoxes, Shape, Squeeze, Stack, Take, Unary, Unsqueeze, Where,
    }
}

impl IntoOperator for DecodeImage {
    fn into_operator(self) -> Arc<dyn Operator> {
        FusedSteps::operator(Some(Decode::Image(self)), Vec::new(), None)
    }
}

impl IntoOperator for DecodeVideo {
    fn into_operator(self) -> Arc<dyn Operator> {
        FusedSteps::operator(Some(Decode::Video(self)), Vec::new(), None)
    }
}

impl IntoOperator for Normalize {
    fn into_operator(self) -> Arc<dyn Operator> {
        FusedSteps::operator(None, Vec::new(), Some(self))
    }
}

/// The operators that are each built in a way of their own.
const SPECIAL: &[Entry] = &[
    (&[DecodeImage::NAME], from_attributes::<DecodeImage>),
    (&[DecodeVideo::NAME], from_attributes::<DecodeVideo>),
    (&[Normalize::NAME], from_attributes::<Normalize>),
    (FollowImage::NAMES, |attributes| FollowImage::from_attributes(attributes, operator).map(simple)),
];

/// The operators that only Forebay's own front ends use. They may change, so no stored pipeline has them.
const PRIVATE: &[Entry] = &[(&[RunProgram::NAME], |attributes| {
    serde_json::from_str::<RunProgram>(attributes).map(|operator| FusedSteps::of(ImageStep::new(operator)))
})];

/// The names of the operators that a stored pipeline may have.
#[doc(hidden)]
pub fn operator_names<'a>() -> impl Iterator<Item = &'a str> {
    REGULAR.iter().chain(SPECIAL).flat_map(|(names, _)| *names).copied()
}

/// Builds the operator called `name` from its attributes, a JSON object.
#[doc(hidden)]
pub fn operator(name: &str, attributes: &str) -> Result<Arc<dyn Operator>> {
    let mut entries = REGULAR.iter().chain(SPECIAL).chain(PRIVATE);
    let Some((_, build)) = entries.find(|(names, _)| names.contains(&name)) else {
        return Err(Error::Graph(unknown_name("operator", name, operator_names())));
    };
    match build(attributes) {
        Ok(operator) if operator.name() == name => Ok(operator),
        Ok(operator) => Err(Error::Graph(format!("{name}: the attributes are those of {}", operator.name()))),
        Err(error) => Err(Error::Graph(format!("{name}: the attributes are wrong: {error}"))),
    }
}

/// The rewrites that the planner should try.
#[doc(hidden)]
pub fn rewrites() -> Vec<Arc<dyn Rewrite>> {
    vec![Arc::new(FuseImageSteps)]
}
