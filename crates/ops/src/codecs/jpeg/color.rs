//! Turns planes into pixels, with libjpeg's conversion from YCbCr.

use forebay_core::Twin;
use multiversion::multiversion;

use super::descriptor::Image;
use super::upsampling::Samples;
use crate::kernels::launch::with_tiles;

/// The number of tiles that `jpeg_colour` needs for an image. A thread takes up to four pixels of a row, from a column
/// that is a multiple of 4.
pub(super) fn tiles(Image { view, .. }: &Image) -> u32 {
    (view.height * ((view.left + view.width).div_ceil(4) - view.left / 4)).div_ceil(256)
}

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
    let chroma = |component: usize| Samples {
        plane: &planes[image.plane(component).at..],
        pitch: image.mcu_columns as usize * 8,
        origin: [image.mcu_top as usize * 8, image.mcu_left as usize * 8],
        factors: [image.luma_down as usize, image.luma_across as usize],
        image_size: [image.height as usize, image.width as usize],
    };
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
            chroma(1).upsample_row(y, image.view.left as usize, &mut sums, &mut blue);
            chroma(2).upsample_row(y, image.view.left as usize, &mut sums, &mut red);
            for ((rgb, &luma), (&blue, &red)) in rgb.iter_mut().zip(luma).zip(blue.iter().zip(&red)) {
                *rgb = from_ycbcr([luma, blue, red]);
            }
        },
    );
}

/// The twin of `jpeg_colour`.
pub(super) fn color_twin(mut launch: Twin<'_>) {
    let (images, first_tiles, planes) = (launch.read::<Image>(), launch.read(), launch.read::<u8>());
    let (status, pixels) = (launch.read::<u32>(), launch.write::<u8>());
    for ((image, tiles), _) in
        with_tiles(images, first_tiles, launch.tiles()).zip(status).filter(|(_, status)| **status == 0)
    {
        assert_eq!(tiles.len(), self::tiles(image) as usize);
        convert(image, &planes[image.planes_offset as usize..], &mut pixels[image.pixels_offset as usize..]);
    }
}
