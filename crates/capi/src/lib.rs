//! Forebay's C API, for inference servers: it runs serialized pipelines.
//!
//! The doc comments of what is public become include/forebay.h. Every pointer argument may be null, which
//! is an error unless said otherwise, and must else be valid for its use during the call.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod arguments;
mod batch;
mod errors;
mod handles;
mod inputs;
mod options;
mod pipeline;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
