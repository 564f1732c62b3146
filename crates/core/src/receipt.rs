//! Deferring the update of a loader's position until the batch has reached the user.

use std::cell::RefCell;

type Action = Box<dyn FnOnce() + Send + Sync>;

thread_local! {
    /// On a prefetching thread: the receipt for the item that it is fetching.
    static COLLECTING: RefCell<Option<Receipt>> = const { RefCell::new(None) };
}

/// The actions to run once the user has an item that a prefetching thread fetched.
///
/// A loader's saved position must not move past a batch that still waits in a wrapper's queue. So the
/// prefetching thread collects the update in a receipt, which is queued with the next item that the thread
/// yields. That works whatever code turned the batch into the item, and through any number of wrappers.
#[derive(Default)]
#[must_use]
pub struct Receipt(Vec<Action>);

impl Receipt {
    /// Runs `action` now, or on a prefetching thread adds it to the receipt of the item being fetched.
    pub fn on_delivery(action: impl FnOnce() + Send + Sync + 'static) {
        Self(vec![Box::new(action)]).confirm();
    }

    /// Marks the calling thread as a prefetching thread, whose actions are collected from now on instead of
    /// run.
    pub fn defer_on_this_thread() {
        COLLECTING.set(Some(Self::default()));
    }

    /// Takes the actions that this thread has deferred since the last call.
    pub fn collect() -> Self {
        COLLECTING.with_borrow_mut(|collecting| collecting.as_mut().map(std::mem::take)).unwrap_or_default()
    }

    /// Runs `work`, and gives the actions that it would have run or deferred.
    pub fn withheld<T>(work: impl FnOnce() -> T) -> (T, Self) {
        /// Restores the thread's own receipt, after a panic too.
        struct Outer(Option<Receipt>);
        impl Drop for Outer {
            fn drop(&mut self) {
                COLLECTING.set(self.0.take());
            }
        }
        let _outer = Outer(COLLECTING.replace(Some(Self::default())));
        (work(), Self::collect())
    }

    /// Whether there are no actions.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reports that the calling thread has taken the item. This runs the actions, or on a prefetching thread
    /// adds them to that thread's own receipt.
    pub fn confirm(mut self) {
        COLLECTING.with_borrow_mut(|collecting| {
            collecting.as_mut().map(|collecting| collecting.0.append(&mut self.0))
        });
        self.0.into_iter().for_each(|action| action());
    }
}
