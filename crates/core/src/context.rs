//! What a running operator may ask of the executor.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sync::Mutex;
use rayon::ThreadPool;

use crate::{
    Caches, Error, Memory, MemoryKind, Origin, Rejections, Result, Rng, SampleError, SampleId, Shapes,
    Source, Spec, Stream, TensorListMut, Waiters,
};

/// What all operators of one batch share. The executor makes it.
#[doc(hidden)]
pub struct BatchState<'a> {
    pub memory: &'a Memory,
    pub workers: &'a ThreadPool,
    pub waiters: &'a Arc<Waiters>,
    pub caches: &'a Caches,
    pub source: &'a dyn Source,
    pub seed: u64,
    pub epoch: u64,
    pub has_time: bool,
    pub wait_for_turn: &'a (dyn Fn() -> Result<()> + Sync),
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
    pub counters: Mutex<BTreeMap<&'static str, u64>>,
    pub rejections: Option<Rejections>,
}

/// One operator's view of one batch.
pub struct Context<'a> {
    batch: &'a BatchState<'a>,
    samples: &'a [SampleId],
    parts: &'a [Origin],
    outputs: &'a [(Spec, MemoryKind)],
}

impl<'a> Context<'a> {
    #[doc(hidden)]
    pub fn new(
        batch: &'a BatchState<'a>,
        samples: &'a [SampleId],
        parts: &'a [Origin],
        outputs: &'a [(Spec, MemoryKind)],
    ) -> Self {
        Self { batch, samples, parts, outputs }
    }

    /// The number of samples that the operator runs on; never 0.
    pub fn rows(&self) -> usize {
        self.samples.len()
    }

    /// The pools, for scratch memory on the host.
    pub fn memory(&self) -> &Memory {
        self.batch.memory
    }

    /// The type of output `port`, as [`Operator::check`](crate::Operator::check) gave it.
    pub fn output_spec(&self, port: usize) -> &Spec {
        &self.outputs[port].0
    }

    /// The memory that the plan chose for output `port`.
    pub fn output_kind(&self, port: usize) -> MemoryKind {
        self.outputs[port].1
    }

    /// The samples that the operator runs on.
    pub fn samples(&self) -> &[SampleId] {
        self.samples
    }

    /// The call that made the operator.
    pub fn origin(&self) -> &Origin {
        &self.parts[0]
    }

    /// Allocates output `port` of a host operator: in pinned memory if the GPU will read the output, else in
    /// pageable memory.
    pub fn host_output(&self, port: usize, shapes: impl Into<Arc<Shapes>>) -> Result<TensorListMut> {
        let (spec, kind) = &self.outputs[port];
        TensorListMut::new(spec.clone(), shapes, |len| self.batch.memory.allocate(*kind, len))
    }

    /// Allocates output `port` of a GPU operator.
    pub fn gpu_output(
        &self,
        port: usize,
        shapes: impl Into<Arc<Shapes>>,
        stream: &Stream,
    ) -> Result<TensorListMut> {
        TensorListMut::new(self.output_spec(port).clone(), shapes, |len| stream.allocate(len))
    }

    /// Runs `work` in the pool of CPU workers, which rayon's parallel iterators then use. `work` must not
    /// block: no storage, no locks held for long, no waiting for the device.
    pub fn parallel<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.batch.workers.install(work)
    }

    /// Whether batches have lately been ready before they were wanted. Then it matters less how soon this one is made
    /// than how little it disturbs the consumer's own work on the GPU. The result must not depend on it.
    #[doc(hidden)]
    pub fn has_time(&self) -> bool {
        self.batch.has_time
    }

    /// Sleeps while the batch is still far from being delivered. Call it between work that is slow and work that takes
    /// much memory, so that many batches can be in the first and only a few in the second. It fails if the batch is
    /// no longer wanted.
    #[doc(hidden)]
    pub fn wait_for_turn(&self) -> Result<()> {
        (self.batch.wait_for_turn)()
    }

    /// Whether anyone still waits for the batch. Long work should give up with [`Error::Closed`] once it is
    /// false.
    #[doc(hidden)]
    pub fn is_wanted(&self) -> bool {
        (self.batch.is_wanted)()
    }

    /// The loader's own value of this type; see [`Caches`].
    #[doc(hidden)]
    pub fn cache<T: std::any::Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.batch.caches.get()
    }

    /// Has up to `threads` threads that may block call `work`; see [`Waiters::run`].
    #[doc(hidden)]
    pub fn blocking(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        self.batch.waiters.run(threads, work);
    }

    /// The number of CPU workers.
    #[doc(hidden)]
    pub fn workers(&self) -> usize {
        self.batch.workers.current_num_threads()
    }

    /// As [`parallel`](Self::parallel), while this thread runs `meanwhile`, which may block. Returns once both
    /// are done.
    #[doc(hidden)]
    pub fn parallel_beside<T: Send, U>(
        &self,
        work: impl FnOnce() -> T + Send,
        meanwhile: impl FnOnce() -> U,
    ) -> (T, U) {
        let mut done = None;
        let other = self.batch.workers.in_place_scope(|scope| {
            scope.spawn(|_| done = Some(work()));
            meanwhile()
        });
        (done.expect("a scope waits for its work"), other)
    }

    /// Has up to `threads` CPU workers call `work`, while this thread runs `meanwhile`, which may block.
    /// Unlike with a parallel iterator, no worker that is done takes on a later batch while this one waits
    /// for it.
    #[doc(hidden)]
    pub fn on_workers_beside(&self, threads: usize, work: &(dyn Fn() + Sync), meanwhile: impl FnOnce()) {
        self.batch.workers.in_place_scope(|scope| {
            (0..threads.min(self.workers())).for_each(|_| scope.spawn(|_| work()));
            meanwhile();
        });
    }

    /// The random values of sample `row`.
    pub fn rng(&self, row: usize) -> Rng {
        self.rng_of(0, row)
    }

    /// The random values of sample `row` for one part of the operator. A fused operator has a part for each
    /// operator that it replaces, so that fusing does not change the draws. Any other operator has only part
    /// 0.
    #[doc(hidden)]
    pub fn rng_of(&self, part: usize, row: usize) -> Rng {
        Rng::new(self.batch.seed, self.batch.epoch, self.samples[row].position, self.parts[part].random_key())
    }

    /// Makes the error that says that sample `row` failed.
    pub fn sample_error(&self, row: usize, reason: impl Into<String>) -> Error {
        self.sample_error_of(0, row, reason)
    }

    /// As [`sample_error`](Self::sample_error), naming one part of a fused operator; see
    /// [`rng_of`](Self::rng_of).
    #[doc(hidden)]
    pub fn sample_error_of(&self, part: usize, row: usize, reason: impl Into<String>) -> Error {
        let sample = self.samples[row];
        let error = SampleError::new(sample, self.batch.source.path(sample.index), reason);
        Box::new(SampleError { origin: Some(self.parts[part].clone()), ..error }).into()
    }

    /// See [`Source::stated_size`].
    #[doc(hidden)]
    pub fn stated_size(&self, row: usize) -> Option<[usize; 2]> {
        self.batch.source.stated_size(self.samples[row].index)
    }

    /// Whether bad samples are replaced.
    #[doc(hidden)]
    pub fn replaces(&self) -> bool {
        self.batch.rejections.is_some()
    }

    /// Reports that one sample failed. If bad samples are replaced, this records the failure and gives `Ok`,
    /// and the operator may leave anything at all in that sample's row. If they are not replaced, or the
    /// error is not about one sample, this gives the error back.
    ///
    /// Returning the error is correct too, but the operator then runs again on the other samples.
    pub fn reject(&self, error: Error) -> Result<()> {
        Rejections::note(self.batch.rejections.as_ref(), error)
    }

    /// Adds to a counter of the statistics. The amount shows there once the batch is delivered.
    #[doc(hidden)]
    pub fn count(&self, name: &'static str, amount: usize) {
        *self.batch.counters.lock().entry(name).or_default() += amount as u64;
    }
}
