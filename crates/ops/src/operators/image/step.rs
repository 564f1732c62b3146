//! What an image operator implements, and the form in which others hold one of any type.

use std::sync::Arc;

use forebay_core::{Pixels, Rng, Spec};
use serde_json::Value as Json;

use crate::op::arg::{self, Arg, Args};
use crate::op::declare::Declared;
use crate::pixels::Color;
use crate::program::{ImageOp, Program, Unfit};

/// What an operator means for the boxes, masks and keypoints that are passed along with its image.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It leaves pixels in place, so annotations stay as they are.
    Color,
    /// It moves pixels, and annotations follow.
    Geometry,
    /// As `Geometry`, but what it draws depends on the image's size. Images that share a draw need one size.
    GeometryDrawnBySize,
    /// It may move pixels among other things, and takes no annotations.
    Policy,
}

impl Kind {
    pub(crate) fn is_geometry(self) -> bool {
        matches!(self, Self::Geometry | Self::GeometryDrawnBySize)
    }
}

/// Why an operator failed on a sample. `?` makes one from an argument's `String` or a program's [`Unfit`].
pub(crate) enum Refusal {
    /// An argument is wrong, whatever the image.
    Argument(String),
    /// The operator cannot be applied to this image.
    Image(String),
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self::Argument(reason)
    }
}

impl From<Unfit> for Refusal {
    fn from(Unfit(reason): Unfit) -> Self {
        Self::Image(reason)
    }
}

/// An operator on `uint8` HWC images.
pub(crate) trait ImageOperator: Declared + Send + Sync + 'static {
    const KIND: Kind;

    /// Reads the arguments of one sample, draws from `rng`, and appends the operations to `program`.
    ///
    /// Read every argument before anything can return. Fixed arguments are checked while the graph is built,
    /// by one call on a stand-alone program. The order of the draws is part of the operator's result.
    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal>;

    /// Whether it may append an operation that waits for a histogram. `explain()` says so.
    fn needs_histogram(&self) -> bool {
        Self::KIND == Kind::Policy
    }

    /// Checks the types of the inputs that its arguments come from.
    fn check_arguments(&self, specs: &[&Spec]) -> Result<(), String> {
        arg::check_inputs(specs)
    }
}

/// Appends `op` with probability `p`.
pub(super) fn sometimes(p: f64, op: ImageOp, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
    if rng.coin_flip(p) {
        program.push(op)?;
    }
    Ok(())
}

/// Reads the argument `fill` as a color for the image of `program`. No levels stand for black.
pub(super) fn fill_color(args: Args<'_>, fill: &Arg, program: &Program) -> Result<Color, Refusal> {
    let (levels, [.., channels]) = (args.levels("fill", fill)?, program.shape());
    let is_gray = levels.len() > channels && levels.iter().all(|&level| level == levels[0]);
    match levels[..] {
        [] => Ok([0; 4]),
        [level] => Ok([level; 4]),
        _ if levels.len() == channels || is_gray => {
            Ok(std::array::from_fn(|at| levels.get(at).copied().unwrap_or(0)))
        }
        _ => Err(Refusal::Image(format!(
            "fill has {} levels, but the image has {channels} channel(s)",
            levels.len()
        ))),
    }
}

/// The methods of [`ImageOperator`], and of serde, in a form that `dyn` allows.
trait AnyImageOperator: Send + Sync {
    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal>;
    fn check_arguments(&self, specs: &[&Spec]) -> Result<(), String>;
    fn attributes(&self) -> Json;
    fn with_attributes(&self, attributes: Json) -> serde_json::Result<ImageStep>;
}

impl<T: ImageOperator> AnyImageOperator for T {
    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        ImageOperator::append(self, args, rng, program)
    }

    fn check_arguments(&self, specs: &[&Spec]) -> Result<(), String> {
        ImageOperator::check_arguments(self, specs)
    }

    fn attributes(&self) -> Json {
        serde_json::to_value(self).unwrap_or_default()
    }

    fn with_attributes(&self, attributes: Json) -> serde_json::Result<ImageStep> {
        serde_json::from_value::<T>(attributes).map(ImageStep::new)
    }
}

/// An [`ImageOperator`] of any type.
#[derive(Clone)]
pub(crate) struct ImageStep {
    operator: Arc<dyn AnyImageOperator>,
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    /// How many inputs its arguments take.
    pub(crate) arguments: usize,
    pub(super) needs_histogram: bool,
}

impl ImageStep {
    pub(crate) fn new<T: ImageOperator>(operator: T) -> Self {
        let (arguments, needs_histogram) = (arg::count_inputs(operator.args()), operator.needs_histogram());
        Self { operator: Arc::new(operator), name: T::NAME, kind: T::KIND, arguments, needs_histogram }
    }

    /// Checks the step while the graph is built, given the types of its argument inputs.
    pub(super) fn check(&self, arguments: &[&Spec]) -> Result<(), String> {
        if !arguments.is_empty() {
            return self.operator.check_arguments(arguments);
        }
        let mut trial = Program::new([256, 256, 3], Pixels::Levels);
        match self.operator.append(Args::FIXED, &mut Rng::new(0, 0, 0, 0), &mut trial) {
            Err(Refusal::Argument(reason)) => Err(reason),
            Ok(()) | Err(Refusal::Image(_)) => Ok(()),
        }
    }

    /// See [`ImageOperator::append`].
    pub(crate) fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), String> {
        // Refused whatever is drawn, so that such an image does not fail only now and then.
        if !self.kind.is_geometry() {
            if program.shape()[2] == 2 {
                return Err("an image with 2 channels has no colours".into());
            }
            program.check_takes_effects().map_err(|Unfit(reason)| reason)?;
        }
        self.operator
            .append(args, rng, program)
            .map_err(|(Refusal::Argument(reason) | Refusal::Image(reason))| reason)
    }

    pub(crate) fn attributes(&self) -> Json {
        self.operator.attributes()
    }

    /// The level that masks get outside the image: the operator's field `mask_fill`, if it has one.
    pub(crate) fn mask_fill(&self) -> u8 {
        self.attributes()["mask_fill"].as_u64().unwrap_or(0) as u8
    }

    /// The step for an image of indices that shares this step's draw with a photo. It has the fill of masks in
    /// place of the photo's. `None` if the step moves no pixels, and so leaves indices as they are.
    pub(crate) fn for_indices_beside_photo(&self) -> Option<Self> {
        let mut attributes = self.attributes();
        if let Some(fill) = attributes.get_mut("fill") {
            *fill = Json::from([self.mask_fill()]);
        }
        self.operator.with_attributes(attributes).ok().filter(|_| self.kind != Kind::Color)
    }
}
