//! The policies that Cubuk et al. found and list in "AutoAugment" (arXiv:1805.09501).

use serde::{Deserialize, Serialize};

use self::Operation::*;

/// What a policy can do to an image.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Saturation,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    Autocontrast,
    Equalize,
    Invert,
}

/// The dataset that a policy of [`AutoAugment`](crate::AutoAugment) was learned on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AutoAugmentPolicy {
    /// ImageNet.
    #[default]
    ImageNet,
    /// CIFAR-10.
    Cifar10,
    /// Street View House Numbers.
    Svhn,
}

/// Pairs of operations, each with its probability in tenths and its magnitude from 0 to 9.
type Policy = [[(Operation, u8, u8); 2]; 25];

impl AutoAugmentPolicy {
    pub(super) fn pairs(self) -> &'static Policy {
        match self {
            Self::ImageNet => &IMAGENET,
            Self::Cifar10 => &CIFAR10,
            Self::Svhn => &SVHN,
        }
    }
}

#[rustfmt::skip]
const IMAGENET: Policy = [
    [(Posterize, 4, 8), (Rotate, 6, 9)], [(Solarize, 6, 5), (Autocontrast, 6, 0)],
    [(Equalize, 8, 0), (Equalize, 6, 0)], [(Posterize, 6, 7), (Posterize, 6, 6)],
    [(Equalize, 4, 0), (Solarize, 2, 4)], [(Equalize, 4, 0), (Rotate, 8, 8)],
    [(Solarize, 6, 3), (Equalize, 6, 0)], [(Posterize, 8, 5), (Equalize, 10, 0)],
    [(Rotate, 2, 3), (Solarize, 6, 8)], [(Equalize, 6, 0), (Posterize, 4, 6)],
    [(Rotate, 8, 8), (Saturation, 4, 0)], [(Rotate, 4, 9), (Equalize, 6, 0)],
    [(Equalize, 0, 0), (Equalize, 8, 0)], [(Invert, 6, 0), (Equalize, 10, 0)],
    [(Saturation, 6, 4), (Contrast, 10, 8)], [(Rotate, 8, 8), (Saturation, 10, 2)],
    [(Saturation, 8, 8), (Solarize, 8, 7)], [(Sharpness, 4, 7), (Invert, 6, 0)],
    [(ShearX, 6, 5), (Equalize, 10, 0)], [(Saturation, 4, 0), (Equalize, 6, 0)],
    [(Equalize, 4, 0), (Solarize, 2, 4)], [(Solarize, 6, 5), (Autocontrast, 6, 0)],
    [(Invert, 6, 0), (Equalize, 10, 0)], [(Saturation, 6, 4), (Contrast, 10, 8)],
    [(Equalize, 8, 0), (Equalize, 6, 0)],
];

#[rustfmt::skip]
const CIFAR10: Policy = [
    [(Invert, 1, 0), (Contrast, 2, 6)], [(Rotate, 7, 2), (TranslateX, 3, 9)],
    [(Sharpness, 8, 1), (Sharpness, 9, 3)], [(ShearY, 5, 8), (TranslateY, 7, 9)],
    [(Autocontrast, 5, 0), (Equalize, 9, 0)], [(ShearY, 2, 7), (Posterize, 3, 7)],
    [(Saturation, 4, 3), (Brightness, 6, 7)], [(Sharpness, 3, 9), (Brightness, 7, 9)],
    [(Equalize, 6, 0), (Equalize, 5, 0)], [(Contrast, 6, 7), (Sharpness, 6, 5)],
    [(Saturation, 7, 7), (TranslateX, 5, 8)], [(Equalize, 3, 0), (Autocontrast, 4, 0)],
    [(TranslateY, 4, 3), (Sharpness, 2, 6)], [(Brightness, 9, 6), (Saturation, 2, 8)],
    [(Solarize, 5, 2), (Invert, 0, 0)], [(Equalize, 2, 0), (Autocontrast, 6, 0)],
    [(Equalize, 2, 0), (Equalize, 6, 0)], [(Saturation, 9, 9), (Equalize, 6, 0)],
    [(Autocontrast, 8, 0), (Solarize, 2, 8)], [(Brightness, 1, 3), (Saturation, 7, 0)],
    [(Solarize, 4, 5), (Autocontrast, 9, 0)], [(TranslateY, 9, 9), (TranslateY, 7, 9)],
    [(Autocontrast, 9, 0), (Solarize, 8, 3)], [(Equalize, 8, 0), (Invert, 1, 0)],
    [(TranslateY, 7, 9), (Autocontrast, 9, 0)],
];

#[rustfmt::skip]
const SVHN: Policy = [
    [(ShearX, 9, 4), (Invert, 2, 0)], [(ShearY, 9, 8), (Invert, 7, 0)],
    [(Equalize, 6, 0), (Solarize, 6, 6)], [(Invert, 9, 0), (Equalize, 6, 0)],
    [(Equalize, 6, 0), (Rotate, 9, 3)], [(ShearX, 9, 4), (Autocontrast, 8, 0)],
    [(ShearY, 9, 8), (Invert, 4, 0)], [(ShearY, 9, 5), (Solarize, 2, 6)],
    [(Invert, 9, 0), (Autocontrast, 8, 0)], [(Equalize, 6, 0), (Rotate, 9, 3)],
    [(ShearX, 9, 4), (Solarize, 3, 3)], [(ShearY, 8, 8), (Invert, 7, 0)],
    [(Equalize, 9, 0), (TranslateY, 6, 6)], [(Invert, 9, 0), (Equalize, 6, 0)],
    [(Contrast, 3, 3), (Rotate, 8, 4)], [(Invert, 8, 0), (TranslateY, 0, 2)],
    [(ShearY, 7, 6), (Solarize, 4, 8)], [(Invert, 6, 0), (Rotate, 8, 4)],
    [(ShearY, 3, 7), (TranslateX, 9, 3)], [(ShearX, 1, 6), (Invert, 6, 0)],
    [(Solarize, 7, 2), (TranslateY, 6, 7)], [(ShearY, 8, 4), (Invert, 8, 0)],
    [(ShearX, 7, 9), (TranslateY, 8, 3)], [(ShearY, 8, 5), (Autocontrast, 7, 0)],
    [(ShearX, 7, 2), (Invert, 1, 0)],
];
