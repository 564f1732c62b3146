//! Shapes as values.

use forebay_core::{Content, DType, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use crate::op::{Exec, SimpleOperator};
use crate::operators::image::DecodeImage;

/// A sample's shape, as `int64` on the host. The operator neither waits for its input's data nor keeps that
/// data in memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Shape {}

impl SimpleOperator for Shape {
    const NAMES: &[&str] = &["shape"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [Role::Metadata])
    }

    fn check(&self, _: &[&Spec]) -> Result<Spec, String> {
        Ok(Spec::new(DType::I64, 1))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let shapes = inputs[0].shapes();
        exec.output(Shapes::uniform(shapes.len(), &[shapes.ndim()]))?
            .fill(shapes.iter().flatten().map(|&len| len as i64))
    }
}

/// The height, width and channels that decoding a file would give, from its header alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PeekImageShape(DecodeImage);

impl PeekImageShape {
    /// Gives the shape that `decoder` would produce. The default is for a decoder with default options.
    pub fn new(decoder: DecodeImage) -> Self {
        Self(decoder)
    }
}

impl SimpleOperator for PeekImageShape {
    const NAMES: &[&str] = &["peek_image_shape"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [Role::Argument])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        match inputs[0] {
            spec if spec.content == Content::Bytes => Ok(Spec::new(DType::I64, 1)),
            spec => Err(format!("it takes an encoded file, not {spec}")),
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (files, context) = (inputs[0].samples()?.host()?, exec.context);
        let shapes =
            exec.each(|row| Ok(self.0.0.parse(files.get(row), context.stated_size(row))?.shape()))?;
        exec.output(Shapes::uniform(shapes.len(), &[3]))?
            .fill(shapes.into_iter().flatten().map(|len| len as i64))
    }
}
