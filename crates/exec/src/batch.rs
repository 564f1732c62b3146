//! What a lane hands to the consumer.

use std::fmt;
use std::sync::Arc;

use forebay_core::{Error, Result, SampleError, SampleId, TensorList, unknown_name};

use crate::profile::Record;

/// The finished outputs of one batch. Their memory is the holder's: it is never overwritten, and no
/// two outputs share any.
pub struct Batch {
    pub(crate) names: Arc<[String]>,
    pub(crate) outputs: Vec<TensorList>,
    pub(crate) samples: Vec<SampleId>,
    pub(crate) failures: Vec<SampleError>,
    pub(crate) replaced: usize,
    pub(crate) record: Record,
}

impl Batch {
    /// The number of samples.
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Whether there are no samples, which is never so.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// Which sample each row holds, and whether it is valid.
    pub fn samples(&self) -> &[SampleId] {
        &self.samples
    }

    /// The bad samples that were met in making the batch, and how many of its own were among them.
    #[doc(hidden)]
    pub fn failures(&self) -> (&[SampleError], usize) {
        (&self.failures, self.replaced)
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
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
