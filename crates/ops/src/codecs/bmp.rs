//! Windows bitmaps, through the `image` crate.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;

use super::shared::{Colors, Decoded, FormatResult, Header, header_of, samples_of};

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    Ok(header_of(&BmpDecoder::new(Cursor::new(file))?))
}

pub(super) fn decode(file: &[u8]) -> FormatResult<Decoded> {
    let mut decoder = BmpDecoder::new(Cursor::new(file))?;
    let Some(palette) = decoder.get_palette().map(<[_]>::to_vec) else { return samples_of(decoder) };
    // Mode P needs palette indices, which the library gives only for plain 8-bit rows. So the library decodes
    // a copy of the file whose palette maps each index to the gray level of the same number. The palette lies
    // between the info header, whose length is at byte 14, and the pixels, whose offset is at byte 10.
    let word = |at: usize| {
        file.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
    };
    let (entry, mut copy) = (if word(14) == 12 { 3 } else { 4 }, file.to_vec());
    let stored = copy.get_mut(14 + word(14)..word(10)).unwrap_or_default();
    stored.chunks_exact_mut(entry).zip(0..=255).for_each(|(color, index)| color.fill(index));
    decoder = BmpDecoder::new(Cursor::new(&copy[..]))?;
    let (colors, samples) = samples_of(decoder)?;
    Ok((Colors::palette(palette, &[]), samples.into_iter().step_by(colors.channels()).collect()))
}
