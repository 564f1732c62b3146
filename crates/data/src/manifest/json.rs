//! Reads the rows of JSON Lines.

use std::borrow::Cow;
use std::io;

use serde_json::{Map, Value as Json};

use super::columns::Kind;
use super::line_error;
use super::rows::Rows;
use crate::text::trim;

pub(super) fn read(text: &str, rows: &mut Rows<'_>) -> io::Result<()> {
    let lines = (1..).zip(text.lines().map(trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let object = serde_json::from_str(line).map_err(|error| {
            let hint = if line.contains("NaN") { "; JSON has no NaN, so write null" } else { "" };
            format!(
                "it is not one JSON object: {}{hint}",
                error.to_string().replace("line 1 column", "column")
            )
        });
        object
            .and_then(|object| read_object(rows, number, &object))
            .map_err(|why| line_error(number, why))?;
    }
    Ok(())
}

fn read_object(rows: &mut Rows<'_>, line: usize, object: &Map<String, Json>) -> Result<(), String> {
    if rows.names.is_empty()
        || rows.names.iter().filter(|name| object.contains_key(*name)).count() < object.len()
    {
        rows.add_columns(&Vec::from_iter(object.keys().filter(|name| !rows.names.contains(name))))?;
    }
    let (texts, kinds): (Vec<_>, Vec<_>) = rows.names.iter().map(|name| cell(object.get(name))).unzip();
    let mut cells = Vec::from_iter(texts.iter().map(|text| &**text));
    for at in [rows.key_columns.path].into_iter().chain(rows.key_columns.label) {
        let name = &rows.names[at];
        if let Some(Json::Array(_) | Json::Object(_)) = object.get(name) {
            return Err(format!(
                "its {name:?} is not one name or number; with label_column=None labels are an ordinary field"
            ));
        }
        cells[at] = trim(cells[at]);
    }
    rows.push(line, &cells, |at| kinds[at])
}

fn cell(value: Option<&Json>) -> (Cow<'_, str>, Kind) {
    let text = match value {
        None | Some(Json::Null) => return ("".into(), Kind::Missing),
        Some(Json::String(text)) => return (text.into(), Kind::Text),
        Some(value) => value.to_string(),
    };
    let kind = match value {
        Some(Json::Array(items)) if items.iter().all(Json::is_i64) => Kind::Integers,
        Some(Json::Array(items)) if items.iter().all(Json::is_number) => Kind::Floats,
        _ => Kind::of(&text),
    };
    (text.into(), kind)
}
