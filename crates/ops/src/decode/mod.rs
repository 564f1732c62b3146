//! `decode_image`: tells a file's format by its content, and decodes a window of it.

mod annotated;
mod gpu;
mod sniff;
mod view;

use forebay_core::{Pixels, Spec};
use serde::{Deserialize, Serialize, Serializer};

pub(crate) use self::gpu::{Wanted, decode_on_gpu};
pub use self::sniff::ImageFormat;
pub(crate) use self::view::{View, luminance, orientation};

use crate::formats::{self, Depth};
use crate::jpeg::{Baseline, Jpeg};
use crate::resample::Rect;

/// The counter of images that GPU kernels decoded.
#[doc(hidden)]
pub const DECODED_ON_GPU: &str = "decoded on the GPU";
/// The counter of images that the CPU decoded.
#[doc(hidden)]
pub const DECODED_ON_CPU: &str = "decoded on the CPU";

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
    /// One channel with a palette image's indices, or a grey image's stored values: for masks. Image
    /// operators move these pixels, but never mix or recolour them.
    P,
}

impl Mode {
    pub(crate) const NO_INDICES: &str =
        "mode P takes a palette or a grey image, and this one has several channels";

    fn channels(self) -> usize {
        match self {
            Self::L | Self::P => 1,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }
}

/// Decodes a file into a `uint8` HWC image.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeImage {
    mode: Mode,
    /// `None` leaves it to the annotations, if there are any.
    #[serde(serialize_with = "true_if_unset")]
    exif_transpose: Option<bool>,
    max_pixels: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bits: Option<u32>,
    /// Turns TIFF files upright in any case, as Pillow's loading does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    tiff_transpose: bool,
    /// Clips 16-bit grey at 255, as Pillow's `convert` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    clip_gray: bool,
    /// Whether `exif_transpose` was not given and the graph has annotations, which may ignore an orientation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    beside_annotations: bool,
}

/// A stored pipeline's inputs state no size, so for it the default is the same as `true`, unless
/// `beside_annotations` is stored too.
fn true_if_unset<S: Serializer>(given: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(given.unwrap_or(true))
}

impl Default for DecodeImage {
    fn default() -> Self {
        Self {
            mode: Mode::Rgb,
            exif_transpose: None,
            max_pixels: 1 << 28,
            bits: None,
            tiff_transpose: false,
            clip_gray: false,
            beside_annotations: false,
        }
    }
}

impl DecodeImage {
    /// Sets the channels; RGB by default.
    #[must_use]
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets whether the image is turned upright as its EXIF orientation says. By default it is, unless the
    /// dataset or the transform has annotations: then a size that the dataset states decides, and a file with
    /// an orientation that no size settles is a bad sample.
    #[must_use]
    pub fn exif_transpose(self, exif_transpose: bool) -> Self {
        Self { exif_transpose: Some(exif_transpose), beside_annotations: false, ..self }
    }

    /// Sets the most pixels that a file may claim; 2²⁸ by default.
    #[must_use]
    pub fn max_pixels(self, max_pixels: u64) -> Self {
        Self { max_pixels, ..self }
    }

    /// Sets how many bits the samples of 16-bit files use, from 8 to 16. Without it they use all, and a
    /// file that stays within 12 is a bad sample, as it would be nearly black.
    #[must_use]
    pub fn bits(self, bits: u32) -> Self {
        Self { bits: Some(bits), ..self }
    }

    /// The decoder for a graph with annotations, if that is another.
    pub(crate) fn beside_annotations(&self) -> Option<Self> {
        self.exif_transpose.is_none().then(|| Self { beside_annotations: true, ..self.clone() })
    }

    /// The type of the decoded image.
    pub(crate) fn spec(&self) -> Result<Spec, String> {
        if let Some(bits) = self.bits.filter(|bits| !(8..=16).contains(bits)) {
            return Err(format!("bits must be from 8 to 16, not {bits}"));
        }
        let mut spec = Spec::image();
        spec.pixels = match self.mode {
            Mode::P => Pixels::Indices,
            Mode::Rgba => Pixels::Rgba,
            Mode::Rgb | Mode::L => Pixels::Levels,
        };
        Ok(spec)
    }

    /// Reads a file's header. Nothing is allocated for its pixels. `stated` is the size that the sample's
    /// annotations are for.
    pub(crate) fn parse<'a>(
        &self,
        file: &'a [u8],
        stated: Option<[usize; 2]>,
    ) -> Result<Encoded<'a>, String> {
        let format = ImageFormat::of(file)?;
        let given = self.exif_transpose.filter(|_| !self.beside_annotations);
        let transpose = if self.tiff_transpose && format == ImageFormat::Tiff { Some(true) } else { given };
        let may_turn = transpose != Some(false);
        let (size @ [height, width], orientation, coding) = if format == ImageFormat::Jpeg {
            let jpeg = Jpeg::parse(file)?;
            if self.mode == Mode::P && jpeg.components > 1 {
                return Err(Mode::NO_INDICES.into());
            }
            (jpeg.size, if may_turn { orientation(jpeg.exif, jpeg.xmp) } else { 1 }, Coding::Jpeg(jpeg))
        } else {
            let header = formats::header(format, file)?;
            let orientation = Some(header.orientation).filter(|value| may_turn && (1..=8).contains(value));
            (header.size, orientation.unwrap_or(1), Coding::Other(format, file))
        };
        if height as u64 * width as u64 > self.max_pixels {
            return Err(format!(
                "the file claims {height} x {width} pixels, above the limit of {}; raise max_pixels of decode_image if that is real",
                self.max_pixels
            ));
        }
        let orientation = match stated.or(self.beside_annotations.then_some([0, 0])) {
            Some(stated) => annotated::orientation(size, orientation, stated, transpose.is_some())?,
            None => orientation,
        };
        let depth = match self.bits {
            _ if self.mode == Mode::P => Depth::Indices,
            Some(bits) => Depth::Bits(bits),
            None if self.clip_gray => Depth::AsPillow,
            None => Depth::Unstated,
        };
        Ok(Encoded { coding, size, orientation, mode: self.mode, depth })
    }
}

// Not boxed, as nearly every file is a JPEG.
#[allow(clippy::large_enum_variant)]
enum Coding<'a> {
    Jpeg(Jpeg<'a>),
    Other(ImageFormat, &'a [u8]),
}

/// A file whose header has been read.
pub(crate) struct Encoded<'a> {
    coding: Coding<'a>,
    /// The stored height and width.
    size: [usize; 2],
    orientation: u32,
    mode: Mode,
    depth: Depth,
}

impl Encoded<'_> {
    /// The height, width and channels of the upright image.
    pub(crate) fn shape(&self) -> [usize; 3] {
        let [height, width] = view::upright_size(self.size, self.orientation);
        [height, width, self.mode.channels()]
    }

    fn view(&self, window: Rect) -> View {
        View::new(self.size, self.orientation, window, self.mode.channels())
    }

    /// Decodes a window of the upright image on the CPU. This verdict on a file is final.
    pub(crate) fn decode(&self, window: Rect, pixels: &mut [u8]) -> Result<(), String> {
        match self.coding {
            Coding::Jpeg(ref jpeg) => jpeg.decode(self.view(window), pixels),
            Coding::Other(format, file) => formats::decode(format, file, self.size, self.depth)?.convert(
                self.mode,
                self.view(window),
                pixels,
            ),
        }
    }

    /// The scan, if the kernels can decode this file, and the scratch bytes that they need for a window.
    pub(crate) fn for_gpu(&self, window: Rect, max_binding: usize) -> Option<(&Baseline<'_>, usize)> {
        let Coding::Jpeg(Jpeg { baseline: Some(baseline), .. }) = &self.coding else { return None };
        let scratch = baseline.gpu_scratch(&self.view(window));
        (self.mode != Mode::Rgba && scratch <= max_binding).then_some((baseline, scratch))
    }
}
