//! The packets that some frames of a video depend on.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use forebay_core::video::{Chroma, Codec, Packet, PacketRun};

use super::bitstream::{Sequence, Traits};
use super::file::{Fault, VideoFile};
use super::index::Video;

/// Packets that are at most this many bytes apart, as around some sound, are read together.
const MAX_GAP: u64 = 32 << 10;
/// The most bytes of packets that a clip may depend on.
const MAX_BYTES: u64 = 1 << 30;
/// When a key frame turns out false, this many before it are checked with one read.
const PROBED_KEYS: usize = 32;

/// Frames of a video, ready to be decoded.
pub(crate) struct Clip {
    pub(crate) video: Arc<Video>,
    /// The number of each frame's packet.
    frames: Vec<usize>,
    /// Each starts where decoding can, and goes on as far as is needed.
    runs: Vec<Vec<ReadPacket>>,
}

struct ReadPacket {
    number: usize,
    traits: Traits,
    /// As decoders take them.
    bytes: Vec<u8>,
}

/// The decoding that some of a clip's frames take.
pub(super) struct Schedule<'a> {
    pub(super) runs: Vec<PacketRun<'a>>,
    /// For each of those frames, the number of its picture in the output. Repeated frames share one.
    pub(super) picture_of: Vec<usize>,
    pub(super) pictures: usize,
}

impl Clip {
    /// Reads what these frames need. Each must be below the video's number of frames.
    pub(crate) fn read(file: VideoFile<'_>, video: Arc<Video>, frames: &[usize]) -> Result<Self, Fault> {
        let frames = Vec::from_iter(frames.iter().map(|&frame| video.packets[frame] as usize));
        loop {
            let spans = spans(&video, &frames);
            let mut packets = read_packets(file, &video, spans.iter().cloned().flatten())?.into_iter();
            let runs = Vec::from_iter(
                spans.into_iter().map(|span| Vec::from_iter(packets.by_ref().take(span.count()))),
            );
            let false_starts =
                runs.iter().map(|run| &run[0]).filter(|first| first.number > 0 && !first.traits.is_entry);
            let false_starts = Vec::from_iter(false_starts.map(|first| first.number));
            if false_starts.is_empty() {
                runs.iter().flatten().try_for_each(|packet| check_unchanged(&video, packet))?;
                return Ok(Self { video, frames, runs });
            }
            false_starts.into_iter().try_for_each(|key| find_true_key(file, &video, key))?;
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    /// Roughly the nanoseconds that a core takes to decode it. It only orders the work.
    pub(crate) fn cost(&self) -> usize {
        let [height, width] = self.video.format().size;
        let references = self.runs.iter().flatten().filter(|packet| !packet.traits.is_disposable);
        references.map(|packet| 40 * packet.bytes.len() + height * width).sum()
    }

    /// Whether its headers show no sign of damage that the GPU's engines might pass over. For a missing
    /// reference they would take whatever an earlier clip left in memory.
    pub(super) fn looks_sound(&self) -> bool {
        let follows = |pair: &[ReadPacket]| match [pair[0].traits.counter, pair[1].traits.counter] {
            [Some(before), Some(after)] => pair[1].traits.is_closed || after.own == before.next,
            _ => self.video.format().codec != Codec::H264 && pair[1].traits.order.is_some(),
        };
        self.runs
            .iter()
            .all(|run| run.iter().all(|packet| !packet.traits.has_zeros) && run.windows(2).all(follows))
    }

    /// Leaves out the packets that these frames of the clip do not need.
    pub(super) fn schedule(&self, frames: impl Iterator<Item = usize>) -> Schedule<'_> {
        let mut pictures = BTreeMap::new();
        let picture_of = Vec::from_iter(frames.map(|frame| {
            let next = pictures.len();
            *pictures.entry(self.frames[frame]).or_insert(next)
        }));
        let place = |packet: &ReadPacket| self.video.samples[packet.number].place();
        let runs = self.runs.iter().filter_map(|run| {
            let last = run.iter().rposition(|packet| pictures.contains_key(&packet.number))?;
            let needed = run[..=last].iter().filter_map(|packet| {
                let (picture, is_leading) =
                    (pictures.get(&packet.number).copied(), place(packet) < place(&run[0]));
                (picture.is_some() || !packet.traits.is_disposable).then(|| Packet {
                    bytes: &packet.bytes,
                    time: place(packet).0,
                    picture,
                    is_leading: is_leading && picture.is_none(),
                })
            });
            Some(PacketRun { header: &self.video.header, packets: needed.collect() })
        });
        Schedule { runs: runs.collect(), picture_of, pictures: pictures.len() }
    }
}

/// The packets from each wanted one's key frame to itself, joined where they overlap.
fn spans(video: &Video, wanted: &[usize]) -> Vec<RangeInclusive<usize>> {
    let key = |packet: usize| video.keys_for(packet).next().map_or(0, |(key, _)| *key);
    let mut needed = Vec::from_iter(wanted.iter().map(|&packet| (key(packet), packet)));
    needed.sort_unstable();
    let mut spans = Vec::<RangeInclusive<usize>>::new();
    for (key, packet) in needed {
        match spans.last_mut().filter(|span| key <= span.end() + 1) {
            Some(span) => *span = *span.start()..=packet.max(*span.end()),
            None => spans.push(key..=packet),
        }
    }
    spans
}

/// Marks the false key frames from `key` back to the nearest true one. A stream with a gradual refresh has
/// only false ones, and an MP4 file without a table of them claims that every frame is one.
fn find_true_key(file: VideoFile<'_>, video: &Video, key: usize) -> Result<(), Fault> {
    let mut earlier = video.keys_for(key);
    loop {
        let keys = Vec::from_iter(earlier.by_ref().take(PROBED_KEYS));
        let packets = read_packets(file, video, keys.iter().rev().map(|(key, _)| *key))?;
        for ((_, is_false), packet) in keys.iter().zip(packets.iter().rev()) {
            if packet.traits.is_entry {
                return Ok(());
            }
            is_false.store(true, Ordering::Relaxed);
        }
        if keys.len() < PROBED_KEYS {
            return Ok(());
        }
    }
}

fn read_packets(
    file: VideoFile<'_>,
    video: &Video,
    numbers: impl Iterator<Item = usize>,
) -> Result<Vec<ReadPacket>, Fault> {
    let (mut ranges, mut places, mut total) = (Vec::<Range<u64>>::new(), Vec::new(), 0);
    for number in numbers {
        let bytes = video.samples[number].bytes();
        match ranges.last_mut().filter(|range| (range.end..=range.end + MAX_GAP).contains(&bytes.start)) {
            Some(range) => total += bytes.end - std::mem::replace(&mut range.end, bytes.end),
            None => {
                total += bytes.end - bytes.start;
                ranges.push(bytes);
            }
        }
        places.push((number, ranges.len() - 1));
    }
    if total > MAX_BYTES {
        let advice = "take fewer frames, or convert the video so that it has more key frames";
        return Err(
            format!("the clip depends on {total} bytes, above the limit of {MAX_BYTES}; {advice}").into()
        );
    }
    let (parts, mut parser) = (file.read(&ranges)?, video.parser.clone());
    let packet = |(number, part): (usize, usize)| {
        let sample = &video.samples[number];
        let bytes = &parts[part][(sample.offset - ranges[part].start) as usize..][..sample.size as usize];
        let read = parser.inspect(bytes).zip(parser.for_decoders(bytes));
        let (traits, bytes) =
            read.ok_or_else(|| format!("the packet at byte {} is damaged", sample.offset))?;
        Ok(ReadPacket { number, traits, bytes })
    };
    places.into_iter().map(packet).collect()
}

fn check_unchanged(video: &Video, packet: &ReadPacket) -> Result<(), Fault> {
    let Some(changed) = packet.traits.sequence.filter(|sequence| *sequence != video.sequence) else {
        return Ok(());
    };
    let describe = |Sequence { format, color }: Sequence| {
        let ([height, width], depth) = (format.size, format.depth);
        let chroma = if format.chroma == Chroma::Gray {
            "gray".into()
        } else {
            format!("{:?}", format.chroma).to_uppercase()
        };
        let fields = if format.is_interlaced { ", interlaced" } else { "" };
        format!("{height} x {width} pixels ({depth}-bit {chroma}, {color}{fields})")
    };
    let what = if changed.format.size == video.format().size { "format" } else { "size" };
    let (before, after) = (describe(video.sequence), describe(changed));
    Err(format!("its {what} changes in mid-stream, from {before} to {after}; split it there, or convert it")
        .into())
}
