//! The options of a pipeline, in a struct that can grow.

use std::ffi::c_char;

use forebay::dlpack::is_cuda;
use forebay::{Device, Pipeline, PipelineBuilder, Result};

use crate::arguments::{bytes, text, usable, wrong};

/// A flag: `seed` replaces the seed that the pipeline was stored with.
pub const FOREBAY_USE_SEED: u64 = 1;
/// A flag: outputs arrive in host memory on CUDA too, as they do on every other device.
pub const FOREBAY_DELIVER_ON_HOST: u64 = 2;

/// No version will be larger, so a size beyond this was never set.
const MAX_SIZE: usize = 4096;

/// Zero it all, and set `size`. Later versions add fields at the end, for which 0 means as before.
#[repr(C)]
pub struct ForebayOptions {
    /// `sizeof(ForebayOptions)`.
    pub size: usize,
    /// Any of the flags, or 0.
    pub flags: u64,
    /// "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". Null is "auto".
    pub device: *const c_char,
    /// The seed of all randomness, with `FOREBAY_USE_SEED`.
    pub seed: u64,
    /// The threads that compute on the CPU. 0 is one for each core.
    pub threads: usize,
    /// The most bytes of GPU memory, and of pinned memory, with the tensors that you hold. 0 is no limit.
    pub memory_limit: usize,
}

const DEFAULTS: ForebayOptions =
    ForebayOptions { size: 0, flags: 0, device: std::ptr::null(), seed: 0, threads: 0, memory_limit: 0 };

/// What a newer header has added must be 0, or the caller would be asking for what is not done.
unsafe fn read(options: *const ForebayOptions) -> Result<ForebayOptions> {
    // SAFETY: every version starts with its size.
    let (size, known) =
        (unsafe { usable("options", options)?.cast::<usize>().read() }, size_of::<ForebayOptions>());
    if !(known..=MAX_SIZE).contains(&size) {
        return Err(wrong(
            "options",
            format_args!("has the size {size}; set that to sizeof(ForebayOptions)"),
        ));
    }
    // SAFETY: the caller has as many bytes as it says.
    let (options, added) =
        unsafe { (options.read(), bytes("options", options.cast::<u8>().add(known), size - known)?) };
    if options.flags & !(FOREBAY_USE_SEED | FOREBAY_DELIVER_ON_HOST) != 0
        || added.iter().any(|&byte| byte != 0)
    {
        return Err(wrong(
            "options",
            "sets a flag or a field that this Forebay lacks; zero it, or upgrade Forebay",
        ));
    }
    Ok(options)
}

/// `options` is null or valid.
pub(crate) unsafe fn builder(options: *const ForebayOptions) -> Result<PipelineBuilder> {
    // SAFETY: the caller vouches for it.
    let options = if options.is_null() { DEFAULTS } else { unsafe { read(options) }? };
    // SAFETY: and for the text in it.
    let device = (!options.device.is_null()).then(|| unsafe { text("options.device", options.device) });
    let device = device.transpose()?.unwrap_or("auto");
    let backend = device.parse::<Device>()?.open()?;
    let on_host = options.flags & FOREBAY_DELIVER_ON_HOST != 0 || !is_cuda(backend.info());
    let mut builder = Pipeline::builder().device(Device::Custom(backend)).deliver_on_host(on_host);
    if options.flags & FOREBAY_USE_SEED != 0 {
        builder = builder.seed(options.seed);
    }
    if options.threads != 0 {
        builder = builder.threads(options.threads);
    }
    if options.memory_limit != 0 {
        builder = builder.memory_limit(options.memory_limit);
    }
    Ok(builder)
}
