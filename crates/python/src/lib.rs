//! The private extension module behind the `forebay` package. Arguments arrive checked and
//! converted by the package; `_native.pyi` gives the signatures.

mod coco;
mod dataset;
mod devices;
mod dlpack;
mod errors;
mod exit;
mod feed;
mod files;
mod gil;
mod graph;
mod import;
mod loader;
mod manifest;
mod operator;
mod pipeline;
mod slices;
mod table;
mod tensor;
mod timeline;
mod warnings;
mod wrappers;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::coco::coco;
    #[pymodule_export]
    use crate::dataset::{Dataset, arrays, concat, from_python, subset};
    #[pymodule_export]
    use crate::devices::{choose_device, device_warning, devices, local_rank};
    #[pymodule_export]
    use crate::feed::{FedLoader, Feed};
    #[pymodule_export]
    use crate::files::{class_folders, files_below, listed_files, parquet, webdataset, with_file};
    #[pymodule_export]
    use crate::gil::{shut_out_other_threads, wait_for_attached_threads};
    #[pymodule_export]
    use crate::graph::{Graph, Spec, unknown_name};
    #[pymodule_export]
    use crate::import::{Importer, inspect_capsule};
    #[pymodule_export]
    use crate::loader::{Epoch, Loader};
    #[pymodule_export]
    use crate::manifest::{file_list, labelled_files};
    #[pymodule_export]
    use crate::pipeline::{Pipeline, Running};
    #[pymodule_export]
    use crate::slices::Plan;
    #[pymodule_export]
    use crate::table::table;
    #[pymodule_export]
    use crate::tensor::{Tensor, TensorList};
    #[pymodule_export]
    use crate::timeline::Timeline;
    #[pymodule_export]
    use crate::warnings::log_warnings;
    #[pymodule_export]
    use crate::wrappers::{DeferredMaintenance, Receipt, Transfer};

    /// Runs the `forebay` command, and gives its exit status.
    #[pyo3::pyfunction]
    fn command(py: pyo3::Python<'_>, arguments: Vec<std::ffi::OsString>) -> pyo3::PyResult<u8> {
        // `detached` would install the logger that queues warnings for Python, and the command prints its
        // warnings itself.
        let outcome =
            crate::gil::released(py, || forebay::internal::catch_panic(|| Ok(forebay_cli::run(arguments))));
        outcome.map_err(|error| crate::errors::raise(py, error))
    }

    /// The height and width of a common kind of JPEG that libjpeg will read to its end.
    #[pyo3::pyfunction]
    fn regular_jpeg_size(file: &[u8]) -> Option<(usize, usize)> {
        forebay::ops::regular_jpeg_size(file).map(Into::into)
    }

    #[pyo3::pyfunction]
    fn look_for_libavcodec_in(folders: Vec<std::path::PathBuf>) {
        forebay::ops::look_for_libavcodec_in(folders);
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
