//! Image steps on indices, such as a mask that was decoded with mode P. They move but are never mixed.

use std::sync::Arc;

use forebay_core::Operator;

use super::{Kind, Step, only_step};
use crate::{Interpolation, IntoOperator};

/// A copy of a step, changed by a setter if it is a warp, a policy or one of the further kinds.
macro_rules! set {
    ($step:expr, $setter:ident($value:expr), $($kind:ident)|*) => {
        set!(@only $step, $setter($value), $($kind)* Rotate RandomRotation Affine RandomAffine Perspective
            RandomPerspective RandAugment TrivialAugmentWide AutoAugment)
    };
    (@only $step:expr, $setter:ident($value:expr), $($kind:ident)*) => {
        match $step.clone() {
            $(Step::$kind(step) => Step::$kind(step.$setter($value)),)*
            other => other,
        }
    };
}

impl Step {
    /// The same step with the same draws, but with the nearest filter, as Pillow runs it on mode P.
    pub(super) fn with_nearest_filter(&self) -> Self {
        set!(self, interpolation(Interpolation::Nearest), Resize | ResizedCrop | RandomResizedCrop)
    }
}

/// What indices get when they share `operator` with an image: the step with the fill of masks, and how many
/// of the operator's arguments that reads. `None` if it moves no pixels, and so leaves them as they are.
pub(crate) fn for_indices_beside_image(operator: &dyn Operator) -> Option<(Arc<dyn Operator>, usize)> {
    let step = only_step(operator)?;
    let fill = match step.kind() {
        Kind::Geometric(step) => u32::from(step.fill_of_masks()),
        Kind::Photometric(step) if step.is_policy() => 0,
        _ => return None,
    };
    let step = set!(step, fill(fill), Pad | RandomCrop);
    let arguments = step.arguments();
    Some((step.into_operator(), arguments))
}
