//! What a lane hands to the consumer.

use std::fmt;
use std::sync::Arc;

use forebay_core::{Error, Result, SampleError, SampleId, TensorList, unknown_name};

use crate::profile::BatchProfile;

/// How a job ended.
pub struct Outcome {
    /// The batch, or why there is none.
    pub batch: Result<Batch>,
    /// The bad samples that were replaced or left out.
    pub failures: Failures,
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { batch: Err(error), failures: Failures::default() }
    }
}

/// The bad samples that were met in making a batch.
#[derive(Default)]
pub struct Failures {
    /// First the errors of the batch's own samples, in the order of their rows. Then the errors of stand-ins
    /// that failed too.
    pub errors: Vec<SampleError>,
    /// The rows whose own sample failed, in ascending order. Rows that are padding are not listed.
    pub valid_rows: Vec<usize>,
}

/// The finished outputs of one batch. Their memory belongs to whoever holds the batch: it is never
/// overwritten, and no two outputs share any.
pub struct Batch {
    pub(crate) names: Arc<[String]>,
    pub(crate) outputs: Vec<TensorList>,
    pub(crate) samples: Vec<SampleId>,
    pub(crate) profile: BatchProfile,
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
