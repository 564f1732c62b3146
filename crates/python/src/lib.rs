//! The private extension module behind the `forebay` package. Arguments arrive checked and
//! converted by the package; `_native.pyi` gives the signatures.

mod dataset;
mod dlpack;
mod errors;
mod gil;
mod graph;
mod loader;
mod pipeline;
mod tensor;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::dataset::{Dataset, image_folder};
    #[pymodule_export]
    use crate::graph::{Graph, Spec, unknown_name};
    #[pymodule_export]
    use crate::loader::{Epoch, Loader, devices};
    #[pymodule_export]
    use crate::pipeline::Pipeline;
    #[pymodule_export]
    use crate::tensor::{Tensor, TensorList, from_samples};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
