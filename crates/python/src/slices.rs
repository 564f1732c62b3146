//! Batches whose samples lie in one block of Python's memory, such as a worker's shared memory. The lane
//! copies them, so the thread that starts the batch does no work for each sample.

use std::ops::Range;
use std::sync::Arc;

use forebay::extend::{Request, Source, TensorListMut};
use forebay::{Error, Field, TensorList, internal};
use pyo3::prelude::*;

use crate::dataset::{NumpyBytes, elements};

/// A graph that has been planned for one `FedLoader`. Each of its fields is a string of bytes.
#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Plan {
    pub(crate) plan: Arc<internal::Plan>,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Slices {
    fields: Vec<Field>,
    memory: NumpyBytes,
    /// For each sample, a range of `memory` for each field.
    ranges: Vec<Range<usize>>,
}

impl Slices {
    /// `bounds` is the bytes of a `u64` array with the shape (samples, fields, 2): starts and ends.
    pub(crate) fn new(fields: &[Field], memory: NumpyBytes, bounds: &[u8]) -> forebay::Result<Self> {
        let bounds = elements(bounds, |bytes| u64::from_ne_bytes(bytes) as usize);
        let ranges = Vec::from_iter(bounds.as_chunks().0.iter().map(|&[start, end]| start..end));
        let is_inside = |range: &Range<usize>| memory.as_ref().get(range.clone()).is_some();
        if fields.is_empty()
            || !bounds.len().is_multiple_of(2 * fields.len())
            || !ranges.iter().all(is_inside)
        {
            let len = memory.as_ref().len();
            return Err(Error::Argument(format!("each sample needs a slice of {len} bytes for each field")));
        }
        Ok(Self { fields: fields.to_vec(), memory, ranges })
    }
}

impl Source for Slices {
    fn read(&self, request: &Request<'_>) -> forebay::Result<Vec<TensorList>> {
        let field = |&(name, kind): &(&str, _)| {
            let at = self.fields.iter().position(|field| field.name == name)?;
            let slices = Vec::from_iter(request.samples.iter().map(|sample| {
                let range = &self.ranges[sample.index as usize * self.fields.len() + at];
                ([range.len()], &self.memory.as_ref()[range.clone()])
            }));
            let samples = Vec::from_iter(slices.iter().map(|(shape, bytes)| (&shape[..], *bytes)));
            Some(TensorListMut::from_samples(request.memory, kind, self.fields[at].spec.clone(), &samples))
        };
        request.fields.iter().filter_map(field).collect()
    }
}

impl forebay::Dataset for Slices {
    fn len(&self) -> u64 {
        (self.ranges.len() / self.fields.len()) as u64
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }
}
