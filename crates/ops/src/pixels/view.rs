//! From a window of the upright image to the stored pixels that fill it.

use bytemuck::{Pod, Zeroable};

use super::color::luminance;
use super::geometry::Rect;

/// The size of a stored image once its EXIF orientation is applied. Orientations 5 to 8 transpose.
pub(crate) fn upright_size([height, width]: [usize; 2], orientation: u32) -> [usize; 2] {
    if orientation >= 5 { [width, height] } else { [height, width] }
}

/// A rectangle of stored pixels, and where each goes: the one `y` rows and `x` columns into the
/// rectangle becomes output pixel `origin + y * down + x * across`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct View {
    pub(crate) top: u32,
    pub(crate) left: u32,
    pub(crate) height: u32,
    pub(crate) width: u32,
    origin: u32,
    down: i32,
    across: i32,
    /// 3 for RGB, 4 for RGBA, or 1 for Pillow's luminance of RGB.
    channels: u32,
}

impl View {
    /// The stored pixels that make up `window` of the upright image.
    pub(crate) fn new(stored: [usize; 2], orientation: u32, window: Rect, channels: usize) -> Self {
        // For each upright axis: where the window starts, its length, and its step in the output.
        let mut axes = [(window.top, window.height, window.width as i32), (window.left, window.width, 1)];
        if orientation >= 5 {
            axes.reverse();
        }
        let reversed = [matches!(orientation, 3 | 4 | 6 | 7), matches!(orientation, 2 | 3 | 7 | 8)];
        let mut origin = 0;
        for (at, (start, len, step)) in axes.iter_mut().enumerate().filter(|(at, _)| reversed[*at]) {
            origin += (*len - 1) * *step as usize;
            (*start, *step) = (stored[at] - *start - *len, -*step);
        }
        let [(top, height, down), (left, width, across)] =
            axes.map(|(start, len, step)| (start as u32, len as u32, step));
        Self { top, left, height, width, origin: origin as u32, down, across, channels: channels as u32 }
    }

    /// The rectangle of stored pixels.
    pub(crate) fn stored(&self) -> Rect {
        let [top, left, height, width] =
            [self.top, self.left, self.height, self.width].map(|value| value as usize);
        Rect { top, left, height, width }
    }

    pub(crate) fn channels(&self) -> usize {
        self.channels as usize
    }

    pub(crate) fn pixels(&self) -> usize {
        self.height as usize * self.width as usize
    }

    /// Fills `output` from `read_row`, which gives the rectangle's part of a stored row in its channels.
    #[inline(always)]
    pub(crate) fn write_rows(&self, output: &mut [u8], mut read_row: impl FnMut(usize, &mut [u8])) {
        let channels = self.channels as usize;
        let mut row = vec![0; self.width as usize * channels];
        for y in 0..self.height as usize {
            let first = self.origin as isize + y as isize * self.down as isize;
            if self.across == 1 {
                read_row(self.top as usize + y, &mut output[first as usize * channels..][..row.len()]);
                continue;
            }
            read_row(self.top as usize + y, &mut row);
            for (x, pixel) in row.chunks_exact(channels).enumerate() {
                let at = (first + x as isize * self.across as isize) as usize;
                output[at * channels..][..channels].copy_from_slice(pixel);
            }
        }
    }

    /// As [`write_rows`](Self::write_rows), from rows of RGB.
    #[inline(always)]
    pub(crate) fn fill(&self, output: &mut [u8], mut read_rgb: impl FnMut(usize, &mut [u8])) {
        let mut rgb = vec![[0; 3]; self.width as usize];
        self.write_rows(
            output,
            #[inline(always)]
            |y, row| {
                read_rgb(y, if self.channels == 3 { row } else { rgb.as_flattened_mut() });
                match self.channels {
                    1 => row.iter_mut().zip(&rgb).for_each(|(to, &rgb)| *to = luminance(rgb)),
                    4 => row
                        .as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(&rgb)
                        .for_each(|(to, &[r, g, b])| *to = [r, g, b, 255]),
                    _ => {}
                }
            },
        );
    }
}
