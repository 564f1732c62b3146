//! A loader's saved state. docs/distributed.md has the format.

use std::sync::{Arc, OnceLock};

use forebay_core::{Dataset, Error, Result};
use forebay_data::{Order, Resumed, Sampler, Stretch};
use serde::{Deserialize, Serialize};

use super::{Cursor, Loader};
use crate::stored::check_version;

const FORMAT: &str = "forebay.loader";
/// Version 1 lacks the fingerprints, and version 2 the order by blocks and the groups.
const VERSION: u64 = 3;

const SHUFFLED: &str = "shuffled";
const BY_BLOCKS: &str = "blocks";

#[derive(Serialize, Deserialize)]
struct Saved {
    format: String,
    version: u64,
    samples: u64,
    /// Absent if it would have taken reading the dataset's blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outline: Option<String>,
    order: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    delivered: Vec<Stretch>,
    seed: u64,
    epoch: u64,
    position: u64,
}

/// Each is computed on first use, because that takes a pass over the list of samples.
#[derive(Default)]
pub(super) struct Fingerprints {
    samples: OnceLock<u64>,
    outline: OnceLock<u64>,
    groups: OnceLock<u64>,
}

/// Fingerprints are stored as text, because a checkpoint library may round a large number or make it signed.
fn hex(fingerprint: u64) -> String {
    format!("{fingerprint:016x}")
}

fn name_of(order: &Order) -> &'static str {
    match order {
        Order::Sequential => "sequential",
        Order::Shuffled => SHUFFLED,
        Order::ByBlocks(_) => BY_BLOCKS,
        Order::Weighted(_) => "weighted",
    }
}

fn weights_hash(order: &Order) -> Option<String> {
    if let Order::Weighted(weights) = order { Some(hex(weights.fingerprint())) } else { None }
}

/// The parts of a grouped epoch up to `position`, of which the last was delivered by `sampler`.
fn delivered(sampler: &Sampler, Cursor { epoch, position }: Cursor) -> Vec<Stretch> {
    if sampler.groups().is_none() {
        return Vec::new();
    }
    let mut stretches = sampler.resumed(epoch).map_or(Vec::new(), |resumed| resumed.delivered.clone());
    if position > stretches.last().map_or(0, |last| last.until) {
        stretches.pop_if(|last| last.batch_size == sampler.batch_size());
        stretches.push(Stretch { batch_size: sampler.batch_size(), until: position });
    }
    stretches
}

impl Loader {
    fn fingerprint(&self) -> Result<String> {
        self.dataset.blocked().map_or(Ok(()), |blocked| blocked.index_all())?;
        Ok(hex(*self.fingerprints.samples.get_or_init(|| self.dataset.fingerprint())))
    }

    fn outline(&self) -> Option<String> {
        self.dataset
            .blocked()
            .map(|blocked| hex(*self.fingerprints.outline.get_or_init(|| blocked.outline())))
    }

    fn groups_hash(&self, sampler: &Sampler) -> Option<String> {
        sampler.groups().map(|groups| hex(*self.fingerprints.groups.get_or_init(|| groups.fingerprint())))
    }

    fn saved(&self) -> Result<Saved> {
        let state = self.state()?;
        let (seed, (cursor, sampler)) = (state.seed, state.saved.clone());
        drop(state);
        let order = sampler.resumed(cursor.epoch).map_or(sampler.order(), |resumed| &resumed.order);
        Ok(Saved {
            format: FORMAT.into(),
            version: VERSION,
            samples: self.dataset.len(),
            fingerprint: self.dataset.costly_blocks().is_none().then(|| self.fingerprint()).transpose()?,
            outline: self.outline(),
            order: name_of(order).into(),
            weights: weights_hash(order),
            groups: self.groups_hash(&sampler),
            delivered: delivered(&sampler, cursor),
            seed,
            epoch: cursor.epoch,
            position: cursor.position,
        })
    }

    fn has_samples_of(&self, saved: &Saved) -> Result<bool> {
        Ok(match (&saved.fingerprint, &saved.outline) {
            (Some(_), Some(_)) if self.dataset.costly_blocks().is_some() => saved.outline == self.outline(),
            (Some(fingerprint), _) => *fingerprint == self.fingerprint()?,
            (None, Some(_)) => saved.outline == self.outline(),
            (None, None) => true,
        })
    }

    /// The order that the saved epoch was begun in, if this loader can go on in it. Whether a shuffle goes by blocks
    /// depends on where the dataset is stored and on the release, so a loader that shuffles takes either kind.
    fn order_of(&self, saved: &Saved, own: &Arc<Order>) -> Option<Arc<Order>> {
        match (&saved.order[..], name_of(own)) {
            (saved, name) if saved == name => Some(own.clone()),
            (SHUFFLED, BY_BLOCKS) => Some(Arc::new(Order::Shuffled)),
            (BY_BLOCKS, SHUFFLED) => Some(Arc::new(Order::ByBlocks(self.dataset.blocked()?.blocks()))),
            _ => None,
        }
    }

    /// Why resuming from a state would give other samples. `None` if the state fits.
    fn mismatch(&self, saved: &Saved, sampler: &Sampler, has_order: bool) -> Result<Option<String>> {
        let len = self.dataset.len();
        Ok(Some(if saved.samples != len {
            format!("it is for a dataset of {} samples, and this one has {len}", saved.samples)
        } else if !self.has_samples_of(saved)? {
            "the dataset's fingerprint differs, so it has other samples or labels, or another order".into()
        } else if saved.position == 0 {
            // The order, the weights and the groups may change between epochs, but not in the middle of one.
            return Ok(None);
        } else if !has_order {
            let shown = |name| if name == BY_BLOCKS { SHUFFLED } else { name };
            format!(
                "it stopped within a {} epoch, and this loader's are {}; set shuffle and weights as they were",
                shown(&saved.order[..]),
                shown(name_of(sampler.order()))
            )
        } else if saved.weights.is_some() && saved.weights != weights_hash(sampler.order()) {
            "it stopped within an epoch, and the fingerprint of the weights differs".into()
        } else if saved.groups != self.groups_hash(sampler) {
            "it stopped within an epoch, and the groups differ".into()
        } else {
            return Ok(None);
        }))
    }

    /// The seed, the epoch and the position after the last batch that the user got, as a JSON object. The
    /// state is the same on every rank. After an epoch's last batch, it points to the start of the next
    /// epoch.
    pub fn save_state(&self) -> Result<String> {
        serde_json::to_string(&self.saved()?).map_err(|error| Error::Internal(error.to_string()))
    }

    /// Ends the iterators that have begun, and makes the next iterator go on from a saved state, with that
    /// state's seed. The batch size, the ranks and the dataset's location may have changed since, but not the
    /// dataset's samples.
    pub fn load_state(&self, text: &str) -> Result<()> {
        self.load_state_with(text, true)
    }

    /// As [`load_state`](Self::load_state). Without `strict` it also takes the state of another dataset,
    /// order or weights, and the rest of the epoch may then repeat and skip samples.
    pub fn load_state_with(&self, text: &str, strict: bool) -> Result<()> {
        let refuse = |why: String| Error::Argument(format!("cannot load the state: {why}"));
        check_version(text, FORMAT, VERSION, "a loader's state").map_err(refuse)?;
        let mut saved: Saved = serde_json::from_str(text).map_err(|error| refuse(error.to_string()))?;
        let sampler = self.state()?.sampler.clone();
        let order = self.order_of(&saved, sampler.order());
        if strict && let Some(why) = self.mismatch(&saved, &sampler, order.is_some())? {
            return Err(refuse(format!(
                "{why}. To go on all the same, and perhaps skip and repeat samples, load it with strict=False"
            )));
        }
        if saved.position >= self.dataset.len() {
            return Err(refuse(format!("its position, {}, is past the dataset's end", saved.position)));
        }
        if sampler.groups().is_some() && saved.groups.is_none() {
            saved.delivered = vec![Stretch { batch_size: sampler.batch_size(), until: saved.position }];
        }
        let is_sound = saved.delivered.is_sorted_by_key(|stretch| stretch.until)
            && saved.delivered.last().map_or(0, |last| last.until) == saved.position;
        if sampler.groups().is_some() && !is_sound {
            return Err(refuse("the batches that it lists as delivered do not end at its position".into()));
        }
        let order = order.unwrap_or_else(|| sampler.order().clone());
        let resumed =
            (saved.position > 0).then_some(Resumed { epoch: saved.epoch, order, delivered: saved.delivered });
        if resumed.as_ref().is_some_and(|resumed| matches!(*resumed.order, Order::Shuffled)) {
            self.dataset.blocked().map_or(Ok(()), |blocked| blocked.index_all())?;
        }
        let state = &mut *self.state()?;
        state.sampler = Arc::new(state.sampler.resuming(resumed));
        (state.seed, state.states_loaded, state.prefetched) = (saved.seed, state.states_loaded + 1, None);
        state.start_at(Cursor { epoch: saved.epoch, position: saved.position });
        Ok(())
    }
}
