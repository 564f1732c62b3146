//! Datasets made of others.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::{Dataset, Error, Field, Request, Result, SampleId, Source, TensorList};

use crate::weights::checked;

fn read_from(dataset: &dyn Dataset, request: &Request<'_>, samples: &[SampleId]) -> Result<Vec<TensorList>> {
    let mut request = *request;
    request.samples = samples;
    dataset.read(&request)
}

/// The chosen samples of a dataset, in the order chosen.
pub struct Subset {
    dataset: Arc<dyn Dataset>,
    indices: Vec<u64>,
}

impl Subset {
    /// An index may come more than once.
    pub fn new(dataset: impl Dataset, indices: impl Into<Vec<u64>>) -> Result<Self> {
        let (len, indices) = (dataset.len(), indices.into());
        match indices.iter().find(|&&index| index >= len) {
            Some(index) => Err(Error::Argument(format!("there is no sample {index} among {len}"))),
            None => Ok(Self { dataset: Arc::new(dataset), indices }),
        }
    }
}

impl Source for Subset {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let inner = |sample: &SampleId| sample.with_index(self.indices[sample.index as usize]);
        read_from(&*self.dataset, request, &Vec::from_iter(request.samples.iter().map(inner)))
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.dataset.path(*self.indices.get(index as usize)?)
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        self.dataset.stated_size(*self.indices.get(index as usize)?)
    }
}

impl Dataset for Subset {
    fn len(&self) -> u64 {
        self.indices.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        self.dataset.fields()
    }

    fn is_pure(&self) -> bool {
        self.dataset.is_pure()
    }

    fn weight(&self, index: u64) -> Option<f64> {
        self.dataset.weight(*self.indices.get(index as usize)?)
    }
}

/// Datasets one after the other, with the fields that all of them have.
pub struct Concat {
    parts: Vec<Arc<dyn Dataset>>,
    /// The index after each part's last sample.
    ends: Vec<u64>,
    fields: Vec<Field>,
    /// What each part's weights are multiplied by, if samples are drawn by weight.
    scales: Option<Vec<f64>>,
}

impl Concat {
    /// An epoch has each sample of each part.
    pub fn new(parts: impl IntoIterator<Item = Arc<dyn Dataset>>) -> Result<Self> {
        let parts = Vec::from_iter(parts);
        let mut fields = parts.first().ok_or(Error::Argument("there are no datasets".into()))?.fields();
        for (at, part) in parts.iter().enumerate() {
            let own = part.fields();
            let find = |field: &Field| own.iter().find(|other| other.name == field.name);
            if let Some((field, other)) = fields.iter().find_map(|field| {
                Some((field, find(field).filter(|other| !field.spec.accepts(&other.spec))?))
            }) {
                let Field { name, spec, .. } = field;
                return Err(Error::Argument(format!(
                    "{name:?} is {spec} in the first dataset, but {} in dataset {at}",
                    other.spec
                )));
            }
            fields.retain(|field| find(field).is_some());
            if fields.is_empty() {
                let names = Vec::from_iter(own.iter().map(|field| &field.name));
                return Err(Error::Argument(format!(
                    "dataset {at} has the fields {names:?}, and none is in all before it"
                )));
            }
        }
        let mut ends = Vec::from_iter(parts.iter().map(|part| part.len()));
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let is_weighted = parts.iter().any(|part| !part.is_empty() && part.weight(0).is_some());
        Ok(Self { scales: is_weighted.then(|| vec![1.0; parts.len()]), parts, ends, fields })
    }

    /// An epoch has as many samples, drawn with replacement: from each part in proportion to its
    /// weight, whatever its size.
    pub fn mix(parts: impl IntoIterator<Item = Arc<dyn Dataset>>, weights: &[f64]) -> Result<Self> {
        let whole = Self::new(parts)?;
        if weights.len() != whole.parts.len() {
            return Err(Error::Argument(format!(
                "there are {} weights for {} datasets",
                weights.len(),
                whole.parts.len()
            )));
        }
        let total = (0..).zip(weights).map(|(at, &weight)| checked(at, weight)).sum::<Result<f64>>()?;
        if total == 0.0 || !total.is_finite() {
            return Err(Error::Argument("the sum of the weights must be above 0, and finite".into()));
        }
        let scale = |(at, (part, &weight)): (usize, (&Arc<dyn Dataset>, &f64))| match (0..part.len())
            .map(|index| part.weight(index).unwrap_or(1.0))
            .sum::<f64>()
        {
            own if own > 0.0 => Ok(weight / total * whole.len() as f64 / own),
            _ if weight == 0.0 => Ok(0.0),
            _ => Err(Error::Argument(format!("dataset {at} has a weight, but no samples to draw"))),
        };
        let scales = whole.parts.iter().zip(weights).enumerate().map(scale).collect::<Result<_>>()?;
        Ok(Self { scales: Some(scales), ..whole })
    }

    /// The part that has a sample, and its index there.
    fn find(&self, index: u64) -> (usize, u64) {
        let part = self.ends.partition_point(|&end| end <= index);
        (part, index - part.checked_sub(1).map_or(0, |before| self.ends[before]))
    }
}

impl Source for Concat {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let (mut wanted, mut choices) = (Vec::<(usize, Vec<SampleId>)>::new(), Vec::new());
        for sample in request.samples {
            let (part, index) = self.find(sample.index);
            let choice = wanted.iter().position(|(other, _)| *other == part).unwrap_or_else(|| {
                wanted.push((part, Vec::new()));
                wanted.len() - 1
            });
            wanted[choice].1.push(sample.with_index(index));
            choices.push(choice);
        }
        let read = wanted.iter().map(|(part, samples)| read_from(&*self.parts[*part], request, samples));
        let read = read.collect::<Result<Vec<_>>>()?;
        let merge = |field: usize| {
            let lists = Vec::from_iter(read.iter().map(|lists| &lists[field]));
            let mut spec = lists[0].spec().clone();
            spec.layout = spec.layout.filter(|_| lists.iter().all(|list| list.spec() == lists[0].spec()));
            TensorList::merge(spec, &lists, &choices)
        };
        Ok((0..request.fields.len()).map(merge).collect())
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        let (part, index) = self.find(index);
        self.parts.get(part)?.path(index)
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        let (part, index) = self.find(index);
        self.parts.get(part)?.stated_size(index)
    }
}

impl Dataset for Concat {
    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn is_pure(&self) -> bool {
        self.parts.iter().all(|part| part.is_pure())
    }

    fn weight(&self, index: u64) -> Option<f64> {
        let (part, index) = self.find(index);
        Some(self.scales.as_ref()?.get(part)? * self.parts[part].weight(index).unwrap_or(1.0))
    }
}
