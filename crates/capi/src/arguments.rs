//! Checking the caller's pointers. Each function asks that its pointer be null or valid for `'a`.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use forebay::{Error, Result};

pub(crate) fn wrong(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Argument(format!("the argument `{name}` {why}"))
}

pub(crate) fn usable<T>(name: &str, pointer: *const T) -> Result<*const T> {
    match pointer {
        _ if pointer.is_null() => Err(wrong(name, "is null")),
        _ if !pointer.is_aligned() => Err(wrong(name, "is misaligned")),
        _ => Ok(pointer),
    }
}

/// A place for a result. It holds `empty` if the call fails.
pub(crate) unsafe fn out<'a, T>(name: &str, pointer: *mut T, empty: T) -> Result<&'a mut T> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    Ok(unsafe { &mut *usable(name, pointer)?.cast::<MaybeUninit<T>>().cast_mut() }.write(empty))
}

/// Null stands for no bytes, if there are none.
pub(crate) unsafe fn bytes<'a>(name: &str, pointer: *const u8, len: usize) -> Result<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if isize::try_from(len).is_err() => Err(wrong(name, format_args!("cannot have {len} bytes"))),
        // SAFETY: as in `out`.
        _ => Ok(unsafe { std::slice::from_raw_parts(usable(name, pointer)?, len) }),
    }
}

pub(crate) fn utf8<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| wrong(name, format_args!("is not UTF-8: {error}")))
}

pub(crate) unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    // SAFETY: as in `out`.
    utf8(name, unsafe { CStr::from_ptr(usable(name, pointer)?) }.to_bytes())
}
