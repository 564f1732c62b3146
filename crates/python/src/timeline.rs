//! Recording a timeline.

use forebay::internal::sync::Mutex;
use pyo3::prelude::*;

use crate::errors::guarded;
use crate::gil::released;

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Timeline(Mutex<Option<forebay::Timeline>>);

#[pymethods]
impl Timeline {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        guarded(py, || Ok(Self(Mutex::new(Some(forebay::Timeline::start()?)))))
    }

    /// Stops recording, and gives the file's content.
    fn finish(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut text = Vec::new();
        released(py, || self.0.lock().take().map_or(Ok(()), |timeline| timeline.write(&mut text)))?;
        Ok(text)
    }
}
