//! Where the time of batches goes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use forebay_core::Waits;
use forebay_core::backend::Timing;

use crate::Batch;

/// What a step is called. A plan has one for each step, and a last one for the delivery.
pub(crate) struct Label {
    pub(crate) name: String,
    pub(crate) location: String,
    pub(crate) place: &'static str,
}

/// The times and counts of one batch.
pub(crate) struct BatchProfile {
    pub(crate) labels: Arc<[Label]>,
    /// For each step that ran: its index, its whole time on the lane, and the part of that time spent
    /// waiting.
    pub(crate) steps: Vec<(usize, Duration, Waits)>,
    /// The device's timings, each tagged with its step's index. `None` for most batches, which are not timed
    /// on the device.
    pub(crate) timings: Option<Vec<Timing>>,
    pub(crate) counters: BTreeMap<&'static str, u64>,
}

/// The time that one step of the plan has taken, summed over the delivered batches. Batches overlap,
/// so the sums may exceed the time that has passed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OperatorStats {
    /// Its name in `explain()`. The last step is `deliver`, which waits for the outputs.
    pub name: String,
    /// The user's file and line, where there is one.
    pub location: String,
    /// "cpu", "gpu", or "bus" for a transfer.
    pub place: &'static str,
    /// The number of batches that the step ran on.
    pub batches: u64,
    /// The step's time on the host, whether working or waiting for storage and for workers.
    pub host: Duration,
    /// The time that the step waited for the GPU.
    pub wait: Duration,
    /// The GPU's time for each kernel and for copies, estimated from a sample of the batches.
    pub kernels: Vec<(&'static str, Duration)>,
}

impl OperatorStats {
    /// The GPU's time in all.
    pub fn gpu(&self) -> Duration {
        self.kernels.iter().map(|(_, took)| *took).sum()
    }
}

/// The totals of one plan. Kernel times are summed only over the `measured` batches, and scaled up when they
/// are reported.
struct Totals {
    labels: Arc<[Label]>,
    steps: Vec<OperatorStats>,
    batches: u64,
    measured: u64,
}

/// Sums over delivered batches.
#[derive(Default)]
pub struct Profile {
    plans: Vec<Totals>,
    /// What operators counted.
    pub counters: BTreeMap<&'static str, u64>,
    /// The time that lanes waited for the user's GPU work to release memory.
    pub waited_for_consumer: Duration,
}

impl Profile {
    /// Adds a batch.
    pub fn add(&mut self, batch: &Batch) {
        let BatchProfile { labels, steps, timings, counters } = &batch.profile;
        counters.iter().for_each(|(name, amount)| *self.counters.entry(name).or_default() += amount);
        let known = self.plans.iter().position(|plan| Arc::ptr_eq(&plan.labels, labels));
        let at = known.unwrap_or_else(|| {
            let steps = vec![OperatorStats::default(); labels.len()];
            self.plans.push(Totals { labels: labels.clone(), steps, batches: 0, measured: 0 });
            self.plans.len() - 1
        });
        let plan = &mut self.plans[at];
        plan.batches += 1;
        plan.measured += u64::from(timings.is_some());
        // Stand-ins for bad samples run the steps a second time, which must not count as another batch.
        let mut ran = vec![false; labels.len()];
        for &(at, took, Waits { device, consumer }) in steps {
            let step = &mut plan.steps[at];
            step.batches += u64::from(!std::mem::replace(&mut ran[at], true));
            step.host += took.saturating_sub(device + consumer);
            step.wait += device;
            self.waited_for_consumer += consumer;
        }
        for &Timing { tag, what, took } in timings.iter().flatten() {
            let kernels = &mut plan.steps[tag].kernels;
            match kernels.iter_mut().find(|(name, _)| *name == what) {
                Some((_, sum)) => *sum += took,
                None => kernels.push((what, took)),
            }
        }
    }

    /// The steps that have run, in the order of their plan.
    pub fn operators(&self) -> Vec<OperatorStats> {
        let mut operators = Vec::new();
        for plan in &self.plans {
            let scale = plan.batches as f64 / plan.measured.max(1) as f64;
            for (label, step) in plan.labels.iter().zip(&plan.steps).filter(|(_, step)| step.batches > 0) {
                operators.push(OperatorStats {
                    name: label.name.clone(),
                    location: label.location.clone(),
                    place: label.place,
                    kernels: step.kernels.iter().map(|&(name, took)| (name, took.mul_f64(scale))).collect(),
                    ..*step
                });
            }
        }
        operators
    }
}
