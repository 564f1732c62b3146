//! A loader whose caller chooses the samples of each batch. The Python package's iterable sources, its
//! `batch_sampler` and its drop-in DataLoader use it.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use forebay_core::random::key_of;
use forebay_core::sync::Mutex;
use forebay_core::{Dataset, DeviceInfo, Error, Graph, Receipt, Result, Rng, SampleError, SampleId};
use forebay_data::ClassGuard;
use forebay_exec::{BadSamples, Job, Outcome, Plan, StandIns};

use super::source::WithIndex;
use crate::Stats;
use crate::engine::Engine;
use crate::queue::{Consumer, Delivery};

/// How many stand-ins are drawn from a bad sample's own batch, whose samples the caller chose to go together, before
/// any sample of the dataset will do.
const ATTEMPTS_WITHIN_BATCH: u32 = 32;

/// A loader without a sampler. [`LoaderBuilder::build_fed`](crate::LoaderBuilder::build_fed) makes one.
pub struct FedLoader {
    pub(super) engine: Engine,
    pub(super) plan: Arc<Plan>,
    /// The share of a dataset that a feed may replace. `None` if a bad sample fails its batch instead.
    pub(super) max_error_rate: Option<f64>,
    /// Keeps other loaders from numbering the same classes differently, until this one is closed.
    pub(super) classes: Mutex<Option<ClassGuard>>,
}

impl FedLoader {
    /// Starts a sequence of batches, which is independent of the loader's other sequences.
    pub fn feed(&self) -> Result<Feed> {
        self.feed_with(self.plan.clone())
    }

    /// Plans another graph for the loader's device, to share its threads and its memory.
    pub fn plan(&self, graph: &Graph) -> Result<Arc<Plan>> {
        self.engine.plan(graph, &[])
    }

    /// As [`feed`](Self::feed), for batches that a result of [`plan`](Self::plan) makes.
    pub fn feed_with(&self, plan: Arc<Plan>) -> Result<Feed> {
        Ok(Feed {
            consumer: Consumer::new(&self.engine.queue, true)?,
            plan,
            max_error_rate: self.max_error_rate,
        })
    }

    /// Whether any output depends on the field called `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.plan.reads(name)
    }

    /// The device that it runs on.
    pub fn device(&self) -> &DeviceInfo {
        self.engine.device()
    }

    /// The plan: what runs where, in which memory, and what was fused.
    pub fn explain(&self) -> String {
        self.engine.explain(&self.plan)
    }

    /// The bad samples that have been replaced so far, each listed once.
    pub fn errors(&self) -> Result<Vec<SampleError>> {
        self.engine.queue.check_process().map(|()| self.engine.queue.errors.all())
    }

    /// Memory use, and counts over the batches delivered so far.
    pub fn stats(&self) -> Result<Stats> {
        self.engine.stats()
    }

    /// Ends the threads and frees all memory but that of batches still held. Dropping does too.
    pub fn close(&self) {
        if self.engine.queue.check_process().is_ok() {
            *self.classes.lock() = None;
        }
        self.engine.close();
    }
}

/// The description of one batch, which the caller pushes into a [`Feed`].
pub struct BatchRequest {
    /// Where the samples are.
    pub dataset: Arc<dyn Dataset>,
    /// The samples: at least one, and no two with the same position.
    pub samples: Vec<SampleId>,
    /// Keys the random values, as do the epoch and the positions.
    pub seed: u64,
    /// The epoch.
    pub epoch: u64,
    /// Whether the batch goes on without its bad samples, instead of failing or replacing them.
    pub leaves_out_bad_samples: bool,
}

/// Batches that arrive in the order in which they were pushed. One thread may push while another polls.
pub struct Feed {
    consumer: Consumer,
    plan: Arc<Plan>,
    max_error_rate: Option<f64>,
}

impl Feed {
    /// Sleeps until another batch should be pushed. Gives `false` if none is wanted any more.
    pub fn wait_for_room(&self, timeout: Duration) -> Poll<bool> {
        self.consumer.wait_for_room(timeout)
    }

    /// Adds a batch, or an error that is delivered in a batch's place.
    pub fn push(&self, batch: Result<BatchRequest>, receipt: Receipt) -> Result<()> {
        let job = batch.and_then(|BatchRequest { dataset, samples, seed, epoch, leaves_out_bad_samples }| {
            if samples.is_empty() {
                return Err(Error::Argument("a batch needs at least one sample".into()));
            }
            let bad_samples = match self.max_error_rate {
                _ if leaves_out_bad_samples => BadSamples::LeaveOut,
                None => BadSamples::Fail,
                Some(rate) => {
                    let (batch, len) =
                        (Vec::from_iter(samples.iter().map(|sample| sample.index)), dataset.len());
                    let choose = move |position, attempt: u32| {
                        let key = key_of("stand-in").wrapping_add(attempt.into());
                        let mut rng = Rng::new(seed, epoch, position, key);
                        match attempt < ATTEMPTS_WITHIN_BATCH {
                            true => batch[rng.below(batch.len() as u64) as usize],
                            false => rng.below(len),
                        }
                    };
                    BadSamples::Replace(StandIns::allowing(rate, len, Arc::new(choose)))
                }
            };
            let source = Arc::new(WithIndex(Box::new(dataset)));
            Ok(Job { plan: self.plan.clone(), source, samples, seed, epoch, bad_samples })
        });
        self.consumer.push(job, receipt)
    }

    /// Says that nothing more will be pushed.
    pub fn finish(&self) -> Result<()> {
        self.consumer.finish()
    }

    /// Cancels the batches that were not taken.
    pub fn stop(&self) {
        self.consumer.stop();
    }

    /// The next batch, or `None` at the end. After a shortage of memory or an outage of storage, the
    /// next call tries the same batch.
    pub fn poll(&self, timeout: Duration) -> Result<Poll<Option<Outcome>>> {
        Ok(self.consumer.poll(timeout)?.map(|delivery| match delivery {
            Delivery::Next(outcome) => Some(outcome),
            Delivery::TryAgain(error) => Some(error.into()),
            Delivery::End => None,
        }))
    }
}
