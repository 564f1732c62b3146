//! The error type that every crate shares.

use std::fmt;
use std::path::PathBuf;

use crate::{MemoryKind, Origin, SampleId};

/// A result whose error is Forebay's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong in Forebay.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One sample cannot be read or processed.
    #[error(transparent)]
    Sample(#[from] Box<SampleError>),
    /// The transform is wrong, whatever the data.
    #[error("{0}")]
    Graph(String),
    /// An option or an input has a value that cannot be used.
    #[error("{0}")]
    Argument(String),
    /// A dataset cannot be listed.
    #[error("cannot list {}: {source}", printable(path.display()))]
    #[non_exhaustive]
    Listing {
        /// The folder or file that could not be listed.
        path: PathBuf,
        /// What the operating system reported.
        source: std::io::Error,
    },
    /// Storage is out of reach, through no sample's fault. A loader's next call tries the same batch again.
    #[error("{0}")]
    Storage(String),
    /// The device is missing, or its driver reported a failure.
    #[error("{0}")]
    Device(String),
    /// An allocation failed even after every idle block was freed.
    #[error(transparent)]
    OutOfMemory(#[from] Shortage),
    /// The loader or pipeline was used after `close`.
    #[error("this loader or pipeline is closed; make a new one")]
    Closed,
    /// The loader or pipeline belongs to the parent of this process.
    #[error(
        "this loader or pipeline was made before a fork, and its threads and device stayed in the \
         parent process; make a new one in this process"
    )]
    Forked,
    /// The user's own code failed, such as a Python function. The error is passed on as it is.
    #[error("{place}: {source}")]
    #[non_exhaustive]
    External {
        /// The operator or the source that ran the code.
        place: String,
        /// What the code raised.
        source: Box<dyn std::error::Error + Send + Sync>,
        /// The sample that the code ran on, if it ran on a single one. A loader may then replace that sample.
        sample: Option<SampleId>,
    },
    /// A panic or a broken invariant: a bug in Forebay or in a custom operator.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    /// Wraps an error of your own code, which ran in `place`. If the error is about one sample, name the
    /// sample, so that a loader can replace it.
    pub fn external(
        place: impl Into<String>,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
        sample: Option<SampleId>,
    ) -> Self {
        Self::External { place: place.into(), source: source.into(), sample }
    }

    /// The error of a folder or a file that cannot be listed.
    pub fn listing(path: impl Into<PathBuf>, source: std::io::Error) -> Self {
        Self::Listing { path: path.into(), source }
    }

    /// If the error is about one sample, that sample's position in the epoch.
    #[doc(hidden)]
    pub fn position(&self) -> Option<u64> {
        match self {
            Self::Sample(error) => Some(error.position),
            Self::External { sample, .. } => sample.map(|sample| sample.position),
            _ => None,
        }
    }

    /// Prefixes a graph, device or internal error with the operator that was running. Other errors stay as
    /// they are.
    #[must_use]
    #[doc(hidden)]
    pub fn during(self, origin: &Origin) -> Self {
        match self {
            Self::Graph(message) => Self::Graph(format!("{origin}: {message}")),
            Self::Device(message) => Self::Device(format!("{origin}: {message}")),
            Self::Internal(message) => Self::Internal(format!("{origin}: {message}")),
            other => other,
        }
    }
}

/// Runs `work`, and turns a panic into [`Error::Internal`].
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Internal(format!("panicked: {text}")))
    })
}

/// How much memory was needed, and what stood in the way.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub struct Shortage {
    /// The kind of memory that ran out.
    pub kind: MemoryKind,
    /// The bytes in use when the allocation failed, plus the bytes that the allocation asked for.
    pub needed: usize,
    /// The part of `needed` that is taken by batches which the user still holds. A loader learns it by
    /// retrying the batch alone.
    pub held: Option<usize>,
    /// The `memory_limit`, if the allocation would have exceeded it. `None` if the system itself had no room.
    pub limit: Option<usize>,
}

impl Shortage {
    /// The shortage when the system has no room for `needed` bytes.
    pub fn of(kind: MemoryKind, needed: usize) -> Self {
        Self { kind, needed, held: None, limit: None }
    }

    /// Whether one batch alone exceeds `memory_limit`, so that dropping other batches cannot help.
    pub fn is_hopeless(&self) -> bool {
        self.held.zip(self.limit).is_some_and(|(held, limit)| self.needed.saturating_sub(held) > limit)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "out of {} memory: ", self.kind)?;
        match self.held {
            Some(held) => write!(
                f,
                "one batch needs at least {} bytes, and batches that you hold take {held}",
                self.needed.saturating_sub(held)
            )?,
            None => write!(f, "at least {} bytes are needed, with batches that you hold", self.needed)?,
        }
        self.limit.map_or(Ok(()), |limit| write!(f, ", but memory_limit is {limit}"))?;
        f.write_str(match (self.is_hopeless(), self.limit) {
            (true, _) => ". Raise memory_limit or lower batch_size",
            (_, Some(_)) => ". Drop some and ask again, or raise memory_limit",
            (_, None) => ". Free some memory and ask again, or lower batch_size",
        })
    }
}

/// Which sample failed, where, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub struct SampleError {
    /// The sample's index in its dataset; in a pipeline, its place in the batch.
    pub index: u64,
    /// Its position in the epoch.
    pub position: u64,
    /// The file that the sample comes from, if there is one.
    pub path: Option<PathBuf>,
    /// The cause alone, such as "the file is empty".
    pub reason: String,
    /// The operator that failed, or `None` when the sample could not be read.
    pub origin: Option<Origin>,
}

impl SampleError {
    /// The error of a sample that cannot be read.
    pub fn new(sample: SampleId, path: Option<PathBuf>, reason: impl Into<String>) -> Self {
        Self { index: sample.index, position: sample.position, path, reason: reason.into(), origin: None }
    }
}

impl fmt::Display for SampleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => write!(f, "{origin} failed on ")?,
            None => write!(f, "cannot read ")?,
        }
        match &self.path {
            Some(path) => write!(f, "{} (sample {})", printable(path.display()), self.index)?,
            None => write!(f, "sample {}", self.index)?,
        }
        write!(f, ": {}", self.reason)
    }
}

/// Text with its control characters escaped, so that a file name cannot send commands to a terminal or fake a
/// line of output.
pub fn printable(text: impl fmt::Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        // The ranges are Unicode's line separators and its overrides of text direction.
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The message for a name that is not among `known`. It lists the known names, and suggests the nearest.
pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let mut listed: Vec<String> = known.iter().take(20).map(|name| format!("{name:?}")).collect();
    if known.len() > listed.len() {
        listed.push(format!("and {} more", known.len() - listed.len()));
    }
    let mut text = format!("there is no {what} {name:?}; the choices are {}", listed.join(", "));
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().min_by_key(|other| distance(other));
    if let Some(nearest) = nearest.filter(|other| distance(other) <= 2.max(name.len() / 3)) {
        text += &format!(". Did you mean {nearest:?}?");
    }
    text
}
