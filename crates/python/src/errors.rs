//! From Rust errors to the exceptions of `forebay._errors`.

use forebay::internal::catch_panic;
use forebay::{Error, SampleId};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

fn exception<'py>(py: Python<'py>, class: &str, arguments: impl PyCallArgs<'py>) -> PyErr {
    let made = py.import("forebay._errors").and_then(|module| module.getattr(class)?.call1(arguments));
    made.map_or_else(|error| error, PyErr::from_value)
}

/// The Python exception for a Rust error.
pub(crate) fn raise(py: Python<'_>, error: Error) -> PyErr {
    let message = error.to_string();
    let class = match error {
        Error::Sample(sample) => {
            return exception(
                py,
                "SampleError",
                (message, sample.index, sample.path.map(Into::<std::ffi::OsString>::into), sample.reason),
            );
        }
        // The user's own exception, with its type and its traceback.
        Error::External { source, .. } if source.is::<PyErr>() => {
            return source
                .downcast()
                .map_or_else(|_| exception(py, "InternalError", (message,)), |error| *error);
        }
        Error::Graph(_) => "GraphError",
        Error::Argument(_) => "ArgumentError",
        Error::Listing { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
            "DatasetNotFoundError"
        }
        Error::Listing { .. } => "DatasetError",
        Error::Storage(_) => "StorageError",
        Error::Device(_) => "DeviceError",
        Error::OutOfMemory(_) => "OutOfMemoryError",
        Error::Closed | Error::Forked => "StateError",
        _ => "InternalError",
    };
    exception(py, class, (message,))
}

/// Runs quick Rust work. An error or a panic becomes an exception.
pub(crate) fn guarded<T>(py: Python<'_>, work: impl FnOnce() -> forebay::Result<T>) -> PyResult<T> {
    catch_panic(work).map_err(|error| raise(py, error))
}

/// Carries a Python exception through the executor.
pub(crate) fn external(place: impl ToString, error: PyErr) -> Error {
    Error::external(place.to_string(), error, None)
}

/// Attributes an exception to one sample, which a loader may then replace. An exception that asks the program
/// to stop, such as `SystemExit`, is attributed to no sample.
pub(crate) fn sample_exception(
    py: Python<'_>,
    place: impl ToString,
    error: PyErr,
    sample: SampleId,
) -> Error {
    let sample = error.is_instance_of::<PyException>(py).then_some(sample);
    Error::external(place.to_string(), error, sample)
}
