//! Parses numbers and ids, in any of the ways that annotation tools write them.

use std::fmt;

use serde_json::Value;

use crate::strings::quoted;
use crate::text;

/// Parses `3`, `3.0`, `"3"` or `true`.
pub(super) fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Number(number) => number.as_i64().or_else(|| text::integer(number.to_string().as_bytes())),
        Value::String(digits) => text::integer(digits.as_bytes()),
        _ => value.as_bool().map(i64::from),
    }
}

/// Parses `2.5` or `"2.5"`, if the number is finite as an `f32`.
pub(super) fn float(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| text::float(value.as_str()?.as_bytes()));
    number.filter(|&number| (number as f32).is_finite())
}

/// Whether the value is `null`, or an empty string, list or object.
pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => value.is_null(),
    }
}

/// The id of an image, an annotation or a category.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Id {
    Number(i64),
    Text(Box<str>),
    Missing,
}

impl From<Value> for Id {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.into()),
            _ if is_blank(&value) => Self::Missing,
            _ => integer(&value).map_or_else(|| Self::Text(value.to_string().into()), Self::Number),
        }
    }
}

impl Id {
    /// The id as a number. Text such as `"007"` counts too.
    pub(super) fn number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(digits) => text::integer(digits.as_bytes()),
            Self::Missing => None,
        }
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.to_string(),
            Self::Missing => String::new(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(&quoted(text.as_bytes())),
            Self::Missing => f.write_str("without an id"),
        }
    }
}

/// How the ids of one kind of record are compared and sorted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IdKind {
    Numbers,
    Texts,
}

impl IdKind {
    /// Ids are numbers if each can be parsed as one, unless that would merge two ids such as `"7"` and
    /// `"007"`.
    pub(super) fn of<'a>(ids: impl Iterator<Item = &'a Id>) -> Self {
        let mut ids = Vec::from_iter(ids.filter(|id| **id != Id::Missing).map(|id| (id.number(), id)));
        ids.sort_unstable();
        let is_text = ids.first().is_some_and(|(number, _)| number.is_none())
            || ids.array_windows().any(|[a, b]| a.0 == b.0 && a.1.text() != b.1.text());
        if is_text { Self::Texts } else { Self::Numbers }
    }

    /// Converts `id` to this kind where possible, so that `7` and `"7"` compare equal.
    pub(super) fn normalized(self, id: &Id) -> Id {
        match (self, id) {
            (Self::Texts, Id::Number(_)) => Id::Text(id.text().into()),
            (Self::Numbers, Id::Text(_)) => id.number().map_or_else(|| id.clone(), Id::Number),
            _ => id.clone(),
        }
    }
}
