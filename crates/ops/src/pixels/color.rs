//! Pillow's arithmetic on single pixels.

/// A level for each of up to four channels.
pub(crate) type Color = [u8; 4];

/// Pillow's gray level of a color.
pub(crate) fn luminance(rgb: [u8; 3]) -> u8 {
    let [red, green, blue] = rgb.map(u32::from);
    ((red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16) as u8
}

/// Multiplies the colors by alpha. Pillow interpolates RGBA in this form, so that the color of a transparent
/// pixel does not show in its neighbours.
pub(crate) fn premultiplied([red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let level = |level: u8| ((u32::from(level) * u32::from(alpha) + 127) / 255) as u8;
    [level(red), level(green), level(blue), alpha]
}

/// Undoes [`premultiplied`].
pub(crate) fn unpremultiplied(pixel @ [red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let level = |level: u8| (u32::from(level) * 255 / u32::from(alpha)).min(255) as u8;
    if alpha == 0 { pixel } else { [level(red), level(green), level(blue), alpha] }
}
