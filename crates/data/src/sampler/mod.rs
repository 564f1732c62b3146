//! Which samples make up each step of each epoch, on each rank.

mod epoch;
mod groups;
mod permutation;
mod sharding;
mod streams;
mod weights;

use std::sync::Arc;

use forebay_core::sync::Mutex;
use forebay_core::{Blocks, Error, Result};

pub use self::epoch::EpochOrder;
pub use self::groups::{Groups, Stretch};
pub use self::sharding::{LastBatch, Sharding};
pub use self::weights::Weights;
pub(crate) use self::weights::check_weight;

/// The number of epochs whose orders are kept: the one being delivered, and those being prefetched.
const EPOCHS_KEPT: usize = 3;

/// Which sample each position of an epoch holds.
pub enum Order {
    /// Position `i` holds sample `i`.
    Sequential,
    /// Each sample once, in a different order for each seed and epoch.
    Shuffled,
    /// The same, but so that few blocks are in use at a time, and each rank needs only its share of them.
    ByBlocks(Blocks),
    /// Each position is an independent weighted draw.
    Weighted(Weights),
}

/// How the epoch of a loaded state was begun. The rest of that epoch has to fit to it.
pub struct Resumed {
    /// The epoch.
    pub epoch: u64,
    /// The order of the epoch, which may differ from the loader's own.
    pub order: Arc<Order>,
    /// With groups, the parts that have been delivered. Their ends must ascend, and lie within the epoch.
    pub delivered: Vec<Stretch>,
}

/// A pure function from a seed, an epoch and the position that a step starts at, to this rank's samples. A
/// step may start at any position, so an epoch can be resumed with other ranks or another batch size.
pub struct Sampler {
    len: u64,
    order: Arc<Order>,
    groups: Option<Arc<Groups>>,
    resumed: Option<Arc<Resumed>>,
    sharding: Sharding,
    recent: Mutex<Vec<Arc<EpochOrder>>>,
}

impl Sampler {
    /// A sampler for epochs of `len` positions. With `groups`, each batch holds samples of one group.
    pub fn new(
        len: u64,
        order: impl Into<Arc<Order>>,
        groups: Option<Arc<Groups>>,
        sharding: Sharding,
    ) -> Result<Self> {
        sharding.check()?;
        let Sharding { batch_size, world_size, .. } = sharding;
        let sampler =
            Self { len, order: order.into(), groups, resumed: None, sharding, recent: Mutex::default() };
        Err(Error::Argument(if len == 0 {
            "the dataset has no samples".into()
        } else if len.checked_add(sharding.stride()).is_none() {
            "batch_size times world_size is too large".into()
        } else if sampler.steps() == 0 {
            let groups = if sampler.groups.is_some() { " in its groups" } else { "" };
            format!(
                "dropping the last batch leaves none: the dataset has {len} samples{groups}, and batch_size is {batch_size} on {world_size} rank(s)"
            )
        } else {
            return Ok(sampler);
        }))
    }

    /// A sampler of the same epochs for another rank or world size. `None` if both are unchanged.
    pub fn for_rank(&self, rank: usize, world_size: usize) -> Result<Option<Self>> {
        if (rank, world_size) == (self.sharding.rank, self.sharding.world_size) {
            return Ok(None);
        }
        let sharding = Sharding { rank, world_size, ..self.sharding };
        let sampler = Self::new(self.len, self.order.clone(), self.groups.clone(), sharding)?;
        Ok(Some(Self { resumed: self.resumed.clone(), ..sampler }))
    }

    /// The same sampler, except for the epoch that is `resumed`.
    pub fn resuming(&self, resumed: Option<Resumed>) -> Self {
        let (order, groups) = (self.order.clone(), self.groups.clone());
        Self { order, groups, resumed: resumed.map(Arc::new), recent: Mutex::default(), ..*self }
    }

    /// Whether any epoch is that of a loaded state.
    pub fn is_resuming(&self) -> bool {
        self.resumed.is_some()
    }

    /// How `epoch` was begun, if it is that of a loaded state.
    pub fn resumed(&self, epoch: u64) -> Option<&Resumed> {
        self.resumed.as_deref().filter(|resumed| resumed.epoch == epoch)
    }

    /// The order of the samples in each epoch that is not resumed.
    pub fn order(&self) -> &Arc<Order> {
        &self.order
    }

    /// The group of each sample, if each batch holds one group.
    pub fn groups(&self) -> Option<&Groups> {
        self.groups.as_deref()
    }

    /// The number of samples that one rank gets in a full step.
    pub fn batch_size(&self) -> u64 {
        self.sharding.batch_size as u64
    }

    /// The number of steps in a whole epoch. It is the same on every rank, and at least 1.
    pub fn steps(&self) -> u64 {
        let drops = self.sharding.last_batch == LastBatch::Drop;
        let (count, per_step) = match &self.groups {
            Some(groups) => (groups.batches(self.batch_size(), drops), self.sharding.world_size as u64),
            None => (self.len, self.sharding.stride()),
        };
        if drops { count / per_step } else { count.div_ceil(per_step) }
    }

    /// The number of valid samples that this rank gets in a whole epoch. With groups, it is an estimate.
    pub fn samples(&self) -> u64 {
        let (whole, rest) = (self.len / self.sharding.stride(), self.len % self.sharding.stride());
        let rest = if self.sharding.last_batch == LastBatch::Drop { 0 } else { self.sharding.share(rest).1 };
        whole * self.batch_size() + rest
    }

    /// The order of one epoch. The first call for an epoch may take a pass over the blocks or the groups.
    pub fn epoch(&self, seed: u64, epoch: u64) -> Arc<EpochOrder> {
        let recent = &mut *self.recent.lock();
        if let Some(known) = recent.iter().find(|known| known.is_of(seed, epoch)) {
            return known.clone();
        }
        let (order, delivered) = self
            .resumed(epoch)
            .map_or((&self.order, &[][..]), |resumed| (&resumed.order, &resumed.delivered));
        let mut new = EpochOrder::new(self.len, order.clone(), self.sharding, seed, epoch);
        if let Some(groups) = &self.groups {
            new.group(groups, delivered);
        }
        recent.truncate(EPOCHS_KEPT - 1);
        recent.insert(0, Arc::new(new));
        recent[0].clone()
    }
}
