//! Forebay's C API, for inference servers: it runs serialized pipelines.
//!
//! include/forebay.h is generated from the public items and their doc comments. Every pointer argument must
//! be null or valid during the call. Null gives an error unless the function's comment allows it.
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
