//! Keeps the open loaders of a process from giving one class two labels.

use std::sync::{Arc, Weak};

use forebay_core::sync::Mutex;
use forebay_core::{ClassNames, Error, Result};

use crate::classes::{LabelsByName, labels_by_name};
use crate::per_process::PerProcess;
use crate::strings::quoted;

/// A forked child starts with none, as it cannot use its parent's loaders.
static OPEN: PerProcess<Mutex<Vec<Weak<Numbering>>>> = PerProcess::new();

struct Numbering {
    labels: LabelsByName,
    is_given: bool,
}

impl Numbering {
    /// The first class that has another label in `whole`, with both labels. `None` also if `whole` lacks
    /// one of these classes, since the two datasets may then be unrelated.
    fn clash_within(&self, whole: &Self) -> Option<(&[u8], usize, usize)> {
        let pairs = self.labels.iter().map(|(name, &own)| Some((&name[..], own, *whole.labels.get(name)?)));
        let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
        pairs.into_iter().filter(|(_, own, other)| own != other).min()
    }

    fn check_against(&self, open: &Self) -> Result<()> {
        if self.is_given && open.is_given {
            return Ok(());
        }
        let reversed = || open.clash_within(self).map(|(name, there, here)| (name, here, there));
        let Some((name, here, there)) = self.clash_within(open).or_else(reversed) else { return Ok(()) };
        Err(Error::Argument(format!(
            "the class {} has the label {here} among this dataset's {} classes, but {there} among the {} of \
             a loader that is open. Give both datasets the same classes=, as in classes=train.classes; if \
             they are unrelated, give each its own or close the other loader",
            quoted(name),
            self.labels.len(),
            open.labels.len(),
        )))
    }
}

/// Held by a loader for as long as it delivers labels that have names.
///
/// A validation set that lacks a class numbers the later ones differently from its training set, and
/// neither dataset can see that alone.
pub struct ClassGuard {
    _registered: Arc<Numbering>,
}

impl ClassGuard {
    /// Fails if a living guard's classes are a subset or a superset of these, and one has two labels. Two
    /// numberings that users gave themselves never fail.
    pub fn register(classes: &ClassNames) -> Result<Self> {
        let new =
            Arc::new(Numbering { labels: labels_by_name(&classes.names)?, is_given: classes.are_given });
        let mut open = OPEN.get().lock();
        open.retain(|other| other.strong_count() > 0);
        open.iter().filter_map(Weak::upgrade).try_for_each(|other| new.check_against(&other))?;
        open.push(Arc::downgrade(&new));
        Ok(Self { _registered: new })
    }
}
