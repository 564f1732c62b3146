//! What a loader and a pipeline share: a queue of batches on a device, and planning for that device.

use std::sync::Arc;

use forebay_core::{DeviceInfo, Error, Graph, Memory, Result, available_cores, free_orphans};
use forebay_exec::{Executor, Plan, Target, Threads};

use crate::queue::Queue;
use crate::{Device, Stats};

/// The most threads of one kind, and the most batches in flight.
pub(crate) const MAX_THREADS: usize = 1024;

/// The options that both builders have.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) device: Device,
    pub(crate) seed: Option<u64>,
    pub(crate) threads: Option<usize>,
    pub(crate) deliver_on_host: bool,
    pub(crate) unfused: bool,
    pub(crate) memory_limit: Option<usize>,
}

/// Defines the setters that both builders have, for a builder with a field `options`.
macro_rules! common_setters {
    () => {
        /// Sets the device; [`Device::Auto`] by default.
        #[must_use]
        pub fn device(mut self, device: Device) -> Self {
            self.options.device = device;
            self
        }

        /// Sets the seed of all randomness; 0 by default.
        #[must_use]
        pub fn seed(mut self, seed: u64) -> Self {
            self.options.seed = Some(seed);
            self
        }

        /// Sets the threads that compute on the CPU; by default one for each core, up to 32.
        #[must_use]
        pub fn threads(mut self, threads: usize) -> Self {
            self.options.threads = Some(threads);
            self
        }

        /// Limits device memory to this many bytes, and pinned memory to as many. Batches that you hold count
        /// towards the limit.
        #[must_use]
        pub fn memory_limit(mut self, bytes: usize) -> Self {
            self.options.memory_limit = Some(bytes);
            self
        }

        /// Delivers every output in host memory, wherever it was made.
        #[must_use]
        pub fn deliver_on_host(mut self, on_host: bool) -> Self {
            self.options.deliver_on_host = on_host;
            self
        }

        /// Sets whether neighbouring operators run as one, as they do by default. The results are
        /// the same either way.
        #[must_use]
        #[doc(hidden)]
        pub fn fuse(mut self, fuse: bool) -> Self {
            self.options.unfused = !fuse;
            self
        }
    };
}
pub(crate) use common_setters;

/// The threads and the queue behind a loader or a pipeline. Dropping the engine ends the threads, even if
/// consumers still refer to the queue.
pub(crate) struct Engine {
    pub(crate) queue: Arc<Queue>,
    target: Target,
}

pub(crate) fn within_limits(name: &str, count: usize) -> Result<usize> {
    if (1..=MAX_THREADS).contains(&count) {
        return Ok(count);
    }
    Err(Error::Argument(format!("{name} must be from 1 to {MAX_THREADS}, not {count}")))
}

impl Engine {
    /// Opens the device and starts the threads. `reads_storage` says whether sources may block.
    pub(crate) fn start(options: &Options, depth: Option<usize>, reads_storage: bool) -> Result<Self> {
        free_orphans();
        let workers = within_limits("threads", options.threads.unwrap_or(available_cores().min(32)))?;
        let backend = options.device.open()?;
        let gpu = backend.info().is_gpu();
        // A GPU gets four lanes, so that one batch can be read, one uploaded and one decoded while one waits
        // for the consumer.
        let lanes = within_limits("prefetch", depth.unwrap_or(if gpu { 4 } else { 2 }))?;
        // Readers that fill every core keep the lanes waiting, and the rate falls by a third.
        let readers = if reads_storage { (workers * 5 / 8).max(8) } else { 1 };
        let rewrites = if options.unfused { Vec::new() } else { forebay_ops::rewrites() };
        let target =
            Target { gpu, deliver_on_host: options.deliver_on_host, gpu_fields: Vec::new(), rewrites };
        let executor = Executor::new(
            Memory::with_limit(backend, options.memory_limit),
            Threads { lanes, workers, readers },
        )?;
        Ok(Self { queue: Arc::new(Queue::new(executor, lanes)), target })
    }

    pub(crate) fn plan(&self, graph: &Graph, gpu_fields: &[String]) -> Result<Arc<Plan>> {
        Plan::new(graph, &Target { gpu_fields: gpu_fields.to_vec(), ..self.target.clone() }).map(Arc::new)
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.queue.executor.memory()
    }

    pub(crate) fn device(&self) -> &DeviceInfo {
        self.memory().backend().info()
    }

    pub(crate) fn explain(&self, plan: &Plan) -> String {
        format!("on {} ({})\n{plan}", self.device().id, self.device().description)
    }

    pub(crate) fn stats(&self) -> Result<Stats> {
        self.queue.check_process()?;
        free_orphans();
        Ok(self.queue.stats.stats(self.memory()))
    }

    pub(crate) fn close(&self) {
        self.queue.close();
        free_orphans();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.memory().is_inherited() {
            // In a forked child the queue's batches and locks belong to threads that exist only in the
            // parent, so the queue is leaked.
            return std::mem::forget(self.queue.clone());
        }
        self.queue.close();
    }
}
