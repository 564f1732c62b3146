//! The record of bad samples.

use std::collections::HashSet;

use forebay_core::SampleError;
use forebay_core::sync::Mutex;

/// Each bad sample once, in the order found.
#[derive(Default)]
pub(crate) struct ErrorLog(Mutex<(Vec<SampleError>, HashSet<u64>)>);

impl ErrorLog {
    pub(super) fn add(&self, found: &[SampleError]) {
        let (errors, indices) = &mut *self.0.lock();
        for error in found.iter().filter(|error| indices.insert(error.index)) {
            log::warn!("{error}");
            errors.push(error.clone());
        }
    }

    pub(crate) fn all(&self) -> Vec<SampleError> {
        self.0.lock().0.clone()
    }
}
