//! `decode_video`: which frames make up a clip.

use forebay_core::{Context, HostSamples, Result, Rng, Spec, TensorList};
use serde::{Deserialize, Serialize};

use crate::codecs::video::{Clip, Video, for_each_file};
use crate::op::arg::{self, Arg, Args, whole};

/// The most frames of a clip.
const MAX_FRAMES: usize = 1 << 16;

/// Decodes frames of an MP4, MOV, Matroska or WebM file into a `uint8` THWC clip.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeVideo {
    frames: Arg,
    stride: Arg,
    fps: Arg,
    start: ClipStart,
    policy: ShortVideo,
    indices: Arg,
    seconds: Arg,
}

/// Where a clip starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ClipStart {
    /// At any frame from which the clip fits, all equally likely. In a video that is too short, at the first.
    Random,
    /// At the middle one of those.
    Center,
    /// At the frame with this number.
    #[serde(untagged)]
    Frame(Arg),
}

/// What fills up a clip that reaches past its video's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShortVideo {
    /// The clip's last frame that is there.
    RepeatLast,
    /// The clip's frames from its first on, again and again.
    Wrap,
    /// Nothing: the video is a bad sample.
    Error,
}

/// One sample's validated arguments.
enum Selection {
    Spaced { count: usize, spacing: Spacing, start: Option<usize> },
    Indices(Vec<usize>),
    Seconds(Vec<f64>),
}

enum Spacing {
    Frames(usize),
    PerSecond(f64),
}

impl DecodeVideo {
    pub(crate) const NAME: &str = "decode_video";

    /// A clip of this many neighbouring frames, from a random start.
    pub fn new(frames: impl Into<Arg>) -> Self {
        let (fps, indices, seconds) = (Arg::NONE, Arg::NONE, Arg::NONE);
        let (start, policy) = (ClipStart::Random, ShortVideo::RepeatLast);
        Self { frames: frames.into(), stride: 1.into(), fps, start, policy, indices, seconds }
    }

    /// The frames with these numbers, in this order.
    pub fn at_indices(indices: impl Into<Arg>) -> Self {
        Self { indices: indices.into(), ..Self::new(Arg::NONE) }
    }

    /// The frames that are shown at these times, which count from the first frame.
    pub fn at_seconds(seconds: impl Into<Arg>) -> Self {
        Self { seconds: seconds.into(), ..Self::new(Arg::NONE) }
    }

    /// Takes every `stride`-th frame.
    #[must_use]
    pub fn stride(self, stride: impl Into<Arg>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Takes the frames that are shown at this rate, whatever the video's own.
    #[must_use]
    pub fn fps(self, fps: impl Into<Arg>) -> Self {
        Self { fps: fps.into(), ..self }
    }

    /// Sets the first frame; [`ClipStart::Random`] by default.
    #[must_use]
    pub fn start(self, start: ClipStart) -> Self {
        Self { start, ..self }
    }

    /// Sets what a short video gives; [`ShortVideo::RepeatLast`] by default.
    #[must_use]
    pub fn policy(self, policy: ShortVideo) -> Self {
        Self { policy, ..self }
    }

    fn first_frame(&self) -> Option<&Arg> {
        if let ClipStart::Frame(frame) = &self.start { Some(frame) } else { None }
    }

    /// How many inputs its arguments take.
    pub(crate) fn arguments(&self) -> usize {
        let args = [&self.frames, &self.stride, &self.fps, &self.indices, &self.seconds];
        arg::count_inputs(args.into_iter().chain(self.first_frame()))
    }

    /// Checks the operator, given the types of its argument inputs, and gives the type of its output.
    pub(crate) fn check(&self, arguments: &[&Spec]) -> Result<Spec, String> {
        let has_stride = self.stride != 1.into();
        let is_spaced = has_stride || self.fps.given().is_some() || self.start != ClipStart::Random;
        if [&self.frames, &self.indices, &self.seconds].into_iter().filter_map(Arg::given).count() != 1 {
            return Err(
                "it takes exactly one of frames, indices and seconds, with at least one number".into()
            );
        } else if self.frames.given().is_none() && (is_spaced || self.policy != ShortVideo::RepeatLast) {
            return Err("stride, fps, start and policy go with frames, not with indices or seconds".into());
        } else if has_stride && self.fps.given().is_some() {
            return Err("it takes stride or fps, not both".into());
        }
        arg::check(arguments, |args| self.selection(args)).map(|()| Spec::clip())
    }

    fn selection(&self, args: Args<'_>) -> Result<Selection, String> {
        const LARGEST: i64 = i32::MAX as i64;
        let listed = |name: &str, arg: &Arg, least: f64| {
            let numbers = args.numbers(name, arg)?;
            match (numbers.len(), numbers.iter().find(|&&number| number < least)) {
                (_, Some(number)) => Err(format!("{name} must not be negative, but has {number}")),
                (1..=MAX_FRAMES, _) => Ok(numbers),
                (len, _) => Err(format!("{name} must have 1 to {MAX_FRAMES} numbers, not {len}")),
            }
        };
        if self.seconds.given().is_some() {
            return listed("seconds", &self.seconds, -Video::SLACK).map(Selection::Seconds);
        } else if self.indices.given().is_some() {
            let index = |number| whole("an index", number, 0..=LARGEST).map(|index| index as usize);
            return listed("indices", &self.indices, 0.0)?
                .into_iter()
                .map(index)
                .collect::<Result<_, _>>()
                .map(Selection::Indices);
        }
        let spacing = match self.fps.given() {
            Some(fps) => Spacing::PerSecond(args.within("fps", fps, 1e-6..=1e6)?),
            None => Spacing::Frames(args.integer("stride", &self.stride, 1..=LARGEST)? as usize),
        };
        let start = self.first_frame().map(|frame| args.integer("start", frame, 0..=LARGEST)).transpose()?;
        let count = args.integer("frames", &self.frames, 1..=MAX_FRAMES as i64)? as usize;
        Ok(Selection::Spaced { count, spacing, start: start.map(|start| start as usize) })
    }

    /// The number of each of the clip's frames in the video.
    fn choose(&self, selection: Selection, video: &Video, rng: &mut Rng) -> Result<Vec<usize>, String> {
        let len = video.frames();
        let existing = |frame: usize| match frame < len {
            true => Ok(frame),
            false => Err(format!("there is no frame {frame}: the video has {len}")),
        };
        let (count, spacing, start) = match selection {
            Selection::Spaced { count, spacing, start } => (count, spacing, start),
            Selection::Indices(indices) => return indices.into_iter().map(existing).collect(),
            Selection::Seconds(times) => {
                let too_late = |time| {
                    format!("no frame is shown at {time} s: the video ends at {} s", video.time_of(len))
                };
                let last = |time: f64| (time < video.time_of(len)).then_some(len - 1);
                let frame =
                    |time: f64| video.frame_at(time.max(0.0)).or(last(time)).ok_or_else(|| too_late(time));
                return times.into_iter().map(frame).collect();
            }
        };
        let frame = |start: usize, step: usize| match spacing {
            _ if step == 0 => Some(start),
            Spacing::Frames(stride) => {
                Some(start.saturating_add(step.saturating_mul(stride))).filter(|&frame| frame < len)
            }
            Spacing::PerSecond(fps) => video.frame_at(video.time_of(start) + step as f64 / fps),
        };
        let starts = count_while(len, |start| frame(start, count - 1).is_some()).max(1);
        let start = match start {
            Some(start) => existing(start)?,
            None if self.start == ClipStart::Center => (starts - 1) / 2,
            None => rng.below(starts as u64) as usize,
        };
        let found = Vec::from_iter((0..count).map_while(|step| frame(start, step)));
        match self.policy {
            ShortVideo::Error if found.len() < count => Err(format!(
                "the video is too short: its {len} frames hold only {} of the clip's {count}, from frame {start} on",
                found.len()
            )),
            ShortVideo::Wrap => Ok(found.into_iter().cycle().take(count).collect()),
            _ => Ok((0..count).map(|step| found[step.min(found.len() - 1)]).collect()),
        }
    }

    /// Chooses each sample's frames, and reads the packets that they need.
    pub(crate) fn read(
        &self,
        context: &Context<'_>,
        files: &TensorList,
        arguments: &[HostSamples<'_>],
    ) -> Result<Vec<Clip>> {
        for_each_file(context, files, |row, file| {
            let (selection, video) =
                (self.selection(Args { inputs: arguments, row })?, Video::of(context, file)?);
            let frames = self.choose(selection, &video, &mut context.rng(row))?;
            Clip::read(file, video, &frames)
        })
    }
}

/// How many numbers from 0 on pass a test that, once failed, fails for all later ones below `end`.
fn count_while(mut end: usize, passes: impl Fn(usize) -> bool) -> usize {
    let mut passed = 0;
    while passed < end {
        let middle = passed.midpoint(end);
        if passes(middle) { passed = middle + 1 } else { end = middle }
    }
    passed
}
