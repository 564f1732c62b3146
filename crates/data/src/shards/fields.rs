//! The fields of a dataset of shards.

use std::collections::BTreeSet;

use forebay_core::{DType, Error, Field, Result, Spec, unknown_name};

use super::WebDatasetOptions;
use super::shard::StoredField;
use crate::text;

fn default_type(extension: &str) -> Spec {
    match extension.rsplit('.').next().unwrap_or_default() {
        "cls" | "cls2" | "class" | "count" | "index" | "inx" | "id" => Spec::new(DType::I64, 0),
        "txt" | "text" | "transcript" | "json" | "jsn" => Spec::text(),
        _ => Spec::bytes(),
    }
}

/// One field for each extension, and those that the options add.
pub(super) fn fields(extensions: &BTreeSet<&str>, options: &WebDatasetOptions) -> Result<Vec<StoredField>> {
    let own = |&extension: &&str| {
        (
            Field::new(text::field_name(extension, &["key"]), default_type(extension)),
            vec![extension.to_owned()],
        )
    };
    let mut fields = Vec::from_iter(extensions.iter().map(own));
    for (name, choices) in &options.aliases {
        let found = choices.iter().find(|choice| extensions.contains(&choice[..]));
        let found = found.ok_or_else(|| {
            Error::Argument(unknown_name("extension", &choices.join(";"), extensions.iter().copied()))
        })?;
        text::refuse_built_in(name, &["key"])?;
        fields.retain(|(field, _)| field.name != *name);
        fields.push((Field::new(name, default_type(found)), choices.clone()));
    }
    text::set_types(&mut fields, &options.types).map(|()| fields)
}
