//! `decode_image`: tells a file's format by its content, and decodes a window of it.

mod gpu;
mod sniff;
mod view;

use serde::{Deserialize, Serialize};

pub(crate) use self::gpu::{Wanted, decode_on_gpu};
pub(crate) use self::view::View;

use crate::jpeg::Jpeg;
use crate::resample::Rect;

/// The counter of images that GPU kernels decoded.
pub const DECODED_ON_GPU: &str = "decoded on the GPU";
/// The counter of images that the CPU decoded.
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
}

/// Decodes a file into a `uint8` HWC image.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeImage {
    mode: Mode,
    exif_transpose: bool,
    max_pixels: u64,
}

impl Default for DecodeImage {
    fn default() -> Self {
        Self { mode: Mode::Rgb, exif_transpose: true, max_pixels: 1 << 28 }
    }
}

impl DecodeImage {
    /// Sets the channels; RGB by default.
    #[must_use]
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets whether the image is turned upright as its EXIF orientation says; it is by default.
    #[must_use]
    pub fn exif_transpose(self, exif_transpose: bool) -> Self {
        Self { exif_transpose, ..self }
    }

    /// Sets the most pixels that a file may claim; 2²⁸ by default.
    #[must_use]
    pub fn max_pixels(self, max_pixels: u64) -> Self {
        Self { max_pixels, ..self }
    }

    /// Reads a file's header. Nothing is allocated for its pixels.
    pub(crate) fn parse<'a>(&self, file: &'a [u8]) -> Result<Encoded<'a>, String> {
        sniff::expect_jpeg(file)?;
        let jpeg = Jpeg::parse(file)?;
        let [height, width] = jpeg.size;
        if height as u64 * width as u64 > self.max_pixels {
            return Err(format!(
                "the file claims {height} x {width} pixels, above the limit of {}; raise max_pixels of decode_image if that is real",
                self.max_pixels
            ));
        }
        let orientation = if self.exif_transpose { view::orientation(jpeg.exif, jpeg.xmp) } else { 1 };
        Ok(Encoded { jpeg, orientation, channels: if self.mode == Mode::L { 1 } else { 3 } })
    }
}

/// A file whose header has been read.
pub(crate) struct Encoded<'a> {
    jpeg: Jpeg<'a>,
    orientation: u32,
    channels: usize,
}

impl Encoded<'_> {
    /// The height, width and channels of the upright image.
    pub(crate) fn shape(&self) -> [usize; 3] {
        let [height, width] = view::upright_size(self.jpeg.size, self.orientation);
        [height, width, self.channels]
    }

    fn view(&self, window: Rect) -> View {
        View::new(self.jpeg.size, self.orientation, window, self.channels)
    }

    /// Decodes a window of the upright image on the CPU. This verdict on a file is final.
    pub(crate) fn decode(&self, window: Rect, pixels: &mut [u8]) -> Result<(), String> {
        self.jpeg.decode(self.view(window), pixels)
    }

    /// The scratch bytes that the kernels need for a window, if they can decode this file.
    pub(crate) fn gpu_scratch(&self, window: Rect, max_binding: usize) -> Option<usize> {
        let scratch = self.jpeg.baseline.as_ref()?.gpu_scratch(&self.view(window));
        (scratch <= max_binding).then_some(scratch)
    }
}
