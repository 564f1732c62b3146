//! Checking the caller's pointers. Each unsafe function requires its pointer to be either null or valid for
//! `'a`.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use forebay::{Error, Result};

pub(crate) fn argument_error(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Argument(format!("the argument `{name}` {why}"))
}

pub(crate) fn check_pointer<T>(name: &str, pointer: *const T) -> Result<*const T> {
    match pointer {
        _ if pointer.is_null() => Err(argument_error(name, "is null")),
        _ if !pointer.is_aligned() => Err(argument_error(name, "is misaligned")),
        _ => Ok(pointer),
    }
}

/// Checks an output parameter, and sets it to `empty`, which is what the caller sees if the call fails.
pub(crate) unsafe fn out<'a, T>(name: &str, pointer: *mut T, empty: T) -> Result<&'a mut T> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    Ok(unsafe { &mut *check_pointer(name, pointer)?.cast::<MaybeUninit<T>>().cast_mut() }.write(empty))
}

/// The `len` bytes at `pointer`, which may be null if `len` is 0.
pub(crate) unsafe fn bytes<'a>(name: &str, pointer: *const u8, len: usize) -> Result<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if isize::try_from(len).is_err() => {
            Err(argument_error(name, format_args!("cannot have {len} bytes")))
        }
        // SAFETY: as in `out`.
        _ => Ok(unsafe { std::slice::from_raw_parts(check_pointer(name, pointer)?, len) }),
    }
}

pub(crate) fn utf8<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| argument_error(name, format_args!("is not UTF-8: {error}")))
}

pub(crate) unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    // SAFETY: as in `out`.
    utf8(name, unsafe { CStr::from_ptr(check_pointer(name, pointer)?) }.to_bytes())
}
