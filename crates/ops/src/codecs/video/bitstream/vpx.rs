//! The headers of VP8 and VP9.

use forebay_core::video::{Chroma, Codec, PictureFormat};

use super::bits::Bits;
use super::sequence::{Sequence, Traits, halved_chroma};
use crate::codecs::video::file::Fault;
use crate::pixels::ColorSpace;

/// Whether a packet that starts with `first` shows a picture. Encoders may give a reference picture a packet
/// of its own.
pub(crate) fn has_picture(
    codec: Codec,
    first: u8,
    last: impl FnOnce() -> Result<u8, Fault>,
) -> Result<bool, Fault> {
    match codec {
        Codec::Vp8 => Ok(first & 0x10 != 0),
        Codec::Vp9 => {
            // The last profile has one more bit before the flags that repeat a picture and that show this
            // one.
            let flags = if first & 0x30 == 0x30 { first << 1 } else { first };
            // A superframe holds hidden pictures and then a shown one, and ends in a marker.
            Ok(flags & 0b1010 != 0 || last()? >> 5 == 0b110)
        }
        _ => Ok(true),
    }
}

fn key_frame(codec: Codec, chroma: Chroma, depth: u32, size: [u32; 2], color: ColorSpace) -> Traits {
    let format =
        PictureFormat { codec, chroma, depth, size: size.map(|side| side as usize), is_interlaced: false };
    Traits {
        is_entry: true,
        is_closed: true,
        sequence: Some(Sequence { format, color }),
        ..Traits::default()
    }
}

pub(super) fn inspect_vp8(packet: &[u8]) -> Option<Traits> {
    if packet.first()? & 1 == 1 {
        return Some(Traits::default());
    }
    let &[_, _, _, 0x9D, 0x01, 0x2A, a, b, c, d, ..] = packet else { return None };
    let size = [[c, d], [a, b]].map(|side| u32::from(u16::from_le_bytes(side) & 0x3FFF));
    Some(key_frame(Codec::Vp8, Chroma::Yuv420, 8, size, ColorSpace::new(5, Some(false))))
}

pub(super) fn inspect_vp9(packet: &[u8]) -> Option<Traits> {
    const RGB: u32 = 7;
    let bits = &mut Bits::new(&packet[..packet.len().min(16)]);
    (bits.number(2)? == 2).then_some(())?;
    let (has_any_chroma, is_deep) = (bits.flag()?, bits.flag()?);
    bits.skip((has_any_chroma && is_deep).into());
    if bits.flag()? || bits.flag()? {
        return Some(Traits::default());
    }
    (bits.number(26)? & 0xFF_FFFF == 0x49_8342).then_some(())?;
    let depth = if is_deep { 10 + 2 * bits.number(1)? } else { 8 };
    let space = bits.number(3)?;
    let is_full_range = space == RGB || bits.flag()?;
    let chroma = match space {
        RGB => Chroma::Yuv444,
        _ if has_any_chroma => halved_chroma(bits.flag()?, bits.flag()?),
        _ => Chroma::Yuv420,
    };
    bits.skip(has_any_chroma.into());
    let (width, height) = (bits.number(16)? + 1, bits.number(16)? + 1);
    let color = ColorSpace::new([2, 5, 1, 6, 7, 9, 2, 0][space as usize], Some(is_full_range));
    Some(key_frame(Codec::Vp9, chroma, depth, [height, width], color))
}
