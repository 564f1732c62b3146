//! Matroska and WebM. They have no table of packets, so listing those takes one pass over the file.
//!
//! The crates that read Matroska give each packet's bytes and not its offset, so the elements are walked
//! here. The walk is flat: it steps into the elements that hold something of interest, and over all others.
//! That also serves recorders that leave the sizes of the outer elements unknown.

use forebay_core::video::Codec;

use super::track::{
    MAX_FRAMES, Sample, Track, joined_files, no_video_track, odd_rotation, too_many_frames, unknown_codec,
};
use crate::codecs::video::bitstream::{has_picture, unsigned};
use crate::codecs::video::file::{Fault, Scanner};
use crate::pixels::ColorSpace;

const FILE_HEADER: u64 = 0x1A45_DFA3;
const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_A966;
const TIMESTAMP_SCALE: u64 = 0x2A_D7B1;
const TRACKS: u64 = 0x1654_AE6B;
const TRACK_ENTRY: u64 = 0xAE;
const TRACK_NUMBER: u64 = 0xD7;
const TRACK_TYPE: u64 = 0x83;
const CODEC_ID: u64 = 0x86;
const CODEC_PRIVATE: u64 = 0x63A2;
const DEFAULT_DURATION: u64 = 0x23_E383;
const CONTENT_ENCODINGS: u64 = 0x6D80;
const VIDEO: u64 = 0xE0;
const COLOUR: u64 = 0x55B0;
const MATRIX_COEFFICIENTS: u64 = 0x55B1;
const RANGE: u64 = 0x55B9;
const PROJECTION: u64 = 0x7670;
const PROJECTION_TYPE: u64 = 0x7671;
const POSE_YAW: u64 = 0x7673;
const POSE_ROLL: u64 = 0x7675;
const CLUSTER: u64 = 0x1F43_B675;
const TIMESTAMP: u64 = 0xE7;
const SIMPLE_BLOCK: u64 = 0xA3;
const BLOCK_GROUP: u64 = 0xA0;
const BLOCK: u64 = 0xA1;
const REFERENCE_BLOCK: u64 = 0xFB;

/// The most bytes of a value that is read whole.
const MAX_VALUE: u64 = 1 << 20;

/// What a track's entry says.
#[derive(Default)]
struct Entry {
    number: u64,
    is_video: bool,
    codec: String,
    config: Vec<u8>,
    frame_nanos: u64,
    is_encoded: bool,
    color: ColorSpace,
    is_spherical: bool,
    yaw: f64,
    roll: f64,
}

impl Entry {
    fn set(&mut self, id: u64, value: &[u8]) {
        let float = || match value {
            &[a, b, c, d] => f32::from_be_bytes([a, b, c, d]).into(),
            _ => f64::from_bits(unsigned(value)),
        };
        match id {
            TRACK_NUMBER => self.number = unsigned(value),
            TRACK_TYPE => self.is_video = unsigned(value) == 1,
            CODEC_ID => self.codec = String::from_utf8_lossy(value).trim_end_matches('\0').into(),
            CODEC_PRIVATE => self.config = value.to_vec(),
            DEFAULT_DURATION => self.frame_nanos = unsigned(value),
            CONTENT_ENCODINGS => self.is_encoded = true,
            MATRIX_COEFFICIENTS => {
                self.color = ColorSpace::new(unsigned(value) as u8, self.color.is_full_range)
            }
            RANGE => {
                self.color.is_full_range = matches!(unsigned(value), 1 | 2).then(|| unsigned(value) == 2)
            }
            PROJECTION_TYPE => self.is_spherical = unsigned(value) != 0,
            POSE_YAW => self.yaw = float(),
            POSE_ROLL => self.roll = float(),
            _ => {}
        }
    }

    fn codec(&self) -> Result<Codec, Fault> {
        match &self.codec[..] {
            _ if self.is_encoded => Err("its packets are encrypted or compressed; convert it".into()),
            "V_MPEG4/ISO/AVC" => Ok(Codec::H264),
            "V_MPEGH/ISO/HEVC" => Ok(Codec::Hevc),
            "V_VP8" => Ok(Codec::Vp8),
            "V_VP9" => Ok(Codec::Vp9),
            "V_AV1" => Ok(Codec::Av1),
            other => Err(unknown_codec(&format!("{:.40}", other.escape_default().to_string()))),
        }
    }

    /// The roll is counter-clockwise, and a yaw of half a turn mirrors.
    fn orientation(&self) -> Result<u32, Fault> {
        let quarters = (self.roll / 90.0).rem_euclid(4.0);
        match self.yaw.abs() {
            _ if self.is_spherical => Ok(1),
            0.0 if quarters.fract() == 0.0 => Ok([1, 8, 3, 6][quarters as usize % 4]),
            180.0 if quarters.fract() == 0.0 => Ok([2, 5, 4, 7][quarters as usize % 4]),
            _ => Err(odd_rotation()),
        }
    }
}

/// Takes a number whose first byte tells its length. Gives it with that marker, and the marker's own bit.
fn variable(bytes: &mut &[u8]) -> Option<(u64, u64)> {
    let len = Some(bytes.first()?.leading_zeros() as usize + 1).filter(|&len| len <= 8)?;
    Some((unsigned(bytes.split_off(..len)?), 1 << (7 * len)))
}

/// An element's id, the size of its header, and the size of its content if that is known.
fn element(mut bytes: &[u8]) -> Option<(u64, u64, Option<u64>)> {
    let (available, (id, _), (size, marker)) = (bytes.len(), variable(&mut bytes)?, variable(&mut bytes)?);
    Some((id, (available - bytes.len()) as u64, (size - marker != marker - 1).then_some(size - marker)))
}

fn damaged(at: u64) -> Fault {
    format!("the file is damaged or cut short at byte {at}").into()
}

pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Track, Fault> {
    let (mut at, mut end) = (0, scanner.file.size());
    let (mut entries, mut samples) = (Vec::<Entry>::new(), Vec::<Sample>::new());
    let (mut tick_nanos, mut cluster_time) = (1_000_000, 0);
    // The video track's number and codec, from the first cluster on.
    let mut video = None;
    // The number of packets before the current group of blocks.
    let mut before_group = 0;
    while at < end {
        let (id, header, size) = element(scanner.up_to(at, 16)?).ok_or_else(|| damaged(at))?;
        let start = at + header;
        scanner.file.check_reaches(start + size.unwrap_or(0))?;
        if matches!(
            id,
            SEGMENT | INFO | TRACKS | TRACK_ENTRY | VIDEO | COLOUR | PROJECTION | CLUSTER | BLOCK_GROUP
        ) {
            match id {
                SEGMENT if video.is_some() => {
                    return Err(joined_files());
                }
                SEGMENT => end = size.map_or(end, |size| start + size),
                TRACK_ENTRY => {
                    // Only the first video track's entry is kept, and the one that is being read.
                    entries.truncate(entries.first().is_some_and(|entry| entry.is_video).into());
                    entries.push(Entry::default());
                }
                CLUSTER if video.is_none() => {
                    let entry = entries.first().filter(|entry| entry.is_video).ok_or_else(no_video_track)?;
                    video = Some((entry.number, entry.codec()?));
                }
                _ => before_group = samples.len(),
            }
            at = start;
            continue;
        }
        let size = size.ok_or_else(|| damaged(at))?;
        match (id, video) {
            (SIMPLE_BLOCK | BLOCK, Some(video)) => {
                if samples.len() == MAX_FRAMES {
                    return Err(too_many_frames());
                }
                samples.extend(read_block(scanner, id, [start, size], video, cluster_time)?);
            }
            (REFERENCE_BLOCK, _) => {
                samples[before_group..].iter_mut().for_each(|sample| sample.is_key = false)
            }
            (TIMESTAMP, _) => {
                cluster_time = unsigned(scanner.exactly(start, size.min(8))?).min(1 << 61) as i64
            }
            (TIMESTAMP_SCALE, _) => tick_nanos = unsigned(scanner.exactly(start, size.min(8))?).max(1),
            (_, None) if size <= MAX_VALUE => {
                if let Some(entry) = entries.last_mut() {
                    entry.set(id, scanner.exactly(start, size)?);
                }
            }
            _ => {}
        }
        at = start + size;
    }
    if element(scanner.up_to(end, 16)?).is_some_and(|(id, ..)| id == FILE_HEADER) {
        return Err(joined_files());
    }
    let entry = entries.into_iter().next().filter(|entry| entry.is_video).ok_or_else(no_video_track)?;
    Ok(Track {
        codec: entry.codec()?,
        samples,
        ticks_per_second: 1e9 / tick_nanos as f64,
        edits: Vec::new(),
        last_duration: (entry.frame_nanos as f64 / tick_nanos as f64).round().min(1e18) as i64,
        orientation: entry.orientation()?,
        color: entry.color,
        config: entry.config,
    })
}

/// The packet of a block, if the block belongs to the video track.
fn read_block(
    scanner: &mut Scanner<'_>,
    id: u64,
    [start, size]: [u64; 2],
    (track, codec): (u64, Codec),
    cluster_time: i64,
) -> Result<Option<Sample>, Fault> {
    let mut rest = scanner.exactly(start, size.min(12))?;
    let (number, marker) = variable(&mut rest).ok_or_else(|| damaged(start))?;
    if number - marker != track {
        return Ok(None);
    }
    let &[high, low, flags, ref data @ ..] = rest else { return Err(damaged(start)) };
    if flags & 0b110 != 0 {
        return Err("its frames are laced, which is not supported; convert it".into());
    }
    let (header, first) = (size.min(12) - data.len() as u64, data.first().copied().unwrap_or(0));
    Ok(Some(Sample {
        offset: start + header,
        time: cluster_time + i64::from(i16::from_be_bytes([high, low])),
        tie: 0,
        size: (size - header).try_into().map_err(|_| damaged(start))?,
        is_key: id == BLOCK || flags >> 7 == 1,
        has_picture: has_picture(codec, first, || Ok(scanner.exactly(start + size - 1, 1)?[0]))?,
    }))
}
