//! The options of decoding, and a file whose header has been read with them.

use serde::{Deserialize, Serialize, Serializer};

use super::other_formats;
use super::sniff::ImageFormat;
use crate::codecs::jpeg::{Baseline, Jpeg};
use crate::codecs::shared::{Depth, orientation, orientation_for_annotations};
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
    /// Whether the EXIF orientation is applied. With `None` it is, unless annotations are for the stored
    /// pixels.
    #[serde(serialize_with = "true_if_unset")]
    pub(crate) exif_transpose: Option<bool>,
    pub(crate) max_pixels: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bits: Option<u32>,
    /// Turns TIFF files upright whatever `exif_transpose` says, as Pillow does when it loads one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tiff_transpose: bool,
    /// Clips 16-bit gray at 255, as Pillow's `convert` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) clip_gray: bool,
    /// Whether `exif_transpose` was not given and the graph has annotations, which may ignore an orientation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) beside_annotations: bool,
}

/// Stores an unset `exif_transpose` as `true`. A stored pipeline's inputs state no size, so the two behave
/// alike there, unless `beside_annotations` is stored too.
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
        let may_transpose = transpose != Some(false);
        let (size @ [height, width], orientation, contents) = if format == ImageFormat::Jpeg {
            let jpeg = Jpeg::parse(file)?;
            if self.mode == Mode::P && jpeg.components > 1 {
                return Err(Mode::NO_INDICES.into());
            }
            (
                jpeg.size,
                if may_transpose { orientation(jpeg.exif, jpeg.xmp) } else { 1 },
                Contents::Jpeg(jpeg),
            )
        } else {
            let header = other_formats::header(format, file)?;
            let orientation =
                Some(header.orientation).filter(|value| may_transpose && (1..=8).contains(value));
            (header.size, orientation.unwrap_or(1), Contents::Other(format, file))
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
        Ok(Encoded { contents, size, orientation, mode: self.mode, depth })
    }
}

// Not boxed, as nearly every file is a JPEG.
#[allow(clippy::large_enum_variant)]
enum Contents<'a> {
    Jpeg(Jpeg<'a>),
    Other(ImageFormat, &'a [u8]),
}

/// A file whose header has been read.
pub(crate) struct Encoded<'a> {
    contents: Contents<'a>,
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

    /// Decodes a window of the upright image on the CPU. A file that fails here fails on every backend.
    pub(crate) fn decode(&self, window: Rect, pixels: &mut [u8]) -> Result<(), String> {
        let view = self.view(window);
        match self.contents {
            Contents::Jpeg(ref jpeg) => jpeg.decode(view, pixels),
            Contents::Other(format, file) => {
                other_formats::decode(format, file, self.size, view.stored(), self.mode, self.depth)?
                    .convert(self.mode, view, pixels)
            }
        }
    }

    /// Roughly the nanoseconds that [`decode`](Self::decode) takes, going by photos. It only orders the work.
    pub(crate) fn cpu_cost(&self) -> usize {
        const PER_PIXEL: usize = 3;
        let (file, per_byte) = match self.contents {
            Contents::Jpeg(Jpeg { file, baseline: Some(_), .. }) => (file, 8),
            Contents::Jpeg(Jpeg { file, .. }) => (file, 28),
            Contents::Other(ImageFormat::WebP, file) => (file, 60),
            Contents::Other(_, file) => (file, 2),
        };
        file.len() * per_byte + self.size[0] * self.size[1] * PER_PIXEL
    }

    /// If the kernels can decode this file, gives its baseline header and the scratch bytes that the window
    /// needs.
    pub(crate) fn for_gpu(&self, window: Rect, max_binding: usize) -> Option<(&Baseline<'_>, usize)> {
        let Contents::Jpeg(Jpeg { baseline: Some(baseline), .. }) = &self.contents else { return None };
        let scratch = baseline.gpu_scratch(&self.view(window));
        // `jpeg_colour` writes only gray and RGB.
        (self.mode != Mode::Rgba && scratch <= max_binding).then_some((baseline, scratch))
    }
}
