//! The thread that stands for the GPU.

use std::collections::VecDeque;
use std::sync::Arc;

use forebay::extend::Rng;
use forebay::internal::catch_panic;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::clock::Clock;
use super::{Report, Settings};

pub(super) struct Work {
    /// What has to be done first.
    pub(super) after: Clock,
    pub(super) number: u64,
    pub(super) is_kernel: bool,
    pub(super) run: Box<dyn FnOnce() + Send>,
}

pub(super) struct State {
    pub(super) streams: Vec<VecDeque<Work>>,
    pub(super) queued: Clock,
    pub(super) done: Clock,
    /// What the host has seen pass.
    pub(super) host: Clock,
    pub(super) report: Report,
    pub(super) rng: Rng,
    /// Work runs only while the host waits, or on credit. So it usually runs as late as it can.
    pub(super) credit: u64,
    waiters: usize,
    pub(super) kernels_held: bool,
    pub(super) stopping: bool,
}

pub(super) struct Device {
    pub(super) settings: Settings,
    state: Mutex<State>,
    pub(super) changed: Condvar,
}

impl Device {
    pub(super) fn start(settings: Settings) -> Arc<Self> {
        let state = State {
            streams: Vec::new(),
            queued: Clock::default(),
            done: Clock::default(),
            host: Clock::default(),
            report: Report::default(),
            rng: Rng::new(settings.seed, 0, 0, 0),
            credit: 0,
            waiters: 0,
            kernels_held: false,
            stopping: false,
        };
        let device = Arc::new(Self { settings, state: Mutex::new(state), changed: Condvar::new() });
        let running = device.clone();
        std::thread::spawn(move || running.run());
        device
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn run(&self) {
        let mut state = self.lock();
        while !state.stopping {
            let may_start =
                |work: &Work| state.done.covers_all(&work.after) && !(work.is_kernel && state.kernels_held);
            let ready: Vec<usize> = (0..state.streams.len())
                .filter(|&at| state.streams[at].front().is_some_and(may_start))
                .collect();
            if ready.is_empty() || (state.waiters == 0 && state.credit == 0) {
                self.changed.wait(&mut state);
                continue;
            }
            let stream = ready[state.rng.below(ready.len() as u64) as usize];
            let Work { number, run, .. } = state.streams[stream].pop_front().expect("it is ready");
            state.credit = state.credit.saturating_sub(1);
            let outcome = MutexGuard::unlocked(&mut state, || {
                catch_panic(|| {
                    run();
                    Ok(())
                })
            });
            state.report.violations.extend(outcome.err().map(|error| format!("a twin failed: {error}")));
            state.done.add((stream, number));
            self.changed.notify_all();
            // Lets a satisfied waiter leave before more work is started.
            MutexGuard::bump(&mut state);
        }
    }

    /// Lets work run until all of `clock` is done.
    pub(super) fn run_until(&self, state: &mut MutexGuard<'_, State>, clock: &Clock) {
        state.waiters += 1;
        self.changed.notify_all();
        self.changed.wait_while(state, |state| !state.done.covers_all(clock));
        state.waiters -= 1;
    }
}
