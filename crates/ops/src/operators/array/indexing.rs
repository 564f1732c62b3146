//! Python's basic indexing.

use forebay_core::{Input, Placement, Result, Role, Schema, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::axes::{numeric, with_axes};
use super::convert::gather;
use crate::kernels::strided::Strided;
use crate::op::arg::{self, Arg, Args};
use crate::op::declare::{Declared, operator};
use crate::op::{Exec, SimpleOperator};

/// What is taken along one axis. Negative positions count from the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Subscript {
    /// One position, which drops the axis.
    At(Arg),
    /// A Python slice, which is clipped to the axis.
    Slice {
        /// The first position.
        start: Option<Arg>,
        /// The position that the slice stops before.
        stop: Option<Arg>,
        /// The distance between positions; 1 by default, and never 0.
        step: Option<Arg>,
    },
    /// A new axis of length 1.
    NewAxis,
    /// Python's `...`: all the axes that no other subscript takes.
    Rest,
}

operator! {
    /// Copies out a part of each sample, as `x[subscripts]` does in Python.
    #[python(by_hand)]
    Index = index(subscripts: Vec<Subscript>) {}
}

const WHOLE: &Subscript = &Subscript::Slice { start: None, stop: None, step: None };

impl Index {
    /// The subscripts, with a whole slice for each axis that no subscript takes.
    fn expanded(&self, ndim: usize) -> Result<Vec<&Subscript>, String> {
        let used = self
            .subscripts
            .iter()
            .filter(|subscript| matches!(subscript, Subscript::At(_) | Subscript::Slice { .. }))
            .count();
        let left = ndim
            .checked_sub(used)
            .ok_or_else(|| format!("there are {used} indices for the {ndim} dims of one sample"))?;
        let mut parts = self.subscripts.split(|subscript| matches!(subscript, Subscript::Rest));
        let (before, after) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if parts.next().is_some() {
            return Err("an index may have only one ellipsis".into());
        }
        Ok(before.iter().chain(std::iter::repeat_n(WHOLE, left)).chain(after).collect())
    }

    /// The shape and the strides of the indexed part, in a sample of `shape` that is stored as `whole`.
    fn window(
        &self,
        args: Args<'_>,
        shape: &[usize],
        whole: Strided,
    ) -> Result<(Vec<usize>, Strided), String> {
        let integer = |name, arg| args.integer(name, arg, -i64::MAX..=i64::MAX);
        let (mut lens, mut window, mut axis) = (Vec::new(), Strided::default(), 0);
        for subscript in self.expanded(shape.len())? {
            if matches!(subscript, Subscript::NewAxis) {
                lens.push(1);
                window.strides.push(0);
                continue;
            }
            let (len, stride) = (shape[axis] as i64, whole.strides[axis]);
            let from_start = |position: i64| if position < 0 { position + len } else { position };
            if let Subscript::At(at) = subscript {
                let at = integer("an index", at)?;
                if !(0..len).contains(&from_start(at)) {
                    return Err(format!("the index {at} is outside dim {axis} of the shape {shape:?}"));
                }
                window.start += from_start(at) as isize * stride;
            } else if let Subscript::Slice { start, stop, step } = subscript {
                let step = step
                    .as_ref()
                    .map_or(Ok(1), |step| integer("a step", step))?
                    .clamp(-len.max(1), len.max(1));
                let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
                let bound = |given: &Option<Arg>, default| {
                    given.as_ref().map_or(Ok(default), |at| {
                        args.integer("a slice's bound", at, -i64::MAX..=i64::MAX)
                            .map(|at| from_start(at).clamp(low, high))
                    })
                };
                let (start, stop) = match step {
                    0 => return Err("a slice's step must not be 0".into()),
                    1.. => (bound(start, low)?, bound(stop, high)?),
                    _ => (bound(start, high)?, bound(stop, low)?),
                };
                lens.push(
                    (((stop - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize),
                );
                window.start += start.clamp(0, (len - 1).max(0)) as isize * stride;
                window.strides.push(step as isize * stride);
            }
            axis += 1;
        }
        Ok((lens, window))
    }
}

impl SimpleOperator for Index {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        let args = self.subscripts.iter().flat_map(|subscript| match subscript {
            Subscript::At(at) => vec![at],
            Subscript::Slice { start, stop, step } => [start, stop, step].into_iter().flatten().collect(),
            _ => Vec::new(),
        });
        Schema::new(Placement::WithData, arg::roles([Role::Data], args))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        if let Some(spec) = inputs[1..]
            .iter()
            .find(|spec| spec.ndim > 0 || spec.dtype.is_float() || spec.dtype == forebay_core::DType::Bool)
        {
            return Err(format!("a traced index must be an integer scalar, not {spec}"));
        }
        let (spec, subscripts) = (numeric(inputs[0])?, self.expanded(inputs[0].ndim)?);
        let existing =
            subscripts.iter().filter(|subscript| !matches!(subscript, Subscript::NewAxis)).enumerate();
        let kept: Vec<usize> = existing
            .filter(|(_, subscript)| !matches!(subscript, Subscript::At(_)))
            .map(|(axis, _)| axis)
            .collect();
        let added = subscripts.len() - spec.ndim;
        Ok(if added == 0 { with_axes(spec, &kept) } else { Spec::new(spec.dtype, kept.len() + added) })
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, arguments) = (inputs[0].samples()?, arg::read_inputs(&inputs[1..])?);
        let windows = exec.each(|row| {
            self.window(Args { inputs: &arguments, row }, &list.shapes()[row], Strided::of(list, row))
        })?;
        gather(exec, list, windows)
    }
}
