//! The records of an annotation file. Each record is converted to a compact form as soon as it is parsed. An
//! unusable value spoils only the fields that need it.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::non_finite::NonFinite;
use super::pairs::partners;
use super::segmentation::Segmentation;
use super::values::{Id, float, integer, is_blank};

/// The most keypoints that an annotation may have.
pub(super) const MAX_KEYPOINTS: usize = 4096;

pub(super) struct Document {
    pub(super) images: Vec<Image>,
    pub(super) annotations: Vec<Annotation>,
    pub(super) categories: Vec<Category>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with images and annotations")]
struct StoredDocument {
    images: Option<Vec<Image>>,
    annotations: Option<Vec<Annotation>>,
    categories: Option<Vec<Category>>,
}

impl Document {
    /// Fails with `InvalidInput` for a file of another format, and with `InvalidData` for a damaged one.
    pub(super) fn parse(file: impl Read) -> io::Result<Self> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = BufReader::with_capacity(1 << 16, NonFinite::new(text));
        let other =
            |why| io::Error::new(io::ErrorKind::InvalidInput, format!("it is not in COCO's format: {why}"));
        if text.fill_buf()?.trim_ascii_start().starts_with(b"[") {
            return Err(other("it is a list, as of results, and not an object with images and annotations"));
        }
        let mut parser = serde_json::Deserializer::from_reader(text);
        let stored = StoredDocument::deserialize(&mut parser).map_err(damaged)?;
        let images = stored.images.ok_or_else(|| other("it has no \"images\""))?;
        parser.end().map_err(damaged)?;
        Ok(Self {
            images,
            annotations: stored.annotations.unwrap_or_default(),
            categories: stored.categories.unwrap_or_default(),
        })
    }
}

fn damaged(error: serde_json::Error) -> io::Error {
    if error.is_io() {
        return error.into();
    }
    let why = match error.to_string() {
        why if error.is_eof() => format!("it is empty or cut short: {why}"),
        why if why.starts_with("invalid unicode") => format!("it is not UTF-8, so save it as that: {why}"),
        why if error.is_syntax() => format!("it is not valid JSON: {why}"),
        why => format!("it is not in COCO's format: {why}"),
    };
    io::Error::new(io::ErrorKind::InvalidData, why)
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an image, which is an object")]
struct StoredImage {
    id: Value,
    file_name: Value,
    coco_url: Value,
    height: Value,
    width: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(from = "StoredImage")]
pub(super) struct Image {
    pub(super) id: Id,
    pub(super) file: File,
    /// The height and the width, if the record states both.
    pub(super) size: Option<[usize; 2]>,
}

#[derive(PartialEq)]
pub(super) enum File {
    /// The `file_name`, with forward slashes.
    Named(Box<str>),
    /// The last folder and the file name of the `coco_url`. LVIS has no `file_name`.
    InSplit(Box<str>, Box<str>),
    Missing,
}

impl From<StoredImage> for Image {
    fn from(StoredImage { id, file_name, coco_url, height, width }: StoredImage) -> Self {
        let in_split = || {
            let mut parts = coco_url.as_str()?.split('?').next()?.rsplit('/');
            let (name, split) = (parts.next().filter(|name| !name.is_empty())?, parts.next()?);
            Some(File::InSplit(split.into(), name.into()))
        };
        let named = file_name.as_str().filter(|name| !name.is_empty());
        let file = named.map(|name| File::Named(name.replace('\\', "/").into())).or_else(in_split);
        let side = |value| usize::try_from(integer(value)?).ok().filter(|&side| side > 0);
        let size = side(&height).zip(side(&width)).map(Into::into);
        Self { id: id.into(), file: file.unwrap_or(File::Missing), size }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an annotation, which is an object")]
struct StoredAnnotation {
    id: Value,
    #[serde(deserialize_with = "present")]
    image_id: Option<Value>,
    category_id: Value,
    bbox: Value,
    area: Value,
    iscrowd: Value,
    segmentation: Value,
    keypoints: Value,
}

/// Deserializes `null` as `Some`, so that it can be told from a missing key.
fn present<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// An optional field is `None` if its stored value is unusable.
#[derive(Deserialize)]
#[serde(try_from = "StoredAnnotation")]
pub(super) struct Annotation {
    pub(super) id: Id,
    pub(super) image_id: Id,
    pub(super) category_id: Id,
    /// The left, the top, the width and the height.
    pub(super) bbox: Option<[f32; 4]>,
    pub(super) area: Option<f32>,
    pub(super) is_crowd: Option<bool>,
    pub(super) segmentation: Segmentation,
    pub(super) keypoints: Option<Box<[[f32; 3]]>>,
    /// The length of the stored list of keypoints, if that is a flat list of numbers.
    pub(super) keypoint_numbers: Option<usize>,
}

impl TryFrom<StoredAnnotation> for Annotation {
    type Error = String;

    fn try_from(stored: StoredAnnotation) -> Result<Self, String> {
        let id = Id::from(stored.id);
        // This fails the whole file. No sample can be blamed, and skipping the annotation would silently
        // leave some image without an object.
        let image_id = stored.image_id.ok_or_else(|| format!("annotation {id} has no image_id"))?.into();
        let bbox = bbox(&stored.bbox);
        let flat =
            stored.keypoints.as_array().filter(|items| items.first().is_some_and(|item| !item.is_array()));
        Ok(Self {
            id,
            image_id,
            category_id: stored.category_id.into(),
            bbox,
            area: float(&stored.area)
                .map(|area| area as f32)
                .or(bbox.map(|[.., width, height]| width * height)),
            is_crowd: is_crowd(&stored.iscrowd),
            segmentation: Segmentation::parse(&stored.segmentation),
            keypoints: keypoints(&stored.keypoints),
            keypoint_numbers: flat.map(Vec::len),
        })
    }
}

fn bbox(value: &Value) -> Option<[f32; 4]> {
    let [x, y, width, height] = &value.as_array()?[..] else { return None };
    Some([float(x)?, float(y)?, float(width)?, float(height)?].map(|number| number as f32))
}

fn is_crowd(value: &Value) -> Option<bool> {
    let word = || crate::text::boolean(value.as_str()?.as_bytes());
    integer(value).map(|number| number != 0).or_else(word).or(is_blank(value).then_some(false))
}

/// Parses a flat list of x, y and visibility, or a list of such triples.
fn keypoints(value: &Value) -> Option<Box<[[f32; 3]]>> {
    let point = |triple: &[Value]| {
        let [x, y, visibility] = triple else { return None };
        let visibility = float(visibility)?;
        // A keypoint that is not labelled may have `NaN` or `null` as its coordinates.
        let coordinate = |value| float(value).or((visibility == 0.0).then_some(0.0));
        Some([coordinate(x)?, coordinate(y)?, visibility].map(|number| number as f32))
    };
    let points: Option<Box<[_]>> = match value.as_array() {
        _ if is_blank(value) => Some([].into()),
        Some(triples) if triples[0].is_array() => {
            triples.iter().map(|each| point(each.as_array()?)).collect()
        }
        numbers => numbers?.chunks(3).map(point).collect(),
    };
    points.filter(|points| points.len() <= MAX_KEYPOINTS)
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a category, which is an object")]
struct StoredCategory {
    id: Value,
    name: Value,
    keypoints: Value,
}

#[derive(Deserialize)]
#[serde(from = "StoredCategory")]
pub(super) struct Category {
    pub(super) id: Id,
    pub(super) name: String,
    /// See [`partners`].
    pub(super) partners: Box<[i64]>,
}

impl From<StoredCategory> for Category {
    fn from(StoredCategory { id, name, keypoints }: StoredCategory) -> Self {
        let text = |value: &Value| Id::from(value.clone()).text();
        let names = Vec::from_iter(keypoints.as_array().into_iter().flatten().take(MAX_KEYPOINTS).map(text));
        Self {
            name: text(if is_blank(&name) { &id } else { &name }),
            id: id.into(),
            partners: partners(&names),
        }
    }
}
