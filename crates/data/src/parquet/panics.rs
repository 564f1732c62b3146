//! The `parquet` crate panics on some damaged pages and footers, where it should return an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parquet::errors::ParquetError;

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call into the crate, and turns its panic into an error without printing it. The process's panic hook still
/// gets every other panic.
pub(super) fn contained<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, ParquetError> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                previous(info);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_EXPECTED.set(false);
    outcome.unwrap_or_else(|_| Err(ParquetError::General("its sizes do not fit its content".into())))
}
