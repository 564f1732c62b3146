//! One decoder on an engine, and the surfaces that it decodes into. The context is current in every call
//! here, and `None` stands for any failure.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::backend::Queue;

use super::{Kind, sys};
use crate::context::{Context, Handle};
use crate::queue::CudaQueue;
use crate::sys::{CUDA_MEMCPY2D, CUDA_SUCCESS, CUresult, Rows, cuMemcpy2DAsync_v2};

/// Asking for a picture's status does not wait for it, so it is asked at this interval.
const POLL_EVERY: Duration = Duration::from_micros(200);
/// A decoder gets room for pictures larger than those seen only up to this side.
const ROOMY_SIDE: c_uint = 1920;
/// A picture that takes longer than this counts as failed.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn succeeded(outcome: CUresult) -> Option<()> {
    (outcome == CUDA_SUCCESS).then_some(())
}

/// The coded height and width, which include what the stream crops off, and the number of surfaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Setup {
    pub(super) size: [c_uint; 2],
    pub(super) surfaces: c_uint,
}

pub(super) struct Decoder {
    raw: Handle<*mut c_void>,
    context: Arc<Context>,
    current: Setup,
    /// The most that it can be reconfigured to.
    largest: Setup,
}

impl Decoder {
    /// Makes `slot` hold a decoder for this setup. Reconfiguring one takes a tenth of the time of making one.
    pub(super) fn prepare(
        slot: &mut Option<Self>,
        context: &Arc<Context>,
        kind: Kind,
        wanted: Setup,
    ) -> Option<()> {
        let known = slot.as_ref().map_or(wanted, |decoder| decoder.largest);
        let wanted = Setup { surfaces: known.surfaces.max(wanted.surfaces), ..wanted };
        let fits = (0..2).all(|axis| wanted.size[axis] <= known.size[axis]);
        let is_kept = fits && wanted.surfaces == known.surfaces;
        // One that fails to be reconfigured is dropped, as its state is unknown.
        *slot = slot.take().filter(|_| is_kept).and_then(|decoder| decoder.reconfigured(wanted));
        if slot.is_none() {
            // Where sizes differ, more will follow, and some videos stand upright.
            let longest = known.size.into_iter().chain(wanted.size).max().unwrap_or(0);
            let side = (longest + longest / 4).next_multiple_of(64).min(ROOMY_SIDE).max(longest);
            let largest = Setup { size: if fits { known.size } else { [side; 2] }, ..wanted };
            *slot = Self::create(context, kind, wanted, largest)
                .or_else(|| Self::create(context, kind, wanted, wanted));
        }
        slot.as_ref().map(drop)
    }

    fn create(context: &Arc<Context>, kind: Kind, current: Setup, largest: Setup) -> Option<Self> {
        let [height, width] = current.size;
        let mut info = sys::CreateInfo {
            width: width.into(),
            height: height.into(),
            decode_surfaces: current.surfaces.into(),
            codec: kind.codec,
            chroma: sys::CHROMA_420,
            flags: sys::CREATE_PREFER_CUVID,
            extra_bits: kind.extra_bits.into(),
            max_width: largest.size[1].into(),
            max_height: largest.size[0].into(),
            // Whole pictures at their own size, so that nothing is resampled.
            display_area: [0, 0, width as i16, height as i16],
            target_width: width.into(),
            target_height: height.into(),
            surface_format: kind.surface_format(),
            output_surfaces: 1,
            ..Default::default()
        };
        let mut raw = Handle(std::ptr::null_mut());
        // SAFETY: the struct has the documented layout.
        succeeded(unsafe { sys::cuvidCreateDecoder(&mut raw.0, &mut info) })?;
        Some(Self { raw, context: context.clone(), current, largest })
    }

    fn reconfigured(mut self, wanted @ Setup { size: [height, width], surfaces }: Setup) -> Option<Self> {
        if std::mem::replace(&mut self.current, wanted) != wanted {
            let mut info = sys::ReconfigureInfo {
                width,
                height,
                target_width: width,
                target_height: height,
                decode_surfaces: surfaces,
                display_area: [0, 0, width as i16, height as i16],
                ..Default::default()
            };
            // SAFETY: the decoder is idle, and the struct has the documented layout.
            succeeded(unsafe { sys::cuvidReconfigureDecoder(self.raw.0, &mut info) })?;
        }
        Some(self)
    }

    /// Starts to decode a picture.
    ///
    /// # Safety
    ///
    /// `picture` is what the parser gave to its callback, for a stream that this decoder was prepared for.
    pub(super) unsafe fn start(&mut self, picture: *mut sys::Picture) -> Option<()> {
        // SAFETY: the caller vouches for the picture.
        succeeded(unsafe { sys::cuvidDecodePicture(self.raw.0, picture) })
    }

    /// Sleeps until the picture in a surface is decoded. Gives whether the engine met no error in it.
    pub(super) fn is_flawless(&mut self, surface: c_int) -> Option<bool> {
        let (start, mut status) = (Instant::now(), sys::Status::default());
        loop {
            // SAFETY: the struct has the documented layout.
            succeeded(unsafe { sys::cuvidGetDecodeStatus(self.raw.0, surface, &mut status) })?;
            match status.status {
                sys::STATUS_IN_PROGRESS if start.elapsed() < PATIENCE => std::thread::sleep(POLL_EVERY),
                status => return Some(status == sys::STATUS_SUCCESS),
            }
        }
    }

    /// Copies these rows of a picture's luma, and then the chroma that goes with them, and waits for that.
    ///
    /// # Safety
    ///
    /// The even `rows`, and the `bytes` of each, lie within the coded picture. One and a half times as many
    /// bytes as they cover may be written at `to`.
    pub(super) unsafe fn copy_out(
        &mut self,
        queue: &mut CudaQueue,
        surface: c_int,
        [rows, bytes]: [Range<usize>; 2],
        to: u64,
    ) -> Option<()> {
        let stream = queue.handle()? as usize;
        let (mut from, mut pitch) = (0, 0);
        let mut params = sys::MapParams { is_progressive: 1, stream, ..Default::default() };
        // SAFETY: the struct has the documented layout, and the stream is alive.
        succeeded(unsafe {
            sys::cuvidMapVideoFrame64(self.raw.0, surface, &mut from, &mut pitch, &mut params)
        })?;
        let (pitch, height) = (pitch as usize, self.current.size[0] as usize);
        let planes = [(rows.start, rows.len(), 0), (height + rows.start / 2, rows.len() / 2, rows.len())];
        let copied = planes.into_iter().try_for_each(|(first, rows, written)| {
            let copy = CUDA_MEMCPY2D {
                from: Rows::on_device(from + (first * pitch + bytes.start) as u64, pitch),
                to: Rows::on_device(to + (written * bytes.len()) as u64, bytes.len()),
                row_bytes: bytes.len(),
                rows,
            };
            // SAFETY: the mapped picture has `height` rows of luma and then its chroma. The caller vouches
            // for the rest.
            succeeded(unsafe { cuMemcpy2DAsync_v2(&copy, std::ptr::with_exposed_provenance_mut(stream)) })
        });
        let finished = queue.record().and_then(|event| event.wait()).ok();
        // SAFETY: the picture was mapped above, and is no longer read.
        succeeded(unsafe { sys::cuvidUnmapVideoFrame64(self.raw.0, from) }).and(copied).and(finished)
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: nothing is mapped, and the decoder is not used again.
            unsafe { sys::cuvidDestroyDecoder(self.raw.0) };
        }
    }
}
