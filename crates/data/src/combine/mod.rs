//! Datasets made of others.

mod blocks;
mod classes;
mod combination;
mod read;

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::{
    Blocked, CategoryNames, ClassNames, Dataset, Error, Field, Request, Result, Source, TensorList,
};

use self::classes::SharedClasses;
use self::combination::Combination;
use crate::sampler::check_weight;

/// The chosen samples of a dataset, in the order chosen. It keeps all of the dataset's classes.
pub struct Subset(Combination);

impl Subset {
    /// An index may come more than once.
    pub fn new(dataset: impl Dataset, indices: impl Into<Vec<u64>>) -> Result<Self> {
        let (len, indices) = (dataset.len(), indices.into());
        match indices.iter().find(|&&index| index >= len) {
            Some(index) => Err(Error::Argument(format!("there is no sample {index} among {len}"))),
            None => Ok(Self(Combination::of(Arc::new(dataset)).select(indices))),
        }
    }
}

/// Datasets one after the other, with the fields that all of them have.
///
/// A class has the same label in all parts. If one dataset has every class, its labels are kept. Otherwise
/// the classes are numbered in the order of their names. [`Dataset::class_names`] lists them.
pub struct Concat(Combination);

impl Concat {
    /// An epoch has each sample of each part.
    pub fn new(parts: impl IntoIterator<Item = Arc<dyn Dataset>>) -> Result<Self> {
        Self::scaled(Vec::from_iter(parts), None)
    }

    /// An epoch has as many samples as all parts together, drawn with replacement. Each part is drawn from in
    /// proportion to its weight, whatever its size.
    pub fn mix(parts: impl IntoIterator<Item = Arc<dyn Dataset>>, weights: &[f64]) -> Result<Self> {
        Self::scaled(Vec::from_iter(parts), Some(weights))
    }

    fn scaled(parts: Vec<Arc<dyn Dataset>>, weights: Option<&[f64]>) -> Result<Self> {
        let fields = common_fields(&parts)?;
        let scales = weights.map(|weights| scales(&parts, weights)).transpose()?;
        let classes = SharedClasses::of(&parts, &fields)?;
        let mut whole = Combination::empty(fields, classes.as_ref().map(|classes| classes.names.clone()));
        for (at, part) in parts.into_iter().enumerate() {
            let mut part = Combination::of(part);
            if let Some(new_labels) = classes.as_ref().and_then(|classes| classes.new_labels[at].as_ref()) {
                part.relabel(new_labels);
            }
            if let Some(scales) = &scales {
                part.scale_weights(scales[at]);
            }
            whole.append(part)?;
        }
        Ok(Self(whole))
    }
}

fn common_fields(parts: &[Arc<dyn Dataset>]) -> Result<Vec<Field>> {
    let parts = Vec::from_iter(parts.iter().map(|part| part.fields()));
    let mut common = parts.first().ok_or(Error::Argument("there are no datasets".into()))?.clone();
    let has = |fields: &[Field], name: &str| fields.iter().any(|field| field.name == name);
    for (at, own) in parts.iter().enumerate() {
        for Field { name, spec, .. } in &common {
            if let Some(other) = own.iter().find(|other| other.name == *name && !spec.accepts(&other.spec)) {
                return Err(Error::Argument(format!(
                    "{name:?} is {spec} in the first dataset, but {} in dataset {at}",
                    other.spec
                )));
            }
        }
        common.retain(|field| has(own, &field.name));
        if common.is_empty() {
            let names = Vec::from_iter(own.iter().map(|field| &field.name));
            return Err(Error::Argument(format!(
                "dataset {at} has the fields {names:?}, and none is in all before it"
            )));
        }
    }
    // Flips find the field `keypoint_pairs` by name. If it were dropped, they would silently stop swapping
    // left and right.
    if has(&common, "keypoints")
        && parts.iter().any(|own| has(own, "keypoint_pairs"))
        && let Some(at) = parts.iter().position(|own| !has(own, "keypoint_pairs"))
    {
        return Err(Error::Argument(format!(
            "dataset {at} has keypoints but no keypoint_pairs, so a flip could not swap its left and right; \
             give it that field, or leave its keypoints out"
        )));
    }
    Ok(common)
}

/// The factor for each part's own sample weights, so that the parts are drawn in proportion to `weights`.
fn scales(parts: &[Arc<dyn Dataset>], weights: &[f64]) -> Result<Vec<f64>> {
    if weights.len() != parts.len() {
        return Err(Error::Argument(format!(
            "there are {} weights for {} datasets",
            weights.len(),
            parts.len()
        )));
    }
    let total = (0..).zip(weights).map(|(at, &weight)| check_weight(at, weight)).sum::<Result<f64>>()?;
    if total == 0.0 || !total.is_finite() {
        return Err(Error::Argument("the sum of the weights must be above 0, and finite".into()));
    }
    let len: f64 = parts.iter().map(|part| part.len() as f64).sum();
    let scale = |at: usize| {
        let own: f64 = (0..parts[at].len()).map(|index| parts[at].weight(index).unwrap_or(1.0)).sum();
        if own > 0.0 {
            Ok(weights[at] / total * len / own)
        } else if weights[at] == 0.0 {
            Ok(0.0)
        } else {
            Err(Error::Argument(format!("dataset {at} has a weight, but no samples to draw")))
        }
    };
    (0..parts.len()).map(scale).collect()
}

/// Implements [`Dataset`] for a newtype around a [`Combination`].
macro_rules! impl_dataset {
    ($type:ty) => {
        impl Source for $type {
            fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
                read::read(&self.0, request)
            }

            fn path(&self, index: u64) -> Option<PathBuf> {
                self.0.find(index).and_then(|(part, index)| part.dataset.path(index))
            }

            fn path_of_field(&self, field: &str, index: u64) -> Option<PathBuf> {
                self.0.find(index).and_then(|(part, index)| part.dataset.path_of_field(field, index))
            }

            fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
                self.0.find(index).and_then(|(part, index)| part.dataset.stated_size(index))
            }
        }

        impl Dataset for $type {
            fn len(&self) -> u64 {
                self.0.len()
            }

            fn fields(&self) -> Vec<Field> {
                self.0.fields.clone()
            }

            fn is_pure(&self) -> bool {
                self.0.is_pure
            }

            fn weight(&self, index: u64) -> Option<f64> {
                self.0.weight(index)
            }

            fn listed_label(&self, index: u64) -> Option<i64> {
                let (part, index) = self.0.find(index)?;
                part.dataset.listed_label(index).filter(|_| part.new_labels.is_none())
            }

            fn fingerprint(&self) -> u64 {
                self.0.fingerprint(|dataset| dataset.fingerprint())
            }

            fn blocked(&self) -> Option<&dyn Blocked> {
                self.0.has_blocks.then_some(&self.0)
            }

            fn class_names(&self) -> Option<&ClassNames> {
                self.0.classes.as_ref()
            }

            fn category_names(&self) -> Option<CategoryNames> {
                self.0.category_names()
            }

            fn combination(&self) -> Option<&dyn Any> {
                Some(&self.0)
            }
        }
    };
}

impl_dataset!(Subset);
impl_dataset!(Concat);
