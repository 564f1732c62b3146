//! Where a picture's samples are.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use forebay_core::video::{Chroma, PictureFormat};

use crate::pixels::{View, YuvToRgb};

/// The planes of Y, U and V, each with the bytes between its rows.
#[derive(Clone, Copy)]
pub(crate) struct Planes<'a>(pub(crate) [(&'a [u8], usize); 3]);

/// How a [`Cutout`] is stored after its rows of luma.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// All of U, then all of V, as libavcodec gives them. A sample is in the low bits of its bytes.
    Planar,
    /// U and V take turns, as the engines give them. A sample is in the high bits.
    Interleaved,
}

/// The part of a picture that a view needs, widened to even rows and columns.
pub(crate) struct Cutout {
    /// Its coordinates count from the cutout's corner.
    view: View,
    window: [Range<usize>; 2],
    format: PictureFormat,
}

impl Cutout {
    pub(crate) fn around(mut view: View, format: &PictureFormat) -> Self {
        let spans = [(view.top, view.height, format.size[0]), (view.left, view.width, format.size[1])];
        let window = spans.map(|(start, len, side)| {
            start as usize & !1..((start + len) as usize).next_multiple_of(2).min(side)
        });
        (view.top, view.left) = (view.top % 2, view.left % 2);
        Self { view, window, format: *format }
    }

    /// The rows and the columns of the picture.
    pub(crate) fn window(&self) -> [Range<usize>; 2] {
        self.window.clone()
    }

    /// A plane's rows, and the bytes in each, as ranges of the whole picture's.
    fn extent(&self, plane: usize) -> [Range<usize>; 2] {
        let shifts = match plane {
            0 => [0, 0],
            _ if self.format.chroma == Chroma::Gray => return [0..0, 0..0],
            _ => self.format.chroma.shifts(),
        };
        [(0, 1), (1, self.format.sample_size())].map(|(axis, size)| {
            (self.window[axis].start >> shifts[axis]) * size
                ..self.window[axis].end.div_ceil(1 << shifts[axis]) * size
        })
    }

    fn plane_len(&self, plane: usize) -> usize {
        self.extent(plane).iter().map(Range::len).product()
    }

    /// The bytes of all planes.
    pub(crate) fn len(&self) -> usize {
        (self.plane_len(0) + 2 * self.plane_len(1)).next_multiple_of(2)
    }

    /// Copies the cutout from a whole picture, as [`Layout::Planar`].
    pub(crate) fn copy(&self, from: Planes<'_>, mut to: &mut [u8]) {
        for (plane, (samples, pitch)) in from.0.into_iter().enumerate() {
            let [rows, bytes] = self.extent(plane);
            for row in rows {
                let to = to.split_off_mut(..bytes.len()).unwrap_or_default();
                to.copy_from_slice(&samples[row * pitch..][bytes.clone()]);
            }
        }
    }
}

/// The work on one picture.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Conversion {
    pub(super) view: View,
    /// The byte offset of the output.
    pub(super) to: u32,
    /// The byte offset of each plane, and the bytes between its rows.
    pub(super) planes: [u32; 3],
    pub(super) pitches: [u32; 3],
    /// The bytes of a sample, and those from one of U or V to the next.
    pub(super) sample_size: u32,
    pub(super) chroma_step: u32,
    /// The bits below a sample in its bytes.
    pub(super) unused_bits: u32,
    /// See [`Chroma::shifts`].
    pub(super) shifts: [u32; 2],
    pub(super) to_rgb: YuvToRgb,
}

impl Conversion {
    /// For [`Planes`] of a whole picture.
    pub(crate) fn planar(view: View, format: &PictureFormat, to_rgb: YuvToRgb) -> Self {
        let (sample_size, shifts) = (format.sample_size() as u32, format.chroma.shifts());
        Self { view, sample_size, chroma_step: sample_size, shifts, to_rgb, ..Self::zeroed() }
    }

    /// For a cutout that starts at byte `from`.
    pub(crate) fn of_cutout(cutout: &Cutout, layout: Layout, to_rgb: YuvToRgb, from: u32, to: u32) -> Self {
        let planar = Self { to, ..Self::planar(cutout.view, &cutout.format, to_rgb) };
        let [luma_pitch, pitch] = [0, 1].map(|plane| cutout.extent(plane)[1].len() as u32);
        let (chroma, size) = (from + cutout.plane_len(0) as u32, planar.sample_size);
        match layout {
            _ if cutout.format.chroma == Chroma::Gray => {
                Self { planes: [from; 3], pitches: [luma_pitch; 3], ..planar }
            }
            Layout::Planar => {
                let planes = [from, chroma, chroma + cutout.plane_len(1) as u32];
                Self { planes, pitches: [luma_pitch, pitch, pitch], ..planar }
            }
            Layout::Interleaved => Self {
                planes: [from, chroma, chroma + size],
                pitches: [luma_pitch; 3],
                chroma_step: 2 * size,
                unused_bits: 8 * size - cutout.format.depth,
                ..planar
            },
        }
    }
}
