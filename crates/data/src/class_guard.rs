//! Keeps the open loaders of a process from giving one class two labels.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use forebay_core::sync::Mutex;
use forebay_core::{CategoryNames, ClassNames, Dataset, Error, Result};

use crate::classes::{composed, labels_by_name};
use crate::per_process::PerProcess;
use crate::strings::quoted;

/// The numberings of all open loaders. A forked child starts with none, since it cannot use its parent's
/// loaders.
static OPEN: PerProcess<Mutex<Vec<Weak<Numbering>>>> = PerProcess::new();

/// The most distinct labels that are remembered for a dataset whose labels have no names.
const MAX_NUMBERS: usize = 1 << 17;

/// The labels that one loader gives to its classes.
struct Numbering {
    /// The label of each class, by its [`composed`] name.
    labels: HashMap<Vec<u8>, i64>,
    /// Whether the user chose this numbering, for example with `classes=`.
    is_given: bool,
    /// Whether these are the categories of annotations, which are never compared with the classes of images.
    is_of_categories: bool,
}

impl Numbering {
    /// The first class whose label in `whole` differs from its label here, with both labels. `None` if there
    /// is no such class, and also if `whole` lacks one of the classes here, since the two datasets may then
    /// be unrelated.
    fn clash_within(&self, whole: &Self) -> Option<(&[u8], i64, i64)> {
        let pairs = self.labels.iter().map(|(name, &own)| Some((&name[..], own, *whole.labels.get(name)?)));
        let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
        pairs.into_iter().filter(|(_, own, other)| own != other).min()
    }

    fn check_against(&self, open: &Self) -> Result<()> {
        if (self.is_given && open.is_given) || self.is_of_categories != open.is_of_categories {
            return Ok(());
        }
        let reversed = || open.clash_within(self).map(|(name, there, here)| (name, here, there));
        let Some((name, here, there)) = self.clash_within(open).or_else(reversed) else { return Ok(()) };
        let remedy = if self.is_of_categories {
            "Category ids that are text are numbered in each file apart, so give both annotation files the \
             same list of \"categories\"; if they are unrelated, give both numbers as ids"
        } else {
            "Give both datasets the same classes=, as in classes=train.classes; if they are unrelated, give \
             each its own"
        };
        // The Python package recognizes this error by its last words.
        Err(Error::Argument(format!(
            "the class {} has the label {here} among this dataset's {} classes, but {there} among the {} of \
             a loader that is open. {remedy} or close the other loader",
            quoted(name),
            self.labels.len(),
            open.labels.len(),
        )))
    }
}

/// Held by a loader for as long as it delivers labels that have names.
///
/// A validation set that lacks a class numbers the later classes differently from its training set. Neither
/// dataset can see that alone, so the open loaders are compared with each other.
pub struct ClassGuard {
    _registered: Arc<Numbering>,
}

impl ClassGuard {
    /// Fails if another guard's classes are a subset or a superset of `classes`, and some class has different
    /// labels in the two. Two numberings that the user chose explicitly never conflict.
    pub fn register(classes: &ClassNames) -> Result<Self> {
        let labels = labels_by_name(&classes.names)?.into_iter().map(|(name, label)| (name, label as i64));
        Self::of(Numbering { labels: labels.collect(), is_given: classes.are_given, is_of_categories: false })
    }

    /// As [`register`](Self::register), for the categories of annotations.
    #[doc(hidden)]
    pub fn register_categories(categories: &CategoryNames) -> Result<Self> {
        let labels =
            categories.names.iter().map(|(&label, name)| (composed(name.as_bytes()).into_owned(), label));
        Self::of(Numbering {
            labels: labels.collect(),
            is_given: categories.are_given,
            is_of_categories: true,
        })
    }

    /// As [`register`](Self::register), for a manifest whose labels are numbers. Each number counts as a
    /// class name, since a folder named `1` need not have the label 1. `None` for other datasets.
    #[doc(hidden)]
    pub fn register_numbers(dataset: &dyn Dataset) -> Option<Result<Self>> {
        let mut numbers = HashSet::new();
        for label in (0..dataset.len()).map_while(|index| dataset.listed_label(index)) {
            if label >= 0 && numbers.insert(label) && numbers.len() == MAX_NUMBERS {
                break;
            }
        }
        let labels =
            HashMap::from_iter(numbers.into_iter().map(|label| (label.to_string().into_bytes(), label)));
        (!labels.is_empty()).then(|| Self::of(Numbering { labels, is_given: false, is_of_categories: false }))
    }

    fn of(numbering: Numbering) -> Result<Self> {
        let new = Arc::new(numbering);
        let mut open = OPEN.get().lock();
        open.retain(|other| other.strong_count() > 0);
        open.iter().filter_map(Weak::upgrade).try_for_each(|other| new.check_against(&other))?;
        open.push(Arc::downgrade(&new));
        Ok(Self { _registered: new })
    }
}
