//! A loader's options.

use std::sync::Arc;

use forebay_core::sync::Mutex;
use forebay_core::{Dataset, Error, Field, Graph, Result, unknown_name};
use forebay_data::{ClassGuard, Groups, LastBatch, Order, Sampler, Sharding, Weights};
use forebay_exec::Plan;

use super::source::WithIndex;
use super::{Cursor, FedLoader, Loader, State};
use crate::engine::{Engine, Options, common_setters};
use crate::trace::trace;
use crate::{Device, Sample, Value};

/// What becomes of a sample that cannot be read or processed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Its batch is an error, and the next call goes on with the following batch.
    #[default]
    Raise,
    /// Another sample takes its place, with `valid` false. The seed, the epoch and the position decide which
    /// sample that is.
    Replace,
}

/// Makes a [`Loader`]; see [`Loader::builder`].
pub struct LoaderBuilder {
    dataset: Arc<WithIndex>,
    sharding: Sharding,
    shuffle: bool,
    weights: Option<Vec<f64>>,
    groups: Option<Vec<i64>>,
    on_error: OnError,
    max_error_rate: f64,
    prefetch: Option<usize>,
    options: Options,
}

impl LoaderBuilder {
    pub(super) fn new(dataset: impl Dataset, batch_size: usize) -> Self {
        let dataset = Arc::new(WithIndex(Box::new(dataset)));
        Self {
            dataset,
            sharding: Sharding { batch_size, rank: 0, world_size: 1, last_batch: LastBatch::default() },
            shuffle: false,
            weights: None,
            groups: None,
            on_error: OnError::default(),
            max_error_rate: 0.05,
            prefetch: None,
            options: Options::default(),
        }
    }

    common_setters!();

    /// Sets whether each epoch has its own random order; by default samples come in the dataset's order.
    #[must_use]
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Sets what becomes of the samples at an epoch's end that do not fill a batch; by default they form a
    /// smaller batch.
    #[must_use]
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { sharding: Sharding { last_batch, ..self.sharding }, ..self }
    }

    /// Makes this loader one of `world_size` that share each epoch; by default it is the only one.
    #[must_use]
    pub fn rank(self, rank: usize, world_size: usize) -> Self {
        Self { sharding: Sharding { rank, world_size, ..self.sharding }, ..self }
    }

    /// Draws each epoch's samples with replacement, in proportion to one weight for each.
    #[must_use]
    pub fn weights(self, weights: impl Into<Vec<f64>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Gives each sample a group, such as its aspect ratio's, and makes every batch of one group. The samples that
    /// do not fill a batch of their group come last in an epoch, and [`last_batch`](Self::last_batch) applies to them.
    #[must_use]
    pub fn groups(self, groups: impl Into<Vec<i64>>) -> Self {
        Self { groups: Some(groups.into()), ..self }
    }

    /// Sets what becomes of a bad sample; by default it fails its batch.
    #[must_use]
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Sets the share of this rank's samples that may be replaced in an epoch; 0.05 by default. At least one
    /// sample may always be replaced.
    #[must_use]
    pub fn max_error_rate(self, max_error_rate: f64) -> Self {
        Self { max_error_rate, ..self }
    }

    fn order(&self) -> Result<Order> {
        let (len, own) = (self.dataset.len(), |index| self.dataset.weight(index));
        match &self.weights {
            Some(given) if given.len() as u64 != len => {
                Err(Error::Argument(format!("there are {} weights for {len} samples", given.len())))
            }
            Some(given) => Weights::new((0..).zip(given).map(|(at, weight)| weight * own(at).unwrap_or(1.0)))
                .map(Order::Weighted),
            None if len > 0 && own(0).is_some() => {
                Weights::new((0..len).map(|at| own(at).unwrap_or(1.0))).map(Order::Weighted)
            }
            None if !self.shuffle => Ok(Order::Sequential),
            None => {
                let costly = self.dataset.costly_blocks();
                Ok(costly.map_or(Order::Shuffled, |blocked| Order::ByBlocks(blocked.blocks())))
            }
        }
    }

    fn sampler(&self) -> Result<Sampler> {
        let (len, order) = (self.dataset.len(), self.order()?);
        let is_weighted = matches!(order, Order::Weighted(_));
        match &self.groups {
            Some(groups) if groups.len() as u64 != len => {
                return Err(Error::Argument(format!("there are {} groups for {len} samples", groups.len())));
            }
            Some(_) if is_weighted => {
                return Err(Error::Argument(
                    "groups cannot go with weights or a mix, whose draws would change the number of batches; \
                     repeat samples with subset instead"
                        .into(),
                ));
            }
            _ => {}
        }
        if is_weighted && let Some(blocked) = self.dataset.blocked() {
            blocked.index_all()?;
        }
        Sampler::new(
            len,
            order,
            self.groups.as_deref().map(|groups| Arc::new(Groups::new(groups))),
            self.sharding,
        )
    }

    /// Sets how many batches are made ahead; by default 2 on the CPU, and on a GPU 4, or more while the consumer has to wait.
    #[must_use]
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: Some(batches), ..self }
    }

    /// The fields that a transform can use: the dataset's, `index` and `valid`.
    pub fn fields(&self) -> Vec<Field> {
        self.dataset.fields()
    }

    /// Traces `transform`, which gives the named outputs of one sample, and starts the loader.
    pub fn build<N, O>(self, transform: impl FnOnce(&Sample) -> Result<O>) -> Result<Loader>
    where
        N: Into<String>,
        O: IntoIterator<Item = (N, Value)>,
    {
        let graph = trace(&self.fields(), transform)?;
        self.build_graph(&graph)
    }

    /// Starts the loader on a graph that was built in another way.
    #[doc(hidden)]
    pub fn build_graph(self, graph: &Graph) -> Result<Loader> {
        let max_error_rate = self.checked_error_rate()?;
        let sampler = Arc::new(self.sampler()?);
        let (engine, plan) = self.start(graph)?;
        let state = State {
            seed: self.options.seed.unwrap_or_default(),
            start: Cursor::default(),
            saved: (Cursor::default(), sampler.clone()),
            sampler,
            states_loaded: 0,
            prefetched: None,
            classes: self.guard_classes(&plan)?,
        };
        Ok(Loader {
            state: Arc::new(Mutex::new(state)),
            prefetches_next_epoch: self.is_pure(&plan) && self.dataset.costly_blocks().is_none(),
            engine,
            plan,
            dataset: self.dataset,
            max_error_rate,
            fingerprints: Default::default(),
        })
    }

    /// The share of an epoch that may be replaced. `None` if a bad sample fails its batch instead.
    fn checked_error_rate(&self) -> Result<Option<f64>> {
        let rate = self.max_error_rate;
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::Argument(format!("max_error_rate must be from 0 to 1, not {rate}")));
        }
        Ok((self.on_error == OnError::Replace).then_some(rate))
    }

    /// Registers the numbering of the classes, if the plan delivers labels.
    fn guard_classes(&self, plan: &Plan) -> Result<Option<ClassGuard>> {
        let class_names = self.dataset.class_names().filter(|classes| plan.reads(&classes.field));
        let categories = || self.dataset.category_names().filter(|_| plan.reads("labels"));
        class_names
            .map(ClassGuard::register)
            .or_else(|| plan.reads("label").then(|| ClassGuard::register_numbers(&*self.dataset))?)
            .or_else(|| categories().as_ref().map(ClassGuard::register_categories))
            .transpose()
    }

    /// Starts a loader without a sampler: the caller chooses each batch's samples, from datasets with the
    /// same fields as this one.
    #[doc(hidden)]
    pub fn build_fed(self, graph: &Graph) -> Result<FedLoader> {
        self.sharding.check()?;
        let max_error_rate = self.checked_error_rate()?;
        let (engine, plan) = self.start(graph)?;
        Ok(FedLoader { classes: Mutex::new(self.guard_classes(&plan)?), engine, plan, max_error_rate })
    }

    /// Whether making a batch runs none of the user's code that may have state.
    fn is_pure(&self, plan: &Plan) -> bool {
        plan.is_pure() && self.dataset.is_pure()
    }

    fn start(&self, graph: &Graph) -> Result<(Engine, Arc<Plan>)> {
        let offered = self.fields();
        for Field { name, spec, .. } in graph.fields() {
            let Some(field) = offered.iter().find(|field| field.name == name) else {
                return Err(Error::Graph(unknown_name(
                    "field",
                    &name,
                    offered.iter().map(|field| &field.name[..]),
                )));
            };
            if !spec.accepts(&field.spec) {
                return Err(Error::Graph(format!(
                    "the graph takes {name:?} as {spec}, but the dataset has {}",
                    field.spec
                )));
            }
        }
        let engine = Engine::start(&self.options, self.prefetch, true)?;
        let plan = engine.plan(graph, &[])?;
        // Prefetch deeper than the default only if the user set no depth or limit, and none of the user's
        // code would run further ahead than expected.
        let may_deepen =
            self.prefetch.is_none() && self.options.memory_limit.is_none() && self.is_pure(&plan);
        if may_deepen && engine.device().is_gpu() {
            engine.queue.allow_deepening();
        }
        Ok((engine, plan))
    }
}
