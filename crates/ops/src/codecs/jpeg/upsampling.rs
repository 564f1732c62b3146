//! Brings a subsampled component to the image's resolution, as libjpeg does.

/// The decoded samples of one component, for a part of the image.
pub(super) struct Samples<'a> {
    pub(super) plane: &'a [u8],
    /// The samples in each row of the plane.
    pub(super) pitch: usize,
    /// The row and column, in the whole component, of the plane's first sample.
    pub(super) origin: [usize; 2],
    /// The pixels down and across that one sample covers.
    pub(super) factors: [usize; 2],
    /// The image's height and width in pixels.
    pub(super) image_size: [usize; 2],
}

/// Gives the two samples nearest to a pixel, the nearer first, along an axis of `len` pixels that is
/// subsampled by a `factor` of 1 or 2. At the image's edges the two are the same.
#[inline(always)]
fn neighbors(pixel: usize, factor: usize, len: usize) -> (usize, usize) {
    match (factor, pixel % 2) {
        (1, _) => (pixel, pixel),
        (_, 0) => (pixel / 2, (pixel / 2).saturating_sub(1)),
        _ => (pixel / 2, (pixel / 2 + 1).min((len - 1) / 2)),
    }
}

impl Samples<'_> {
    /// Fills `levels` with the pixels of row `y` from column `left` on. `sums` is scratch.
    ///
    /// Along an axis with a factor of 2, a pixel takes 3/4 of the nearer sample and 1/4 of the other, with
    /// alternating rounding. That is libjpeg's "fancy" upsampling.
    #[inline(always)]
    pub(super) fn upsample_row(&self, y: usize, left: usize, sums: &mut Vec<u16>, levels: &mut [u8]) {
        let ([down, across], [height, width]) = (self.factors, self.image_size);
        let [first_row, first_column] = self.origin;
        let row = |row: usize| &self.plane[(row - first_row) * self.pitch..][..self.pitch];
        if self.factors == [1, 1] {
            return levels.copy_from_slice(&row(y)[left - first_column..][..levels.len()]);
        }
        // libjpeg repeats samples at larger factors, and in a halved row of fewer than three samples.
        if down > 2 || across > 2 || (across == 2 && width <= 4) {
            let row = row(y / down);
            return (left..).zip(levels).for_each(|(x, out)| *out = row[x / across - first_column]);
        }

        let (near, far) = neighbors(y, down, height);
        let (near, far) = (row(near), row(far));
        let mix = |near: u16, far: u16| 3 * near + far;
        if across == 1 {
            let rows = near[left - first_column..].iter().zip(&far[left - first_column..]);
            for (out, (&near, &far)) in levels.iter_mut().zip(rows) {
                *out = ((mix(near.into(), far.into()) + 1 + y as u16 % 2) >> 2) as u8;
            }
            return;
        }
        sums.clear();
        sums.extend(near.iter().zip(far).map(|(&near, &far)| mix(near.into(), far.into())));
        let biases = if down == 1 { [4, 8] } else { [8, 7] };
        let level = |near: u16, far: u16, odd: usize| ((mix(near, far) + biases[odd]) >> 4) as u8;
        // An odd pixel and the next lie between the same two samples.
        let (lead, paired) = (1 - left % 2, (levels.len() + left % 2 - 1) / 2);
        let from = &sums[left / 2 - first_column..];
        for (out, pair) in levels[lead..].as_chunks_mut().0.iter_mut().zip(from.windows(2)) {
            *out = [level(pair[0], pair[1], 1), level(pair[1], pair[0], 0)];
        }
        for at in (0..lead).chain(lead + 2 * paired..levels.len()) {
            let (near, far) = neighbors(left + at, 2, width);
            levels[at] = level(sums[near - first_column], sums[far - first_column], (left + at) % 2);
        }
    }
}
