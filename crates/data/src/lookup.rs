//! Reading single samples and whole columns, without a loader.

use forebay_core::{
    Dataset, Error, Memory, MemoryKind, Rejections, Request, Result, SampleId, TensorList, unknown_name,
};

use crate::storage::thread_pool;

/// How many samples of a column are read at a time.
const STEP: usize = 1 << 14;

/// Reads from any [`Dataset`] without a loader.
pub trait Lookup: Dataset {
    /// All fields of one sample, each as a list of one.
    fn sample(&self, index: u64) -> Result<Vec<(String, TensorList)>> {
        let names = Vec::from_iter(self.fields().into_iter().map(|field| field.name));
        let lists = self.read_rows(&[index], &Vec::from_iter(names.iter().map(String::as_str)), None)?;
        Ok(names.into_iter().zip(lists).collect())
    }

    /// One field of all samples. No other field is read.
    fn column(&self, name: &str) -> Result<TensorList> {
        let (mut lists, mut choices) = (Vec::new(), Vec::new());
        for first in (0..self.len().max(1)).step_by(STEP) {
            let indices = Vec::from_iter((first..self.len()).take(STEP));
            choices.resize(choices.len() + indices.len(), lists.len());
            lists.append(&mut self.read_rows(&indices, &[name], None)?);
        }
        Ok(TensorList::merge(lists[0].spec().clone(), &Vec::from_iter(&lists), &choices))
    }

    /// One list for each of `fields`. With `rejections`, a bad sample is noted there, and its row is left undefined.
    #[doc(hidden)]
    fn read_rows(
        &self,
        indices: &[u64],
        fields: &[&str],
        rejections: Option<&Rejections>,
    ) -> Result<Vec<TensorList>> {
        let known = self.fields();
        if let Some(name) = fields.iter().find(|name| known.iter().all(|field| field.name != **name)) {
            return Err(Error::Argument(unknown_name(
                "field",
                name,
                known.iter().map(|field| &field.name[..]),
            )));
        }
        if let Some(index) = indices.iter().find(|&&index| index >= self.len()) {
            return Err(Error::Argument(format!("there is no sample {index} among {}", self.len())));
        }
        let samples = Vec::from_iter(indices.iter().map(|&index| SampleId::new(index, index)));
        let fields = Vec::from_iter(fields.iter().map(|&name| (name, MemoryKind::Pageable)));
        let (memory, readers) = (Memory::unpooled(), thread_pool(indices.len())?);
        let mut request = Request::new(&samples, &fields, &memory, &readers);
        request.rejections = rejections;
        self.read(&request).map_err(|error| match error {
            // A part of a subset or a concatenation knows only its own index for the sample.
            Error::Sample(mut error) => {
                error.index = error.position;
                error.into()
            }
            error => error,
        })
    }
}

impl<T: Dataset + ?Sized> Lookup for T {}
