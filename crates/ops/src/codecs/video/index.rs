//! A video's frames, in the order of showing, and the packets that hold them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use forebay_core::Context;
use forebay_core::video::PictureFormat;

use super::bitstream::{Parser, Sequence, Start};
use super::cache::FileCache;
use super::container::{MAX_FRAMES, Sample, Track, read_track, too_many_frames};
use super::file::{Fault, Scanner, VideoFile};
use super::order::{hide_leading, restore_order};
use crate::pixels::{ColorSpace, YuvToRgb, upright_size};

/// The most pixels of a picture: twice those of 8K.
pub(super) const MAX_PIXELS: usize = 1 << 26;
const MAX_SIDE: usize = 1 << 14;
/// The most bytes of a packet.
const MAX_PACKET: u32 = 256 << 20;

/// What is known of a video without decoding it.
pub(crate) struct Video {
    pub(super) parser: Parser,
    pub(super) sequence: Sequence,
    /// See [`Start::header`].
    pub(super) header: Vec<u8>,
    pub(super) to_rgb: YuvToRgb,
    pub(super) orientation: u32,
    /// In the order of decoding, from the first key frame on.
    pub(super) samples: Vec<Sample>,
    /// The packets that the container calls key frames, each with whether that has been found false.
    pub(super) keys: Vec<(usize, AtomicBool)>,
    /// The packet of each frame.
    pub(super) packets: Vec<u32>,
    /// The second at which each frame appears, counted from the first, and then the one at which the last
    /// ends.
    times: Vec<f64>,
}

impl Video {
    /// The most seconds by which a time may come before its frame; see [`frame_at`](Self::frame_at).
    pub(crate) const SLACK: f64 = 1e-3;

    /// The file's index, from the loader's cache if it is there.
    pub(crate) fn of(context: &Context<'_>, file: VideoFile<'_>) -> Result<Arc<Self>, Fault> {
        let VideoFile::Stored(handle, _) = file else { return Self::read(file).map(Arc::new) };
        let read =
            || Self::read(file).map(|video| (video.memory(), video)).map(|(bytes, video)| (video, bytes));
        context.cache::<FileCache<Self>>().get(handle.identity(), read)
    }

    pub(crate) fn frames(&self) -> usize {
        self.packets.len()
    }

    /// The second at which a frame appears. The first does at 0, and the one after the last at the video's
    /// end.
    pub(crate) fn time_of(&self, frame: usize) -> f64 {
        self.times[frame]
    }

    /// The frame that is shown at a time, if any is.
    ///
    /// Containers round times, Matroska to milliseconds, and so do users' tables. So a time just before a
    /// frame appears counts as that frame's.
    pub(crate) fn frame_at(&self, seconds: f64) -> Option<usize> {
        let slack = (self.time_of(self.frames()) / self.frames() as f64 / 4.0).min(Self::SLACK);
        self.times
            .partition_point(|&time| time <= seconds + slack)
            .checked_sub(1)
            .filter(|&at| at < self.frames())
    }

    /// The height and width of the upright frames.
    pub(crate) fn size(&self) -> [usize; 2] {
        upright_size(self.format().size, self.orientation)
    }

    pub(crate) fn format(&self) -> &PictureFormat {
        &self.sequence.format
    }

    /// The key frames that decoding may start from to give this packet's picture, the nearest first. A
    /// picture that is shown before the key frame that it follows needs the one before that.
    pub(super) fn keys_for(&self, packet: usize) -> impl Iterator<Item = &(usize, AtomicBool)> {
        self.keys[..self.keys.partition_point(|(key, _)| *key <= packet)].iter().rev().filter(
            move |(key, is_false)| {
                *key == 0
                    || (self.samples[*key].place() <= self.samples[packet].place()
                        && !is_false.load(Ordering::Relaxed))
            },
        )
    }

    fn memory(&self) -> usize {
        let lists =
            size_of_val(&self.samples[..]) + size_of_val(&self.keys[..]) + size_of_val(&self.packets[..]);
        size_of::<Self>() + self.header.len() + lists + size_of_val(&self.times[..])
    }

    fn read(file: VideoFile<'_>) -> Result<Self, Fault> {
        let scanner = &mut Scanner::new(file);
        let mut track = read_track(scanner)?;
        file.check_reaches(track.samples.iter().map(|sample| sample.bytes().end).max().unwrap_or(0))?;
        if track.samples.iter().any(|sample| sample.size > MAX_PACKET) {
            return Err(format!("a frame has more than {MAX_PACKET} bytes, which is the limit").into());
        }
        track.samples.retain(|sample| sample.size > 0);
        // What comes before the first key frame cannot be decoded.
        let first = track.samples.iter().position(|sample| sample.is_key).ok_or("the video has no frames")?;
        track.samples.drain(..first);
        track.samples.shrink_to_fit();

        let first = scanner.exactly(track.samples[0].offset, track.samples[0].size.into())?;
        let Start { parser, sequence, header } = Start::read(track.codec, &track.config, first)
            .ok_or_else(|| format!("the headers of its {} stream are damaged", track.codec))?;
        let PictureFormat { size: [height, width], depth, chroma, .. } = sequence.format;
        if height.min(width) == 0 || height.max(width) > MAX_SIDE || height * width > MAX_PIXELS {
            let limit = format!("the limits are {MAX_SIDE} for a side and {MAX_PIXELS} in all");
            return Err(format!("its frames claim {height} x {width} pixels, and {limit}").into());
        }
        if depth > 12 {
            return Err(format!("its samples have {depth} bits, and at most 12 can be decoded").into());
        }
        let to_rgb = YuvToRgb::new(ColorSpace::or(sequence.color, track.color), chroma, depth)?;

        let mut reader = parser.clone();
        let mut inspect = |sample: &Sample| -> Result<_, Fault> {
            let traits = reader.inspect(scanner.exactly(sample.offset, sample.size.into())?);
            Ok(traits.unwrap_or_default())
        };
        if inspect(&track.samples[0])?.is_gradual {
            return Err(
                "it was cut where a gradual refresh starts, so its first frames are incomplete; convert it"
                    .into(),
            );
        }
        if parser.may_reorder() {
            restore_order(&mut track.samples, &mut inspect)?;
        }
        hide_leading(&mut track.samples, &mut inspect)?;

        let (packets, times) = shown_frames(&track)?;
        let keys = (track.samples.iter().enumerate().filter(|(_, sample)| sample.is_key))
            .map(|(at, _)| (at, AtomicBool::new(false)))
            .collect();
        let Track { orientation, samples, .. } = track;
        Ok(Self { parser, sequence, header, to_rgb, orientation, samples, keys, packets, times })
    }
}

/// Applies the edit list. Gives [`Video::packets`] and [`Video::times`].
fn shown_frames(
    Track { samples, edits, last_duration, ticks_per_second, .. }: &Track,
) -> Result<(Vec<u32>, Vec<f64>), Fault> {
    let time = |packet: u32| samples[packet as usize].time;
    let mut by_time =
        Vec::from_iter((0..samples.len() as u32).filter(|&at| samples[at as usize].has_picture));
    by_time.sort_by_key(|&packet| samples[packet as usize].place());
    let whole = [(-1 << 62..1 << 62, 0)];
    let span = |shown: &Range<i64>| {
        let [start, end] =
            [shown.start, shown.end].map(|bound| by_time.partition_point(|&packet| time(packet) < bound));
        start..end
    };
    let (mut packets, mut ticks, mut last) = (Vec::new(), Vec::new(), 0);
    for (shown, from) in if edits.is_empty() { &whole } else { &edits[..] } {
        if packets.len() + span(shown).len() > MAX_FRAMES {
            return Err(too_many_frames());
        }
        for at in span(shown) {
            packets.push(by_time[at]);
            ticks.push(i128::from(time(by_time[at])) - i128::from(shown.start) + i128::from(*from));
            last = at;
        }
    }
    let (&first, &end) = ticks.first().zip(ticks.last()).ok_or("the video shows no frames")?;
    let gap_before = |at: usize| Some(time(*by_time.get(at)?) - time(by_time[at.checked_sub(1)?]));
    let duration =
        gap_before(last + 1).or(Some(*last_duration).filter(|&ticks| ticks > 0)).or(gap_before(last));
    ticks.push(end + i128::from(duration.unwrap_or(0).max(1)));
    packets.shrink_to_fit();
    Ok((packets, ticks.iter().map(|tick| (tick - first) as f64 / ticks_per_second).collect()))
}
