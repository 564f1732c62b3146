//! State that a forked child makes anew.

use std::sync::atomic::{AtomicPtr, Ordering};

/// One value for each process. A forked child never touches its parent's, whose threads, locks and
/// connections it does not own.
pub(crate) struct PerProcess<T>(AtomicPtr<(u32, T)>);

#[allow(unsafe_code)]
impl<T: Default + Send + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub(crate) fn get(&self) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: it is null or from a box, which is freed only when `self` is dropped.
            let found = unsafe { current.as_ref() };
            if let Some((_, value)) = found.filter(|(owner, _)| *owner == std::process::id()) {
                return value;
            }
            let new = Box::into_raw(Box::new((std::process::id(), T::default())));
            if self.0.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

#[allow(unsafe_code)]
impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: as in `get`, and nothing borrows it any more.
        unsafe {
            if current.as_ref().is_some_and(|(owner, _)| *owner == std::process::id()) {
                drop(Box::from_raw(current));
            }
        }
    }
}
