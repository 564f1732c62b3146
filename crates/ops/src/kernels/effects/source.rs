//! How the CPU code of an effect reads its source and writes its output.

use super::effect::Descriptor;

/// A pixel's levels, with 0 for the channels that the image lacks. A result may lie outside 0 to 255.
pub(super) type Pixel = [i32; 4];

/// The source of one effect. The number of channels is a constant, so that loops over them are unrolled.
pub(super) struct Source<'a, const CHANNELS: usize> {
    pub(super) effect: &'a Descriptor,
    pub(super) table: &'a [u32],
    pub(super) pixels: &'a [[u8; CHANNELS]],
}

impl<const CHANNELS: usize> Source<'_, CHANNELS> {
    #[inline(always)]
    pub(super) fn at(&self, y: i32, x: i32) -> Pixel {
        let pixel = self.pixels[y as usize * self.effect.from_width as usize + x as usize];
        std::array::from_fn(|channel| pixel.get(channel).copied().unwrap_or(0).into())
    }

    /// The effect's fill or background.
    #[inline(always)]
    pub(super) fn color(&self) -> Pixel {
        self.effect.color.to_le_bytes().map(i32::from)
    }

    /// Writes `make(y, x)` to each pixel of the output, clamped to a byte.
    #[inline(always)]
    pub(super) fn fill(&self, output: &mut [u8], make: impl Fn(i32, i32) -> Pixel) {
        let channels = self.effect.channels as usize;
        for (y, row) in (0..).zip(output.chunks_exact_mut(self.effect.width as usize * channels)) {
            let levels = |x| make(y, x).map(|level| level.clamp(0, 255) as u8);
            if channels == CHANNELS {
                (0..)
                    .zip(row.as_chunks_mut::<CHANNELS>().0)
                    .for_each(|(x, to)| to.copy_from_slice(&levels(x)[..CHANNELS]));
            } else {
                (0..)
                    .zip(row.chunks_exact_mut(channels))
                    .for_each(|(x, to)| to.copy_from_slice(&levels(x)[..channels]));
            }
        }
    }
}
