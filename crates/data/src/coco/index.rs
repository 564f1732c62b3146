//! Joins the records of an annotation file: images with their annotations, and annotations with their
//! categories.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use super::records::{Annotation, Category, Document, Image};
use super::values::{Id, IdKind};

pub(super) struct Sample {
    pub(super) image: Image,
    /// Indices into the list of all annotations.
    pub(super) annotations: Vec<usize>,
    /// Why the whole sample is unusable, if it is.
    error: Option<String>,
}

pub(super) struct Index {
    /// Sorted by image id.
    pub(super) samples: Vec<Sample>,
    pub(super) image_ids: IdKind,
    pub(super) category_ids: IdKind,
    /// Each `category_id` has been replaced by its label. One that is still not a number names no category.
    pub(super) annotations: Vec<Annotation>,
    /// The name of each label.
    pub(super) categories: BTreeMap<i64, String>,
    /// For each label, the index that each keypoint has after a flip.
    pub(super) partners: HashMap<i64, Box<[i64]>>,
    /// The most keypoints that any annotation has. Annotations with fewer are padded with invisible
    /// keypoints.
    pub(super) keypoints: usize,
    /// The number of annotations whose images are not listed.
    pub(super) orphans: usize,
}

/// One sample for each image id, in sorted order. Identical records of one image are merged.
fn samples(mut images: Vec<Image>, kind: IdKind) -> Vec<Sample> {
    images.iter_mut().for_each(|image| image.id = kind.normalized(&image.id));
    images.sort_by(|a, b| a.id.cmp(&b.id));
    let mut samples: Vec<Sample> = Vec::with_capacity(images.len());
    for image in images {
        match samples.last_mut().filter(|last| last.image.id == image.id && image.id != Id::Missing) {
            Some(last) if last.image == image => {}
            Some(last) => last.error = Some(format!("two images that differ have the id {}", image.id)),
            None => {
                let error = (image.id == Id::Missing).then(|| "the image has no id".into());
                samples.push(Sample { image, annotations: Vec::new(), error });
            }
        }
    }
    samples
}

/// Returns the categories by label, and replaces each annotation's `category_id` with its label. Numeric ids
/// are their own labels. Text ids are numbered in sorted order from 1, since 0 means the background.
fn labelled(
    categories: Vec<Category>,
    kind: IdKind,
    annotations: &mut [Annotation],
) -> BTreeMap<i64, Category> {
    let with_id = categories.into_iter().filter(|category| category.id != Id::Missing);
    let by_id = BTreeMap::from_iter(with_id.map(|category| (kind.normalized(&category.id), category)));
    let label =
        |(id, ordinal): (&Id, i64)| (id.clone(), if let Id::Number(label) = *id { label } else { ordinal });
    let labels = BTreeMap::from_iter(by_id.keys().zip(1..).map(label));
    for annotation in annotations {
        let id = kind.normalized(&annotation.category_id);
        annotation.category_id = labels.get(&id).map_or(id, |&label| Id::Number(label));
    }
    labels.into_values().zip(by_id.into_values()).collect()
}

impl Index {
    pub(super) fn new(Document { images, mut annotations, categories }: Document, crowds: bool) -> Self {
        let image_ids = IdKind::of(images.iter().map(|image| &image.id));
        let (mut samples, mut orphans) = (samples(images, image_ids), 0);
        let sample_indices: HashMap<Id, usize> =
            samples.iter().map(|sample| sample.image.id.clone()).zip(0..).collect();
        for (at, annotation) in annotations.iter().enumerate() {
            let Some(&sample) = sample_indices.get(&image_ids.normalized(&annotation.image_id)) else {
                orphans += 1;
                continue;
            };
            match annotation.is_crowd {
                Some(true) if !crowds => {}
                None if !crowds => samples[sample].error = Some(annotation.error(NO_CROWD_FLAG)),
                _ => samples[sample].annotations.push(at),
            }
        }
        let keypoints =
            annotations.iter().flat_map(|annotation| &annotation.keypoints).map(|points| points.len());
        let keypoints = keypoints.max().unwrap_or(0);
        let category_ids = IdKind::of(categories.iter().map(|category| &category.id));
        let (categories, partners) = labelled(categories, category_ids, &mut annotations)
            .into_iter()
            .map(|(label, category)| ((label, category.name), (label, category.partners)))
            .unzip();
        Self { samples, image_ids, category_ids, annotations, categories, partners, keypoints, orphans }
    }

    pub(super) fn image(&self, index: u64) -> Result<&Image, String> {
        let sample = &self.samples[index as usize];
        sample.error.clone().map_or(Ok(&sample.image), Err)
    }

    pub(super) fn annotations(&self, index: u64) -> impl Iterator<Item = &Annotation> {
        self.samples[index as usize].annotations.iter().map(|&at| &self.annotations[at])
    }

    /// Applies `part` to each annotation of a sample. An error from `part` must be a clause that continues
    /// "annotation 7 of image 3".
    pub(super) fn map_annotations<'a, T, E: Display>(
        &'a self,
        index: u64,
        part: impl Fn(&'a Annotation) -> Result<T, E>,
    ) -> Result<Vec<T>, String> {
        self.image(index)?;
        self.annotations(index)
            .map(|annotation| part(annotation).map_err(|why| annotation.error(why)))
            .collect()
    }
}

pub(super) const NO_CROWD_FLAG: &str = "has an iscrowd that is neither 0 nor 1";

impl Annotation {
    fn error(&self, why: impl Display) -> String {
        format!("annotation {} of image {} {why}", self.id, self.image_id)
    }

    pub(super) fn label(&self) -> Result<i64, String> {
        match &self.category_id {
            Id::Number(label) => Ok(*label),
            Id::Missing => Err("has no category_id".into()),
            id => Err(format!("has the category_id {id}, which is not among the categories")),
        }
    }
}
