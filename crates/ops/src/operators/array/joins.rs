//! `cat` and `stack`.

use forebay_core::{Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::axes::{axis, numeric, with_axes};
use super::convert::copy;
use super::promote::promote_types;
use crate::kernels::strided::{Strided, Sweep};
use crate::op::{Exec, SimpleOperator};

macro_rules! join_operator {
    ($(#[$doc:meta])* $operator:ident, $name:literal, $new_axis:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $operator {
            count: u16,
            dim: i64,
        }

        impl $operator {
            /// Joins `count` inputs along `dim`.
            pub fn new(count: u16, dim: i64) -> Self {
                Self { count, dim }
            }
        }

        impl SimpleOperator for $operator {
            const NAMES: &[&str] = &[$name];

            fn schema(&self) -> Schema {
                Schema::new(Placement::WithData, vec![Role::Data; self.count.into()])
            }

            fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
                check(inputs, self.dim, $new_axis)
            }

            fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
                run(exec, inputs, self.dim, $new_axis)
            }
        }
    };
}

join_operator! {
    /// Joins values along one of their axes.
    Cat, "cat", false
}

join_operator! {
    /// Joins values of one shape along a new axis.
    Stack, "stack", true
}

fn check(inputs: &[&Spec], dim: i64, new_axis: bool) -> Result<Spec, String> {
    let first = *inputs.first().ok_or("it needs at least one value")?;
    let mut spec = if new_axis {
        Spec::new(first.dtype, first.ndim + 1)
    } else {
        with_axes(first, &Vec::from_iter(0..first.ndim))
    };
    for &input in inputs {
        if numeric(input)?.ndim != first.ndim {
            return Err(format!(
                "all values need the same number of dims, but there are {first} and {input}"
            ));
        }
        spec.dtype = promote_types(spec.dtype, input.dtype);
    }
    axis(dim, spec.ndim).map(|_| spec)
}

fn run(exec: &mut Exec<'_>, inputs: &[Input], dim: i64, new_axis: bool) -> Result<TensorList> {
    let along = axis(dim, exec.spec().ndim).map_err(forebay_core::Error::Graph)?;
    // An input's shape and strides, with the output's axes.
    let part = |list: &TensorList, row: usize| {
        let (mut shape, mut from) = (list.shapes()[row].to_vec(), Strided::of(list, row));
        if new_axis {
            shape.insert(along, 1);
            from.strides.insert(along, 0);
        }
        (shape, from)
    };
    let lists = inputs.iter().map(Input::samples).collect::<Result<Vec<_>>>()?;
    let shapes = exec.each(|row| {
        let mut whole = part(lists[0], row).0;
        for list in &lists[1..] {
            let shape = part(list, row).0;
            if (0..shape.len()).any(|axis| axis != along && shape[axis] != whole[axis]) {
                return Err(format!(
                    "the shapes {:?} and {:?} cannot be joined along dim {dim}",
                    &lists[0].shapes()[row],
                    &list.shapes()[row]
                ));
            }
            whole[along] += shape[along];
        }
        Ok(whole)
    })?;

    let mut output = exec.output(Shapes::new(exec.spec().ndim, &shapes))?;
    let mut places: Vec<Strided> = shapes.iter().map(|shape| Strided::dense(exec.spec(), shape)).collect();
    for list in lists {
        let sweeps = exec.each(|row| {
            let ((shape, from), to) = (part(list, row), &mut places[row]);
            let sweep = Sweep::new(&shape, &[from], to);
            to.start += shape[along] as isize * to.strides[along];
            Ok(sweep)
        })?;
        copy(exec, list, &sweeps, &mut output)?;
    }
    Ok(output.finish())
}
