//! Where samples come from.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::ThreadPool;

use crate::sync::Mutex;
use crate::{Blocked, Error, Memory, MemoryKind, Result, SampleError, Spec, TensorList};

/// Identifies the sample in one row of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleId {
    /// Its index in the source.
    pub index: u64,
    /// Its global position in the epoch, which keys its random values.
    pub position: u64,
    /// False if it only pads a batch, or stands in for a bad sample.
    pub valid: bool,
}

impl SampleId {
    /// Sample `index`, at `position` of its epoch.
    pub fn new(index: u64, position: u64) -> Self {
        Self { index, position, valid: true }
    }

    /// Another sample at the same position of the epoch.
    #[must_use]
    #[doc(hidden)]
    pub fn with_index(self, index: u64) -> Self {
        Self { index, ..self }
    }

    /// The same sample, marked as padding or as a stand-in for a bad sample.
    #[must_use]
    pub fn invalid(self) -> Self {
        Self { valid: false, ..self }
    }
}

/// Collects the errors of single samples during a step, when bad samples are replaced.
#[doc(hidden)]
#[derive(Default)]
pub struct Rejections(Mutex<Vec<Error>>);

impl Rejections {
    /// Records an error that is about one sample. Gives any other error back, and every error if there are no
    /// `rejections`.
    pub fn note(rejections: Option<&Self>, error: Error) -> Result<()> {
        let Some(rejections) = rejections.filter(|_| error.position().is_some()) else { return Err(error) };
        rejections.0.lock().push(error);
        Ok(())
    }

    pub fn take(&self) -> Vec<Error> {
        std::mem::take(&mut *self.0.lock())
    }
}

/// A named part of every sample.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// The name that a transform asks for.
    pub name: String,
    /// The type.
    pub spec: Spec,
}

impl Field {
    /// A field called `name`.
    pub fn new(name: impl Into<String>, spec: Spec) -> Self {
        Self { name: name.into(), spec }
    }
}

/// What the numbers in a dataset's field `label` stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassNames {
    /// The name of each label. No name comes twice.
    pub names: Arc<[OsString]>,
    /// Whether the user chose the names and their order, rather than the dataset finding them.
    pub are_given: bool,
    /// The `int64` field that holds the labels. Only a table may call it something other than `label`.
    #[doc(hidden)]
    pub field: String,
}

impl ClassNames {
    /// The classes that a dataset found in its own samples.
    pub fn found(names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), are_given: false, field: "label".into() }
    }

    /// The classes that the user listed.
    pub fn given(names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { are_given: true, ..Self::found(names) }
    }
}

/// What a [`Source`] is asked to read.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The samples, in order.
    pub samples: &'a [SampleId],
    /// The fields that the graph uses, each with the kind of memory that it is best read into.
    pub fields: &'a [(&'a str, MemoryKind)],
    /// The fields whose samples may be [handles](crate::FileHandle) in place of bytes.
    #[doc(hidden)]
    pub in_parts: &'a [&'a str],
    /// The pools to allocate from.
    pub memory: &'a Memory,
    /// Threads that may block on storage.
    #[doc(hidden)]
    pub readers: &'a ThreadPool,
    #[doc(hidden)]
    pub rejections: Option<&'a Rejections>,
    /// Whether anyone still waits for the batch. A long read should check this, and give up with
    /// [`Error::Closed`] once it is false.
    #[doc(hidden)]
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Request<'a> {
    /// Asks for `fields` of `samples`.
    #[doc(hidden)]
    pub fn new(
        samples: &'a [SampleId],
        fields: &'a [(&'a str, MemoryKind)],
        memory: &'a Memory,
        readers: &'a ThreadPool,
    ) -> Self {
        Self { samples, fields, in_parts: &[], memory, readers, rejections: None, is_wanted: &|| true }
    }

    /// As [`Context::reject`](crate::Context::reject).
    pub fn reject(&self, error: Error) -> Result<()> {
        Rejections::note(self.rejections, error)
    }

    /// Calls `read` with each row and its sample, on the reader threads. Gives the results, or the error of
    /// the first row that failed. A row that is [rejected](Self::reject) gets `T::default()`.
    ///
    /// This does not use a parallel iterator, because a rayon thread that waits takes on other batches' work.
    /// A later batch's sample that blocks could then hold back an earlier batch.
    pub fn read_each<T: Default + Send>(
        &self,
        read: impl Fn(usize, SampleId) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.read_each_with(|_| {}, read)
    }

    /// As [`read_each`](Self::read_each), while `help` has further threads call the function that it is given,
    /// which reads samples until none is left.
    #[doc(hidden)]
    pub fn read_each_with<T: Default + Send>(
        &self,
        help: impl FnOnce(&(dyn Fn() + Sync)),
        read: impl Fn(usize, SampleId) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(self.samples.len())));
        let read_some = || {
            let rows = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let own: Vec<_> = rows.map_while(|row| Some((row, read(row, *self.samples.get(row)?)))).collect();
            results.lock().extend(own);
        };
        self.readers.in_place_scope(|readers| {
            (0..self.readers.current_num_threads().min(self.samples.len()))
                .for_each(|_| readers.spawn(|_| read_some()));
            help(&read_some);
        });
        let mut results = std::mem::take(&mut *results.lock());
        results.sort_unstable_by_key(|(row, _)| *row);
        results
            .into_iter()
            .map(|(_, result)| result.or_else(|error| self.reject(error).map(|()| T::default())))
            .collect()
    }
}

/// The categories of annotations.
#[doc(hidden)]
pub struct CategoryNames {
    /// The name of each label.
    pub names: BTreeMap<i64, String>,
    /// Whether the labels are the annotation file's own numbers.
    pub are_given: bool,
}

/// Reads batches. Several batches are read at the same time, on different threads.
pub trait Source: Send + Sync + 'static {
    /// Gives one list for each field of the request, in its order.
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>>;

    /// The file that sample `index` comes from, for error messages.
    fn path(&self, _index: u64) -> Option<PathBuf> {
        None
    }

    /// The file that one field of sample `index` comes from, where a sample has several files.
    #[doc(hidden)]
    fn path_of_field(&self, _field: &str, _index: u64) -> Option<PathBuf> {
        None
    }

    /// The height and width of the image that a sample's annotations were made for. Decoding an image of
    /// another size fails. `[0, 0]` means that the sample has annotations, but the size is unknown.
    fn stated_size(&self, _index: u64) -> Option<[usize; 2]> {
        None
    }

    /// The error for a sample that cannot be read.
    fn sample_error(&self, sample: SampleId, reason: String) -> Error {
        Box::new(SampleError::new(sample, self.path(sample.index), reason)).into()
    }
}

/// A source with a fixed number of samples that can be read in any order.
pub trait Dataset: Source {
    /// The number of samples.
    fn len(&self) -> u64;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields of every sample. A loader adds `index` and `valid`.
    fn fields(&self) -> Vec<Field>;

    /// Whether a sample is the same whenever it is read. If not, a loader does not prefetch into the next
    /// epoch.
    fn is_pure(&self) -> bool {
        true
    }

    /// For a dataset that is sampled with replacement: how often sample `index` is drawn on average, where 1
    /// is once an epoch. Either all samples have a weight or none has.
    fn weight(&self, _index: u64) -> Option<f64> {
        None
    }

    /// A hash of which samples there are and of their order, but not of where they are stored. A loader
    /// refuses a saved state that has another fingerprint. By default only the datasets' lengths are
    /// compared.
    fn fingerprint(&self) -> u64 {
        0
    }

    /// A sample's label, if it comes from a manifest and so is known without reading the sample.
    #[doc(hidden)]
    fn listed_label(&self, _index: u64) -> Option<i64> {
        None
    }

    /// The names of the numbers in the `int64` field `label`, if they have names.
    fn class_names(&self) -> Option<&ClassNames> {
        None
    }

    /// The names of the numbers in the field `labels`, which has one for each box.
    #[doc(hidden)]
    fn category_names(&self) -> Option<CategoryNames> {
        None
    }

    /// The dataset's blocks, if its samples are stored in any.
    #[doc(hidden)]
    fn blocked(&self) -> Option<&dyn Blocked> {
        None
    }

    /// The same, if a sample [costs its block](Blocked::is_costly). No dataset overrides this.
    #[doc(hidden)]
    fn costly_blocks(&self) -> Option<&dyn Blocked> {
        self.blocked().filter(|blocked| blocked.is_costly())
    }

    /// For a subset or a concatenation: the list of its parts. A dataset that is built on this one copies the
    /// list, so that nesting adds no depth.
    #[doc(hidden)]
    fn combination(&self) -> Option<&dyn Any> {
        None
    }

    /// Identifies the dataset behind any number of `Arc`s, so that a dataset which is used twice is read or
    /// hashed only once.
    #[doc(hidden)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl<T: Source + ?Sized> Source for Arc<T> {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        (**self).read(request)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        (**self).path(index)
    }

    fn path_of_field(&self, field: &str, index: u64) -> Option<PathBuf> {
        (**self).path_of_field(field, index)
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        (**self).stated_size(index)
    }
}

/// Lets several loaders share one dataset.
impl<T: Dataset + ?Sized> Dataset for Arc<T> {
    fn len(&self) -> u64 {
        (**self).len()
    }

    fn fields(&self) -> Vec<Field> {
        (**self).fields()
    }

    fn is_pure(&self) -> bool {
        (**self).is_pure()
    }

    fn weight(&self, index: u64) -> Option<f64> {
        (**self).weight(index)
    }

    fn listed_label(&self, index: u64) -> Option<i64> {
        (**self).listed_label(index)
    }

    fn fingerprint(&self) -> u64 {
        (**self).fingerprint()
    }

    fn class_names(&self) -> Option<&ClassNames> {
        (**self).class_names()
    }

    fn category_names(&self) -> Option<CategoryNames> {
        (**self).category_names()
    }

    fn blocked(&self) -> Option<&dyn Blocked> {
        (**self).blocked()
    }

    fn combination(&self) -> Option<&dyn Any> {
        (**self).combination()
    }

    fn address(&self) -> usize {
        (**self).address()
    }
}
