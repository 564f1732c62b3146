//! Marking values as annotations.

use forebay_core::{DType, Input, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::pairs;
use crate::op::{Exec, SimpleOperator};

/// Says what a value is, so that geometric operators take it along and batches hold it as a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Annotate {
    layout: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) pairs: Option<Vec<[usize; 2]>>,
}

impl Annotate {
    /// `float32` N x 4: the left, top, right and bottom of each, in pixels.
    pub fn boxes() -> Self {
        Self { layout: Spec::BOXES.into(), pairs: None }
    }

    /// `uint8` N x H x W. A semantic mask is H x W, or an image of one channel.
    pub fn masks() -> Self {
        Self { layout: Spec::MASKS.into(), pairs: None }
    }

    /// `float32` N x K x 3: x, y and a visibility, which may be left out.
    pub fn keypoints() -> Self {
        Self { layout: Spec::KEYPOINTS.into(), pairs: None }
    }

    /// Any numbers with a row for each box.
    pub fn labels() -> Self {
        Self { layout: Spec::LABELS.into(), pairs: None }
    }

    /// Sets the indices of the keypoints that change places in a mirror, such as the left eye's and the
    /// right's. By default they keep the pairs that they have, if any.
    #[must_use]
    pub fn pairs(self, pairs: impl Into<Vec<[usize; 2]>>) -> Self {
        Self { pairs: Some(pairs.into()), ..self }
    }
}

pub(super) fn expected(layout: &str) -> Result<Spec, String> {
    match layout {
        Spec::BOXES | Spec::KEYPOINTS => Ok(Spec::new(DType::F32, layout.len()).with_layout(layout)),
        Spec::MASKS => Ok(Spec::new(DType::U8, 3).with_layout(layout)),
        _ => Err(format!("{layout:?} is not the layout of boxes, masks or keypoints")),
    }
}

impl SimpleOperator for Annotate {
    const NAMES: &[&str] = &["annotate"];

    fn schema(&self) -> Schema {
        Schema::view([Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        let given = inputs[0];
        match &self.pairs {
            Some(pairs) if self.layout == Spec::KEYPOINTS => pairs::check(pairs)?,
            Some(_) => return Err("only keypoints have pairs".into()),
            None => {}
        }
        if self.layout == Spec::LABELS {
            if !given.is_numeric() || given.ndim == 0 || given.channels_last {
                return Err(format!("it takes numbers with a row for each box, not {given}"));
            }
            return Ok(
                Spec::new(given.dtype, given.ndim).with_layout(&format!("N{}", "L".repeat(given.ndim - 1)))
            );
        }
        let spec = expected(&self.layout)?;
        let fits = Spec::new(spec.dtype, spec.ndim).accepts(given)
            || (spec.is(Spec::MASKS) && Spec::new(DType::U8, 2).accepts(given));
        if fits {
            Ok(spec)
        } else {
            Err(format!("it takes {} with {} axes, not {given}", spec.dtype, spec.ndim))
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (list, is_masks) = (inputs[0].samples()?, self.layout == Spec::MASKS);
        let shapes = exec.each(|row| match (&list.shapes()[row], is_masks && list.spec().is("HWC")) {
            (&[height, width], _) if is_masks => Ok(vec![1, height, width]),
            (&[height, width, 1], true) => Ok(vec![1, height, width]),
            (shape, true) => {
                Err(format!("a mask has one channel, but the shape is {shape:?}; decode it with mode P"))
            }
            (shape, false) => Ok(shape.to_vec()),
        })?;
        list.view(exec.spec().clone(), Shapes::new(exec.spec().ndim, shapes))
    }
}
