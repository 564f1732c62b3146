//! `peek_video`.

use forebay_core::{Content, DType, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use crate::codecs::video::{Video, for_each_file};
use crate::op::{Exec, SimpleOperator};

/// One number about a video, from its container alone. It is `int64`, unless it says otherwise.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "property", rename_all = "lowercase")]
#[non_exhaustive]
pub enum PeekVideo {
    /// The number of frames that are shown.
    Frames,
    /// The time from the first frame's start to the last one's end, as `float64`.
    Seconds,
    /// The height of the upright frames.
    Height,
    /// Their width.
    Width,
}

impl SimpleOperator for PeekVideo {
    const NAMES: &[&str] = &["peek_video"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [Role::Argument]).reading_in_parts(true)
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        match (inputs[0].content, self) {
            (Content::Bytes, Self::Seconds) => Ok(Spec::new(DType::F64, 0)),
            (Content::Bytes, _) => Ok(Spec::new(DType::I64, 0)),
            _ => Err(format!("it takes an encoded file, not {}", inputs[0])),
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let context = exec.context;
        let numbers = for_each_file(context, inputs[0].samples()?, |_, file| {
            let video = Video::of(context, file)?;
            Ok(match self {
                Self::Frames => video.frames() as f64,
                Self::Seconds => video.time_of(video.frames()),
                Self::Height => video.size()[0] as f64,
                Self::Width => video.size()[1] as f64,
            })
        })?;
        let output = exec.output(Shapes::uniform(numbers.len(), &[]))?;
        match self {
            Self::Seconds => output.fill(numbers),
            _ => output.fill(numbers.into_iter().map(|number| number as i64)),
        }
    }
}
