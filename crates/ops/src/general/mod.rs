//! Operators on arrays of any type. Their meaning for one sample is PyTorch's.

mod arithmetic;
mod constant;
mod convert;
mod erasing;
mod indexing;
mod joins;
mod metadata;
mod mixing;
mod promote;
mod random;
mod reductions;
mod views;

use forebay_core::{Input, Result, Schema, Spec, TensorList};

pub use self::arithmetic::{Binary, BinaryOp, Unary, UnaryOp, Where};
pub use self::constant::Constant;
pub use self::convert::{Cast, Contiguous, OneHot, Permute};
pub use self::erasing::RandomErasing;
pub use self::indexing::{Index, Subscript};
pub use self::joins::{Cat, Stack};
pub use self::metadata::{PeekImageShape, Shape};
pub use self::mixing::{CutMix, MixUp};
pub(crate) use self::mixing::{Mix, MixLabels};
pub use self::random::Random;
pub use self::reductions::{Reduce, ReduceOp};
pub use self::views::{Reshape, Squeeze, Unsqueeze};

use crate::strided::On;

/// An operator with one output, whose host logic is the same on the CPU and on the GPU.
pub(crate) trait General: serde::Serialize + Send + Sync + 'static {
    fn name(&self) -> &'static str;
    fn schema(&self) -> Schema;
    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String>;
    fn run(&self, on: &mut On<'_>, inputs: &[Input]) -> Result<TensorList>;
}

fn numeric(spec: &Spec) -> Result<&Spec, String> {
    if spec.is_numeric() { Ok(spec) } else { Err(format!("it takes numbers, not {spec}")) }
}

/// The axis that `dim` names among `ndim`, where negative ones count from the end.
fn axis(dim: i64, ndim: usize) -> Result<usize, String> {
    let axis = if dim < 0 { dim + ndim as i64 } else { dim };
    let valid = (0..ndim as i64).contains(&axis);
    valid
        .then_some(axis as usize)
        .ok_or_else(|| format!("there is no dim {dim} among the {ndim} of one sample"))
}

/// Which axes of an image are its height, its width and its channels. Unnamed axes are CHW for floats.
fn image_axes(spec: &Spec) -> Result<[usize; 3], String> {
    match spec.layout.as_deref() {
        _ if spec.ndim != 3 || !spec.is_numeric() => Err(format!("it takes an image, not {spec}")),
        Some("HWC") => Ok([0, 1, 2]),
        Some("CHW") => Ok([1, 2, 0]),
        None => Ok(if spec.dtype.is_float() { [1, 2, 0] } else { [0, 1, 2] }),
        Some(_) => Err(format!("it takes an HWC or a CHW image, not {spec}")),
    }
}

/// The type of the given axes of `spec`, which keep their names.
fn with_axes(spec: &Spec, axes: &[usize]) -> Spec {
    let mut picked = Spec::new(spec.dtype, axes.len());
    let letters =
        spec.layout.as_ref().filter(|_| !axes.is_empty()).map(|layout| layout.chars().collect::<Vec<_>>());
    picked.layout = letters.map(|letters| axes.iter().map(|&axis| letters[axis]).collect());
    picked
}

impl On<'_> {
    /// Works something out for each sample. A failure names the sample.
    pub(crate) fn each<T>(&self, mut plan: impl FnMut(usize) -> Result<T, String>) -> Result<Vec<T>> {
        (0..self.context.rows())
            .map(|row| plan(row).map_err(|why| self.context.sample_error(row, why)))
            .collect()
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.context.output_spec(0)
    }
}
