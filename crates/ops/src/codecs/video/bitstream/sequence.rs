//! What a stream's headers say, in terms that all codecs share.

use forebay_core::video::{Chroma, PictureFormat};

use super::bits::Bits;
use crate::pixels::ColorSpace;

/// What holds for all pictures.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sequence {
    pub(crate) format: PictureFormat,
    pub(crate) color: ColorSpace,
}

/// What one packet is to its neighbours.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    /// Decoding can start here, and gives exactly the pictures from this one's time on.
    pub(crate) is_entry: bool,
    /// No later packet refers to an earlier one.
    pub(crate) is_closed: bool,
    /// No other packet needs this one.
    pub(crate) is_disposable: bool,
    /// It is shown before the entry that it follows, and can be decoded all the same.
    pub(crate) is_decodable_leading: bool,
    /// A slice ends in zeros, which are either padding or what an interrupted download left. The GPU's
    /// engines would not notice the second.
    pub(crate) has_zeros: bool,
    /// It starts a refresh that takes several pictures.
    pub(crate) is_gradual: bool,
    /// Only H.264 has one.
    pub(crate) counter: Option<ReferenceCounter>,
    /// The new sequence that it starts, if it has the header of one.
    pub(crate) sequence: Option<Sequence>,
    /// The low bits of its place in the order of showing, and how many those are.
    pub(crate) order: Option<(u32, u32)>,
}

/// The number of reference pictures before a packet and after it, modulo some period. A gap means that one is
/// missing.
#[derive(Clone, Copy)]
pub(crate) struct ReferenceCounter {
    pub(crate) own: u32,
    pub(crate) next: u32,
}

impl Traits {
    /// Looks for runs of zeros in a slice of H.264 or HEVC, whose data never has three. Gives `None` if data
    /// follows one.
    pub(super) fn note_zeros(&mut self, slice: &[u8]) -> Option<()> {
        let Some(at) = memchr::memmem::find(slice, &[0; 3]) else { return Some(()) };
        self.has_zeros = true;
        // Some writers leave a start code there, and another unit after it.
        slice[at..].iter().find(|&&byte| byte != 0).is_none_or(|&byte| byte == 1).then_some(())
    }
}

/// The chroma format with this number in H.264 and HEVC.
pub(super) fn numbered_chroma(number: u32) -> Option<Chroma> {
    [Chroma::Gray, Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444].get(number as usize).copied()
}

/// The chroma format that is halved along these axes, as VP9 and AV1 put it.
pub(super) fn halved_chroma(across: bool, down: bool) -> Chroma {
    [[Chroma::Yuv444, Chroma::Yuv440], [Chroma::Yuv422, Chroma::Yuv420]][usize::from(across)]
        [usize::from(down)]
}

/// Reads the window of H.264 and HEVC, which counts in chroma samples, and gives the size that is left.
pub(super) fn cropped(
    bits: &mut Bits,
    size: [u64; 2],
    chroma: Chroma,
    rows_per_unit: u64,
) -> Option<[usize; 2]> {
    let [left, right, top, bottom] = match bits.flag()? {
        true => [bits.golomb()?, bits.golomb()?, bits.golomb()?, bits.golomb()?].map(u64::from),
        false => [0; 4],
    };
    let [down, across] = chroma.shifts();
    let height = size[0].checked_sub(((top + bottom) * rows_per_unit) << down)?;
    Some([height.try_into().ok()?, size[1].checked_sub((left + right) << across)?.try_into().ok()?])
}

/// Reads the video usability information of H.264 and HEVC as far as the colors, if it has them.
pub(super) fn usability(bits: &mut Bits) -> Option<ColorSpace> {
    bits.flag()?.then_some(())?;
    if bits.flag()? && bits.number(8)? == 255 {
        bits.skip(32);
    }
    bits.skip_optional(1)?;
    bits.flag()?.then(|| bits.skip(3))?;
    let is_full_range = Some(bits.flag()?);
    Some(match bits.flag()? {
        true => ColorSpace::new(bits.number(24)? as u8, is_full_range),
        false => ColorSpace { matrix: None, is_full_range },
    })
}
