//! Decodes a clip with libavcodec. Its verdict on a damaged stream is the one that counts.

use std::ffi::CString;

use forebay_core::sync::Mutex;
use forebay_core::video::{Codec, PacketRun};
use forebay_core::{Context, Error, MemoryKind, Shortage};

use super::avcodec::{Avcodec, Decoder, Failure};
use super::clip::{Clip, Schedule};
use super::file::Fault;
use super::index::{MAX_PIXELS, Video};
use crate::kernels::yuv::{Conversion, Planes, convert_on_cpu};
use crate::pixels::{Rect, View};

/// Reusing a decoder saves a twentieth of the time of one frame. Only AV1's may be reused, as it refuses a
/// stream that lacks a reference. The others would take whatever an earlier clip left in their memory.
#[derive(Default)]
struct IdleAv1Decoders(Mutex<Vec<Decoder>>);

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::OutOfMemory => Error::from(Shortage::of(MemoryKind::Pageable, 0)).into(),
            Failure::Refused(message) => format!("its video stream is damaged: {message}").into(),
        }
    }
}

/// Calls `take` with the number and the planes of each wanted picture.
pub(super) fn decode(
    context: &Context<'_>,
    video: &Video,
    schedule: &Schedule<'_>,
    mut take: impl FnMut(usize, Planes<'_>),
) -> Result<(), Fault> {
    let (codec, idle) = (video.format().codec, context.cache::<IdleAv1Decoders>());
    for run in &schedule.runs {
        let reused = idle.0.lock().pop_if(|_| codec == Codec::Av1);
        let mut decoder = reused.map_or_else(|| open(codec), Ok)?;
        decode_run(context, video, &mut decoder, run, &mut take)?;
        if codec == Codec::Av1 {
            decoder.reset();
            idle.0.lock().push(decoder);
        }
    }
    Ok(())
}

fn open(codec: Codec) -> Result<Decoder, Fault> {
    // The library counts the padding of rows too.
    let max_pixels = CString::new((2 * MAX_PIXELS).to_string()).unwrap_or_default();
    let advice = "install PyAV's with `pip install \"forebay[video]\"`";
    let lacking =
        || Error::Argument(format!("this system's libavcodec cannot decode {codec}; {advice}")).into();
    Decoder::open(Avcodec::get()?, codec, &max_pixels)?.ok_or_else(lacking)
}

fn decode_run(
    context: &Context<'_>,
    video: &Video,
    decoder: &mut Decoder,
    run: &PacketRun<'_>,
    take: &mut impl FnMut(usize, Planes<'_>),
) -> Result<(), Fault> {
    let mut missing = Vec::from_iter(run.packets.iter().map(|packet| packet.picture));
    let mut latest = i64::MIN;
    for at in 0..=run.packets.len() {
        if !context.is_wanted() {
            return Err(Error::Closed.into());
        }
        match run.packets.get(at) {
            Some(packet) => match decoder.send([if at == 0 { run.header } else { &[] }, packet.bytes], at) {
                Err(Failure::Refused(_)) if packet.is_leading => {}
                outcome => outcome?,
            },
            None => decoder.finish()?,
        }
        while let Some(picture) = decoder.receive()? {
            let Some(packet) = run.packets.get(picture.tag()).filter(|packet| !packet.is_leading) else {
                continue;
            };
            if picture.is_damaged() {
                return Err(
                    "its video stream is damaged, and a frame of the clip depends on that part".into()
                );
            }
            if packet.time < std::mem::replace(&mut latest, packet.time) {
                return Err(
                    "its time stamps are not in the order in which its frames are shown; convert it".into()
                );
            }
            let planes = picture.planes(video.format()).ok_or_else(|| {
                let ([height, width], [new_height, new_width]) = (video.format().size, picture.size());
                format!(
                    "its size or format changes in mid-stream, from {height} x {width} to {new_height} x {new_width} \
                     pixels; split it there, or convert it"
                )
            })?;
            missing[picture.tag()].take().into_iter().for_each(|number| take(number, Planes(planes)));
        }
    }
    match missing.iter().any(Option::is_some) {
        true => {
            Err("its video stream is damaged, or its frame count is false: a packet holds no picture".into())
        }
        false => Ok(()),
    }
}

impl Clip {
    /// The stored pixels that make up `window` of an upright frame.
    pub(super) fn view(&self, window: Rect) -> View {
        View::new(self.video.format().size, self.video.orientation, window, 3)
    }

    /// Decodes the clip on this thread. Calls `take` with each frame's number and its `window` as RGB, in any
    /// order.
    pub(crate) fn decode(
        &self,
        context: &Context<'_>,
        window: Rect,
        mut take: impl FnMut(usize, &[u8]),
    ) -> Result<(), Fault> {
        let (schedule, view) = (self.schedule(0..self.len()), self.view(window));
        let mut frames_of = vec![Vec::new(); schedule.pictures];
        schedule.picture_of.iter().enumerate().for_each(|(frame, &picture)| frames_of[picture].push(frame));
        let conversion = Conversion::planar(view, self.video.format(), self.video.to_rgb);
        let mut pixels = vec![0; 3 * view.pixels()];
        decode(context, &self.video, &schedule, |picture, planes| {
            convert_on_cpu(&conversion, planes, &mut pixels);
            frames_of[picture].iter().for_each(|&frame| take(frame, &pixels));
        })
    }
}
