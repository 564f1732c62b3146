//! The GPU's video engines, NVDEC, through the driver's own library.

mod decoder;
mod run;
mod sys;

use std::collections::HashMap;
use std::ffi::c_uint;
use std::sync::Arc;

use forebay_core::Result;
use forebay_core::sync::Mutex;
use forebay_core::video::{Codec, DeviceBytes, PictureFormat, VideoEngines, VideoJob, VideoSession};

use self::decoder::Decoder;
use crate::context::Context;
use crate::queue::CudaQueue;

/// With several sessions on each engine, it has work while one of them parses or copies.
const SESSIONS_PER_ENGINE: usize = 2;
/// Beyond one for each engine, a loader's sessions should hold no more than about this many bytes.
const MEMORY_BUDGET: usize = 1 << 30;
/// Roughly the pictures that a session holds.
const PICTURES_PER_SESSION: usize = 16;

/// A codec and a bit depth. One decoder serves all sizes of one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    codec: c_uint,
    extra_bits: c_uint,
}

impl Kind {
    /// The driver reports no errors in VP8 and VP9, and gives other pixels for a damaged stream than
    /// libavcodec does, so a batch would depend on who decoded it. AV1 has not been tried on a GPU that has
    /// the engine.
    fn of(format: &PictureFormat) -> Option<Self> {
        let codec = match format.codec {
            Codec::H264 => sys::CODEC_H264,
            Codec::Hevc => sys::CODEC_HEVC,
            Codec::Vp8 | Codec::Vp9 | Codec::Av1 => return None,
        };
        Some(Self { codec, extra_bits: format.depth - 8 })
    }

    fn surface_format(self) -> c_uint {
        if self.extra_bits > 0 { sys::SURFACE_P016 } else { sys::SURFACE_NV12 }
    }
}

pub(crate) struct Engines {
    context: Arc<Context>,
    /// Asking takes milliseconds. Without the library, or without engines, nothing is supported.
    capabilities: Mutex<HashMap<Kind, sys::Capabilities>>,
}

impl Engines {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), capabilities: Mutex::default() }
    }

    fn capabilities(&self, kind @ Kind { codec, extra_bits }: Kind) -> sys::Capabilities {
        *self.capabilities.lock().entry(kind).or_insert_with(|| {
            let mut found =
                sys::Capabilities { codec, chroma: sys::CHROMA_420, extra_bits, ..Default::default() };
            // SAFETY: the context is current, and the struct has the documented layout.
            let asked = self.context.enter().map(|_current| unsafe { sys::cuvidGetDecoderCaps(&mut found) });
            if matches!(asked, Ok(crate::sys::CUDA_SUCCESS)) { found } else { Default::default() }
        })
    }
}

impl VideoEngines for Engines {
    fn sessions_for(&self, format: &PictureFormat) -> usize {
        let Some(kind) = Kind::of(format) else { return 0 };
        let (can, [height, width]) = (self.capabilities(kind), format.size);
        let fits = (can.min_height.into()..=can.max_height as usize).contains(&height)
            && (can.min_width.into()..=can.max_width as usize).contains(&width)
            && height.div_ceil(16) * width.div_ceil(16) <= can.max_macroblocks as usize;
        if can.is_supported == 0 || can.surface_formats >> kind.surface_format() & 1 == 0 || !fits {
            return 0;
        }
        let (engines, picture) =
            (usize::from(can.engines).max(1), height * width * format.sample_size() * 3 / 2);
        (MEMORY_BUDGET / (PICTURES_PER_SESSION * picture)).clamp(engines, SESSIONS_PER_ENGINE * engines)
    }

    fn open(&self) -> Box<dyn VideoSession> {
        Box::new(Session { context: self.context.clone(), decoders: HashMap::new(), queue: None })
    }
}

struct Session {
    context: Arc<Context>,
    decoders: HashMap<Kind, Option<Decoder>>,
    /// For the copies out of the decoders.
    queue: Option<CudaQueue>,
}

impl VideoSession for Session {
    fn decode(&mut self, job: &VideoJob<'_>, output: &mut DeviceBytes<'_>) -> Result<bool> {
        let Some(kind) = Kind::of(&job.format) else { return Ok(false) };
        let queue = match &mut self.queue {
            Some(queue) => queue,
            none => none.insert(CudaQueue::new(&self.context)?),
        };
        let (_current, decoder) = (self.context.enter()?, self.decoders.entry(kind).or_default());
        Ok(job.runs.iter().all(|packets| {
            run::decode(run::Tools { context: &self.context, kind, decoder, queue, job, output }, packets)
                .is_some()
        }))
    }
}
