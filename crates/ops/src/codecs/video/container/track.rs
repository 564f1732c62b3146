//! What every container tells of a track.

use std::ops::Range;

use forebay_core::video::Codec;

use crate::codecs::video::file::Fault;
use crate::pixels::ColorSpace;

/// The most packets, and the most frames, that a video may have: 38 hours at 30 frames a second.
pub(crate) const MAX_FRAMES: usize = 1 << 22;

/// Where one packet is, and when its picture is shown.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) offset: u64,
    /// In the track's ticks, before any edit.
    pub(crate) time: i64,
    /// Orders pictures of the same time.
    pub(crate) tie: u16,
    pub(crate) size: u32,
    /// Whether the container claims that decoding can start here.
    pub(crate) is_key: bool,
    /// False for a packet that only serves as a reference for others.
    pub(crate) has_picture: bool,
}

impl Sample {
    /// Sorts pictures into the order of showing.
    pub(crate) fn place(&self) -> (i64, u16) {
        (self.time, self.tie)
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.size.into())
    }
}

pub(crate) struct Track {
    pub(crate) codec: Codec,
    /// The codec's configuration record.
    pub(crate) config: Vec<u8>,
    /// In the order of decoding.
    pub(crate) samples: Vec<Sample>,
    pub(crate) ticks_per_second: f64,
    /// The spans of time that are shown, each with the time at which that starts. Without any, all is shown.
    pub(crate) edits: Vec<(Range<i64>, i64)>,
    /// The ticks for which the last picture is shown; 0 if the container does not say.
    pub(crate) last_duration: i64,
    /// As in EXIF.
    pub(crate) orientation: u32,
    pub(crate) color: ColorSpace,
}

pub(crate) fn too_many_frames() -> Fault {
    format!("it claims more than {MAX_FRAMES} frames, which is the limit; split it").into()
}

pub(super) fn no_video_track() -> Fault {
    "the file has no video track".into()
}

pub(super) fn unknown_codec(name: &str) -> Fault {
    let advice = "convert it, as with `ffmpeg -i FILE new.mp4`";
    format!("its codec is {name}, and only H.264, HEVC, VP8, VP9 and AV1 can be decoded; {advice}").into()
}

pub(super) fn joined_files() -> Fault {
    "it is several files, joined end to end; split it, or join them with FFmpeg".into()
}

pub(super) fn changed_encoding() -> Fault {
    "its size or its encoding changes in mid-stream; split it there, or convert it".into()
}

pub(super) fn odd_rotation() -> Fault {
    "it is to be shown at an angle that is no multiple of 90 degrees".into()
}
