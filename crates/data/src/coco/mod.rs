//! Images with annotations in COCO's format.

mod masks;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use forebay_core::sync::Mutex;
use forebay_core::{
    DType, Dataset, Element, Error, Field, MemoryKind, Request, Result, Shapes, Source, Spec, TensorList,
    TensorListMut, unknown_name,
};
use serde::Deserialize;

use self::masks::Segmentation;
use crate::Storage;
use crate::folder::read_paths;
use crate::storage::{Location, read_files};

/// The most bytes that one image's masks may take.
const MAX_MASKS: usize = (1 << 31) - 256;

/// A whole number, however a tool has written it: `3`, `3.0`, `"3"` or `true`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Whole(i64);

impl TryFrom<serde_json::Value> for Whole {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let parsed = || {
            crate::text::integer(value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_bytes())
        };
        value
            .as_i64()
            .or(value.as_bool().map(i64::from))
            .or_else(parsed)
            .map(Self)
            .ok_or_else(|| format!("expected a whole number, not {:.60}", value.to_string()))
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object with images and annotations")]
struct Document {
    images: Vec<Image>,
    #[serde(default)]
    annotations: Vec<Annotation>,
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Whole,
    file_name: String,
    height: Whole,
    width: Whole,
    #[serde(skip)]
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Whole,
    category_id: Whole,
    /// The left, the top, the width and the height.
    bbox: [f32; 4],
    segmentation: Option<Segmentation>,
    keypoints: Option<Box<[f32]>>,
    iscrowd: Option<Whole>,
}

#[derive(Deserialize)]
struct Category {
    id: Whole,
    name: String,
}

impl Image {
    fn size(&self) -> [usize; 2] {
        [self.height.0 as usize, self.width.0 as usize]
    }
}

/// The images of a COCO annotation file, sorted by their ids, with their annotations in its order.
///
/// Its fields are `image`, `boxes` (`float32`, N x 4, as left, top, right and bottom), `labels` (the
/// category ids), `masks` (`uint8`, N x H x W), `keypoints` (`float32`, N x K x 3), `image_id` and `path`.
pub struct Coco {
    storage: Storage,
    root: Location,
    images: Vec<Image>,
    categories: BTreeMap<i64, String>,
    /// The most keypoints that an annotation has. The others are filled up with invisible ones.
    keypoints: usize,
}

fn arrange(Document { mut images, annotations, .. }: Document) -> Result<Vec<Image>, String> {
    if images.is_empty() {
        return Err("it lists no images".into());
    }
    images.sort_by_key(|image| image.id.0);
    if let Some([twice, _]) = images.array_windows().find(|[a, b]| a.id.0 == b.id.0) {
        return Err(format!("two images have the id {}", twice.id.0));
    }
    if let Some(image) = images
        .iter()
        .find(|image| ![image.height, image.width].iter().all(|side| (1..=1 << 20).contains(&side.0)))
    {
        return Err(format!(
            "image {} is said to have {} x {} pixels",
            image.id.0, image.height.0, image.width.0
        ));
    }
    let places: HashMap<i64, usize> = images.iter().map(|image| image.id.0).zip(0..).collect();
    for (at, annotation) in annotations.into_iter().enumerate() {
        let id = annotation.image_id.0;
        if annotation.keypoints.as_ref().is_some_and(|numbers| numbers.len() % 3 != 0) {
            return Err(format!(
                "the keypoints of annotations[{at}] are not triples of x, y and a visibility"
            ));
        }
        images[*places
            .get(&id)
            .ok_or_else(|| format!("annotations[{at}] is for image {id}, which is not among the images"))?]
        .annotations
        .push(annotation);
    }
    Ok(images)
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
        let coco = Self::load(options.storage.clone(), images.as_ref(), annotations.as_ref())?;
        Ok(if options.without_crowds { coco.without_crowds() } else { coco })
    }

    fn load(storage: Storage, images: &Path, annotations: &Path) -> Result<Self> {
        let (root, file) = (storage.locate(images)?, storage.locate(annotations)?);
        let invalid = |why: String| file.unlistable(io::Error::new(io::ErrorKind::InvalidData, why));
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.open().map_err(|error| file.unlistable(error))?);
        let document: Document = serde_json::from_reader(BufReader::new(text))
            .map_err(|error| invalid(format!("it is not in COCO's format: {error}")))?;
        let categories =
            document.categories.iter().map(|category| (category.id.0, category.name.clone())).collect();
        let keypoints = document
            .annotations
            .iter()
            .flat_map(|annotation| &annotation.keypoints)
            .map(|numbers| numbers.len() / 3)
            .fold(0, usize::max);
        Ok(Self { storage, root, images: arrange(document).map_err(invalid)?, categories, keypoints })
    }

    fn without_crowds(mut self) -> Self {
        self.images.iter_mut().for_each(|image| {
            image.annotations.retain(|annotation| annotation.iscrowd.unwrap_or_default().0 == 0)
        });
        self
    }

    /// The name of each category id.
    pub fn categories(&self) -> &BTreeMap<i64, String> {
        &self.categories
    }

    fn locate(&self, index: u64) -> Location {
        self.root.resolve(self.images[index as usize].file_name.replace('\\', "/").as_bytes())
    }

    /// A field with a row of shape `row` for each annotation.
    fn read_rows<'a, T: Element, I: IntoIterator<Item = T>>(
        &'a self,
        request: &Request<'_>,
        (layout, kind): (&str, MemoryKind),
        row: &[usize],
        numbers: impl Fn(&'a Annotation) -> I,
    ) -> Result<TensorList> {
        let annotations =
            || request.samples.iter().map(|sample| &self.images[sample.index as usize].annotations);
        let shapes =
            Shapes::new(layout.len(), annotations().map(|annotations| [&[annotations.len()], row].concat()));
        let list = TensorListMut::new(annotation(T::DTYPE, layout), shapes, |len| {
            request.memory.allocate(kind, len)
        })?;
        list.fill(annotations().flatten().flat_map(numbers))
    }

    fn read_masks(&self, request: &Request<'_>, kind: MemoryKind) -> Result<TensorList> {
        let shape = |image: &Image| {
            Some([image.annotations.len(), image.size()[0], image.size()[1]])
                .filter(|shape| shape[0].saturating_mul(shape[1] * shape[2]) <= MAX_MASKS)
        };
        let shapes = Shapes::new(
            3,
            request
                .samples
                .iter()
                .map(|sample| shape(&self.images[sample.index as usize]).unwrap_or_default()),
        );
        let mut list = TensorListMut::new(annotation(DType::U8, Spec::MASKS), shapes, |len| {
            request.memory.allocate(kind, len)
        })?;
        let stacks = Vec::from_iter(list.samples_mut()?.into_iter().map(Mutex::new));
        request.read_each(|row, sample| {
            let (image, mut stack) = (&self.images[sample.index as usize], stacks[row].lock());
            let [_, height, width] = shape(image)
                .ok_or_else(|| self.sample_error(sample, "its masks would take more than 2 GiB".into()))?;
            stack.fill(0);
            let drawn = image.annotations.iter().zip(stack.chunks_exact_mut(height * width));
            let mut drawn =
                drawn.filter_map(|(annotation, mask)| Some((annotation.segmentation.as_ref()?, mask)));
            drawn
                .try_for_each(|(segmentation, mask)| segmentation.draw(image.size(), mask))
                .map_err(|why| self.sample_error(sample, why))
        })?;
        drop(stacks);
        Ok(list.finish())
    }
}

fn annotation(dtype: DType, layout: &str) -> Spec {
    Spec::new(dtype, layout.len()).with_layout(layout)
}

impl Source for Coco {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let read = |&(name, kind)| match name {
            "image" => read_files(self, request, &self.storage, kind, |index| Ok(self.locate(index))),
            "boxes" => self.read_rows(
                request,
                (Spec::BOXES, kind),
                &[4],
                |&Annotation { bbox: [x, y, width, height], .. }| [x, y, x + width, y + height],
            ),
            "labels" => {
                self.read_rows(request, (Spec::LABELS, kind), &[], |annotation| [annotation.category_id.0])
            }
            "masks" => self.read_masks(request, kind),
            "keypoints" => {
                self.read_rows(request, (Spec::KEYPOINTS, kind), &[self.keypoints, 3], |annotation| {
                    annotation
                        .keypoints
                        .iter()
                        .flatten()
                        .copied()
                        .chain(std::iter::repeat(0.0))
                        .take(3 * self.keypoints)
                })
            }
            "image_id" => TensorListMut::from_scalars(
                request.memory,
                kind,
                request.samples.iter().map(|sample| self.images[sample.index as usize].id.0),
            ),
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
        (index < self.len()).then(|| self.locate(index).shown())
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        self.images.get(index as usize).map(Image::size)
    }
}

impl Dataset for Coco {
    fn len(&self) -> u64 {
        self.images.len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::new("image", Spec::bytes()),
            Field::new("boxes", annotation(DType::F32, Spec::BOXES)),
            Field::new("labels", annotation(DType::I64, Spec::LABELS)),
            Field::new("masks", annotation(DType::U8, Spec::MASKS)),
            Field::new("keypoints", annotation(DType::F32, Spec::KEYPOINTS)),
            Field::new("image_id", Spec::new(DType::I64, 0)),
            Field::new("path", Spec::text()),
        ]
    }
}
