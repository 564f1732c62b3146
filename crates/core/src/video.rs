//! What a backend implements if its device has engines that decode video.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::{Access, Buffer, Error, Result};

/// How a video's pictures are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Codec {
    H264,
    Hevc,
    Vp8,
    Vp9,
    Av1,
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["H.264", "HEVC", "VP8", "VP9", "AV1"][*self as usize])
    }
}

/// How many chroma samples a picture has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Chroma {
    Gray,
    Yuv420,
    Yuv422,
    Yuv440,
    Yuv444,
}

impl Chroma {
    /// By how many bits a pixel's row and column are shifted to give those of its chroma sample.
    pub fn shifts(self) -> [u32; 2] {
        match self {
            Self::Yuv420 => [1, 1],
            Self::Yuv422 => [0, 1],
            Self::Yuv440 => [1, 0],
            Self::Gray | Self::Yuv444 => [0, 0],
        }
    }
}

/// What a decoder must be able to do for a video.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct PictureFormat {
    pub codec: Codec,
    pub chroma: Chroma,
    /// The bits of a sample, from 8 to 12.
    pub depth: u32,
    /// The stored height and width, after the stream's own cropping.
    pub size: [usize; 2],
    /// Whether pictures may be coded as fields.
    pub is_interlaced: bool,
}

impl PictureFormat {
    /// The bytes that hold a sample.
    pub fn sample_size(&self) -> usize {
        if self.depth > 8 { 2 } else { 1 }
    }
}

/// One compressed picture. H.264 and HEVC have start codes, as in their Annex B.
pub struct Packet<'a> {
    /// The packet.
    pub bytes: &'a [u8],
    /// Its time stamp. Pictures leave a decoder in that order.
    pub time: i64,
    /// If its picture is wanted, that picture's number in the output.
    pub picture: Option<usize>,
    /// Whether it is shown before the first packet of its run, and so may refer to pictures that are missing.
    pub is_leading: bool,
}

/// Packets in the order of decoding, the first of which needs no earlier one.
pub struct PacketRun<'a> {
    /// The parameter sets, which go before the first packet.
    pub header: &'a [u8],
    /// The packets.
    pub packets: Vec<Packet<'a>>,
}

/// The work on one clip of 4:2:0 video. In the output, each picture is the window's rows of luma, then its
/// rows of interleaved chroma. A sample of more than 8 bits is in the high bits of its two bytes.
#[allow(missing_docs)]
pub struct VideoJob<'a> {
    pub format: PictureFormat,
    pub runs: &'a [PacketRun<'a>],
    /// The rows and the columns to keep. All four bounds are even.
    pub window: [Range<usize>; 2],
}

/// A device's engines.
pub trait VideoEngines: Send + Sync {
    /// How many sessions keep the engines busy with this format; 0 if they cannot decode it.
    fn sessions_for(&self, format: &PictureFormat) -> usize;

    /// A session. It takes memory only once it decodes.
    fn open(&self) -> Box<dyn VideoSession>;
}

/// Decodes one clip at a time, on one engine.
pub trait VideoSession: Send {
    /// Sleeps until the wanted pictures are in `output`. Gives `false` if it met anything amiss, and the CPU
    /// then decides what becomes of the clip.
    fn decode(&mut self, job: &VideoJob<'_>, output: &mut DeviceBytes<'_>) -> Result<bool>;
}

/// Device memory that its holder may write without a [`Stream`](crate::Stream). Such a write must have
/// finished before the holder lets go.
pub struct DeviceBytes<'a> {
    addresses: Range<u64>,
    _buffer: PhantomData<&'a mut Buffer>,
}

impl<'a> DeviceBytes<'a> {
    /// Sleeps until all queued work on `buffer` has finished, and cuts it into parts of these sizes.
    pub fn split(buffer: &'a mut Buffer, sizes: impl IntoIterator<Item = usize>) -> Result<Vec<Self>> {
        buffer.block().wait_for(Access::Write)?;
        let misuse = || Error::Internal(format!("{buffer:?} has no device address for these parts"));
        let mut start = buffer.allocation().device_address().ok_or_else(misuse)?;
        let end = start + buffer.len() as u64;
        let part = |size: usize| {
            let addresses = start..start.saturating_add(size as u64);
            start = addresses.end;
            (start <= end).then_some(Self { addresses, _buffer: PhantomData }).ok_or_else(misuse)
        };
        sizes.into_iter().map(part).collect()
    }

    /// The address of these bytes, if they lie within.
    pub fn address(&mut self, bytes: Range<usize>) -> Option<u64> {
        let fits = bytes.start <= bytes.end && bytes.end as u64 <= self.addresses.end - self.addresses.start;
        fits.then(|| self.addresses.start + bytes.start as u64)
    }
}
