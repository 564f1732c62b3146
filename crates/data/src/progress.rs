//! The progress bar for opening a dataset.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use forebay_core::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rayon::prelude::*;

use crate::storage::thread_pool;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_secs(2);

/// Runs `work`, which advances the bar by `steps` in all. The bar appears on standard error if that is a terminal.
pub(crate) fn with_bar<T>(what: &'static str, steps: usize, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let style = ProgressStyle::with_template("{prefix} {bar:40} {pos}/{len}, {eta} left");
    let bar = ProgressBar::with_draw_target(Some(steps as u64), ProgressDrawTarget::hidden())
        .with_prefix(what)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (working, ended) = mpsc::channel::<()>();
    let outcome = thread::scope(|scope| {
        let bar = &bar;
        let show_later = move || {
            if ended.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.tick();
            }
        };
        // Without the thread there is only no bar.
        drop(thread::Builder::new().name("fb-progress".into()).spawn_scoped(scope, show_later));
        let _working = working;
        work(bar)
    });
    bar.finish_and_clear();
    outcome
}

/// Calls `open` for each item, several at a time and with a bar. Gives the results in order.
pub(crate) fn open_all<I: Sync, T: Send>(
    what: &'static str,
    items: &[I],
    open: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let pool = thread_pool(items.len())?;
    with_bar(what, items.len(), |bar| {
        pool.install(|| {
            items.par_iter().with_max_len(1).map(|item| open(item).inspect(|_| bar.inc(1))).collect()
        })
    })
}
