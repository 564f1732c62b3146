//! The headers of HEVC, by clause 7.3 of its standard.

use forebay_core::video::{Codec, PictureFormat};

use super::bits::Bits;
use super::sequence::{Sequence, Traits, cropped, numbered_chroma, usability};

const SPS: u8 = 33;
const PPS: u8 = 34;

/// What is needed to read a slice's header.
#[derive(Clone, Copy, Default)]
pub(super) struct Syntax {
    /// The highest temporal layer. Pictures of the others may be referred to from above, whatever their type.
    top_layer: u8,
    /// The bits before a slice's type, and those after it that each of the two parameter sets adds.
    extra_bits: u32,
    output_bits: u32,
    plane_bits: u32,
    /// 0 if pictures cannot be reordered.
    pub(super) order_bits: u32,
}

/// Whether a decoder needs this unit wherever it starts.
pub(super) fn is_header(unit: &[u8]) -> bool {
    matches!(unit[0] >> 1, 32..=PPS)
}

/// Adds what one unit tells to `traits`.
pub(super) fn inspect(unit: &[u8], syntax: &mut Syntax, traits: &mut Traits) -> Option<()> {
    let &[first, second, ref body @ ..] = unit else { return None };
    let (kind, layer) = (first >> 1, (second & 7).wrapping_sub(1));
    // Further layers hold another view, or the transparency.
    if first & 1 != 0 || second >> 3 != 0 {
        return Some(());
    }
    match kind {
        SPS => traits.sequence = Some(read_sequence(&mut Bits::escaped(body), syntax)?),
        PPS => {
            let bits = &mut Bits::escaped(body);
            bits.skip_golombs(2)?;
            (syntax.output_bits, syntax.extra_bits) = (bits.number(2)? & 1, bits.number(3)?);
        }
        0..=21 => {
            traits.note_zeros(body)?;
            traits.is_entry |= kind >= 16;
            traits.is_closed |= (16..=20).contains(&kind);
            traits.is_decodable_leading |= matches!(kind, 6 | 7);
            let bits = &mut Bits::escaped(&body[..body.len().min(32)]);
            traits.order = traits.order.or_else(|| read_order(bits, kind, syntax));
        }
        _ => {}
    }
    let is_unreferenced = kind < 16 && kind % 2 == 0 && layer == syntax.top_layer;
    // From 38 on there are only filler and messages, and 35 is a delimiter.
    traits.is_disposable &= is_unreferenced || matches!(kind, 35 | 38..);
    Some(())
}

fn read_order(bits: &mut Bits, kind: u8, syntax: &Syntax) -> Option<(u32, u32)> {
    bits.flag()?.then(|| bits.skip((kind >= 16).into()))?;
    bits.golomb()?;
    bits.skip(syntax.extra_bits);
    bits.golomb()?;
    bits.skip(syntax.output_bits + syntax.plane_bits);
    Some((if matches!(kind, 19 | 20) { 0 } else { bits.number(syntax.order_bits)? }, syntax.order_bits))
}

fn read_sequence(bits: &mut Bits, syntax: &mut Syntax) -> Option<Sequence> {
    let lower_layers = bits.number(8)? >> 1 & 7;
    syntax.top_layer = lower_layers as u8;
    skip_profiles(bits, lower_layers)?;
    bits.golomb()?;
    let chroma = bits.golomb()?;
    syntax.plane_bits = 2 * u32::from(chroma == 3 && bits.flag()?);
    let (chroma, width, height) = (numbered_chroma(chroma)?, bits.golomb()?, bits.golomb()?);
    let size = cropped(bits, [height.into(), width.into()], chroma, 1)?;
    let depth = 8 + bits.golomb_up_to(8)?;
    bits.golomb()?;
    let order_bits = bits.golomb_up_to(12)? + 4;
    let described_layers = if bits.flag()? { lower_layers } else { 0 };
    bits.skip_golombs(3 * described_layers + 1)?;
    syntax.order_bits = if bits.golomb()? > 0 { order_bits } else { 0 };
    bits.skip_golombs(7)?;
    if bits.flag()? && bits.flag()? {
        skip_scaling_lists(bits)?;
    }
    bits.skip(2);
    if bits.flag()? {
        bits.skip(8);
        bits.skip_golombs(2)?;
        bits.skip(1);
    }
    skip_reference_sets(bits)?;
    if bits.flag()? {
        let long_term = bits.golomb_up_to(32)?;
        bits.skip(long_term * (order_bits + 1));
    }
    bits.skip(2);
    let format = PictureFormat { codec: Codec::Hevc, chroma, depth, size, is_interlaced: false };
    Some(Sequence { format, color: usability(bits).unwrap_or_default() })
}

fn skip_profiles(bits: &mut Bits, lower_layers: u32) -> Option<()> {
    bits.skip(96);
    if lower_layers > 0 {
        // Two flags for each layer: whether it has a profile, and a level.
        let flags = bits.number(16)? >> (16 - 2 * lower_layers);
        bits.skip(88 * (flags & 0xAAAA).count_ones() + 8 * (flags & 0x5555).count_ones());
    }
    Some(())
}

fn skip_scaling_lists(bits: &mut Bits) -> Option<()> {
    for (lists, codes) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
        for _ in 0..lists {
            let is_explicit = bits.flag()?;
            bits.skip_golombs(if is_explicit { codes } else { 1 })?;
        }
    }
    Some(())
}

fn skip_reference_sets(bits: &mut Bits) -> Option<()> {
    let mut pictures = 0;
    for set in 0..bits.golomb_up_to(64)? {
        if set > 0 && bits.flag()? {
            bits.skip(1);
            bits.golomb()?;
            pictures =
                (0..=pictures).try_fold(0, |kept, _| Some(kept + u32::from(bits.flag()? || bits.flag()?)))?;
        } else {
            pictures = bits.golomb_up_to(16)? + bits.golomb_up_to(16)?;
            (0..pictures).try_for_each(|_| bits.golomb().map(|_| bits.skip(1)))?;
        }
    }
    Some(())
}
