//! What users call. An operator checks its arguments, draws its random values, and hands the work to a
//! program or a kernel. No code here touches a pixel.

pub(crate) mod annotations;
pub(crate) mod array;
pub(crate) mod image;
pub(crate) mod video;
