//! A loader's saved state. docs/distributed.md has the format.

use forebay_core::{Dataset, Error, Result};
use forebay_data::Order;
use serde::{Deserialize, Serialize};

use super::{Cursor, Loader};
use crate::stored::check_version;

const FORMAT: &str = "forebay.loader";
/// Version 1 lacks the fingerprints.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Saved {
    format: String,
    version: u64,
    samples: u64,
    fingerprint: Option<String>,
    order: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<String>,
    seed: u64,
    epoch: u64,
    position: u64,
}

/// Fingerprints are stored as text, because a checkpoint library may round a large number or make it signed.
fn hex(fingerprint: u64) -> String {
    format!("{fingerprint:016x}")
}

impl Saved {
    /// Why resuming from this state would give other samples, in a loader whose own state is `own`. `None` if
    /// the state fits.
    fn mismatch(&self, own: &Self) -> Option<String> {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && a != b;
        // The order and the weights may change between epochs, but not in the middle of one.
        let is_within_epoch = self.position > 0;
        Some(if self.samples != own.samples {
            format!("it is for a dataset of {} samples, and this one has {}", self.samples, own.samples)
        } else if differ(&self.fingerprint, &own.fingerprint) {
            "the dataset's fingerprint differs, so it has other samples or labels, or another order".into()
        } else if is_within_epoch && self.order != own.order {
            format!(
                "it stopped within a {} epoch, and this loader's are {}; set shuffle and weights as they were",
                self.order, own.order
            )
        } else if is_within_epoch && differ(&self.weights, &own.weights) {
            "it stopped within an epoch, and the fingerprint of the weights differs".into()
        } else {
            return None;
        })
    }
}

impl Loader {
    fn saved(&self) -> Result<Saved> {
        let state = self.state()?;
        let (seed, Cursor { epoch, position }, sampler) = (state.seed, state.saved, state.sampler.clone());
        drop(state);
        let (order, weights) = match sampler.order() {
            Order::Sequential => ("sequential", None),
            Order::Shuffled => ("shuffled", None),
            Order::Weighted(weights) => ("weighted", Some(hex(weights.fingerprint()))),
        };
        Ok(Saved {
            format: FORMAT.into(),
            version: VERSION,
            samples: self.dataset.len(),
            fingerprint: Some(hex(*self.fingerprint.get_or_init(|| self.dataset.fingerprint()))),
            order: order.into(),
            weights,
            seed,
            epoch,
            position,
        })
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
        let saved: Saved = serde_json::from_str(text).map_err(|error| refuse(error.to_string()))?;
        if strict && let Some(why) = saved.mismatch(&self.saved()?) {
            return Err(refuse(format!(
                "{why}. To go on all the same, and perhaps skip and repeat samples, load it with strict=False"
            )));
        }
        if saved.position >= self.dataset.len() {
            return Err(refuse(format!("its position, {}, is past the dataset's end", saved.position)));
        }
        let state = &mut *self.state()?;
        (state.seed, state.states_loaded, state.prefetched) = (saved.seed, state.states_loaded + 1, None);
        state.start_at(Cursor { epoch: saved.epoch, position: saved.position });
        Ok(())
    }
}
