//! Clips of video files.
//!
//! 1. `container` lists a file's packets, and `bitstream` reads the pictures' format from the first. `index`
//!    makes the list of shown frames from both, and keeps it for the file's next clip.
//! 2. The caller chooses frames, and [`Clip::read`] fetches the packets that they depend on.
//! 3. [`Clip::decode`] decodes those with libavcodec. Or [`decode_frames_on_gpu`] shares a batch's clips
//!    between the GPU's engines and the cores.
//!
//! A decoder's output is matched to packets, never counted and never derived from a frame rate. The codecs'
//! standards fix every sample, and the conversion to RGB is ours, so it does not matter who decodes a clip.

mod avcodec;
mod batch;
mod bitstream;
mod cache;
mod clip;
mod container;
mod cpu;
mod file;
mod index;
mod order;
mod sessions;

pub use self::avcodec::look_for_libavcodec_in;
pub(crate) use self::batch::{WantedFrame, decode_frames_on_gpu, frame_scratch};
pub(crate) use self::clip::Clip;
pub use self::container::is_video;
pub(crate) use self::file::{Fault, for_each_file};
pub(crate) use self::index::Video;
