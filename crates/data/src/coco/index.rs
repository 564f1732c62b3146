//! Joining the records of a file: each image with its annotations, and each of those with its category.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use super::records::{Annotation, Category, Document, Image};
use super::values::{Id, IdKind};

pub(super) struct Sample {
    pub(super) image: Image,
    /// Their places among all annotations.
    pub(super) annotations: Vec<usize>,
    /// Why none of its fields can be used.
    fault: Option<String>,
}

pub(super) struct Index {
    /// Sorted by their ids.
    pub(super) samples: Vec<Sample>,
    pub(super) image_ids: IdKind,
    pub(super) category_ids: IdKind,
    /// Each `category_id` is the label, or else not a number.
    pub(super) annotations: Vec<Annotation>,
    /// The name of each label.
    pub(super) categories: BTreeMap<i64, String>,
    /// For each label, the partners of its keypoints.
    pub(super) partners: HashMap<i64, Box<[i64]>>,
    /// The most keypoints that an annotation has. The others are filled up with invisible ones.
    pub(super) keypoints: usize,
    /// The number of annotations whose images are not listed.
    pub(super) orphans: usize,
}

fn samples(mut images: Vec<Image>, kind: IdKind) -> Vec<Sample> {
    images.iter_mut().for_each(|image| image.id = kind.normalized(&image.id));
    images.sort_by(|a, b| a.id.cmp(&b.id));
    let mut samples: Vec<Sample> = Vec::with_capacity(images.len());
    for image in images {
        match samples.last_mut().filter(|last| last.image.id == image.id && image.id != Id::Missing) {
            Some(last) if last.image == image => {}
            Some(last) => last.fault = Some(format!("two images that differ have the id {}", image.id)),
            None => {
                let fault = (image.id == Id::Missing).then(|| "the image has no id".into());
                samples.push(Sample { image, annotations: Vec::new(), fault });
            }
        }
    }
    samples
}

/// Gives the categories by label, and sets each annotation's `category_id` to its label. Ids that are
/// numbers are the labels. Others are numbered in sorted order from 1, as 0 is the background's.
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
        let places: HashMap<Id, usize> =
            samples.iter().map(|sample| sample.image.id.clone()).zip(0..).collect();
        for (at, annotation) in annotations.iter().enumerate() {
            let Some(&place) = places.get(&image_ids.normalized(&annotation.image_id)) else {
                orphans += 1;
                continue;
            };
            match annotation.is_crowd {
                Some(true) if !crowds => {}
                None if !crowds => samples[place].fault = Some(annotation.fault(NO_CROWD_FLAG)),
                _ => samples[place].annotations.push(at),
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
        sample.fault.clone().map_or(Ok(&sample.image), Err)
    }

    pub(super) fn annotations(&self, index: u64) -> impl Iterator<Item = &Annotation> {
        self.samples[index as usize].annotations.iter().map(|&at| &self.annotations[at])
    }

    /// A part of each of a sample's annotations. An error of `part` goes on from "annotation 7 of image 3".
    pub(super) fn each<'a, T, E: Display>(
        &'a self,
        index: u64,
        part: impl Fn(&'a Annotation) -> Result<T, E>,
    ) -> Result<Vec<T>, String> {
        self.image(index)?;
        self.annotations(index)
            .map(|annotation| part(annotation).map_err(|why| annotation.fault(why)))
            .collect()
    }
}

pub(super) const NO_CROWD_FLAG: &str = "has an iscrowd that is neither 0 nor 1";

impl Annotation {
    fn fault(&self, why: impl Display) -> String {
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
