//! State that a forked child creates again for itself.

use std::sync::atomic::{AtomicPtr, Ordering};

/// One value for each process. A forked child never uses or drops its parent's value, since the child does
/// not own that value's threads, locks and connections.
pub(crate) struct PerProcess<T>(AtomicPtr<(u32, T)>);

#[allow(unsafe_code)]
impl<T: Default + Send + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub(crate) fn get(&self) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from a box, which is freed only when `self` is dropped.
            let found = unsafe { current.as_ref() };
            if let Some((_, value)) = found.filter(|(owner, _)| *owner == std::process::id()) {
                return value;
            }
            let new = Box::into_raw(Box::new((std::process::id(), T::default())));
            if self.0.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: the exchange failed, so no other thread has seen `new`.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl<T: Default + Send + Sync> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[allow(unsafe_code)]
impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: the pointer is null or comes from a box, and `&mut self` proves that nothing borrows it.
        unsafe {
            if current.as_ref().is_some_and(|(owner, _)| *owner == std::process::id()) {
                drop(Box::from_raw(current));
            }
        }
    }
}
