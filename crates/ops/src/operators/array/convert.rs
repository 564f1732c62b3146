//! Operators that copy each element to a new array: casts, permutations and one-hot codes.

use forebay_core::{DType, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList, TensorListMut};
use serde::{Deserialize, Serialize};

use super::arithmetic::broadcast;
use super::axes::{axis, numeric, with_axes};
use super::promote::broadcast_spec;
use crate::kernels::elementwise::{Elementwise, Operand};
use crate::kernels::strided::{Function, Strided, Sweep};
use crate::op::arg::{self, Args};
use crate::op::declare::{Declared, Number, operator};
use crate::op::{Exec, SimpleOperator};

/// Copies `list`, converted to the output's dtype, along one sweep for each sample.
pub(super) fn copy(
    exec: &mut Exec<'_>,
    list: &TensorList,
    sweeps: &[Sweep],
    output: &mut TensorListMut,
) -> Result<()> {
    Elementwise {
        function: Function::Copy,
        operands: &[Operand::List(list)],
        common: conversion_dtype(list.spec().dtype, exec.spec().dtype),
    }
    .run(exec, sweeps, output)
    .map(drop)
}

/// The dtype to compute a conversion in, so that no value is rounded twice. The exception is PyTorch's:
/// conversions to half precision pass through `f32`.
fn conversion_dtype(from: DType, to: DType) -> DType {
    match (from, to) {
        (DType::F64, _) | (_, DType::F64) => DType::F64,
        _ if from.is_float() || to.is_float() => DType::F32,
        _ => DType::I64,
    }
}

/// Makes the output by copying one window from each sample of `list`. A window is a shape and its strides.
pub(super) fn gather(
    exec: &mut Exec<'_>,
    list: &TensorList,
    windows: Vec<(Vec<usize>, Strided)>,
) -> Result<TensorList> {
    let mut output = exec.output(Shapes::new(exec.spec().ndim, windows.iter().map(|(shape, _)| shape)))?;
    let sweep = |(shape, from): (Vec<usize>, Strided)| {
        Sweep::new(&shape, &[from], &Strided::dense(exec.spec(), &shape))
    };
    let sweeps: Vec<_> = windows.into_iter().map(sweep).collect();
    copy(exec, list, &sweeps, &mut output)?;
    Ok(output.finish())
}

fn convert(exec: &mut Exec<'_>, list: &TensorList) -> Result<TensorList> {
    let common = conversion_dtype(list.spec().dtype, exec.spec().dtype);
    broadcast(exec, &Elementwise { function: Function::Copy, operands: &[Operand::List(list)], common })
}

fn one_data_input() -> Schema {
    Schema::new(Placement::WithData, [Role::Data])
}

/// Converts to another dtype. Floats are truncated to integers, and integers wrap.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cast {
    #[serde(with = "crate::op::as_text")]
    dtype: DType,
}

impl Cast {
    /// Converts to `dtype`.
    pub fn new(dtype: DType) -> Self {
        Self { dtype }
    }
}

impl SimpleOperator for Cast {
    const NAMES: &[&str] = &["astype"];

    fn schema(&self) -> Schema {
        one_data_input()
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        Ok(broadcast_spec(&[numeric(inputs[0])?], self.dtype))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        convert(exec, inputs[0].samples()?)
    }
}

/// Stores a `channels_last` value in the order of its axes, which views need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Contiguous {}

impl SimpleOperator for Contiguous {
    const NAMES: &[&str] = &["contiguous"];

    fn schema(&self) -> Schema {
        one_data_input()
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        Ok(with_axes(numeric(inputs[0])?, &Vec::from_iter(0..inputs[0].ndim)))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        convert(exec, inputs[0].samples()?)
    }
}

operator! {
    /// Reorders the axes, and stores the result in their new order.
    ///
    /// Axis `i` of the result is the input's axis `dims[i]`.
    #[python(by_hand)]
    Permute = permute(dims: Vec<i64>) {}
}

impl Permute {
    fn axes(&self, ndim: usize) -> Result<Vec<usize>, String> {
        let axes = self.dims.iter().map(|&dim| axis(dim, ndim)).collect::<Result<Vec<_>, _>>()?;
        let is_permutation = axes.len() == ndim && (0..ndim).all(|axis| axes.contains(&axis));
        is_permutation
            .then_some(axes)
            .ok_or_else(|| format!("{:?} must name each of the {ndim} dims once", self.dims))
    }
}

impl SimpleOperator for Permute {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        one_data_input()
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        Ok(with_axes(numeric(inputs[0])?, &self.axes(inputs[0].ndim)?))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let list = inputs[0].samples()?;
        let windows = exec.each(|row| {
            let from = Strided::of(list, row);
            let (shape, strides) = self
                .axes(list.spec().ndim)?
                .into_iter()
                .map(|axis| (list.shapes()[row][axis], from.strides[axis]))
                .unzip();
            Ok((shape, Strided { start: 0, strides }))
        })?;
        gather(exec, list, windows)
    }
}

operator! {
    /// Turns class numbers into `int64` one-hot codes along a new last axis.
    ///
    /// A class outside `0..num_classes` is an error for its sample.
    #[python(by_hand)]
    OneHot = one_hot(num_classes: Number) {}
}

impl OneHot {
    fn classes(&self, args: Args<'_>) -> Result<usize, String> {
        Ok(args.integer("num_classes", &self.num_classes, 1..=1 << 28)? as usize)
    }
}

impl SimpleOperator for OneHot {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        Schema::new(Placement::WithData, arg::roles([Role::Data], self.args())).waiting(true)
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        arg::check(&inputs[1..], |args| self.classes(args))?;
        if numeric(inputs[0])?.dtype.is_float() {
            return Err(format!("it takes class numbers, not {}", inputs[0]));
        }
        Ok(Spec::new(DType::I64, inputs[0].ndim + 1))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments) = (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?);
        let classes = exec.each(|row| self.classes(Args { inputs: &arguments, row }))?;
        let shapes = exec.each(|row| Ok([&list.shapes()[row], &[classes[row]]].concat()))?;
        let mut output = exec.output(Shapes::new(exec.spec().ndim, &shapes))?;
        let sweeps = exec.each(|row| {
            // The kernel compares the class with a counter along the new axis, and checks it against the
            // count.
            let mut class = Strided::of(list, row);
            class.strides.push(0);
            let (counter, count) = (
                Strided { start: 0, strides: vec![1] },
                Strided { start: classes[row] as isize, strides: Vec::new() },
            );
            Ok(Sweep::new(&shapes[row], &[class, counter, count], &Strided::dense(exec.spec(), &shapes[row])))
        })?;
        let operands = [Operand::List(list), Operand::Offset, Operand::Offset];
        match (Elementwise { function: Function::OneHot, operands: &operands, common: DType::I64 }).run(
            exec,
            &sweeps,
            &mut output,
        )? {
            Some(row) => {
                Err(exec.context.sample_error(row, format!("a class is not from 0 to {}", classes[row] - 1)))
            }
            None => Ok(output.finish()),
        }
    }
}
