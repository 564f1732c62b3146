//! Statistics, and the naming of a job's bottleneck.

use std::time::Duration;

use forebay_core::sync::Mutex;
use forebay_core::{Memory, MemoryKind, Usage};
use forebay_exec::{Batch, OperatorStats, Profile};
use forebay_ops::{DECODED_ON_CPU, DECODED_ON_GPU};
use serde_json::{Map, json};

/// If the consumer waits for less than this share of its time, the consumer itself is the bottleneck.
const NEGLIGIBLE_WAIT: f64 = 0.1;

/// Memory use now, and sums over the batches delivered so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Ordinary host memory.
    pub pageable: Usage,
    /// Page-locked host memory.
    pub pinned: Usage,
    /// GPU memory.
    pub device: Usage,
    /// Images that the GPU's kernels decoded, and clips that its video engines did.
    pub decoded_on_gpu: u64,
    /// Images and clips that the CPU decoded.
    pub decoded_on_cpu: u64,
    /// The time of each step of the plan.
    pub operators: Vec<OperatorStats>,
    /// The time that a loader's consumer waited for batches, leaving out the first of each epoch.
    pub consumer_waited: Duration,
    /// The time that the consumer spent between getting a batch and asking for the next.
    pub consumer_busy: Duration,
    /// One sentence on what limits the rate.
    pub bottleneck: String,
}

#[derive(Default)]
struct Sums {
    profile: Profile,
    waited: Duration,
    /// The part of `waited` in which an iterable source had given no samples to work on.
    starved: Duration,
    busy: Duration,
}

impl Stats {
    /// As JSON, with times in seconds and memory in bytes. docs/performance.md has the keys.
    pub fn to_json(&self) -> String {
        let usage =
            |usage: Usage| json!({"in_use": usage.in_use, "reserved": usage.reserved, "peak": usage.peak});
        let operator = |step: &OperatorStats| {
            let kernels: Map<_, _> = step
                .kernels
                .iter()
                .map(|(name, took)| (name.to_string(), took.as_secs_f64().into()))
                .collect();
            json!({
                "name": step.name, "location": step.location, "place": step.place, "batches": step.batches,
                "host_seconds": step.host.as_secs_f64(), "wait_seconds": step.wait.as_secs_f64(),
                "gpu_seconds": step.gpu().as_secs_f64(), "kernels": kernels,
            })
        };
        let stats = json!({
            "memory": {"pageable": usage(self.pageable), "pinned": usage(self.pinned), "device": usage(self.device)},
            "decoded": {"gpu": self.decoded_on_gpu, "cpu": self.decoded_on_cpu},
            "operators": Vec::from_iter(self.operators.iter().map(operator)),
            "consumer": {"waited_seconds": self.consumer_waited.as_secs_f64(), "busy_seconds": self.consumer_busy.as_secs_f64()},
            "bottleneck": self.bottleneck,
        });
        stats.to_string()
    }
}

/// Sums what has been delivered.
#[derive(Default)]
pub(crate) struct StatsCollector(Mutex<Sums>);

impl StatsCollector {
    /// Adds a batch as it is delivered.
    pub(crate) fn count(&self, batch: &Batch) {
        self.0.lock().profile.add(batch);
    }

    pub(crate) fn clear(&self) {
        *self.0.lock() = Sums::default();
    }

    pub(crate) fn count_consumer(&self, busy: Duration, waited: Duration, starved: Duration) {
        let sums = &mut *self.0.lock();
        sums.busy += busy;
        sums.waited += waited;
        sums.starved += starved;
    }

    pub(crate) fn stats(&self, memory: &Memory) -> Stats {
        let sums @ Sums { profile, waited, busy, .. } = &*self.0.lock();
        let [pageable, pinned, device] = MemoryKind::ALL.map(|kind| memory.usage(kind));
        let [decoded_on_gpu, decoded_on_cpu] =
            [DECODED_ON_GPU, DECODED_ON_CPU].map(|name| profile.counters.get(name).copied().unwrap_or(0));
        let operators = profile.operators();
        let bottleneck = bottleneck(&operators, sums);
        Stats {
            pageable,
            pinned,
            device,
            decoded_on_gpu,
            decoded_on_cpu,
            operators,
            consumer_waited: *waited,
            consumer_busy: *busy,
            bottleneck,
        }
    }
}

fn bottleneck(operators: &[OperatorStats], sums: &Sums) -> String {
    let total = sums.waited + sums.busy;
    let waiting = (!total.is_zero()).then(|| sums.waited.div_duration_f64(total));
    // A wait for the GPU is charged to the steps that gave it the work, wherever the lane slept.
    let (wait, gpu): (Duration, Duration) =
        (operators.iter().map(|step| step.wait).sum(), operators.iter().map(OperatorStats::gpu).sum());
    let cost = |step: &OperatorStats| {
        step.host + if gpu.is_zero() { step.wait } else { wait.mul_f64(step.gpu().div_duration_f64(gpu)) }
    };
    let Some(slowest) = operators.iter().max_by_key(|step| cost(step)) else {
        return "No batch has been delivered yet.".into();
    };
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    if let Some(waiting) = waiting.filter(|&waiting| waiting < NEGLIGIBLE_WAIT) {
        return format!(
            "The bottleneck is the consumer, which waited for batches {} of the time.",
            percent(waiting)
        );
    }
    if 2 * sums.starved > sums.waited {
        let share = percent(sums.starved.div_duration_f64(total));
        return format!("The bottleneck is storage: waiting for samples takes {share} of the time.");
    }
    if sums.profile.waited_for_consumer > cost(slowest) {
        return "The bottleneck is the consumer, whose GPU work lags behind the batches that it has taken."
            .into();
    }
    let OperatorStats { name, location, place, .. } = slowest;
    let at = if location.is_empty() { String::new() } else { format!(" (at {location})") };
    let what = match &name[..] {
        "read" => "storage: reading samples takes".into(),
        _ if name.starts_with("decode_") => format!("decoding: {name}{at} takes"),
        _ if name.starts_with("python") => format!("the Python operator {name}{at}, which takes"),
        _ if *place == "bus" || name == "deliver" => "copying and queued GPU work, which take".into(),
        _ => format!("the operator {name}{at}, which takes"),
    };
    let share = cost(slowest)
        .div_duration_f64(operators.iter().map(cost).sum::<Duration>().max(Duration::from_nanos(1)));
    format!("The bottleneck is {what} {} of a batch's time.", percent(share))
}
