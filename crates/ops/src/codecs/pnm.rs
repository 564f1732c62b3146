//! PBM, PGM, PPM and PAM, through the `image` crate.

use image::codecs::pnm::PnmDecoder;

use super::shared::{Colors, Decoded, Depth, FormatResult, Header, header_of, samples_of};

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    Ok(header_of(&PnmDecoder::new(file)?))
}

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let decoder = PnmDecoder::new(file)?;
    let white = decoder.header().maximal_sample();
    let (colors, mut samples) = samples_of(decoder)?;
    // The library scales the samples from the header's range to 8 or 16 bits, with other rounding than Pillow.
    // So they are scaled back, and all but indices are then scaled again, to `full`.
    let rescaled = |level: u32, from: u32, full: u32| {
        let stored = (level * white + from / 2) / from;
        match depth {
            Depth::Indices => stored,
            _ => (f64::from(stored) / f64::from(white) * f64::from(full)).round_ties_even() as u32,
        }
    };
    if white <= 255 {
        if white < 255 {
            samples.iter_mut().for_each(|level| *level = rescaled((*level).into(), 255, 255) as u8);
        }
        return Ok((colors, samples));
    }

    let has_stated_range = white < 65535;
    let wide_level = |level: [u8; 2], full: u32| rescaled(u16::from_ne_bytes(level).into(), 65535, full);
    let depth = match depth {
        Depth::Bits(_) | Depth::Unstated if has_stated_range => Depth::Bits(16),
        _ => depth,
    };
    // Pillow rounds colors to 8 bits. It keeps gray in 16, so that is narrowed as in the other formats.
    if matches!(colors, Colors::Rgb) && (has_stated_range || !matches!(depth, Depth::Bits(_))) {
        // Only to refuse the levels that do not fit `depth`.
        depth.bits_used(&colors, &samples, u16::from_ne_bytes)?;
        let levels = samples.as_chunks().0.iter().map(|&level| wide_level(level, 255) as u8);
        return Ok((colors, levels.collect()));
    }
    if has_stated_range {
        samples
            .as_chunks_mut()
            .0
            .iter_mut()
            .for_each(|level| *level = (wide_level(*level, 65535) as u16).to_ne_bytes());
    }
    depth.narrow_to_bytes(colors, &samples, u16::from_ne_bytes)
}
