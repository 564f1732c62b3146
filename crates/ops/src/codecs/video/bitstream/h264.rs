//! The headers of H.264, by clause 7.3 of its standard.

use forebay_core::video::{Codec, PictureFormat};

use super::bits::Bits;
use super::sequence::{ReferenceCounter, Sequence, Traits, cropped, numbered_chroma, usability};

const SLICE: u8 = 1;
const IDR_SLICE: u8 = 5;
const SEI: u8 = 6;
const SPS: u8 = 7;
const PPS: u8 = 8;

/// What is needed to read a slice's header.
#[derive(Clone, Copy, Default)]
pub(super) struct Syntax {
    plane_bits: u32,
    counter_bits: u32,
    is_interlaced: bool,
    /// 0 if pictures cannot be reordered, or are in a way that is not read here.
    pub(super) order_bits: u32,
}

/// Whether a decoder needs this unit wherever it starts. libavcodec works around the bugs of old versions of
/// x264, which names its version once.
pub(super) fn is_header(unit: &[u8]) -> bool {
    let kind = unit[0] & 31;
    matches!(kind, SPS | PPS) || (kind == SEI && memchr::memmem::find(unit, b"x264 - core").is_some())
}

/// Adds what one unit tells to `traits`.
pub(super) fn inspect(unit: &[u8], syntax: &mut Syntax, traits: &mut Traits) -> Option<()> {
    let (kind, is_reference) = (unit[0] & 31, unit[0] >> 5 != 0);
    match kind {
        SPS => traits.sequence = Some(read_sequence(&mut Bits::escaped(&unit[1..]), syntax)?),
        SEI => {
            if let Some(is_at_once) = recovers_at_once(&mut Bits::escaped(&unit[1..])) {
                (traits.is_entry, traits.is_gradual) = (is_at_once, !is_at_once);
            }
        }
        SLICE | IDR_SLICE => {
            traits.note_zeros(unit)?;
            traits.is_closed |= kind == IDR_SLICE;
            traits.is_entry |= kind == IDR_SLICE;
            let bits = &mut Bits::escaped(&unit[1..unit.len().min(32)]);
            read_slice(bits, [kind == IDR_SLICE, is_reference], syntax, traits)?;
        }
        _ => {}
    }
    traits.is_disposable &= !is_reference && !matches!(kind, SPS | PPS);
    Some(())
}

/// If a message marks a point of recovery: whether it promises exact pictures from this one on. With a
/// gradual refresh they come only later, although containers mark its start as a key frame.
fn recovers_at_once(bits: &mut Bits) -> Option<bool> {
    const RECOVERY_POINT: u32 = 6;
    let summed = |bits: &mut Bits| {
        let mut sum = bits.number(8)?;
        while sum % 255 == 0 && sum > 0 {
            match bits.number(8)? {
                0 => break,
                more => sum += more,
            }
        }
        Some(sum)
    };
    loop {
        let (kind, size) = (summed(bits)?, summed(bits)?);
        if kind == RECOVERY_POINT {
            return Some(bits.golomb()? == 0 && bits.flag()?);
        }
        bits.skip(8 * size);
    }
}

fn read_slice(
    bits: &mut Bits,
    [is_idr, is_reference]: [bool; 2],
    syntax: &Syntax,
    traits: &mut Traits,
) -> Option<()> {
    bits.golomb()?;
    let is_intra = matches!(bits.golomb_up_to(9)? % 5, 2 | 4);
    (is_intra || !is_idr).then_some(())?;
    traits.is_gradual &= !is_intra;
    bits.golomb()?;
    bits.skip(syntax.plane_bits);
    let own = bits.number(syntax.counter_bits)?;
    let next = (own + u32::from(is_reference)) % (1 << syntax.counter_bits);
    if syntax.is_interlaced {
        bits.skip_optional(1)?;
    }
    bits.skip_golombs(is_idr.into())?;
    traits.counter.get_or_insert(ReferenceCounter { own, next });
    traits.order.get_or_insert((bits.number(syntax.order_bits)?, syntax.order_bits));
    Some(())
}

fn read_sequence(bits: &mut Bits, syntax: &mut Syntax) -> Option<Sequence> {
    const BASELINE: u32 = 66;
    let profile = bits.number(24)? >> 16;
    bits.golomb()?;
    let (mut chroma, mut depth, mut has_separate_planes) = (1, 8, false);
    if matches!(profile, 44 | 83 | 86 | 100 | 110 | 118 | 122 | 128 | 134 | 135 | 138 | 139 | 244) {
        chroma = bits.golomb()?;
        has_separate_planes = chroma == 3 && bits.flag()?;
        depth += bits.golomb_up_to(8)?;
        bits.golomb()?;
        bits.skip(1);
        if bits.flag()? {
            (0..if chroma == 3 { 12 } else { 8 })
                .try_for_each(|at| skip_scaling_list(bits, if at < 6 { 16 } else { 64 }))?;
        }
    }
    (syntax.plane_bits, syntax.counter_bits) =
        (2 * u32::from(has_separate_planes), bits.golomb_up_to(12)? + 4);
    syntax.order_bits = 0;
    match bits.golomb_up_to(2)? {
        0 => syntax.order_bits = (bits.golomb_up_to(12)? + 4) * u32::from(profile != BASELINE),
        1 => {
            bits.skip(1);
            bits.skip_golombs(2)?;
            let cycle = bits.golomb_up_to(255)?;
            bits.skip_golombs(cycle)?;
        }
        _ => {}
    }
    bits.golomb()?;
    bits.skip(1);
    let [width, height] = [bits.golomb()?, bits.golomb()?].map(|blocks| 16 * (u64::from(blocks) + 1));
    let is_interlaced = !bits.flag()?;
    syntax.is_interlaced = is_interlaced;
    bits.skip(1 + u32::from(is_interlaced));
    let (chroma, fields) = (numbered_chroma(chroma)?, 1 + u64::from(is_interlaced));
    let size = cropped(bits, [height * fields, width], chroma, fields)?;
    let format = PictureFormat { codec: Codec::H264, chroma, depth, size, is_interlaced };
    Some(Sequence { format, color: usability(bits).unwrap_or_default() })
}

/// The list ends early once an entry comes to 0.
fn skip_scaling_list(bits: &mut Bits, len: u32) -> Option<()> {
    let mut scale = 8u8;
    for _ in 0..if bits.flag()? { len } else { 0 } {
        let code = bits.golomb()?;
        let step = code.div_ceil(2) as u8;
        scale = if code % 2 == 1 { scale.wrapping_add(step) } else { scale.wrapping_sub(step) };
        if scale == 0 {
            break;
        }
    }
    Some(())
}
