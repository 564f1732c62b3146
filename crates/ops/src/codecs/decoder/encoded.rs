//! The options of decoding, and a file whose header has been read with them.

use forebay_core::backend::Backend;
use serde::{Deserialize, Serialize, Serializer};

use super::other_formats;
use super::sniff::ImageFormat;
use crate::codecs::jpeg::{self, Jpeg, MultiScan};
use crate::codecs::png;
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
            let orientation = if may_transpose { orientation(jpeg.exif, jpeg.xmp) } else { 1 };
            (jpeg.size, orientation, Contents::Jpeg(jpeg, None))
        } else {
            let header = other_formats::header(format, file)?;
            let orientation =
                Some(header.orientation).filter(|value| may_transpose && (1..=8).contains(value));
            (header.size, orientation.unwrap_or(1), Contents::Other(format, file, None))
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
    /// With its scans, if it has several and they were listed for the kernels.
    Jpeg(Jpeg<'a>, Option<MultiScan<'a>>),
    /// With what the kernels need of it, if it is a PNG that was prepared for them.
    Other(ImageFormat, &'a [u8], Option<png::GpuFile<'a>>),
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
            Contents::Jpeg(ref jpeg, _) => jpeg.decode(view, pixels),
            Contents::Other(format, file, _) => {
                other_formats::decode(format, file, self.size, view.stored(), self.mode, self.depth)?
                    .convert(self.mode, view, pixels)
            }
        }
    }

    /// Roughly the nanoseconds that [`decode`](Self::decode) takes, going by photos. It only shares out the work.
    pub(crate) fn cpu_cost(&self) -> usize {
        const PER_PIXEL: usize = 3;
        let (file, per_byte) = match self.contents {
            Contents::Jpeg(Jpeg { file, baseline: Some(_), .. }, _) => (file, 8),
            Contents::Jpeg(Jpeg { file, .. }, _) => (file, 28),
            Contents::Other(ImageFormat::WebP, file, _) => (file, 60),
            Contents::Other(_, file, _) => (file, 5),
        };
        file.len() * per_byte + self.size[0] * self.size[1] * PER_PIXEL
    }

    /// Reads what the kernels need to know of a file other than a baseline JPEG, which takes a pass over it.
    pub(crate) fn prepare_for_gpu(&mut self) {
        match &mut self.contents {
            Contents::Jpeg(jpeg, scans) => *scans = MultiScan::read(jpeg),
            Contents::Other(ImageFormat::Png, file, prepared) => *prepared = other_formats::png_for_gpu(file),
            Contents::Other(..) => {}
        }
    }

    /// If the kernels can decode this file, gives it with the scratch bytes that the window needs.
    pub(crate) fn for_gpu(&self, window: Rect, backend: &dyn Backend) -> Option<(GpuFile<'_>, usize)> {
        // `jpeg_colour` writes only gray and RGB.
        let of_jpeg =
            |file| (self.mode != Mode::Rgba).then(|| (GpuFile::Jpeg(file), file.scratch(self.view(window))));
        let found = match &self.contents {
            Contents::Jpeg(Jpeg { baseline: Some(file), .. }, _) => of_jpeg(jpeg::GpuFile::Baseline(file)),
            Contents::Jpeg(_, Some(file)) => of_jpeg(jpeg::GpuFile::MultiScan(file)),
            Contents::Other(_, _, Some(file)) => {
                let has_the_mode = self.mode != Mode::P || file.channels == 1;
                (has_the_mode && file.unfilter_steps() <= backend.max_steps())
                    .then(|| (GpuFile::Png(file), file.scratch()))
            }
            _ => None,
        };
        found.filter(|(_, scratch)| *scratch <= backend.max_binding())
    }
}

/// A file that the kernels can decode.
#[derive(Clone, Copy)]
pub(crate) enum GpuFile<'a> {
    Jpeg(jpeg::GpuFile<'a>),
    Png(&'a png::GpuFile<'a>),
}

impl GpuFile<'_> {
    /// Roughly the nanoseconds for which this one file keeps the kernels running.
    pub(super) fn serial_cost(self) -> usize {
        match self {
            Self::Jpeg(file) => file.serial_cost(),
            Self::Png(file) => file.serial_cost(),
        }
    }
}
