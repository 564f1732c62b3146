//! What a lane hands to the consumer.

use std::collections::BTreeMap;
use std::sync::Arc;

use forebay_core::{Error, Result, TensorList, unknown_name};

/// The finished outputs of one batch. Their memory is the holder's: it is never overwritten, and no
/// two outputs share any.
#[derive(Debug)]
pub struct Batch {
    pub(crate) names: Arc<[String]>,
    pub(crate) outputs: Vec<TensorList>,
    pub(crate) rows: usize,
    pub(crate) counters: BTreeMap<&'static str, u64>,
}

impl Batch {
    /// The number of samples.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether there are no samples, which is never so.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The output called `name`.
    pub fn get(&self, name: &str) -> Result<&TensorList> {
        let found = self.iter().find(|(other, _)| *other == name).map(|(_, list)| list);
        found.ok_or_else(|| {
            Error::Argument(unknown_name("output", name, self.names.iter().map(String::as_str)))
        })
    }

    /// The outputs with their names, in the order of the transform.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &TensorList)> {
        self.names.iter().map(String::as_str).zip(&self.outputs)
    }

    /// The outputs, in the order of the transform.
    pub fn into_outputs(self) -> Vec<TensorList> {
        self.outputs
    }

    /// What operators counted while making this batch.
    #[doc(hidden)]
    pub fn counters(&self) -> &BTreeMap<&'static str, u64> {
        &self.counters
    }
}
