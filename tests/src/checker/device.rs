//! The thread that plays the GPU, and runs the queued commands.

use std::collections::VecDeque;
use std::sync::Arc;

use forebay::extend::Rng;
use forebay::internal::catch_panic;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::clock::Clock;
use super::{Report, Settings};

/// A queued copy or kernel launch.
pub(super) struct Command {
    /// The commands that must finish before this one starts.
    pub(super) after: Clock,
    pub(super) number: u64,
    pub(super) is_kernel: bool,
    pub(super) run: Box<dyn FnOnce() + Send>,
}

pub(super) struct State {
    pub(super) streams: Vec<VecDeque<Command>>,
    pub(super) queued: Clock,
    pub(super) done: Clock,
    /// The commands that the host has seen finish.
    pub(super) host: Clock,
    pub(super) report: Report,
    pub(super) rng: Rng,
    /// How many commands may run while the host is not waiting. Credit is rare, so most commands run as late
    /// as they can.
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
            let may_start = |command: &Command| {
                state.done.covers_all(&command.after) && !(command.is_kernel && state.kernels_held)
            };
            let ready: Vec<usize> = (0..state.streams.len())
                .filter(|&at| state.streams[at].front().is_some_and(may_start))
                .collect();
            if ready.is_empty() || (state.waiters == 0 && state.credit == 0) {
                self.changed.wait(&mut state);
                continue;
            }
            let stream = ready[state.rng.below(ready.len() as u64) as usize];
            let Command { number, run, .. } = state.streams[stream].pop_front().expect("it is ready");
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
            // Lets a waiter whose commands are done leave before another command starts.
            MutexGuard::bump(&mut state);
        }
    }

    /// Lets commands run until all those in `clock` are done.
    pub(super) fn run_until(&self, state: &mut MutexGuard<'_, State>, clock: &Clock) {
        state.waiters += 1;
        self.changed.notify_all();
        self.changed.wait_while(state, |state| !state.done.covers_all(clock));
        state.waiters -= 1;
    }
}
