//! The fields that a Parquet schema's columns become.
//!
//! Each leaf of the schema is one field. A struct's members are named `struct.member`, and each list around a leaf
//! adds an axis.

use std::collections::{HashMap, HashSet};

use forebay_core::{DType, Field, Spec};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescPtr, Type};
use serde::Deserialize;

use super::durations;
use crate::text::unique_field_name;

/// How a stored value becomes an element of its field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conversion {
    /// The bytes are kept, or an integer's low bytes.
    Plain,
    /// An unsigned 64-bit integer, which must fit into a signed one.
    Unsigned,
    /// A count of this unit of time.
    Time(&'static str),
    /// An integer with this many decimal places.
    Decimal(i32),
    /// The strings of a list are joined into a JSON array.
    JsonArray,
}

/// A column's part in Hugging Face's `struct<bytes, path>`, which holds an image, a sound or a video.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FilePart {
    Bytes,
    Path,
}

pub(super) struct Column {
    pub(super) field: Field,
    pub(super) conversion: Conversion,
    pub(super) file_part: Option<FilePart>,
    /// For each list around the leaf, from the outermost: the definition level of a list that is not empty.
    pub(super) list_levels: Vec<i16>,
    /// The names of Hugging Face's `ClassLabel`.
    pub(super) classes: Option<Vec<String>>,
    /// The units of the durations in the top-level column that this is a part of.
    duration_units: Vec<&'static str>,
    /// The column's place among the leaves of its file.
    pub(super) leaf: usize,
    pub(super) descriptor: ColumnDescPtr,
}

impl Column {
    /// The type, for comparing files and for messages.
    fn shown_type(&self) -> String {
        match self.conversion {
            Conversion::Time(unit) => format!("{} in {unit}", self.field.spec),
            Conversion::JsonArray => "a list of text".into(),
            _ if self.duration_units.is_empty() => self.field.spec.to_string(),
            _ => format!("{} in {}", self.field.spec, self.duration_units.join(" and ")),
        }
    }
}

#[derive(Default)]
pub(super) struct Schema {
    pub(super) columns: Vec<Column>,
    /// The names of the columns that no field can hold.
    pub(super) left_out: Vec<String>,
}

/// The metadata that the `datasets` package writes under the key `huggingface`.
#[derive(Deserialize)]
struct HuggingFace {
    info: Info,
}

#[derive(Deserialize)]
struct Info {
    features: HashMap<String, serde_json::Value>,
}

fn stored_under<'a>(metadata: &'a FileMetaData, key: &str) -> Option<&'a str> {
    metadata.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

/// What `datasets` and Arrow add to a file's schema.
pub(super) fn additions(metadata: &FileMetaData) -> [Option<&str>; 2] {
    ["huggingface", "ARROW:schema"].map(|key| stored_under(metadata, key))
}

fn class_names(feature: &serde_json::Value) -> Option<Vec<String>> {
    let names = feature.get("names").filter(|_| feature["_type"] == "ClassLabel")?;
    Vec::deserialize(names).ok()
}

fn unit_name(unit: &TimeUnit) -> &'static str {
    match unit {
        TimeUnit::MILLIS => "milliseconds",
        TimeUnit::MICROS => "microseconds",
        TimeUnit::NANOS => "nanoseconds",
    }
}

/// The type of one stored value, and how it is converted.
fn element(column: &ColumnDescPtr) -> (Spec, Conversion) {
    use ConvertedType::*;
    let scalar = |dtype| (Spec::new(dtype, 0), Conversion::Plain);
    let integer = if column.physical_type() == Physical::INT32 { DType::I32 } else { DType::I64 };
    let time = |unit| (Spec::new(integer, 0), Conversion::Time(unit));
    match (column.physical_type(), column.converted_type(), column.logical_type_ref()) {
        (_, DECIMAL, _) => (Spec::new(DType::F64, 0), Conversion::Decimal(column.type_scale())),
        (Physical::BOOLEAN, ..) => scalar(DType::Bool),
        (Physical::FLOAT, ..) => scalar(DType::F32),
        (Physical::DOUBLE, ..) => scalar(DType::F64),
        (Physical::INT96, ..) => time("nanoseconds"),
        (Physical::BYTE_ARRAY, UTF8 | ENUM | JSON, _) => (Spec::text(), Conversion::Plain),
        (Physical::FIXED_LEN_BYTE_ARRAY, _, Some(LogicalType::Float16)) => scalar(DType::F16),
        (Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, ..) => (Spec::bytes(), Conversion::Plain),
        (_, _, Some(LogicalType::Timestamp(stamp))) => time(unit_name(&stamp.unit)),
        (_, _, Some(LogicalType::Time(of_day))) => time(unit_name(&of_day.unit)),
        (_, TIMESTAMP_MILLIS | TIME_MILLIS, _) => time("milliseconds"),
        (_, TIMESTAMP_MICROS | TIME_MICROS, _) => time("microseconds"),
        (_, DATE, _) => time("days"),
        (Physical::INT32, INT_8, _) => scalar(DType::I8),
        (Physical::INT32, UINT_8, _) => scalar(DType::U8),
        (Physical::INT32, INT_16, _) => scalar(DType::I16),
        (Physical::INT32, UINT_16, _) => scalar(DType::U16),
        (Physical::INT32, UINT_32, _) => scalar(DType::U32),
        (Physical::INT64, UINT_64, _) => (Spec::new(DType::I64, 0), Conversion::Unsigned),
        _ => scalar(integer),
    }
}

/// The way from the schema's root to one of its nodes.
#[derive(Clone, Default)]
struct Place<'a> {
    names: Vec<&'a str>,
    level: i16,
    list_levels: Vec<i16>,
    file_part: Option<FilePart>,
}

fn is_file_struct(group: &Type) -> bool {
    let is_member = |member: &Type, name| {
        member.name() == name && member.is_primitive() && member.get_physical_type() == Physical::BYTE_ARRAY
    };
    matches!(group.get_fields(), [a, b] if (is_member(a, "bytes") && is_member(b, "path")) || (is_member(a, "path") && is_member(b, "bytes")))
}

/// Appends the place of each leaf at or below `node`. `unnamed` counts the levels from here on that only wrap a list's
/// elements.
fn collect_leaves<'a>(node: &'a Type, mut place: Place<'a>, unnamed: u8, leaves: &mut Vec<Place<'a>>) {
    let info = node.get_basic_info();
    place.names.extend((unnamed == 0).then(|| node.name()));
    let repetition = if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED };
    place.level += i16::from(repetition != Repetition::REQUIRED);
    place.list_levels.extend((repetition == Repetition::REPEATED).then_some(place.level));
    if node.is_primitive() {
        return leaves.push(place);
    }
    let members = node.get_fields();
    // Older writers make the repeated level itself the element.
    let is_element = members.len() > 1 || node.name() == "array" || node.name().ends_with("_tuple");
    let unnamed_below = match info.converted_type() {
        ConvertedType::LIST => 2,
        ConvertedType::MAP => 1,
        _ => u8::from(unnamed == 2 && !is_element),
    };
    for member in members {
        let file_part = is_file_struct(node)
            .then(|| if member.name() == "bytes" { FilePart::Bytes } else { FilePart::Path });
        let unnamed = if file_part == Some(FilePart::Bytes) { 1 } else { unnamed_below };
        collect_leaves(member, Place { file_part, ..place.clone() }, unnamed, leaves);
    }
}

impl Schema {
    pub(super) fn of(metadata: &FileMetaData) -> Self {
        let [hugging_face, arrow] = additions(metadata);
        let durations = arrow.and_then(durations::units).unwrap_or_default();
        let features = hugging_face.and_then(|text| serde_json::from_str::<HuggingFace>(text).ok());
        let features = features.map(|metadata| metadata.info.features).unwrap_or_default();
        let (mut schema, mut places) = (Self::default(), Vec::new());
        for node in metadata.schema().get_fields() {
            collect_leaves(node, Place::default(), 0, &mut places);
        }
        let mut taken = HashSet::<String>::new();
        for (leaf, (place, descriptor)) in
            places.into_iter().zip(metadata.schema_descr().columns()).enumerate()
        {
            let (stored_name, axes) = (place.names.join("."), place.list_levels.len());
            let (spec, conversion) = match element(descriptor) {
                (spec, conversion) if spec.is_numeric() && axes <= Spec::MAX_NDIM => {
                    (Spec::new(spec.dtype, axes), conversion)
                }
                flat if axes == 0 => flat,
                (spec, _) if spec == Spec::text() && axes == 1 && place.file_part.is_none() => {
                    (spec, Conversion::JsonArray)
                }
                _ => {
                    schema.left_out.extend((place.file_part != Some(FilePart::Path)).then_some(stored_name));
                    continue;
                }
            };
            let name = unique_field_name(&stored_name, &[], |name| taken.contains(name));
            taken.insert(name.clone());
            schema.columns.push(Column {
                classes: features
                    .get(&stored_name)
                    .and_then(class_names)
                    .filter(|_| spec == Spec::new(DType::I64, 0)),
                field: Field::new(name, spec),
                conversion,
                file_part: place.file_part,
                duration_units: durations.get(place.names[0]).cloned().unwrap_or_default(),
                list_levels: place.list_levels,
                leaf,
                descriptor: descriptor.clone(),
            });
        }
        schema
    }

    /// Puts the columns into the order of `first`'s. Fails with the first difference between the two.
    pub(super) fn align_with(&mut self, first: &Self) -> Result<(), String> {
        let mut own: HashMap<String, Column> =
            self.columns.drain(..).map(|column| (column.field.name.clone(), column)).collect();
        for expected in &first.columns {
            let name = &expected.field.name;
            let column = own.remove(name).ok_or_else(|| format!("it lacks the column {name:?}"))?;
            let (found, wanted) = (column.shown_type(), expected.shown_type());
            if found != wanted {
                return Err(format!("its column {name:?} is {found}, and not {wanted}"));
            }
            if column.classes != expected.classes {
                return Err(format!("its column {name:?} has other class names"));
            }
            self.columns.push(column);
        }
        own.into_keys().min().map_or(Ok(()), |name| Err(format!("it has the further column {name:?}")))
    }
}
