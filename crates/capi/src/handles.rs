//! A handle is a number that is never reused, cast to a pointer. So a handle that was destroyed, or is of
//! another type, causes an error and never a stray memory access.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use forebay::Result;
use forebay::internal::free_orphans;
use forebay::internal::sync::Mutex;

use crate::arguments::argument_error;
use crate::errors::{ForebayStatus, guarded};

static NEXT: AtomicUsize = AtomicUsize::new(1);
static LIVE: Mutex<BTreeMap<usize, Arc<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());

pub(crate) fn create<T: Any + Send + Sync>(value: T) -> *mut T {
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    LIVE.lock().insert(number, Arc::new(value));
    std::ptr::without_provenance_mut(number)
}

/// The value stays alive while it is used, even if another thread destroys its handle.
pub(crate) fn get<T: Any + Send + Sync>(name: &str, handle: *const T) -> Result<Arc<T>> {
    let found = LIVE.lock().get(&handle.addr()).cloned();
    found.and_then(|value| value.downcast().ok()).ok_or_else(|| match type_name::<T>().rsplit(':').next() {
        Some(kind) if !handle.is_null() => {
            argument_error(name, format_args!("is no {kind}, or was destroyed"))
        }
        _ => argument_error(name, "is null"),
    })
}

/// Destroys a handle. Like `free`, it accepts null.
pub(crate) fn destroy<T: Any + Send + Sync>(name: &str, handle: *mut T) -> ForebayStatus {
    guarded(|| {
        if !handle.is_null() {
            // Keep the value until the lock is released, because dropping the value may wait for threads.
            let _value = get(name, handle)?;
            let live = &mut *LIVE.lock();
            live.remove(&handle.addr());
            // An empty map keeps a node, which a leak checker would report.
            if live.is_empty() {
                *live = BTreeMap::new();
            }
        }
        free_orphans();
        Ok(())
    })
}
