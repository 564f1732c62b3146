//! Retrying a request until an outage is over.

use std::io;
use std::time::{Duration, Instant};

use forebay_core::printable;
use forebay_core::sync::Mutex;
use tokio::sync::Semaphore;

use super::session::KnownServers;
use super::settings::Settings;
use crate::storage::{NEVER_ANSWERED, OUTAGE};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A server that has never answered is more likely misspelt than down. So it gets at most this many retries,
/// within this time.
const UNKNOWN_SERVER_RETRIES: u32 = 3;
const UNKNOWN_SERVER_TIME: Duration = Duration::from_secs(10);

/// A request logs a warning after this many retries, unless another request has warned within the interval.
const RETRIES_BEFORE_WARNING: u32 = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Why one attempt failed.
pub(super) enum Failure {
    /// The server could not be reached, broke off its response, or reported an internal error.
    Transient(String),
    /// The server asks to be tried later, perhaps after a stated time.
    Busy(String, Option<Duration>),
    /// Another attempt would fail in the same way.
    Permanent(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Permanent(error)
    }
}

pub(super) struct Retries {
    /// One permit for each request under way. A request keeps its permit while it pauses between attempts, so
    /// that a failing server is not flooded by the requests of all prefetched batches.
    permits: Semaphore,
    max_retries: u32,
    /// The option `retry_timeout`, if it was given.
    timeout: Option<Duration>,
    last_success: Mutex<Instant>,
    last_warning: Mutex<Option<Instant>>,
}

impl Retries {
    pub(super) fn new(settings: &Settings) -> io::Result<Self> {
        Ok(Self {
            permits: Semaphore::new(settings.max_requests()? as usize),
            max_retries: settings.max_retries()?,
            timeout: settings.retry_timeout()?,
            last_success: Mutex::new(Instant::now()),
            last_warning: Mutex::new(None),
        })
    }

    /// Waits for a permit, then calls `attempt` until it succeeds, fails permanently, or runs out of time.
    pub(super) async fn run<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        server: &str,
        known_servers: &KnownServers,
        default_timeout: Duration,
        attempt: impl Fn() -> F,
    ) -> io::Result<T> {
        let queued = Instant::now();
        let _permit = self.permits.acquire().await;
        // Time spent queued behind failing requests counts against the timeout. Otherwise each queued request
        // would wait for the whole timeout again.
        let time = self
            .timeout
            .unwrap_or(default_timeout)
            .saturating_sub(queued.max(*self.last_success.lock()).elapsed());
        let (started, mut deadline, mut retries) = (Instant::now(), None, 0);
        loop {
            let (why, is_busy, asked_pause) = match attempt().await {
                Ok(outcome) => {
                    *self.last_success.lock() = Instant::now();
                    return Ok(outcome);
                }
                Err(Failure::Permanent(error)) => return Err(error),
                Err(Failure::Transient(why)) => (why, false, Duration::ZERO),
                Err(Failure::Busy(why, pause)) => (why, true, pause.unwrap_or_default()),
            };
            let is_known = known_servers.contains(server);
            if !is_known
                && !is_busy
                && (retries >= UNKNOWN_SERVER_RETRIES || started.elapsed() > UNKNOWN_SERVER_TIME)
            {
                let advice = "check the URL, or the endpoint";
                return Err(io::Error::new(
                    NEVER_ANSWERED,
                    format!("{server} has never answered: {why}; {advice}"),
                ));
            }
            let left = deadline
                .get_or_insert_with(|| Instant::now() + time)
                .saturating_duration_since(Instant::now());
            if left <= asked_pause || retries >= self.max_retries {
                let option = if retries >= self.max_retries { "max_retries" } else { "retry_timeout" };
                let message = format!(
                    "{server} is still failing after {retries} retries: {why}. Try again, or raise the storage option {option}"
                );
                return Err(io::Error::new(if is_known { OUTAGE } else { NEVER_ANSWERED }, message));
            }
            if retries >= RETRIES_BEFORE_WARNING {
                self.warn(server, &why, left);
            }
            let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << retries.min(16)));
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0).clamp(asked_pause, left)).await;
            retries += 1;
        }
    }

    fn warn(&self, server: &str, why: &str, left: Duration) {
        let last = &mut *self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            log::warn!("{server} is failing: {}; retrying for up to {} s", printable(why), left.as_secs());
        }
    }
}
