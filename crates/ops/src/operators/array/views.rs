//! Operators that change only shapes. They copy nothing and never wait.

use forebay_core::{Input, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::axes::{axis, numeric, with_axes};
use crate::op::arg::{self, Args};
use crate::op::declare::{Declared, Numbers, operator};
use crate::op::{Exec, SimpleOperator};

fn viewable(spec: &Spec) -> Result<&Spec, String> {
    if spec.channels_last {
        Err("a channels_last value has to be made contiguous first".into())
    } else {
        numeric(spec)
    }
}

fn view(
    exec: &Exec<'_>,
    input: &Input,
    shape: impl Fn(usize, &[usize]) -> Result<Vec<usize>, String>,
) -> Result<TensorList> {
    let shapes = exec.each(|row| shape(row, &input.shapes()[row]))?;
    input.samples()?.view(exec.spec().clone(), Shapes::new(exec.spec().ndim, shapes))
}

operator! {
    /// Gives the elements another shape.
    ///
    /// `shape` has one length for each axis. One length may be -1, which stands for whatever is left.
    #[python(by_hand)]
    Reshape = reshape(shape: Numbers) {}
}

impl Reshape {
    fn wanted(&self, args: Args<'_>) -> Result<Vec<i64>, String> {
        let wanted = args.shape("shape", &self.shape, -1)?;
        if wanted.iter().filter(|&&len| len < 0).count() > 1 {
            Err("only one length may be -1".into())
        } else {
            Ok(wanted)
        }
    }
}

impl SimpleOperator for Reshape {
    const NAMES: &[&str] = &[Self::NAME];

    fn schema(&self) -> Schema {
        Schema::view(arg::roles([Role::Data], self.args()))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        arg::check(&inputs[1..], |args| self.wanted(args))?;
        Ok(Spec::new(viewable(inputs[0])?.dtype, self.shape.terms()))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let arguments = arg::read_inputs(&inputs[1..])?;
        view(exec, &inputs[0], |row, shape| {
            let (wanted, volume) =
                (self.wanted(Args { inputs: &arguments, row })?, inputs[0].shapes().volume(row));
            let known = wanted
                .iter()
                .filter(|&&len| len >= 0)
                .fold(1usize, |known, &len| known.saturating_mul(len as usize));
            let fits = if wanted.contains(&-1) {
                known > 0 && volume.is_multiple_of(known)
            } else {
                known == volume
            };
            let lens =
                || wanted.iter().map(|&len| if len < 0 { volume / known } else { len as usize }).collect();
            fits.then(lens).ok_or_else(|| format!("the shape {shape:?} cannot become {wanted:?}"))
        })
    }
}

/// Drops an axis of length 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Squeeze {
    dim: i64,
}

impl Squeeze {
    /// Drops `dim`. All samples must keep the same number of axes, so a length other than 1 is a sample's
    /// error.
    pub fn new(dim: i64) -> Self {
        Self { dim }
    }
}

impl SimpleOperator for Squeeze {
    const NAMES: &[&str] = &["squeeze"];

    fn schema(&self) -> Schema {
        Schema::view([Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let (spec, dropped) = (viewable(inputs[0])?, axis(self.dim, inputs[0].ndim)?);
        Ok(with_axes(spec, &Vec::from_iter((0..spec.ndim).filter(|&axis| axis != dropped))))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        view(exec, &inputs[0], |_, shape| {
            let mut lens = shape.to_vec();
            let dropped = lens.remove(axis(self.dim, shape.len())?);
            if dropped == 1 {
                Ok(lens)
            } else {
                Err(format!("dim {} of the shape {shape:?} is not 1", self.dim))
            }
        })
    }
}

/// Adds an axis of length 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unsqueeze {
    dim: i64,
}

impl Unsqueeze {
    /// Adds an axis that becomes `dim` of the result.
    pub fn new(dim: i64) -> Self {
        Self { dim }
    }
}

impl SimpleOperator for Unsqueeze {
    const NAMES: &[&str] = &["unsqueeze"];

    fn schema(&self) -> Schema {
        Schema::view([Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let spec = viewable(inputs[0])?;
        axis(self.dim, spec.ndim + 1).map(|_| Spec::new(spec.dtype, spec.ndim + 1))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        view(exec, &inputs[0], |_, shape| {
            let (before, after) = shape.split_at(axis(self.dim, shape.len() + 1)?);
            Ok([before, &[1], after].concat())
        })
    }
}
