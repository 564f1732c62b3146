//! Numbers a manifest's labels. A numeric label is kept, and a name becomes its index among the classes.

use std::collections::HashMap;
use std::ffi::OsString;

use forebay_core::{ClassNames, Result, unknown_name};

use crate::classes::{LabelsByName, composed, folded, labels_by_name};
use crate::listing::compare;
use crate::strings::{os_string, quoted};
use crate::text::{float, integer, is_missing};

#[derive(Default)]
pub(super) struct Labels {
    /// Each row's label. Until `finish`, names that were not given are numbered in order of first appearance.
    values: Vec<i64>,
    by_name: LabelsByName,
    /// The classes that the user gave, if any.
    given: Option<ClassNames>,
    /// For the given classes whose names are numbers: the label of each number.
    by_number: HashMap<i64, usize>,
    /// The first line and the spelling of each name that was found, by its [`folded`] form.
    spellings: HashMap<String, (usize, String)>,
    /// The line of the first label, and whether that label is a number.
    first: Option<(usize, bool)>,
}

/// Whether a label is a mark such as `?`, or an error value of pandas or of a spreadsheet in any language.
fn is_placeholder(label: &str) -> bool {
    let is_error_name =
        |name: &str| name.trim_end_matches("/0!").chars().all(|c| c.is_uppercase() || "/!?¡¿._".contains(c));
    !label.contains(char::is_alphanumeric)
        || label.strip_prefix('#').is_some_and(is_error_name)
        || label.strip_prefix("Err:").is_some_and(|code| integer(code.as_bytes()).is_some())
        || label.trim_end_matches('.').eq_ignore_ascii_case("n.a")
        || label == "NaT"
}

impl Labels {
    pub(super) fn new(given: Option<&[OsString]>) -> Result<Self> {
        let classes = given.unwrap_or_default();
        let numbered = |(label, class): (usize, &OsString)| Some((integer(class.as_encoded_bytes())?, label));
        Ok(Self {
            by_name: labels_by_name(classes)?,
            by_number: classes.iter().enumerate().rev().filter_map(numbered).collect(),
            given: given.map(ClassNames::given),
            ..Self::default()
        })
    }

    pub(super) fn is_given(&self, name: &str) -> bool {
        self.given.is_some() && self.by_name.contains_key(&*composed(name.as_bytes()))
    }

    pub(super) fn push(&mut self, line: usize, label: &str) -> Result<(), String> {
        if label.is_empty() {
            return Err("its label is missing".into());
        }
        let value = match (self.by_name.get(&*composed(label.as_bytes())), &self.given) {
            (Some(&known), _) => known as i64,
            (None, Some(given)) => self.number_among(&given.names, label)?,
            (None, None) => self.add(line, label)?,
        };
        self.values.push(value);
        Ok(())
    }

    /// Resolves a label that is not the name of a given class. If any class is named with a number, the label
    /// must equal such a number. Otherwise the label is an index into `classes`.
    fn number_among(&self, classes: &[OsString], label: &str) -> Result<i64, String> {
        let value = integer(label.as_bytes()).and_then(|number| match self.by_number.get(&number) {
            Some(&label) => Some(label as i64),
            None => {
                (self.by_number.is_empty() && (0..classes.len() as i64).contains(&number)).then_some(number)
            }
        });
        value.ok_or_else(|| {
            let names = Vec::from_iter(classes.iter().map(|class| class.to_string_lossy()));
            unknown_name("class", &label[..label.floor_char_boundary(200)], names.iter().map(AsRef::as_ref))
        })
    }

    /// Returns the value of a numeric label, or numbers a name that has not appeared before.
    fn add(&mut self, line: usize, label: &str) -> Result<i64, String> {
        let refuse = |why: &str| Err(format!("the label {} {why}", quoted(label.as_bytes())));
        let number = integer(label.as_bytes());
        if number.is_none() {
            if label.contains(char::is_control) {
                return refuse("has a control character; delete that, or list the label in classes");
            }
            if is_missing(label.as_bytes()) || is_placeholder(label) {
                return refuse(
                    "stands for a missing value; delete the row, or if it is a class, list it in classes",
                );
            }
            let mut parts = label.split([' ', ',', ';', '|', '[', ']']).filter(|part| !part.is_empty());
            if parts.all(|part| float(part.as_bytes()).is_some()) {
                return refuse(
                    "is neither a whole number nor a name; with label_column=None the column is an ordinary field",
                );
            }
        }
        let (first, is_number) = *self.first.get_or_insert((line, number.is_some()));
        if is_number != number.is_some() {
            let [this, that] = if is_number { ["name", "number"] } else { ["number", "name"] };
            return refuse(&format!(
                "is a {this}, but that in line {first} is a {that}; if all are names, list them in classes"
            ));
        }
        if let Some(number) = number {
            return Ok(number);
        }
        if let Some((line, other)) = self.spellings.insert(folded(label.as_bytes()), (line, label.into())) {
            return refuse(&format!(
                "looks like another spelling of {} in line {line}; spell them alike, or if they are \
                 two classes, list them in classes",
                quoted(other.as_bytes())
            ));
        }
        let appearance = self.by_name.len();
        self.by_name.insert(composed(label.as_bytes()).into_owned(), appearance);
        Ok(appearance as i64)
    }

    /// Returns each row's label, and the class names if there are any. Names that were found are sorted.
    pub(super) fn finish(mut self) -> (Vec<i64>, Option<ClassNames>) {
        if self.given.is_some() || self.by_name.is_empty() {
            return (self.values, self.given);
        }
        let mut names = Vec::from_iter(self.by_name);
        names.sort_by(|(a, _), (b, _)| compare(a, b));
        let mut places = vec![0; names.len()];
        names.iter().zip(0..).for_each(|((_, appearance), place)| places[*appearance] = place);
        self.values.iter_mut().for_each(|value| *value = places[*value as usize]);
        (self.values, Some(ClassNames::found(names.iter().map(|(name, _)| os_string(name)))))
    }
}
