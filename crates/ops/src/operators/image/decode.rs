//! `decode_image`, and the choice between it and `decode_video` at the start of a fused operator.

use forebay_core::{Pixels, Spec};
use serde::{Deserialize, Serialize};

use crate::codecs::DecodeOptions;
use crate::operators::video::DecodeVideo;
use crate::pixels::Mode;

/// Decodes a file into a `uint8` HWC image.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DecodeImage(pub(crate) DecodeOptions);

impl DecodeImage {
    pub(crate) const NAME: &str = "decode_image";

    /// Sets the channels; RGB by default.
    #[must_use]
    pub fn mode(self, mode: Mode) -> Self {
        Self(DecodeOptions { mode, ..self.0 })
    }

    /// Sets whether the image is turned upright as its EXIF orientation says. By default it is, unless the
    /// dataset or the transform has annotations: then a size that the dataset states decides, and a file with
    /// an orientation that no size settles is a bad sample.
    #[must_use]
    pub fn exif_transpose(self, exif_transpose: bool) -> Self {
        Self(DecodeOptions { exif_transpose: Some(exif_transpose), beside_annotations: false, ..self.0 })
    }

    /// Sets the most pixels that a file may claim; 2²⁸ by default.
    #[must_use]
    pub fn max_pixels(self, max_pixels: u64) -> Self {
        Self(DecodeOptions { max_pixels, ..self.0 })
    }

    /// Sets how many bits the samples of 16-bit files use, from 8 to 16. Without it they use all, and a
    /// file that stays within 12 is a bad sample, as it would be nearly black.
    #[must_use]
    pub fn bits(self, bits: u32) -> Self {
        Self(DecodeOptions { bits: Some(bits), ..self.0 })
    }

    /// The decoder to use in a graph with annotations, or `None` if this one already says which way is up.
    pub(crate) fn beside_annotations(&self) -> Option<Self> {
        self.0
            .exif_transpose
            .is_none()
            .then(|| Self(DecodeOptions { beside_annotations: true, ..self.0.clone() }))
    }

    /// The type of the decoded image.
    pub(crate) fn spec(&self) -> Result<Spec, String> {
        if let Some(bits) = self.0.bits.filter(|bits| !(8..=16).contains(bits)) {
            return Err(format!("bits must be from 8 to 16, not {bits}"));
        }
        let mut spec = Spec::image();
        spec.pixels = match self.0.mode {
            Mode::P => Pixels::Indices,
            Mode::Rgba => Pixels::Rgba,
            Mode::Rgb | Mode::L => Pixels::Levels,
        };
        Ok(spec)
    }
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Decode {
    Image(DecodeImage),
    Video(DecodeVideo),
}

impl Decode {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Image(_) => DecodeImage::NAME,
            Self::Video(_) => DecodeVideo::NAME,
        }
    }

    /// How many inputs its arguments take.
    pub(super) fn arguments(&self) -> usize {
        match self {
            Self::Image(_) => 0,
            Self::Video(decode) => decode.arguments(),
        }
    }

    /// Checks the operator, given the types of its argument inputs, and gives the type of its output.
    pub(super) fn check(&self, arguments: &[&Spec]) -> Result<Spec, String> {
        match self {
            Self::Image(decode) => decode.spec(),
            Self::Video(decode) => decode.check(arguments),
        }
    }
}
