//! Streams and events.

use std::any::Any;
use std::sync::Arc;

use forebay::Result;
use forebay::extend::backend::{Allocation, Event, Launch, Queue, Region};
use forebay::extend::{Access, Twin};
use forebay::internal::TwinBinding;

use super::Omit;
use super::clock::Clock;
use super::device::{Command, Device};
use super::memory::CheckedAllocation;

pub(super) struct CheckedQueue {
    device: Arc<Device>,
    id: usize,
    submitted: u64,
    /// The commands that this stream's next command must follow.
    clock: Clock,
}

fn downcast(allocation: &dyn Allocation) -> &CheckedAllocation {
    (allocation as &dyn Any).downcast_ref().expect("the memory belongs to another backend")
}

impl CheckedQueue {
    pub(super) fn new(device: &Arc<Device>) -> Self {
        let mut state = device.lock();
        state.report.streams += 1;
        state.streams.push(Default::default());
        Self { device: device.clone(), id: state.streams.len() - 1, submitted: 0, clock: Clock::default() }
    }

    fn submit(
        &mut self,
        kernel: Option<&str>,
        uses: &[(&CheckedAllocation, Access)],
        command: impl FnOnce() + Send + 'static,
    ) {
        let state = &mut *self.device.lock();
        self.submitted += 1;
        let command_id = (self.id, self.submitted);
        self.clock.join(&state.host);
        let after = self.clock.clone();
        self.clock.add(command_id);
        state.queued.add(command_id);

        let what = kernel.unwrap_or("a copy");
        let fresh = uses.iter().filter(|(allocation, access)| {
            allocation.queued_access(state, what, *access, command_id, &after)
        });
        let fresh: Vec<_> = fresh.map(|(allocation, _)| allocation.bytes.clone()).collect();
        let run = Box::new(move || {
            // SAFETY: the device runs one command at a time, and the host does not touch memory that pending
            // commands use.
            fresh.iter().for_each(|bytes| unsafe { bytes.poison() });
            command();
        });
        state.streams[self.id].push_back(Command {
            after,
            number: self.submitted,
            is_kernel: kernel.is_some(),
            run,
        });
        // Occasionally lets one or two commands run early.
        state.credit += state.rng.below(8).saturating_sub(5);
        self.device.changed.notify_all();
    }
}

impl Queue for CheckedQueue {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        let (from, to, regions) = (downcast(from), downcast(to), regions.to_vec());
        self.device.lock().report.copies.push((
            from.kind,
            to.kind,
            regions.iter().map(|region| region.len).sum(),
        ));
        let (source, target) = (from.bytes.clone(), to.bytes.clone());
        self.submit(None, &[(from, Access::Read), (to, Access::Write)], move || {
            for Region { from, to, len } in regions {
                // SAFETY: as in `submit`, and the two allocations differ.
                unsafe { (*target.slice(to..to + len)).copy_from_slice(&*source.slice(from..from + len)) };
            }
        });
        Ok(())
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let (kernel, tiles, params) = (launch.kernel, launch.tiles, launch.params.to_vec());
        self.device.lock().report.launches.push(kernel.name);
        let uses: Vec<_> = launch
            .bindings
            .iter()
            .map(|(allocation, _)| downcast(*allocation))
            .zip(kernel.bindings.iter().copied())
            .collect();
        let bound: Vec<_> = launch
            .bindings
            .iter()
            .map(|(allocation, range)| (downcast(*allocation).bytes.clone(), range.clone()))
            .collect();
        self.submit(Some(kernel.name), &uses, move || {
            // SAFETY: as in `submit`, and a written buffer is bound only once.
            let bindings = bound.iter().zip(kernel.bindings).map(|((bytes, range), access)| unsafe {
                match access {
                    Access::Read => TwinBinding::Read(&*bytes.slice(range.clone())),
                    Access::Write => TwinBinding::Write(&mut *bytes.slice(range.clone())),
                }
            });
            (kernel.twin)(Twin::new(tiles, &params, bindings.collect()));
        });
        Ok(())
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        Ok(Box::new(CheckedEvent { device: self.device.clone(), clock: self.clock.clone() }))
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        let event: &CheckedEvent =
            (event as &dyn Any).downcast_ref().expect("the event belongs to another backend");
        if self.device.settings.omit != Some(Omit::StreamWait) {
            self.clock.join(&event.clock);
        }
        Ok(())
    }
}

pub(super) struct CheckedEvent {
    device: Arc<Device>,
    clock: Clock,
}

impl CheckedEvent {
    pub(super) fn after_everything(device: &Arc<Device>) -> Self {
        let omitted = device.settings.omit == Some(Omit::Fence);
        Self {
            device: device.clone(),
            clock: if omitted { Clock::default() } else { device.lock().queued.clone() },
        }
    }
}

impl Event for CheckedEvent {
    fn has_passed(&self) -> Result<bool> {
        if self.device.settings.omit == Some(Omit::Query) {
            return Ok(true);
        }
        let mut state = self.device.lock();
        let passed = state.done.covers_all(&self.clock);
        if passed {
            state.host.join(&self.clock);
        } else {
            state.credit += 1;
            self.device.changed.notify_all();
        }
        Ok(passed)
    }

    fn wait(&self) -> Result<()> {
        let mut state = self.device.lock();
        state.report.host_waits += 1;
        if self.device.settings.omit != Some(Omit::HostWait) {
            self.device.run_until(&mut state, &self.clock);
            state.host.join(&self.clock);
        }
        Ok(())
    }
}
