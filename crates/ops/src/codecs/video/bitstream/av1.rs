//! The headers of AV1, by section 5 of its standard.

use forebay_core::video::{Chroma, Codec, PictureFormat};

use super::bits::Bits;
use super::sequence::{Sequence, Traits, halved_chroma};
use crate::pixels::ColorSpace;

const SEQUENCE_HEADER: u8 = 1;
const FRAME_HEADER: u8 = 3;
const FRAME: u8 = 6;

/// `is_still` says whether the sequence has only key frames, whose headers are shorter.
pub(super) fn inspect(mut packet: &[u8], is_still: &mut bool) -> Option<Traits> {
    let mut traits = Traits::default();
    while let Some(&header) = packet.first() {
        packet.split_off(..1 + usize::from(header & 4 != 0))?;
        let size = if header & 2 == 0 { packet.len() } else { take_size(&mut packet)? };
        let body = packet.split_off(..size)?;
        match header >> 3 {
            SEQUENCE_HEADER => traits.sequence = Some(read_sequence(&mut Bits::new(body), is_still)?),
            FRAME_HEADER | FRAME => {
                // It repeats no picture, is a key frame, and is shown.
                traits.is_entry = *is_still || body.first()? >> 4 == 0b0001;
                traits.is_closed = traits.is_entry;
                break;
            }
            _ => {}
        }
    }
    Some(traits)
}

/// Takes a number in groups of 7 bits, the lowest first.
fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    let len = bytes.iter().take(8).position(|byte| byte >> 7 == 0)? + 1;
    bytes
        .split_off(..len)?
        .iter()
        .rev()
        .fold(0u64, |size, byte| size << 7 | u64::from(byte & 127))
        .try_into()
        .ok()
}

fn read_sequence(bits: &mut Bits, is_still: &mut bool) -> Option<Sequence> {
    let profile = bits.number(4)? >> 1;
    *is_still = bits.flag()?;
    if *is_still {
        bits.skip(5)
    } else {
        skip_operating_points(bits)?
    }
    let (width_bits, height_bits) = (bits.number(4)? + 1, bits.number(4)? + 1);
    let (width, height) = (bits.number(width_bits)? as usize + 1, bits.number(height_bits)? as usize + 1);
    if *is_still {
        bits.skip(3)
    } else {
        skip_tools(bits)?
    }
    bits.skip(3);

    let depth = if bits.flag()? { 10 + 2 * u32::from(profile == 2 && bits.flag()?) } else { 8 };
    let is_gray = profile != 1 && bits.flag()?;
    let description = if bits.flag()? { bits.number(24)? } else { 2 };
    let is_srgb = !is_gray && description == 0x01_0D00;
    let is_full_range = is_srgb || bits.flag()?;
    let chroma = match profile {
        _ if is_gray => Chroma::Gray,
        _ if is_srgb => Chroma::Yuv444,
        0 => Chroma::Yuv420,
        1 => Chroma::Yuv444,
        _ if depth == 12 => {
            bits.flag().and_then(|across| Some(halved_chroma(across, across && bits.flag()?)))?
        }
        _ => Chroma::Yuv422,
    };
    let format =
        PictureFormat { codec: Codec::Av1, chroma, depth, size: [height, width], is_interlaced: false };
    Some(Sequence { format, color: ColorSpace::new(description as u8, Some(is_full_range)) })
}

fn skip_operating_points(bits: &mut Bits) -> Option<()> {
    let mut delay_bits = None;
    if bits.flag()? {
        bits.skip(64);
        if bits.flag()? {
            bits.golomb()?;
        }
        if bits.flag()? {
            delay_bits = Some(bits.number(5)? + 1);
            bits.skip(42);
        }
    }
    let has_display_delays = bits.flag()?;
    for _ in 0..=bits.number(5)? {
        let level = bits.number(17)? & 31;
        bits.skip((level > 7).into());
        if let Some(delay_bits) = delay_bits {
            bits.skip_optional(2 * delay_bits + 1)?;
        }
        if has_display_delays {
            bits.skip_optional(4)?;
        }
    }
    Some(())
}

fn skip_tools(bits: &mut Bits) -> Option<()> {
    bits.skip_optional(7)?;
    bits.skip(7);
    let has_order_hints = bits.flag()?;
    bits.skip(2 * u32::from(has_order_hints));
    let may_have_screen_content = bits.flag()? || bits.flag()?;
    if may_have_screen_content && !bits.flag()? {
        bits.skip(1);
    }
    bits.skip(3 * u32::from(has_order_hints));
    Some(())
}
