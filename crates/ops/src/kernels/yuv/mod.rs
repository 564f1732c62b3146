//! Converts a window of a video's picture to RGB, and turns it upright. A pixel takes the chroma sample that
//! covers it.

mod cpu;
mod descriptor;
mod gpu;

pub(crate) use self::cpu::convert_on_cpu;
pub(crate) use self::descriptor::{Conversion, Cutout, Layout, Planes};
pub(crate) use self::gpu::convert_on_gpu;
