//! Statuses, and each thread's last error.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use forebay::internal::catch_panic;
use forebay::{Error, Result};

/// How a call ended. Later versions may add values.
#[repr(i32)]
pub enum ForebayStatus {
    /// It succeeded.
    Ok = 0,
    /// An argument is null, is no live handle of its kind, or has a value that cannot be used.
    Argument = 1,
    /// The serialized pipeline cannot be opened, or its outputs cannot be stacked.
    Graph = 2,
    /// One sample cannot be processed; `forebay_last_error_row` tells which.
    Sample = 3,
    /// The device is missing, or its driver reported a failure.
    Device = 4,
    /// Memory ran out. Release tensors and try again, or raise the limit.
    OutOfMemory = 5,
    /// The pipeline was made before a fork.
    State = 6,
    /// A bug in Forebay.
    Internal = 7,
}

thread_local! {
    static LAST_ERROR: RefCell<(Option<CString>, Option<u64>)> = const { RefCell::new((None, None)) };
}

/// Makes a C string. A NUL inside the text is escaped, because C would take it for the end.
pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Runs the body of an API function. An error or a panic becomes a status and this thread's last error.
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> ForebayStatus {
    let Err(error) = catch_panic(body) else { return ForebayStatus::Ok };
    let row = if let Error::Sample(error) = &error { Some(error.index) } else { None };
    // On a thread that is exiting, the thread-local may be gone already, and the message is dropped.
    LAST_ERROR
        .try_with(|last| *last.borrow_mut() = (Some(c_text(&error.to_string())), row))
        .unwrap_or_default();
    match error {
        Error::Argument(_) => ForebayStatus::Argument,
        Error::Graph(_) => ForebayStatus::Graph,
        Error::Sample(_) => ForebayStatus::Sample,
        Error::Device(_) => ForebayStatus::Device,
        Error::OutOfMemory(_) => ForebayStatus::OutOfMemory,
        Error::Closed | Error::Forked => ForebayStatus::State,
        _ => ForebayStatus::Internal,
    }
}

/// The message of the last call that failed on this thread, in UTF-8; empty if none has failed. The text
/// lasts until another call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|last| last.borrow().0.as_ref().map(|text| text.as_ptr()));
    text.ok().flatten().unwrap_or(c"".as_ptr())
}

/// The row of the sample that the last error is about, or -1 if it is about none.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_last_error_row() -> i64 {
    LAST_ERROR.try_with(|last| last.borrow().1).ok().flatten().map_or(-1, |row| row as i64)
}
