//! Random values, drawn on the host.

use forebay_core::{DType, Element, Input, Placement, Result, Rng, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use crate::op::arg::{self, Arg, Args};
use crate::op::{Exec, SimpleOperator};

/// The integers that an `f64` argument holds exactly.
const EXACT_INTEGERS: std::ops::RangeInclusive<i64> = -(1 << 53)..=1 << 53;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Distribution {
    Uniform { low: Arg, high: Arg },
    Normal { mean: Arg, std: Arg },
    Integers { low: Arg, high: Arg },
    CoinFlip { p: Arg },
}

/// Draws a scalar, or an array, for each sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Random {
    distribution: Distribution,
    shape: Arg,
    like: bool,
}

/// A distribution's validated parameters.
type Parameters = [f64; 2];

impl Random {
    fn of(distribution: Distribution) -> Self {
        Self { distribution, shape: Vec::<Arg>::new().into(), like: false }
    }

    /// `float32` from `low` to below `high`.
    pub fn uniform(low: impl Into<Arg>, high: impl Into<Arg>) -> Self {
        Self::of(Distribution::Uniform { low: low.into(), high: high.into() })
    }

    /// Normally distributed `float32`.
    pub fn normal(mean: impl Into<Arg>, std: impl Into<Arg>) -> Self {
        Self::of(Distribution::Normal { mean: mean.into(), std: std.into() })
    }

    /// `int64` from `low` to below `high`.
    pub fn integers(low: impl Into<Arg>, high: impl Into<Arg>) -> Self {
        Self::of(Distribution::Integers { low: low.into(), high: high.into() })
    }

    /// True with probability `p`.
    pub fn coin_flip(p: impl Into<Arg>) -> Self {
        Self::of(Distribution::CoinFlip { p: p.into() })
    }

    /// Draws an array of this shape.
    #[must_use]
    pub fn shape(self, shape: impl Into<Arg>) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// Draws an array with the shape of the first input, whose data is not read.
    #[must_use]
    pub fn like(self) -> Self {
        Self { like: true, ..self }
    }

    fn parameters(&self, args: Args<'_>) -> Result<Parameters, String> {
        let float = |name: &str, arg| match args.exactly(name, arg)? {
            [number] if (number as f32).is_finite() => Ok(number),
            [number] => Err(format!("{name} must fit a float32, but is {number}")),
        };
        let integer = |name, arg| args.integer(name, arg, EXACT_INTEGERS).map(|number| number as f64);
        let require = |parameters: Parameters, holds: fn(Parameters) -> bool, rule: &str| {
            if holds(parameters) {
                Ok(parameters)
            } else {
                Err(format!("{rule}, but the parameters are {parameters:?}"))
            }
        };
        match &self.distribution {
            Distribution::Uniform { low, high } => require(
                [float("low", low)?, float("high", high)?],
                |[low, high]| low <= high,
                "low must not exceed high",
            ),
            Distribution::Normal { mean, std } => require(
                [float("mean", mean)?, float("std", std)?],
                |[_, std]| std >= 0.0,
                "std must not be negative",
            ),
            Distribution::Integers { low, high } => require(
                [integer("low", low)?, integer("high", high)?],
                |[low, high]| low < high,
                "low must be below high",
            ),
            Distribution::CoinFlip { p } => Ok([args.probability("p", p)?, 0.0]),
        }
    }
}

/// Fills the output with the results of `draw`. Each sample's values come in order from that sample's
/// generator.
fn fill<T: Element>(
    exec: &Exec<'_>,
    shapes: Shapes,
    parameters: &[Parameters],
    draw: fn(&mut Rng, Parameters) -> T,
) -> Result<TensorList> {
    let (context, elements) =
        (exec.context, (0..shapes.len()).fold(0usize, |sum, row| sum.saturating_add(shapes.volume(row))));
    let mut output = exec.output(shapes)?;
    exec.for_each_sample(&mut output, elements, |row, bytes| {
        let mut rng = context.rng(row);
        bytes.chunks_exact_mut(size_of::<T>()).for_each(|element| {
            element.copy_from_slice(bytemuck::bytes_of(&draw(&mut rng, parameters[row])))
        });
        true
    })?;
    Ok(output.finish())
}

impl SimpleOperator for Random {
    const NAMES: &[&str] = &["uniform", "normal", "integers", "coin_flip"];

    fn name(&self) -> &'static str {
        match self.distribution {
            Distribution::Uniform { .. } => "uniform",
            Distribution::Normal { .. } => "normal",
            Distribution::Integers { .. } => "integers",
            Distribution::CoinFlip { .. } => "coin_flip",
        }
    }

    fn schema(&self) -> Schema {
        let [a, b] = match &self.distribution {
            Distribution::Uniform { low, high } | Distribution::Integers { low, high } => [low, high],
            Distribution::Normal { mean, std } => [mean, std],
            Distribution::CoinFlip { p } => [p, p],
        };
        Schema::new(Placement::Host, arg::roles(self.like.then_some(Role::Metadata), [a, b, &self.shape]))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let (like, arguments) = inputs.split_at(self.like.into());
        arg::check(arguments, |args| self.parameters(args).and(args.shape("shape", &self.shape, 0)))?;
        let dtype = match self.distribution {
            Distribution::Integers { .. } => DType::I64,
            Distribution::CoinFlip { .. } => DType::Bool,
            _ => DType::F32,
        };
        match like {
            [] => Ok(Spec::new(dtype, self.shape.terms())),
            _ if self.shape.terms() > 0 => Err("give shape or like, not both".into()),
            [like, ..] => {
                let mut spec = super::axes::with_axes(like, &Vec::from_iter(0..like.ndim));
                spec.dtype = dtype;
                Ok(spec)
            }
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (like, arguments) = inputs.split_at(self.like.into());
        let arguments = arg::read_inputs(arguments)?;
        let parameters = exec.each(|row| self.parameters(Args { inputs: &arguments, row }))?;
        let shape = |row| {
            Ok(Vec::from_iter(
                Args { inputs: &arguments, row }
                    .shape("shape", &self.shape, 0)?
                    .into_iter()
                    .map(|len| len as usize),
            ))
        };
        let shapes = match like.first() {
            Some(like) => Shapes::clone(like.shapes()),
            None => Shapes::new(exec.spec().ndim, exec.each(shape)?),
        };
        match self.distribution {
            // Rounding to f32 must not reach the upper bound.
            Distribution::Uniform { .. } => fill(exec, shapes, &parameters, |rng, [low, high]| {
                (rng.uniform(low, high) as f32).min((high as f32).next_down()).max(low as f32)
            }),
            Distribution::Normal { .. } => {
                fill(exec, shapes, &parameters, |rng, [mean, std]| (mean + std * rng.normal()) as f32)
            }
            Distribution::Integers { .. } => fill(exec, shapes, &parameters, |rng, [low, high]| {
                low as i64 + rng.below((high as i64 - low as i64) as u64) as i64
            }),
            Distribution::CoinFlip { .. } => {
                fill(exec, shapes, &parameters, |rng, [p, _]| u8::from(rng.coin_flip(p)))
            }
        }
    }
}
