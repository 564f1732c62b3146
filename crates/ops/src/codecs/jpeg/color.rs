//! libjpeg's triangle ("fancy") chroma upsampling and its conversion from YCbCr.

use forebay_core::Twin;
use multiversion::multiversion;

use super::descriptor::Image;
use crate::kernels::launch::with_tiles;

pub(super) const TILE_PIXELS: usize = 1024;

#[inline(always)]
pub(crate) fn from_ycbcr([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let (blue, red) = (i32::from(blue) - 128, i32::from(red) - 128);
    let level = |offset: i32| (i32::from(luma) + ((offset + 32768) >> 16)).clamp(0, 255) as u8;
    [level(91881 * red), level(-22554 * blue - 46802 * red), level(116130 * blue)]
}

/// Writes the image's view from its planes.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn convert(image: &Image, planes: &[u8], pixels: &mut [u8]) {
    let width = image.view.width as usize;
    let luma_plane = image.plane(0);
    let (mut blue, mut red, mut sums) = (vec![0; width], vec![0; width], Vec::new());
    image.view.fill(
        pixels,
        #[inline(always)]
        |y, rgb| {
            let row = y - (image.mcu_top * image.luma_down * 8) as usize;
            let column = (image.view.left - image.mcu_left * image.luma_across * 8) as usize;
            let luma = &planes[row * luma_plane.columns * 8 + column..][..width];
            let rgb = rgb.as_chunks_mut::<3>().0;
            if image.components == 1 {
                return rgb.iter_mut().zip(luma).for_each(|(rgb, &luma)| *rgb = [luma; 3]);
            }
            upsample_row(image, &planes[image.plane(1).at..], y, &mut sums, &mut blue);
            upsample_row(image, &planes[image.plane(2).at..], y, &mut sums, &mut red);
            for ((rgb, &luma), (&blue, &red)) in rgb.iter_mut().zip(luma).zip(blue.iter().zip(&red)) {
                *rgb = from_ycbcr([luma, blue, red]);
            }
        },
    );
}

/// Gives the two chroma samples nearest to a pixel, the nearer first, along an axis of `len` pixels that is
/// subsampled by `factor`. At the image's edges the two are the same.
#[inline(always)]
fn neighbors(pixel: usize, factor: u32, len: u32) -> (usize, usize) {
    match (factor, pixel % 2) {
        (1, _) => (pixel, pixel),
        (_, 0) => (pixel / 2, (pixel / 2).saturating_sub(1)),
        _ => (pixel / 2, (pixel / 2 + 1).min((len as usize - 1) / 2)),
    }
}

/// Upsamples the view's part of row `y` into `chroma`. Along each subsampled axis a pixel takes 3/4 of the
/// nearer sample and 1/4 of the other, with libjpeg's alternating rounding. `sums` is scratch.
#[inline(always)]
fn upsample_row(image: &Image, plane: &[u8], y: usize, sums: &mut Vec<u16>, chroma: &mut [u8]) {
    let (left, pitch, first_column) =
        (image.view.left as usize, image.mcu_columns as usize * 8, image.mcu_left as usize * 8);
    let row = |row: usize| &plane[(row - image.mcu_top as usize * 8) * pitch..][..pitch];
    let (near, far) = neighbors(y, image.luma_down, image.height);
    let (near, far) = (row(near), row(far));
    let mix = |near: u16, far: u16| 3 * near + far;
    if image.luma_across == 1 {
        // Without any subsampling, `near` and `far` are the same row, and this copies that row.
        let rows = near[left - first_column..].iter().zip(&far[left - first_column..]);
        for (out, (&near, &far)) in chroma.iter_mut().zip(rows) {
            *out = ((mix(near.into(), far.into()) + 1 + y as u16 % 2) >> 2) as u8;
        }
    } else if image.width <= 4 {
        // When a chroma row has fewer than three samples, libjpeg repeats them and does not blend.
        (left..).zip(chroma).for_each(|(x, out)| *out = near[x / 2]);
    } else {
        sums.clear();
        sums.extend(near.iter().zip(far).map(|(&near, &far)| mix(near.into(), far.into())));
        let biases = if image.luma_down == 1 { [4, 8] } else { [8, 7] };
        let level = |near: u16, far: u16, odd: usize| ((mix(near, far) + biases[odd]) >> 4) as u8;
        // An odd pixel and the next lie between the same two samples.
        let (lead, paired) = (1 - left % 2, (chroma.len() + left % 2 - 1) / 2);
        let from = &sums[left / 2 - first_column..];
        for (out, pair) in chroma[lead..].as_chunks_mut().0.iter_mut().zip(from.windows(2)) {
            *out = [level(pair[0], pair[1], 1), level(pair[1], pair[0], 0)];
        }
        for at in (0..lead).chain(lead + 2 * paired..chroma.len()) {
            let (near, far) = neighbors(left + at, 2, image.width);
            chroma[at] = level(sums[near - first_column], sums[far - first_column], (left + at) % 2);
        }
    }
}

/// The twin of `jpeg_colour`.
pub(super) fn color_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, planes) = (launch.read::<Image>(), launch.read(), launch.read::<u8>());
    let (status, pixels) = (launch.read::<u32>(), launch.write::<u8>());
    for ((image, tiles), _) in
        with_tiles(images, first_tiles, launch.tiles()).zip(status).filter(|(_, status)| **status == 0)
    {
        assert_eq!(tiles.len(), image.view.pixels().div_ceil(TILE_PIXELS));
        convert(image, &planes[image.planes_offset as usize..], &mut pixels[image.pixels_offset as usize..]);
    }
}
