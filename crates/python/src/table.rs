//! Tables in memory.

use std::ffi::OsString;
use std::sync::Arc;

use forebay::{Column, Table};
use pyo3::prelude::*;

use crate::dataset::{Dataset, NumpyArray};
use crate::gil::detached;
use crate::graph::Spec;
use crate::import::HostSample;

#[derive(FromPyObject)]
pub(crate) enum Values {
    Array(NumpyArray),
    /// The type and each row, which is `None` if its value is missing.
    Rows(Spec, Vec<Option<HostSample>>),
}

#[pyfunction]
pub(crate) fn table(
    py: Python<'_>,
    columns: Vec<(String, Values)>,
    classes: Option<Vec<OsString>>,
) -> PyResult<Dataset> {
    let column = |(name, values)| match values {
        Values::Array(array) => Ok((name, array.into_array()?.into())),
        Values::Rows(spec, rows) => Ok((name, Column::ragged(spec.0, rows)?)),
    };
    detached(py, || {
        let table =
            Table::new(columns.into_iter().map(column).collect::<forebay::Result<Vec<(String, Column)>>>()?)?;
        Ok(Dataset(Arc::new(classes.into_iter().try_fold(table, Table::with_classes)?)))
    })
}
