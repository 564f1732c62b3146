//! Allocations that remember their accesses, to detect races.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use forebay::MemoryKind;
use forebay::extend::Access;
use forebay::extend::backend::Allocation;
use forebay::internal::HostAllocation;
use parking_lot::Mutex;

use super::clock::{Clock, CommandId};
use super::device::{Device, State};

const POISON: u8 = 0xA5;

/// An allocation's bytes. Queued commands share them, so that a premature free is reported and does not
/// crash.
pub(super) struct Bytes {
    memory: HostAllocation,
    len: usize,
}

impl Bytes {
    pub(super) fn slice(&self, range: Range<usize>) -> *mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} of {} bytes", self.len);
        let start = self.memory.host_ptr(Access::Write).expect("it is host memory").as_ptr();
        std::ptr::slice_from_raw_parts_mut(start.wrapping_add(range.start), range.len())
    }

    /// # Safety
    ///
    /// Nothing else is using the bytes.
    pub(super) unsafe fn poison(&self) {
        // SAFETY: the caller guarantees exclusive access.
        unsafe { (*self.slice(0..self.len)).fill(POISON) };
    }
}

#[derive(Default)]
struct History {
    accesses: Vec<(CommandId, Access)>,
    /// Whether this device memory has a new owner, who has not written to it yet.
    fresh: bool,
}

pub(super) struct CheckedAllocation {
    pub(super) bytes: Arc<Bytes>,
    pub(super) kind: MemoryKind,
    history: Mutex<History>,
    device: Arc<Device>,
}

impl CheckedAllocation {
    pub(super) fn new(device: &Arc<Device>, kind: MemoryKind, len: usize) -> Option<Self> {
        let bytes = Arc::new(Bytes { memory: HostAllocation::new(len)?, len });
        {
            let report = &mut device.lock().report;
            if kind == MemoryKind::Device {
                if device.settings.device_memory.is_some_and(|room| report.live_device_bytes + len > room) {
                    return None;
                }
                report.live_device_bytes += len;
            }
            report.live_allocations += 1;
            report.allocations.push(kind);
        }
        let allocation = Self { bytes, kind, history: Mutex::default(), device: device.clone() };
        allocation.on_reuse();
        Some(allocation)
    }

    /// Whether every earlier access that conflicts with this one is in `clock`.
    fn is_ordered(&self, access: Access, clock: &Clock) -> bool {
        let history = self.history.lock();
        let conflicts =
            history.accesses.iter().filter(|(_, earlier)| [*earlier, access].contains(&Access::Write));
        conflicts.into_iter().all(|(command_id, _)| clock.covers(*command_id))
    }

    /// Checks and records an access by a queued command. Returns whether the command must first poison the
    /// bytes.
    pub(super) fn queued_access(
        &self,
        state: &mut State,
        what: &str,
        access: Access,
        command_id: CommandId,
        after: &Clock,
    ) -> bool {
        if !self.is_ordered(access, after) {
            state
                .report
                .violations
                .push(format!("{what} has an unordered {access:?} of {} memory", self.kind));
        }
        let mut history = self.history.lock();
        if history.fresh && access == Access::Read {
            state.report.violations.push(format!("{what} reads memory that its owner has not written"));
        }
        history.accesses.retain(|(earlier, _)| !state.host.covers(*earlier));
        history.accesses.push((command_id, access));
        access == Access::Write && std::mem::take(&mut history.fresh)
    }

    fn host_access(&self, what: &str, access: Access) {
        let mut state = self.device.lock();
        if !self.is_ordered(access, &state.host) {
            state.report.violations.push(format!("the host has an unordered {what} of {} memory", self.kind));
            // The race is reported. Drain the queues, so that it does not also happen for real.
            let everything = state.queued.clone();
            self.device.run_until(&mut state, &everything);
        }
    }
}

// SAFETY: the pointer is that of a `HostAllocation`.
unsafe impl Allocation for CheckedAllocation {
    fn host_ptr(&self, access: Access) -> Option<NonNull<u8>> {
        self.host_access(&format!("{access:?}"), access);
        self.bytes.memory.host_ptr(access).filter(|_| self.kind.is_host())
    }

    fn device_address(&self) -> Option<u64> {
        (self.kind == MemoryKind::Device).then(|| self.bytes.slice(0..0).addr() as u64)
    }

    fn on_reuse(&self) {
        if self.kind.is_host() {
            self.host_access("reuse", Access::Write);
            // SAFETY: no command is pending, and the pool owns the block.
            unsafe { self.bytes.poison() };
        } else {
            // Commands on the new owner's stream may still be using the bytes, so poisoning waits for that
            // owner's first write.
            self.history.lock().fresh = true;
        }
    }
}

impl Drop for CheckedAllocation {
    fn drop(&mut self) {
        self.host_access("free", Access::Write);
        let report = &mut self.device.lock().report;
        report.live_allocations -= 1;
        report.live_device_bytes -= if self.kind == MemoryKind::Device { self.bytes.len } else { 0 };
    }
}
