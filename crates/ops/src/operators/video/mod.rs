//! Operators on video files. Once decoded, a clip goes through the image operators.

mod decode;
mod peek;

pub use self::decode::{ClipStart, DecodeVideo, ShortVideo};
pub use self::peek::PeekVideo;
