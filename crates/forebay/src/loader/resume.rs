//! A loader's saved state. docs/distributed.md has the format.

use forebay_core::{Dataset, Error, Result};
use forebay_data::Order;
use serde::{Deserialize, Serialize};

use super::{Cursor, Loader};
use crate::stored::check_version;

const FORMAT: &str = "forebay.loader";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    format: String,
    version: u64,
    samples: u64,
    order: String,
    seed: u64,
    epoch: u64,
    position: u64,
}

impl Loader {
    fn order_name(&self) -> &'static str {
        match self.sampler.order() {
            Order::Sequential => "sequential",
            Order::Shuffled => "shuffled",
            Order::Weighted(_) => "weighted",
        }
    }

    /// The seed, the epoch and the position after the last batch that was delivered, as a JSON object.
    /// It is the same on every rank. After an epoch's last batch it is the start of the next.
    pub fn save_state(&self) -> Result<String> {
        let state = self.state()?;
        let saved = Saved {
            format: FORMAT.into(),
            version: VERSION,
            samples: self.dataset.len(),
            order: self.order_name().into(),
            seed: state.seed,
            epoch: state.saved.epoch,
            position: state.saved.position,
        };
        serde_json::to_string(&saved).map_err(|error| Error::Internal(error.to_string()))
    }

    /// Ends any iterator, and makes the next go on from a saved state, with its seed. The batch size
    /// and the ranks may have changed.
    pub fn load_state(&self, text: &str) -> Result<()> {
        let saved =
            self.parse(text).map_err(|why| Error::Argument(format!("cannot load the state: {why}")))?;
        let state = &mut *self.state()?;
        state.end_pass();
        state.prefetched.clear();
        state.seed = saved.seed;
        state.start_at(Cursor { epoch: saved.epoch, position: saved.position });
        Ok(())
    }

    fn parse(&self, text: &str) -> Result<Saved, String> {
        check_version(text, FORMAT, VERSION, "a loader's state")?;
        let saved: Saved = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let (len, order) = (self.dataset.len(), self.order_name());
        if saved.samples != len {
            Err(format!("it is for a dataset of {} samples, and this one has {len}", saved.samples))
        } else if saved.position >= len {
            Err(format!("its position, {}, is past the dataset's end", saved.position))
        } else if saved.order != order && saved.position > 0 {
            Err(format!(
                "it stopped within a {} epoch, and this loader's are {order}; set shuffle and weights as they were",
                saved.order
            ))
        } else {
            Ok(saved)
        }
    }
}
