//! Images with annotations in COCO's format.

mod index;
mod masks;
mod non_finite;
mod pairs;
mod records;
mod segmentation;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io;
use std::iter::repeat;
use std::path::{Path, PathBuf};

use forebay_core::{
    CategoryNames, DType, Dataset, Element, Error, Field, Fingerprint, MemoryKind, Request, Result, SampleId,
    Shapes, Source, Spec, TensorList, TensorListMut, printable, unknown_name,
};

use self::index::{Index, NO_CROWD_FLAG};
use self::pairs::NO_PARTNER;
use self::records::{Annotation, Document, File, MAX_KEYPOINTS};
use self::values::IdKind;
use crate::Storage;
use crate::folder::read_paths;
use crate::storage::{Location, read_files};

const NO_BOX: &str = "has no bbox of four finite numbers";

/// The images of a COCO annotation file, sorted by their ids. Each image's annotations keep the file's order.
///
/// Its fields are `image`, `boxes` (`float32`, N x 4, as left, top, right and bottom), `labels` (the category
/// ids), `iscrowd`, `area`, `masks` (`uint8`, N x H x W), `keypoints` (`float32`, N x K x 3),
/// `keypoint_pairs` (N x K, the index that each keypoint has after a flip), `image_id` and `path`. An
/// unusable record makes its image a bad sample, but only when a field that needs the record is read.
pub struct Coco {
    storage: Storage,
    root: Location,
    /// The splits, such as `train2017`, that `coco_url`s name and that are subfolders of `root`. The files of
    /// any other split lie directly in `root`.
    splits: HashSet<Box<str>>,
    index: Index,
}

/// How a [`Coco`] dataset is read.
#[derive(Clone, Default)]
pub struct CocoOptions {
    storage: Storage,
    without_crowds: bool,
}

impl CocoOptions {
    /// Sets how files are reached.
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Sets whether the annotations that are marked as crowds are kept, as they are by default.
    #[must_use]
    pub fn crowds(self, crowds: bool) -> Self {
        Self { without_crowds: !crowds, ..self }
    }
}

fn splits_in(root: &Location, index: &Index) -> HashSet<Box<str>> {
    let named = index.samples.iter().filter_map(|sample| match &sample.image.file {
        File::InSplit(split, _) => Some(&**split),
        _ => None,
    });
    let is_folder = |split: &&str| match root {
        Location::Local { absolute, .. } => absolute.join(split).is_dir(),
        Location::Remote(_) => !root.shown().ends_with(split),
    };
    HashSet::<&str>::from_iter(named).into_iter().filter(is_folder).map(Into::into).collect()
}

fn annotation_spec(dtype: DType, layout: &str) -> Spec {
    Spec::new(dtype, layout.len()).with_layout(layout)
}

impl Coco {
    /// Reads an annotation file, whose file names are relative to `images`. Both may be URLs.
    pub fn open(images: impl AsRef<Path>, annotations: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(images, annotations, &CocoOptions::default())
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with(
        images: impl AsRef<Path>,
        annotations: impl AsRef<Path>,
        options: &CocoOptions,
    ) -> Result<Self> {
        let storage = options.storage.clone();
        let (root, file) = (storage.locate(images.as_ref())?, storage.locate(annotations.as_ref())?);
        let document = file.open().and_then(Document::parse).map_err(|error| file.listing_error(error))?;
        if document.images.is_empty() {
            return Err(file.listing_error(io::Error::new(io::ErrorKind::InvalidData, "it lists no images")));
        }
        let index = Index::new(document, !options.without_crowds);
        if index.orphans > 0 {
            let (orphans, all) = (index.orphans, index.annotations.len());
            log::warn!(
                "{orphans} of the {all} annotations in {} are for images that it does not list, and are left out",
                printable(file.shown().display())
            );
        }
        Ok(Self { storage, splits: splits_in(&root, &index), root, index })
    }

    /// The name of each label.
    pub fn categories(&self) -> &BTreeMap<i64, String> {
        &self.index.categories
    }

    /// The fields that some annotation has a value for.
    #[doc(hidden)]
    pub fn annotated_fields(&self) -> Vec<&'static str> {
        let any = |has: fn(&Annotation) -> bool| self.index.annotations.iter().any(has);
        let fields = [
            ("boxes", any(|_| true)),
            ("labels", any(|_| true)),
            ("iscrowd", any(|_| true)),
            ("masks", any(|annotation| !annotation.segmentation.is_absent())),
            (
                "keypoints",
                any(|annotation| annotation.keypoints.as_ref().is_none_or(|points| !points.is_empty())),
            ),
        ];
        fields.into_iter().filter_map(|(name, is_annotated)| is_annotated.then_some(name)).collect()
    }

    fn locate(&self, index: u64) -> Option<Location> {
        let relative = match &self.index.samples.get(index as usize)?.image.file {
            File::InSplit(split, name) if self.splits.contains(split) => &format!("{split}/{name}"),
            File::Named(name) | File::InSplit(_, name) => &**name,
            File::Missing => return None,
        };
        Some(self.root.resolve(relative.as_bytes()))
    }

    fn read_images(&self, request: &Request<'_>, kind: MemoryKind) -> Result<TensorList> {
        read_files(self, request, &self.storage, ("image", kind), |index| {
            let id = &self.index.image(index)?.id;
            self.locate(index).ok_or_else(|| format!("image {id} has neither a file_name nor a coco_url"))
        })
    }

    /// Calls `read` for each sample in order. A sample that fails is rejected, and gets the default value.
    fn map_samples<T: Default>(
        &self,
        request: &Request<'_>,
        mut read: impl FnMut(u64) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        let or_reject = |&sample: &SampleId| {
            read(sample.index)
                .or_else(|why| request.reject(self.sample_error(sample, why)).map(|()| T::default()))
        };
        request.samples.iter().map(or_reject).collect()
    }

    /// Reads a field that has one row for each annotation. `row` is the shape of a row.
    fn read_rows<'a, T: Element, I: IntoIterator<Item = T>, E: Display>(
        &'a self,
        request: &Request<'_>,
        (layout, kind): (&str, MemoryKind),
        row: &[usize],
        numbers: impl Fn(&'a Annotation) -> Result<I, E>,
    ) -> Result<TensorList> {
        let samples = self.map_samples(request, |index| self.index.map_annotations(index, &numbers))?;
        let shapes = Shapes::new(layout.len(), samples.iter().map(|rows| [&[rows.len()], row].concat()));
        let list = TensorListMut::new(annotation_spec(T::DTYPE, layout), shapes, |len| {
            request.memory.allocate(kind, len)
        })?;
        list.fill(samples.into_iter().flatten().flatten())
    }

    fn keypoints<'a>(
        &self,
        annotation: &'a Annotation,
    ) -> Result<impl Iterator<Item = f32> + use<'a>, String> {
        let partners = annotation.label().ok().and_then(|label| self.index.partners.get(&label));
        if let (Some(numbers), Some(names)) = (annotation.keypoint_numbers, partners.map(|all| all.len()))
            && numbers == 2 * names
        {
            return Err(format!(
                "has {numbers} numbers for the {names} keypoints of its category, so they are pairs of x and y; \
                 add a visibility to each, such as 2 for visible"
            ));
        }
        let points = annotation.keypoints.as_ref().ok_or_else(|| {
            format!("has keypoints that are not up to {MAX_KEYPOINTS} triples of x, y and a visibility")
        })?;
        Ok(points.iter().flatten().copied().chain(repeat(0.0)).take(3 * self.index.keypoints))
    }

    fn keypoint_pairs(&self, annotation: &Annotation) -> Result<impl Iterator<Item = i64> + use<'_>, String> {
        let (partners, count) = (self.index.partners.get(&annotation.label()?), self.index.keypoints as i64);
        Ok((0..count).map(move |at| {
            let partner = partners.and_then(|partners| partners.get(at as usize)).copied().unwrap_or(at);
            if partner < count { partner } else { NO_PARTNER }
        }))
    }

    fn read_ids(&self, request: &Request<'_>, kind: MemoryKind) -> Result<TensorList> {
        let id = |index| self.index.image(index).map(|image| &image.id);
        if self.index.image_ids == IdKind::Texts {
            let ids = self.map_samples(request, |index| Ok(id(index)?.text()))?;
            return TensorListMut::from_strings(request.memory, kind, Spec::text(), &ids);
        }
        let ids = self.map_samples(request, |index| Ok(id(index)?.number().unwrap_or_default()))?;
        TensorListMut::from_scalars(request.memory, kind, ids.into_iter())
    }
}

impl Source for Coco {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let keypoints = self.index.keypoints;
        let read = |&(name, kind)| match name {
            "image" => self.read_images(request, kind),
            "boxes" => self.read_rows(request, (Spec::BOXES, kind), &[4], |annotation| {
                annotation.bbox.map(|[x, y, width, height]| [x, y, x + width, y + height]).ok_or(NO_BOX)
            }),
            "labels" => self.read_rows(request, (Spec::LABELS, kind), &[], |annotation| {
                annotation.label().map(|label| [label])
            }),
            "iscrowd" => self.read_rows(request, (Spec::LABELS, kind), &[], |annotation| {
                annotation.is_crowd.map(|is_crowd| [i64::from(is_crowd)]).ok_or(NO_CROWD_FLAG)
            }),
            "area" => self.read_rows(request, (Spec::LABELS, kind), &[], |annotation| {
                annotation.area.map(|area| [area]).ok_or(NO_BOX)
            }),
            "masks" => self.read_masks(request, kind),
            "keypoints" => self.read_rows(request, (Spec::KEYPOINTS, kind), &[keypoints, 3], |annotation| {
                self.keypoints(annotation)
            }),
            "keypoint_pairs" => {
                self.read_rows(request, (Spec::LABEL_ROWS, kind), &[keypoints], |annotation| {
                    self.keypoint_pairs(annotation)
                })
            }
            "image_id" => self.read_ids(request, kind),
            "path" => read_paths(self, request, kind),
            _ => Err(Error::Graph(unknown_name(
                "field",
                name,
                self.fields().iter().map(|field| &field.name[..]),
            ))),
        };
        request.fields.iter().map(read).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.locate(index).map(|location| location.shown())
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        self.index.samples.get(index as usize).map(|sample| sample.image.size.unwrap_or_default())
    }
}

impl Dataset for Coco {
    fn len(&self) -> u64 {
        self.index.samples.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        let image_id = match self.index.image_ids {
            IdKind::Numbers => Spec::new(DType::I64, 0),
            IdKind::Texts => Spec::text(),
        };
        vec![
            Field::new("image", Spec::bytes()),
            Field::new("boxes", annotation_spec(DType::F32, Spec::BOXES)),
            Field::new("labels", annotation_spec(DType::I64, Spec::LABELS)),
            Field::new("iscrowd", annotation_spec(DType::I64, Spec::LABELS)),
            Field::new("area", annotation_spec(DType::F32, Spec::LABELS)),
            Field::new("masks", annotation_spec(DType::U8, Spec::MASKS)),
            Field::new("keypoints", annotation_spec(DType::F32, Spec::KEYPOINTS)),
            Field::new("keypoint_pairs", annotation_spec(DType::I64, Spec::LABEL_ROWS)),
            Field::new("image_id", image_id),
            Field::new("path", Spec::text()),
        ]
    }

    fn category_names(&self) -> Option<CategoryNames> {
        let are_given = self.index.category_ids == IdKind::Numbers;
        Some(CategoryNames { names: self.index.categories.clone(), are_given })
    }

    /// Hashes each image's id and base name. The folder is left out, since a `file_name` may be absolute.
    fn fingerprint(&self) -> u64 {
        let mut fingerprint = Fingerprint::default();
        for image in self.index.samples.iter().map(|sample| &sample.image) {
            let name = match &image.file {
                File::Named(name) | File::InSplit(_, name) => name.split('?').next().unwrap_or_default(),
                File::Missing => "",
            };
            fingerprint.bytes(image.id.text().as_bytes());
            fingerprint.bytes(name.rsplit('/').next().unwrap_or_default().as_bytes());
        }
        fingerprint.finish()
    }
}
