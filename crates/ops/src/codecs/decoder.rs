//! Tells a file's format by its content, reads its header, and decodes a window of it.

use serde::{Deserialize, Serialize, Serializer};

use super::depth::Depth;
use super::formats;
use super::jpeg::{Baseline, Jpeg};
use super::orientation::{orientation, orientation_for_annotations};
use super::sniff::ImageFormat;
use crate::pixels::{Mode, Rect, View, upright_size};

/// The counter of images that GPU kernels decoded.
#[doc(hidden)]
pub const DECODED_ON_GPU: &str = "decoded on the GPU";
/// The counter of images that the CPU decoded.
#[doc(hidden)]
pub const DECODED_ON_CPU: &str = "decoded on the CPU";

/// The attributes of `decode_image`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DecodeOptions {
    pub(crate) mode: Mode,
    /// `None` leaves it to the annotations, if there are any.
    #[serde(serialize_with = "true_if_unset")]
    pub(crate) exif_transpose: Option<bool>,
    pub(crate) max_pixels: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bits: Option<u32>,
    /// Turns TIFF files upright in any case, as Pillow's loading does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tiff_transpose: bool,
    /// Clips 16-bit gray at 255, as Pillow's `convert` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) clip_gray: bool,
    /// Whether `exif_transpose` was not given and the graph has annotations, which may ignore an orientation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) beside_annotations: bool,
}

/// A stored pipeline's inputs state no size, so for it the default is the same as `true`, unless
/// `beside_annotations` is stored too.
fn true_if_unset<S: Serializer>(given: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(given.unwrap_or(true))
}

impl Default for DecodeOptions {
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

impl DecodeOptions {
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
            Some(stated) => orientation_for_annotations(size, orientation, stated, transpose.is_some())?,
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
    pub(crate) mode: Mode,
    depth: Depth,
}

impl Encoded<'_> {
    /// The height, width and channels of the upright image.
    pub(crate) fn shape(&self) -> [usize; 3] {
        let [height, width] = upright_size(self.size, self.orientation);
        [height, width, self.mode.channels()]
    }

    pub(super) fn view(&self, window: Rect) -> View {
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
