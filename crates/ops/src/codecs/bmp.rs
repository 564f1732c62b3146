//! Windows bitmaps, through the `image` crate.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;

use super::shared::{Colors, Decoded, FormatResult, Header, header_of, samples_of};

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    Ok(header_of(&BmpDecoder::new(Cursor::new(file))?))
}

/// The little-endian number at a byte of the file, or 0 past its end.
fn word(file: &[u8], at: usize) -> usize {
    file.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
}

/// The bits of red, green and blue, if a pixel is 5-5-5 or 5-6-5 in 16 bits.
fn bits_of_16(file: &[u8]) -> Option<[u8; 3]> {
    let (has_long_header, bits, has_masks) =
        (word(file, 14) > 12, word(file, 28) & 0xFFFF, word(file, 30) == 3);
    match [54, 58, 62].map(|at| word(file, at)) {
        _ if !has_long_header || bits != 16 => None,
        _ if !has_masks => Some([5, 5, 5]),
        [0x7C00, 0x3E0, 0x1F] => Some([5, 5, 5]),
        [0xF800, 0x7E0, 0x1F] => Some([5, 6, 5]),
        _ => None,
    }
}

pub(super) fn decode(file: &[u8]) -> FormatResult<Decoded> {
    let mut decoder = BmpDecoder::new(Cursor::new(file))?;
    if let Some(bits) = bits_of_16(file) {
        // The library widens a level to the nearest byte. Pillow rounds down, and ignores the sixteenth bit.
        let level = |level: u8, bits: u8| (u32::from(level >> (8 - bits)) * 255 / ((1 << bits) - 1)) as u8;
        let (colors, samples) = samples_of(decoder)?;
        let pixels = samples.chunks_exact(colors.channels());
        return Ok((
            Colors::Rgb,
            pixels.flat_map(|pixel| [0, 1, 2].map(|at| level(pixel[at], bits[at]))).collect(),
        ));
    }
    let Some(palette) = decoder.get_palette().map(<[_]>::to_vec) else { return samples_of(decoder) };
    // Mode P needs palette indices, which the library gives only for plain 8-bit rows. So the library decodes
    // a copy of the file whose palette maps each index to the gray level of the same number. The palette lies
    // between the info header, whose length is at byte 14, and the pixels, whose offset is at byte 10.
    let (entry, mut copy) = (if word(file, 14) == 12 { 3 } else { 4 }, file.to_vec());
    let stored = copy.get_mut(14 + word(file, 14)..word(file, 10)).unwrap_or_default();
    stored.chunks_exact_mut(entry).zip(0..=255).for_each(|(color, index)| color.fill(index));
    decoder = BmpDecoder::new(Cursor::new(&copy[..]))?;
    let (colors, samples) = samples_of(decoder)?;
    Ok((Colors::palette(palette, &[]), samples.into_iter().step_by(colors.channels()).collect()))
}
