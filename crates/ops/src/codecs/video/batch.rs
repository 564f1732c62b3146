//! Decodes the clips of a batch into GPU memory. The engines and the cores take clips from one list until it
//! is empty.

use std::ops::Range;

use forebay_core::backend::Region;
use forebay_core::sync::Mutex;
use forebay_core::video::{Chroma, DeviceBytes, VideoEngines, VideoJob};
use forebay_core::{Binding, Context, MemoryKind, Result, Stream};

use super::clip::{Clip, Schedule};
use super::cpu;
use super::file::Fault;
use super::sessions::Sessions;
use crate::codecs::decoder::{DECODED_ON_CPU, DECODED_ON_GPU};
use crate::kernels::launch::LateBuffer;
use crate::kernels::yuv::{Conversion, Cutout, Layout, convert_on_gpu};
use crate::pixels::Rect;

/// The cores that take no share of what the engines can do, as feeding those takes some time too.
const CORES_FOR_ENGINES: usize = 1;

/// A window of one frame of a clip, and the byte offset that its pixels go to. A clip's frames have the same
/// window.
pub(crate) struct WantedFrame<'a> {
    pub(crate) row: usize,
    pub(crate) clip: &'a Clip,
    pub(crate) frame: usize,
    pub(crate) window: Rect,
    pub(crate) to: u32,
}

/// The scratch bytes that one frame needs.
pub(crate) fn frame_scratch(clip: &Clip, window: Rect) -> usize {
    Cutout::around(clip.view(window), clip.video.format()).len()
}

/// The wanted frames of one clip.
struct Part<'a> {
    frames: &'a [WantedFrame<'a>],
    schedule: Schedule<'a>,
    cutout: Cutout,
    /// Where its pictures are, in both buffers of YUV.
    bytes: Range<usize>,
}

/// A part that waits for a decoder, with the memory that either kind would write.
struct Job<'a> {
    number: usize,
    part: &'a Part<'a>,
    on_host: &'a mut [u8],
    /// `None` unless the engines may take it.
    on_device: Option<DeviceBytes<'a>>,
}

/// The jobs that are left, the costliest last, and what became of the others.
#[derive(Default)]
struct Progress<'a> {
    for_cores: Vec<Job<'a>>,
    for_any: Vec<Job<'a>>,
    /// The number of each finished part, and how its pictures were written.
    done: Vec<(usize, Result<Layout, Fault>)>,
}

/// Decodes `wanted`, in which each clip's frames are neighbours, and queues their conversion into the bytes
/// `within` of `pixels`.
pub(crate) fn decode_frames_on_gpu(
    context: &Context<'_>,
    stream: &mut Stream,
    wanted: &[WantedFrame<'_>],
    pixels: &mut LateBuffer,
    within: Range<usize>,
) -> Result<()> {
    context.wait_for_turn()?;
    let mut end = 0;
    let parts = Vec::from_iter(wanted.chunk_by(|a, b| a.row == b.row).map(|frames| {
        let WantedFrame { clip, window, .. } = frames[0];
        let schedule = clip.schedule(frames.iter().map(|each| each.frame));
        let (start, cutout) = (end, Cutout::around(clip.view(window), clip.video.format()));
        end += schedule.pictures * cutout.len();
        Part { frames, schedule, cutout, bytes: start..end }
    }));
    let (mut on_host, mut on_device) =
        (context.memory().allocate(MemoryKind::Pinned, end)?, stream.allocate(end)?);

    let engines = context.memory().backend().video_engines();
    let device_parts =
        engines.map(|_| DeviceBytes::split(&mut on_device, parts.iter().map(|part| part.bytes.len())));
    let (mut device_parts, mut host_bytes) =
        (device_parts.transpose()?.into_iter().flatten(), on_host.bytes_mut()?);
    let mut jobs = Vec::from_iter(parts.iter().enumerate().map(|(number, part)| Job {
        number,
        part,
        on_host: host_bytes.split_off_mut(..part.bytes.len()).unwrap_or_default(),
        on_device: device_parts.next().filter(|_| sessions_for(engines, part) > 0),
    }));
    jobs.sort_by_cached_key(|job| job.part.frames[0].clip.cost());
    let mut done = share(context, engines, jobs);
    drop(device_parts);

    done.sort_by_key(|(number, _)| *number);
    let (mut uploads, mut conversions) = (Vec::new(), Vec::new());
    for (part, (_, outcome)) in parts.iter().zip(done) {
        let WantedFrame { row, clip, frame, .. } = part.frames[0];
        let layout = match outcome {
            Ok(layout) => layout,
            Err(fault) => {
                context.reject(fault.into_error(context, row))?;
                continue;
            }
        };
        let is_on_host = layout == Layout::Planar;
        uploads.extend(is_on_host.then(|| Region {
            from: part.bytes.start,
            to: part.bytes.start,
            len: part.bytes.len(),
        }));
        context.count(if is_on_host { DECODED_ON_CPU } else { DECODED_ON_GPU }, (frame == 0).into());
        conversions.extend(part.frames.iter().zip(&part.schedule.picture_of).map(|(frame, picture)| {
            let from = part.bytes.start + picture * part.cutout.len();
            Conversion::of_cutout(&part.cutout, layout, clip.video.to_rgb, from as u32, frame.to)
        }));
    }
    stream.copy(&on_host, &mut on_device, &uploads)?;
    let pixels = Binding::write(pixels.get(stream)?).within(within);
    convert_on_gpu(stream, &conversions, Binding::read(&on_device), pixels)
}

/// How many sessions suit a part; 0 if the engines cannot take it.
fn sessions_for(engines: Option<&dyn VideoEngines>, part: &Part<'_>) -> usize {
    let (clip, format) = (part.frames[0].clip, part.frames[0].clip.video.format());
    let is_usual = format.chroma == Chroma::Yuv420
        && !format.is_interlaced
        && format.size.iter().all(|side| side % 2 == 0);
    engines.filter(|_| is_usual && clip.looks_sound()).map_or(0, |engines| engines.sessions_for(format))
}

/// Has all jobs done, and gives what became of each.
fn share(
    context: &Context<'_>,
    engines: Option<&dyn VideoEngines>,
    jobs: Vec<Job<'_>>,
) -> Vec<(usize, Result<Layout, Fault>)> {
    let (for_any, for_cores): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.on_device.is_some());
    let sessions = context.cache::<Sessions>();
    let limit = for_any.iter().map(|job| sessions_for(engines, job.part)).min();
    let feeders = limit.map_or(0, |limit| sessions.limit_to(limit).min(for_any.len()));
    // While batches come in time, the cores are left to the training.
    let spare = if context.has_time() { 0 } else { context.workers().saturating_sub(CORES_FOR_ENGINES) };
    let (spare, workers) = (spare.min(for_any.len().saturating_sub(1)), for_cores.len());
    let progress = Mutex::new(Progress { for_cores, for_any, done: Vec::new() });

    let take_shared = || {
        let job = progress.lock().for_any.pop();
        if progress.lock().for_any.is_empty() {
            sessions.wake();
        }
        job
    };
    let on_core = |Job { number, part, on_host, .. }: Job<'_>| {
        let outcome = cpu::decode(context, &part.frames[0].clip.video, &part.schedule, |picture, planes| {
            part.cutout.copy(planes, &mut on_host[picture * part.cutout.len()..]);
        });
        progress.lock().done.push((number, outcome.map(|()| Layout::Planar)));
    };
    let take_own = || progress.lock().for_cores.pop();
    let sharing = Mutex::new(0..spare);
    let work = || {
        std::iter::from_fn(take_own).for_each(on_core);
        let has_a_share = sharing.lock().next().is_some();
        std::iter::from_fn(take_shared).take(if has_a_share { usize::MAX } else { 0 }).for_each(on_core);
    };
    let feed = || {
        let Some(engines) = engines else { return };
        sessions.with(
            engines,
            || !progress.lock().for_any.is_empty(),
            |session| {
                while let Some(mut job) = take_shared() {
                    let Part { frames, schedule, cutout, .. } = job.part;
                    let work = VideoJob {
                        format: *frames[0].clip.video.format(),
                        runs: &schedule.runs,
                        window: cutout.window(),
                    };
                    let output = job.on_device.as_mut().filter(|_| context.is_wanted());
                    match output.map_or(Ok(false), |output| session.decode(&work, output)) {
                        Ok(true) => progress.lock().done.push((job.number, Ok(Layout::Interleaved))),
                        Ok(false) => progress.lock().for_cores.push(job),
                        Err(error) => progress.lock().done.push((job.number, Err(error.into()))),
                    }
                }
            },
        );
    };
    context.on_workers_beside(workers.max(spare), &work, || context.blocking(feeders, &feed));

    // What the engines gave back, or all of theirs if no thread could be started.
    let left = {
        let Progress { for_cores, for_any, .. } = &mut *progress.lock();
        for_cores.append(for_any);
        for_cores.len()
    };
    context.on_workers_beside(left, &work, || ());
    std::mem::take(&mut progress.lock().done)
}
