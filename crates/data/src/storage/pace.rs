//! Keeps more reads in flight on a file system that is slow to answer, such as one on a network.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use forebay_core::{Request, Result, SampleId, Waiters};

use crate::per_process::PerProcess;

/// A photo comes from the page cache in a tenth of this many microseconds. Only slower reads get further threads.
const SLOW_MICROS: u32 = 400;
/// A batch gets a further thread for each this many microseconds that a read takes.
const MICROS_PER_THREAD: u32 = 24;
const MAX_THREADS: u32 = 128;

/// How long a dataset's reads take.
#[derive(Default)]
pub(crate) struct Pace {
    /// The median over the last batch. Unlike a mean, it ignores the few reads whose threads had to wait for a core.
    median_micros: AtomicU32,
    waiters: PerProcess<Arc<Waiters>>,
}

impl Pace {
    /// As [`Request::read_each`], with as many threads as the last batch's reads call for.
    pub(crate) fn read_each<T: Default + Send>(
        &self,
        request: &Request<'_>,
        read: impl Fn(usize, SampleId) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let median = self.median_micros.load(Ordering::Relaxed);
        let threads = if median < SLOW_MICROS { 0 } else { (median / MICROS_PER_THREAD).min(MAX_THREADS) };
        let threads = request.samples.len().min(threads as usize);
        let help = |read_some: &(dyn Fn() + Sync)| {
            if threads > 0 {
                self.waiters.get().run(threads, read_some);
            }
        };
        let timed = request.read_each_with(help, |row, sample| {
            let start = Instant::now();
            Ok((read(row, sample)?, start.elapsed().as_micros().try_into().unwrap_or(u32::MAX)))
        })?;
        let (results, mut micros): (Vec<T>, Vec<u32>) = timed.into_iter().unzip();
        if !micros.is_empty() {
            self.median_micros.store(*micros.select_nth_unstable(results.len() / 2).1, Ordering::Relaxed);
        }
        Ok(results)
    }
}
