//! Pillow's way to interpolate RGBA: colours are multiplied by alpha first, and divided by it afterwards.
//! Otherwise the colour of a transparent pixel would show in its neighbours. The kernels' copies are in
//! gpu/alpha.cuh and gpu/alpha.wgsl.

pub(crate) fn premultiplied([red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let level = |level: u8| ((u32::from(level) * u32::from(alpha) + 127) / 255) as u8;
    [level(red), level(green), level(blue), alpha]
}

pub(crate) fn unpremultiplied(pixel @ [red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let level = |level: u8| (u32::from(level) * 255 / u32::from(alpha)).min(255) as u8;
    if alpha == 0 { pixel } else { [level(red), level(green), level(blue), alpha] }
}
