//! PBM, PGM, PPM and PAM, through the `image` crate.

use image::codecs::pnm::PnmDecoder;

use super::shared::{Decoded, Depth, FormatResult, Header, header_of, samples_of};

pub(super) fn header(file: &[u8]) -> FormatResult<Header> {
    Ok(header_of(&PnmDecoder::new(file)?))
}

pub(super) fn decode(file: &[u8], depth: Depth) -> FormatResult<Decoded> {
    let decoder = PnmDecoder::new(file)?;
    let white = decoder.header().maximal_sample();
    let (colors, mut samples) = samples_of(decoder)?;
    // The library scales the samples from the header's range to 8 or 16 bits. Indices must be scaled back.
    let stored = |level: u32, full: u32| (level * white + full / 2) / full;
    if white <= 255 {
        if depth == Depth::Indices {
            samples.iter_mut().for_each(|level| *level = stored((*level).into(), 255) as u8);
        }
        return Ok((colors, samples));
    }
    let depth = match depth {
        Depth::Indices => {
            for level in samples.as_chunks_mut().0 {
                *level = (stored(u16::from_ne_bytes(*level).into(), 65535) as u16).to_ne_bytes();
            }
            depth
        }
        // The header stated the range, so the scaled samples use all 16 bits.
        Depth::Bits(_) | Depth::Unstated if white < 65535 => Depth::Bits(16),
        _ => depth,
    };
    depth.narrow_to_bytes(colors, &samples, u16::from_ne_bytes)
}
