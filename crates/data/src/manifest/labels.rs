//! A manifest's labels: numbers as they are, or names by their place among the classes.

use std::collections::HashMap;
use std::ffi::OsString;

use crate::listing::compare;
use crate::strings::{os_string, quoted};
use crate::text::{float, integer};

#[derive(Default)]
pub(super) struct Labels {
    /// Until `finish`, a name that was not given in advance stands as the number of its first appearance.
    values: Vec<i64>,
    names: HashMap<Vec<u8>, i64>,
    given: Option<Vec<OsString>>,
    /// The line of the first label, and whether that is a number.
    first: Option<(u64, bool)>,
}

impl Labels {
    pub(super) fn new(given: Option<Vec<OsString>>) -> Result<Self, String> {
        let mut names = HashMap::new();
        for (class, label) in given.iter().flatten().zip(0..) {
            if names.insert(class.as_encoded_bytes().to_vec(), label).is_some() {
                return Err(format!("classes names {class:?} twice"));
            }
        }
        Ok(Self { names, given, ..Self::default() })
    }

    pub(super) fn push(&mut self, line: u64, label: &[u8]) -> Result<(), String> {
        if label.is_empty() {
            return Err("its label is missing".into());
        }
        let value = if self.given.is_some() { self.among_given(label)? } else { self.found(line, label)? };
        self.values.push(value);
        Ok(())
    }

    /// A number is a place among the classes, unless classes have numbers for names.
    fn among_given(&mut self, label: &[u8]) -> Result<i64, String> {
        if let Some(&known) = self.names.get(label) {
            return Ok(known);
        }
        let classes = self.given.as_deref().unwrap_or_default();
        let named = Vec::from_iter(classes.iter().map(|class| integer(class.as_encoded_bytes())));
        let value =
            integer(label).and_then(|number| match named.iter().position(|name| *name == Some(number)) {
                Some(at) => Some(at as i64),
                None => Some(number).filter(|number| {
                    named.iter().all(Option::is_none) && (0..classes.len() as i64).contains(number)
                }),
            });
        let value = value.ok_or_else(|| {
            let names = Vec::from_iter(classes.iter().map(|class| class.to_string_lossy()));
            forebay_core::unknown_name(
                "class",
                &String::from_utf8_lossy(&label[..label.len().min(200)]),
                names.iter().map(AsRef::as_ref),
            )
        })?;
        self.names.insert(label.to_vec(), value);
        Ok(value)
    }

    fn found(&mut self, line: u64, label: &[u8]) -> Result<i64, String> {
        let number = integer(label);
        let mut parts = label.split(|byte| b" ,;|[]".contains(byte)).filter(|part| !part.is_empty());
        if number.is_none() && parts.all(|part| float(part).is_some()) {
            return Err(format!(
                "the label {} is neither a whole number nor a name; with label_column=None the column is an ordinary field",
                quoted(label)
            ));
        }
        let (first, is_number) = *self.first.get_or_insert((line, number.is_some()));
        if is_number != number.is_some() {
            let [this, that] = if is_number { ["name", "number"] } else { ["number", "name"] };
            return Err(format!(
                "the label {} is a {this}, but that in line {first} is a {that}; if all are names, list them in classes",
                quoted(label)
            ));
        }
        let next = self.names.len() as i64;
        Ok(number
            .or_else(|| self.names.get(label).copied())
            .unwrap_or_else(|| *self.names.entry(label.to_vec()).or_insert(next)))
    }

    /// The labels, and the name of each if they have names.
    pub(super) fn finish(mut self) -> (Vec<i64>, Option<Vec<OsString>>) {
        if self.given.is_some() || self.names.is_empty() {
            return (self.values, self.given);
        }
        let mut names = Vec::from_iter(self.names);
        names.sort_by(|(a, _), (b, _)| compare(a, b));
        let mut places = vec![0; names.len()];
        names.iter().zip(0..).for_each(|((_, appearance), place)| places[*appearance as usize] = place);
        self.values.iter_mut().for_each(|value| *value = places[*value as usize]);
        (self.values, Some(names.iter().map(|(name, _)| os_string(name)).collect()))
    }
}
