//! The code that touches pixels and array elements. Each kernel exists in CUDA, in WGSL, and as a Rust twin
//! with the same effect. The CPU backend runs the same Rust code as the twins.

pub(crate) mod effects;
pub(crate) mod elementwise;
pub(crate) mod launch;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod strided;
pub(crate) mod yuv;
