//! The channels that an image may be decoded or converted to.

use serde::{Deserialize, Serialize};

/// The channels of a decoded image, named as in Pillow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue.
    #[default]
    #[serde(rename = "RGB")]
    Rgb,
    /// One channel of luminance.
    L,
    /// Red, green, blue and alpha.
    #[serde(rename = "RGBA")]
    Rgba,
    /// One channel with a palette image's indices, or a gray image's stored values: for masks. Image
    /// operators move these pixels, but never mix or recolor them.
    P,
}

impl Mode {
    pub(crate) const NO_INDICES: &str =
        "mode P takes a palette or a grey image, and this one has several channels";

    pub(crate) fn channels(self) -> usize {
        match self {
            Self::L | Self::P => 1,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }
}
