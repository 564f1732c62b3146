//! A video's frames, in the order of showing, and the packets that hold them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use forebay_core::Context;
use forebay_core::sync::Mutex;
use forebay_core::video::PictureFormat;
use lru::LruCache;

use super::bitstream::{Parser, Sequence, Start, Traits};
use super::container::{MAX_FRAMES, Sample, Track, read_track, too_many_frames};
use super::file::{Fault, Scanner, VideoFile};
use crate::pixels::{ColorSpace, YuvToRgb, upright_size};

/// The most pixels of a picture: twice those of 8K.
pub(super) const MAX_PIXELS: usize = 1 << 26;
const MAX_SIDE: usize = 1 << 14;
/// The most bytes of a packet.
const MAX_PACKET: u32 = 256 << 20;
/// The most bytes of indexes that a loader keeps, which is enough for about 6 million frames.
const CACHE_BYTES: usize = 256 << 20;
/// A stream that reorders pictures is taken to do so within this many packets.
const REORDER_PROBE: usize = 32;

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
    /// The second at which each frame appears, counted from the first, and then the one at which the last ends.
    times: Vec<f64>,
}

impl Video {
    /// The file's index, from the loader's cache if it is there.
    pub(crate) fn of(context: &Context<'_>, file: VideoFile<'_>) -> Result<Arc<Self>, Fault> {
        let VideoFile::Stored(handle, _) = file else { return Self::read(file).map(Arc::new) };
        let cache = context.cache::<Indexes>();
        let slot = cache.slot(handle.identity());
        // Other clips of the same file wait here, so that it is indexed once.
        let slot = &mut *slot.lock();
        if let Some(video) = slot {
            return Ok(video.clone());
        }
        let video = slot.insert(Arc::new(Self::read(file)?)).clone();
        cache.charge(handle.identity(), video.memory());
        Ok(video)
    }

    pub(crate) fn frames(&self) -> usize {
        self.packets.len()
    }

    /// The second at which a frame appears. The first does at 0, and the one after the last at the video's end.
    pub(crate) fn time_of(&self, frame: usize) -> f64 {
        self.times[frame]
    }

    /// The frame that is shown at a time, if any is.
    ///
    /// Containers round times, Matroska to milliseconds, and so do users' tables. So a time just before a frame appears
    /// counts as that frame's.
    pub(crate) fn frame_at(&self, seconds: f64) -> Option<usize> {
        let slack = (self.time_of(self.frames()) / self.frames() as f64 / 4.0).min(1e-3);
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

    /// The key frames that decoding may start from to give this packet's picture, the nearest first. A picture that is
    /// shown before the key frame that it follows needs the one before that.
    pub(super) fn keys_for(&self, packet: usize) -> impl Iterator<Item = &(usize, AtomicBool)> {
        self.keys[..self.keys.partition_point(|(key, _)| *key <= packet)].iter().rev().filter(
            move |(key, is_false)| {
                *key == 0
                    || (self.samples[*key].time <= self.samples[packet].time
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
        let mut inspect = |sample: &Sample| {
            let traits = reader.inspect(scanner.exactly(sample.offset, sample.size.into())?);
            Ok(traits.unwrap_or_default())
        };
        if parser.may_reorder() && track.samples.is_sorted_by_key(|sample| sample.time) {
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

/// A raw stream that was copied into a container has times in the order of decoding, even if it has B-frames. If so,
/// this deals the times out again, in the order that the pictures' own headers give.
fn restore_order(
    samples: &mut [Sample],
    inspect: &mut impl FnMut(&Sample) -> Result<Traits, Fault>,
) -> Result<(), Fault> {
    // For each packet: the group of pictures since which the count has not been reset, and the count.
    let mut places = Vec::<(usize, i64)>::new();
    for (at, sample) in samples.iter().enumerate() {
        if at == REORDER_PROBE && places.is_sorted() {
            return Ok(());
        }
        let (traits, (group, count)) = (inspect(sample)?, places.last().copied().unwrap_or_default());
        let (low, period) = traits.order.map_or((count, 1), |(low, bits)| (low.into(), 1 << bits));
        // Only the count's low bits are stored. It is the number with those bits that is nearest to the last.
        let nearest = count + (low - count + period / 2).rem_euclid(period) - period / 2;
        places.push(if traits.is_closed || at == 0 { (at, low) } else { (group, nearest) });
    }
    let (times, mut order) =
        (Vec::from_iter(samples.iter().map(|sample| sample.time)), Vec::from_iter(0..samples.len()));
    order.sort_by_key(|&at| places[at]);
    order.into_iter().zip(times).for_each(|(at, time)| samples[at].time = time);
    Ok(())
}

/// A video that was cut at an open group of pictures starts with some that refer to what was cut off.
fn hide_leading(
    samples: &mut [Sample],
    inspect: &mut impl FnMut(&Sample) -> Result<Traits, Fault>,
) -> Result<(), Fault> {
    let (first, is_open) = (samples[0].time, !inspect(&samples[0])?.is_closed);
    for sample in samples[1..].iter_mut().take_while(|sample| sample.time < first && is_open) {
        sample.has_picture &= inspect(sample)?.is_decodable_leading;
    }
    Ok(())
}

/// Applies the edit list. Gives [`Video::packets`] and [`Video::times`].
fn shown_frames(
    Track { samples, edits, last_duration, ticks_per_second, .. }: &Track,
) -> Result<(Vec<u32>, Vec<f64>), Fault> {
    let time = |packet: u32| samples[packet as usize].time;
    let mut by_time =
        Vec::from_iter((0..samples.len() as u32).filter(|&at| samples[at as usize].has_picture));
    by_time.sort_by_key(|&packet| time(packet));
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

type Slot = Arc<Mutex<Option<Arc<Video>>>>;

/// The indexes that were used last, by their files' identities.
struct Indexes(Mutex<Slots>);

struct Slots {
    /// With the bytes that each takes.
    by_identity: LruCache<Vec<u8>, (Slot, usize)>,
    bytes: usize,
}

impl Default for Indexes {
    fn default() -> Self {
        Self(Mutex::new(Slots { by_identity: LruCache::unbounded(), bytes: 0 }))
    }
}

impl Indexes {
    /// Roughly the bytes of an empty slot, such as a bad file leaves.
    const SLOT_BYTES: usize = 256;

    fn slot(&self, identity: &[u8]) -> Slot {
        let mut slots = self.0.lock();
        if let Some((slot, _)) = slots.by_identity.get(identity) {
            return slot.clone();
        }
        let slot = Slot::default();
        slots.by_identity.put(identity.to_vec(), (slot.clone(), 0));
        drop(slots);
        self.charge(identity, Self::SLOT_BYTES + identity.len());
        slot
    }

    /// Adds to the bytes of a slot, and drops the slots that were used longest ago until all fit.
    fn charge(&self, identity: &[u8], more: usize) {
        let Slots { by_identity, bytes } = &mut *self.0.lock();
        if let Some((_, charged)) = by_identity.get_mut(identity) {
            (*charged, *bytes) = (*charged + more, *bytes + more);
        }
        while *bytes > CACHE_BYTES
            && let Some((_, (_, freed))) = by_identity.pop_lru()
        {
            *bytes -= freed;
        }
    }
}
