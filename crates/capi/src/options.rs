//! The options of a pipeline, in a struct that can grow.

use std::ffi::c_char;

use forebay::dlpack::is_cuda;
use forebay::{Device, Pipeline, PipelineBuilder, Result};

use crate::arguments::{argument_error, bytes, check_pointer, text};

/// A flag: `seed` replaces the seed that the pipeline was stored with.
pub const FOREBAY_USE_SEED: u64 = 1;
/// A flag: outputs arrive in host memory on CUDA too, as they do on every other device.
pub const FOREBAY_DELIVER_ON_HOST: u64 = 2;

/// The size of `ForebayOptions` in the first version. Programs that were built with that size keep working.
const FIRST_SIZE: usize = std::mem::offset_of!(ForebayOptions, memory_limit) + size_of::<usize>();
/// No version of the struct will be larger than this, so a larger `size` must be uninitialised.
const MAX_SIZE: usize = 4096;

/// Zero the whole struct, and set `size`. Later versions add fields at the end, in which 0 keeps the earlier
/// behaviour.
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
    /// The threads that compute on the CPU. 0 is one for each core, up to 32.
    pub threads: usize,
    /// The most bytes of GPU memory, and of pinned memory, counting the tensors that you hold. 0 is no limit.
    pub memory_limit: usize,
}

const DEFAULTS: ForebayOptions =
    ForebayOptions { size: 0, flags: 0, device: std::ptr::null(), seed: 0, threads: 0, memory_limit: 0 };

/// Reads the options of any version of the header. Fields that this version does not know must be 0, because
/// it could not honour them.
unsafe fn read(options: *const ForebayOptions) -> Result<ForebayOptions> {
    // SAFETY: every version starts with its size.
    let size = unsafe { check_pointer("options", options)?.cast::<usize>().read() };
    if !(FIRST_SIZE..=MAX_SIZE).contains(&size) {
        return Err(argument_error(
            "options",
            format_args!("has the size {size}; set that to sizeof(ForebayOptions)"),
        ));
    }
    // SAFETY: the caller has as many bytes as it says.
    let (known, added) =
        unsafe { bytes("options", options.cast(), size) }?.split_at(size.min(size_of::<ForebayOptions>()));
    let mut options = DEFAULTS;
    // SAFETY: `known` is no longer than the struct, and every bit pattern is valid for each field.
    unsafe { (&raw mut options).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len()) };
    if options.flags & !(FOREBAY_USE_SEED | FOREBAY_DELIVER_ON_HOST) != 0
        || added.iter().any(|&byte| byte != 0)
    {
        return Err(argument_error(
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
    // SAFETY: the caller vouches for the text that `device` points to.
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
