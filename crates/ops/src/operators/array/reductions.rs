//! `sum`, `mean`, `min` and `max`.

use forebay_core::{DType, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::arithmetic::function_enum;
use super::axes::{axis, numeric, with_axes};
use crate::kernels::reduce::{Fold, Reduction, reduce};
use crate::kernels::strided::Function;
use crate::op::{Exec, SimpleOperator};

function_enum! {
    /// A way to fold elements into one.
    ReduceOp { Sum = "sum", Mean = "mean", Min = "min", Max = "max", }
}

/// Folds all axes, or some. Integers sum to `int64`, and their mean is `float32`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reduce {
    op: ReduceOp,
    dims: Option<Vec<i64>>,
    keepdim: bool,
}

impl Reduce {
    /// Folds each sample into a scalar.
    pub fn new(op: ReduceOp) -> Self {
        Self { op, dims: None, keepdim: false }
    }

    /// Folds only these axes.
    #[must_use]
    pub fn dims(self, dims: impl Into<Vec<i64>>) -> Self {
        Self { dims: Some(dims.into()), ..self }
    }

    /// Keeps the folded axes, with length 1.
    #[must_use]
    pub fn keepdim(self, keepdim: bool) -> Self {
        Self { keepdim, ..self }
    }

    /// Whether each axis is folded. As in PyTorch, an empty list means all.
    fn folds(&self, ndim: usize) -> Result<Vec<bool>, String> {
        let dims = self.dims.as_deref().unwrap_or_default();
        let mut folds = vec![dims.is_empty(); ndim];
        for &dim in dims {
            if std::mem::replace(&mut folds[axis(dim, ndim)?], true) {
                return Err(format!("dim {dim} is named twice"));
            }
        }
        Ok(folds)
    }
}

impl SimpleOperator for Reduce {
    const NAMES: &[&str] = ReduceOp::NAMES;

    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn schema(&self) -> Schema {
        Schema::new(Placement::WithData, [Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let (input, folds) = (numeric(inputs[0])?, self.folds(inputs[0].ndim)?);
        let mut spec =
            with_axes(input, &Vec::from_iter((0..input.ndim).filter(|&axis| self.keepdim || !folds[axis])));
        spec.dtype = match self.op {
            ReduceOp::Sum if !input.dtype.is_float() => DType::I64,
            ReduceOp::Mean if !input.dtype.is_float() => DType::F32,
            _ => input.dtype,
        };
        Ok(spec)
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let list = inputs[0].samples()?;
        let folds = self.folds(list.spec().ndim).map_err(forebay_core::Error::Graph)?;
        let function = match self.op {
            ReduceOp::Sum | ReduceOp::Mean => Function::Add,
            ReduceOp::Min => Function::Minimum,
            ReduceOp::Max => Function::Maximum,
        };
        let shapes = exec.each(|row| {
            let axes = || list.shapes()[row].iter().copied().zip(folds.iter().copied());
            if function != Function::Add && axes().any(|axis| axis == (0, true)) {
                return Err(format!(
                    "there are no elements to take it of in the shape {:?}",
                    &list.shapes()[row]
                ));
            }
            Ok(Vec::from_iter(
                axes().filter_map(|(len, folded)| if folded { self.keepdim.then_some(1) } else { Some(len) }),
            ))
        })?;
        let mut output = exec.output(Shapes::new(exec.spec().ndim, shapes))?;
        let reductions = exec.each(|row| Ok(Reduction::new(list, row, &folds)))?;
        reduce(exec, Fold { function, mean: self.op == ReduceOp::Mean }, list, &reductions, &mut output)?;
        Ok(output.finish())
    }
}
