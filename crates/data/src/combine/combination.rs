//! The flat representation that all subsets and concatenations share, however they are nested.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use forebay_core::{CategoryNames, ClassNames, Dataset, Error, Field, Fingerprint, Result};

/// Concatenating a dataset with itself doubles its parts. This limit stops such a loop before memory runs
/// out.
const MAX_PARTS: usize = 1 << 22;

/// A dataset that is not made of others.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) dataset: Arc<dyn Dataset>,
    /// A table from the dataset's own labels to the combination's. `None` if no label changes.
    pub(super) new_labels: Option<Arc<[i64]>>,
    /// The factor for the dataset's own sample weights.
    weight_scale: f64,
}

/// Consecutive samples of a combination.
#[derive(Clone)]
pub(super) struct Span {
    /// The index after the span's last sample.
    pub(super) end: u64,
    pub(super) first_part: usize,
    /// `None` means all samples of `first_part`, in order.
    pub(super) selection: Option<Arc<Selection>>,
}

/// The samples of a subset.
pub(super) struct Selection {
    /// For each sample, the number of its part, relative to the span's `first_part`.
    parts: Vec<u32>,
    /// For each sample, its index in its part.
    indices: Vec<u64>,
}

/// Samples taken from a flat list of parts. A combination of combinations copies their lists, and does not
/// point to them. So neither reading nor dropping recurses, and finding a sample takes one binary search.
#[derive(Clone)]
pub(super) struct Combination {
    pub(super) parts: Vec<Part>,
    pub(super) spans: Vec<Span>,
    is_weighted: bool,
    pub(super) is_pure: bool,
    /// Whether any part is stored in blocks, and whether a sample of any part costs its block.
    pub(super) has_blocks: bool,
    pub(super) has_costly_blocks: bool,
    pub(super) fields: Vec<Field>,
    pub(super) classes: Option<ClassNames>,
}

impl Combination {
    pub(super) fn empty(fields: Vec<Field>, classes: Option<ClassNames>) -> Self {
        Self {
            parts: Vec::new(),
            spans: Vec::new(),
            is_weighted: false,
            is_pure: true,
            has_blocks: false,
            has_costly_blocks: false,
            fields,
            classes,
        }
    }

    /// A combination of all samples of `dataset`.
    pub(super) fn of(dataset: Arc<dyn Dataset>) -> Self {
        if let Some(combination) = dataset.combination().and_then(|any| any.downcast_ref::<Self>()) {
            return combination.clone();
        }
        Self {
            spans: vec![Span { end: dataset.len(), first_part: 0, selection: None }],
            is_weighted: !dataset.is_empty() && dataset.weight(0).is_some(),
            is_pure: dataset.is_pure(),
            has_blocks: dataset.blocked().is_some(),
            has_costly_blocks: dataset.costly_blocks().is_some(),
            fields: dataset.fields(),
            classes: dataset.class_names().cloned(),
            parts: vec![Part { dataset, new_labels: None, weight_scale: 1.0 }],
        }
    }

    /// The union of the parts' categories.
    pub(super) fn category_names(&self) -> Option<CategoryNames> {
        let mut seen = HashSet::new();
        let distinct = self.parts.iter().filter(|part| seen.insert(part.dataset.address()));
        distinct.filter_map(|part| part.dataset.category_names()).reduce(|mut all, more| {
            all.names.extend(more.names);
            all.are_given &= more.are_given;
            all
        })
    }

    /// The samples at `indices`, which must be in range. Parts with no selected sample are dropped.
    pub(super) fn select(self, mut indices: Vec<u64>) -> Self {
        let (mut kept, mut new_numbers) = (Vec::new(), vec![None; self.parts.len()]);
        let mut parts = Vec::with_capacity(indices.len());
        for index in &mut indices {
            let part;
            (part, *index) = self.locate(*index);
            parts.push(*new_numbers[part].get_or_insert_with(|| {
                kept.push(self.parts[part].clone());
                kept.len() as u32 - 1
            }));
        }
        let end = indices.len() as u64;
        let spans =
            vec![Span { end, first_part: 0, selection: Some(Arc::new(Selection { parts, indices })) }];
        Self { parts: kept, spans, is_weighted: self.is_weighted && end > 0, ..self }
    }

    /// Appends the samples of `other`, whose labels must already follow `self.classes`.
    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        let (len, part_count) = (self.len(), self.parts.len());
        let is_too_large = (part_count + other.parts.len()).max(self.spans.len() + other.spans.len())
            > MAX_PARTS
            || len.saturating_add(other.len()) > i64::MAX as u64;
        if is_too_large {
            return Err(Error::Argument(format!(
                "a dataset may be made of at most {MAX_PARTS} others, with fewer than 2^63 samples"
            )));
        }
        let moved =
            |span: Span| Span { end: len + span.end, first_part: part_count + span.first_part, ..span };
        self.spans.extend(other.spans.into_iter().map(moved));
        self.parts.extend(other.parts);
        self.is_weighted |= other.is_weighted;
        self.is_pure &= other.is_pure;
        self.has_blocks |= other.has_blocks;
        self.has_costly_blocks |= other.has_costly_blocks;
        Ok(())
    }

    /// Changes each label `i` to `new_labels[i]`. The table must have an entry for each of `self.classes`.
    pub(super) fn relabel(&mut self, new_labels: &Arc<[i64]>) {
        for part in &mut self.parts {
            part.new_labels = Some(match &part.new_labels {
                Some(earlier) => earlier.iter().map(|&label| new_labels[label as usize]).collect(),
                None => new_labels.clone(),
            });
        }
    }

    pub(super) fn scale_weights(&mut self, scale: f64) {
        self.parts.iter_mut().for_each(|part| part.weight_scale *= scale);
        self.is_weighted = true;
    }

    pub(super) fn len(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.end)
    }

    /// The number of the part that holds sample `index`, and the sample's index there. `index` must be in
    /// range.
    pub(super) fn locate(&self, index: u64) -> (usize, u64) {
        let at = self.spans.partition_point(|span| span.end <= index);
        let index = index - at.checked_sub(1).map_or(0, |before| self.spans[before].end);
        let Span { first_part, selection, .. } = &self.spans[at];
        match selection {
            Some(selection) => {
                (first_part + selection.parts[index as usize] as usize, selection.indices[index as usize])
            }
            None => (*first_part, index),
        }
    }

    /// The part that holds sample `index`, and the sample's index there.
    pub(super) fn find(&self, index: u64) -> Option<(&Part, u64)> {
        (index < self.len()).then(|| self.locate(index)).map(|(part, index)| (&self.parts[part], index))
    }

    pub(super) fn weight(&self, index: u64) -> Option<f64> {
        let (part, index) = self.is_weighted.then(|| self.find(index))??;
        Some(part.weight_scale * part.dataset.weight(index).unwrap_or(1.0))
    }

    /// A hash of the samples, given the hash of each dataset that they come from.
    pub(super) fn fingerprint(&self, of_dataset: impl Fn(&dyn Dataset) -> u64) -> u64 {
        let mut hash = Fingerprint::default();
        // Many parts may be subsets of one large dataset, which is hashed once.
        let mut known = HashMap::new();
        for Part { dataset, new_labels, .. } in &self.parts {
            hash.number(*known.entry(dataset.address()).or_insert_with(|| of_dataset(&**dataset)));
            let new_labels = new_labels.as_deref().unwrap_or_default();
            hash.number(dataset.len()).number(new_labels.len() as u64);
            for &label in new_labels {
                hash.number(label as u64);
            }
        }
        for span in &self.spans {
            hash.number(span.end).number(span.first_part as u64);
            for (&part, &index) in
                span.selection.iter().flat_map(|selection| selection.parts.iter().zip(&selection.indices))
            {
                hash.number(part.into()).number(index);
            }
        }
        hash.finish()
    }
}
