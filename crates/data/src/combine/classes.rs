//! One numbering for the classes of several datasets.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use forebay_core::{ClassNames, DType, Dataset, Error, Field, Result, Spec};

use crate::classes::{composed, folded, labels_by_name};
use crate::listing::compare;
use crate::text::integer;

/// The classes of a concatenation.
pub(super) struct SharedClasses {
    pub(super) names: ClassNames,
    /// For each dataset, a table from its own labels to the shared ones. `None` if no label changes.
    pub(super) new_labels: Vec<Option<Arc<[i64]>>>,
}

impl SharedClasses {
    /// `None` if no dataset has class names. A dataset without names is assumed to use the shared numbering.
    /// That is refused if the datasets with names number their classes differently from each other.
    pub(super) fn of(datasets: &[Arc<dyn Dataset>], fields: &[Field]) -> Result<Option<Self>> {
        let lists = Vec::from_iter(datasets.iter().filter_map(|dataset| dataset.class_names()));
        let is_shared =
            |list: &&ClassNames| fields.contains(&Field::new(&list.field, Spec::new(DType::I64, 0)));
        let lists = Vec::from_iter(lists.into_iter().filter(is_shared));
        let Some(first) = lists.first() else { return Ok(None) };
        if let Some(other) = lists.iter().find(|other| other.field != first.field) {
            return Err(Error::Argument(format!(
                "the classes of one dataset are those of its field {:?}, and of another those of {:?}",
                first.field, other.field
            )));
        }
        if lists.iter().all(|list| list.names == first.names) {
            let names = lists.iter().find(|list| list.are_given).unwrap_or(first);
            check_unnamed(datasets, names)?;
            return Ok(Some(Self { names: (*names).clone(), new_labels: vec![None; datasets.len()] }));
        }

        let mut names = union(&lists)?;
        names.field.clone_from(&first.field);
        let labels = labels_by_name(&names.names)?;
        let renumbered = |own: &ClassNames| {
            let label = |name: &OsString| labels[&*composed(name.as_encoded_bytes())] as i64;
            let new: Arc<[i64]> = own.names.iter().map(label).collect();
            new.iter().zip(0..).any(|(&new, old)| new != old).then_some(new)
        };
        let new_labels = Vec::from_iter(
            datasets.iter().map(|dataset| dataset.class_names().filter(is_shared).and_then(renumbered)),
        );
        if let Some(at) = datasets.iter().position(is_unnamed)
            && new_labels.iter().any(Option::is_some)
        {
            return Err(Error::Argument(format!(
                "cannot tell what the labels of dataset {at} mean: they have no names, and the other \
                 datasets number their classes differently. Open those with the same classes="
            )));
        }
        check_unnamed(datasets, &names)?;
        Ok(Some(Self { names, new_labels }))
    }
}

fn is_unnamed(dataset: &Arc<dyn Dataset>) -> bool {
    dataset.class_names().is_none() && !dataset.is_empty()
}

/// Refuses a dataset without class names if its labels are ambiguous or out of range. They are ambiguous if a
/// class is named with a number that is not its label. Negative labels usually mean "no class", and pass.
fn check_unnamed(datasets: &[Arc<dyn Dataset>], classes: &ClassNames) -> Result<()> {
    let is_other_number = |(label, name): &(i64, &OsString)| {
        integer(name.as_encoded_bytes()).is_some_and(|number| number != *label)
    };
    let (numeral, count) = ((0..).zip(&*classes.names).find(is_other_number), classes.names.len() as i64);
    for (at, dataset) in datasets.iter().enumerate().filter(|(_, dataset)| is_unnamed(dataset)) {
        let mut labels = (0..dataset.len()).map_while(|index| dataset.listed_label(index));
        let why = if let Some((label, name)) = numeral {
            format!("the class {name:?} of the other datasets has the label {label}")
        } else if let Some(label) = labels.find(|&label| label >= count) {
            format!("its label {label} is none of the {count} classes of the other datasets")
        } else {
            continue;
        };
        return Err(Error::Argument(format!(
            "cannot tell what the labels of dataset {at} mean: they have no names, and {why}. Open all \
             datasets with the same classes="
        )));
    }
    Ok(())
}

/// The classes of all lists. If some lists have every class and agree on the order, that order is kept, and
/// lists that the user gave take precedence. Otherwise the classes are sorted.
fn union(lists: &[&ClassNames]) -> Result<ClassNames> {
    let key = |name: &OsString| composed(name.as_encoded_bytes()).into_owned();
    let mut seen = HashSet::new();
    let mut all =
        Vec::from_iter(lists.iter().flat_map(|list| &*list.names).filter(|name| seen.insert(key(name))));

    let mut complete = Vec::from_iter(lists.iter().filter(|list| list.names.len() == all.len()));
    if complete.iter().any(|list| list.are_given) {
        complete.retain(|list| list.are_given);
    }
    match complete.split_first() {
        Some((first, others)) => {
            if others.iter().all(|other| other.names.iter().map(key).eq(first.names.iter().map(key))) {
                return Ok((**first).clone());
            }
        }
        None => check_spellings(lists)?,
    }
    all.sort_by(|a, b| compare(&composed(a.as_encoded_bytes()), &composed(b.as_encoded_bytes())));
    Ok(ClassNames::found(all))
}

/// Refuses `Cat` in one list beside `cat` in another, unless some list has both.
fn check_spellings(lists: &[&ClassNames]) -> Result<()> {
    // For each folded name: all of its spellings, and the most spellings that any single list has.
    let mut spellings = HashMap::<String, (Vec<&OsString>, usize)>::new();
    for list in lists {
        let mut counts = HashMap::<String, usize>::new();
        for name in &*list.names {
            let lower = folded(name.as_encoded_bytes());
            let (known, most) = spellings.entry(lower.clone()).or_default();
            if known
                .iter()
                .all(|other| composed(other.as_encoded_bytes()) != composed(name.as_encoded_bytes()))
            {
                known.push(name);
            }
            *most = (*most).max(*counts.entry(lower).and_modify(|count| *count += 1).or_insert(1));
        }
    }
    match spellings.into_values().filter(|(known, most)| known.len() > *most).min() {
        Some((known, _)) => Err(Error::Argument(format!(
            "the classes {known:?} of these datasets look like spellings of one name; spell them alike, \
             or if they are different classes, list them in classes="
        ))),
        None => Ok(()),
    }
}
