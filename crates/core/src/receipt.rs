//! Putting off a loader's progress until its batch has reached the user.

use std::cell::RefCell;

type Action = Box<dyn FnOnce() + Send + Sync>;

thread_local! {
    /// On a prefetching thread: the receipt for the item that it is fetching.
    static OPEN: RefCell<Option<Receipt>> = const { RefCell::new(None) };
}

/// What is due once the user has an item that a prefetching thread fetched.
///
/// A loader's saved position must not pass a batch that still waits in a wrapper's queue. So the
/// update travels with whatever item the batch became, through any code and any number of wrappers.
#[derive(Default)]
#[must_use]
pub struct Receipt(Vec<Action>);

impl Receipt {
    /// Runs `action` now, or on a prefetching thread adds it to the receipt of the item being fetched.
    pub fn on_delivery(action: impl FnOnce() + Send + Sync + 'static) {
        Self(vec![Box::new(action)]).confirm();
    }

    /// Marks the calling thread as a prefetching one.
    pub fn defer_on_this_thread() {
        OPEN.set(Some(Self::default()));
    }

    /// Gives what this thread has put off since the last call.
    pub fn collect() -> Self {
        OPEN.with_borrow_mut(|open| open.as_mut().map(std::mem::take)).unwrap_or_default()
    }

    /// Whether nothing is due.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says that the calling thread has taken the item.
    pub fn confirm(mut self) {
        OPEN.with_borrow_mut(|open| open.as_mut().map(|open| open.0.append(&mut self.0)));
        self.0.into_iter().for_each(|action| action());
    }
}
