//! The record of bad samples.

use std::collections::HashSet;

use forebay_core::SampleError;
use forebay_core::sync::Mutex;

/// What becomes of a sample that cannot be read or processed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Its batch is an error, and the next call goes on with the following batch.
    #[default]
    Raise,
    /// Another sample takes its place, with `valid` false. The seed, the epoch and the position choose it.
    Replace,
}

/// Each bad sample once, in the order found.
#[derive(Default)]
pub(super) struct ErrorLog(Mutex<(Vec<SampleError>, HashSet<u64>)>);

impl ErrorLog {
    pub(super) fn add(&self, found: &[SampleError]) {
        let (errors, indices) = &mut *self.0.lock();
        for error in found.iter().filter(|error| indices.insert(error.index)) {
            tracing::warn!("{error}");
            errors.push(error.clone());
        }
    }

    pub(super) fn since(&self, known: usize) -> Vec<SampleError> {
        self.0.lock().0.get(known..).unwrap_or_default().to_vec()
    }
}
