//! A program that is ready to run: where its image comes from, its stages, and how its result is written.

use std::sync::Arc;

use super::definition::Program;
use super::stages::{Action, Stage, Stages};
use crate::codecs::Encoded;
use crate::codecs::video::Clip;
use crate::kernels::effects::Effect;
use crate::kernels::resample::OutputFormat;
use crate::pixels::{Rect, Shape, volume};

/// The bits of the output element for each of 256 levels, channel after channel. `normalize` makes these.
pub(crate) type OutputTable = Arc<[u32]>;

/// Where a task finds its image.
// Not boxed, as most tasks decode.
#[allow(clippy::large_enum_variant)]
pub(crate) enum TaskSource<'a> {
    File(Encoded<'a>),
    Frame {
        clip: &'a Clip,
        frame: usize,
    },
    /// Pixels from this byte of the sample on. It is 0 unless the sample is a clip, or a stack of masks.
    Pixels {
        start: usize,
    },
}

pub(crate) struct Task<'a> {
    /// The sample that the image belongs to.
    pub(super) row: usize,
    pub(super) source: TaskSource<'a>,
    /// The part of a file that is decoded.
    pub(super) window: Rect,
    /// Never empty. The last one writes the output.
    pub(super) stages: Vec<Stage>,
}

impl<'a> Task<'a> {
    /// Plans `program` for the sample in `row`. With a `table`, the result is written as its elements.
    pub(crate) fn new(
        row: usize,
        source: TaskSource<'a>,
        program: &Program,
        table: Option<OutputTable>,
    ) -> Self {
        let mut stages = Stages::of(program);
        if let Some(mut table) = table {
            // A lookup at the end needs no pass of its own, as the table can do both.
            if let Some(Stage { action: Action::Effect(Effect::Lookup(lookup)), .. }) = stages.list.last() {
                let element = |at: usize| table[at / 256 * 256 + usize::from(lookup.get(at / 256, at as u8))];
                table = (0..table.len()).map(element).collect();
                stages.list.pop();
            }
            stages.resampling(|_| true).lookup = Some(table);
        } else if stages.list.is_empty() {
            stages.resampling(|_| true);
        }

        let mut stages = stages.list;
        let mut window = Rect::whole([program.source[0], program.source[1]]);
        if let (
            TaskSource::File(_) | TaskSource::Frame { .. },
            [Stage { action: Action::Resample(first), input }, later @ ..],
        ) = (&source, &mut stages[..])
        {
            window = first.geometry.needed();
            (first.source, *input) = (window, [window.height, window.width, first.channels]);
            if first.geometry.is_plain_crop() && !later.is_empty() {
                stages.remove(0);
            }
        }
        Self { row, source, window, stages }
    }

    /// The same work on another frame of a clip, or another of a stack of masks. It shares this task's
    /// tables.
    pub(crate) fn on_frame(&self, frame: usize) -> Self {
        let source = match self.source {
            TaskSource::Frame { clip, .. } => TaskSource::Frame { clip, frame },
            _ => TaskSource::Pixels { start: frame * self.source_len() },
        };
        Self { row: self.row, source, window: self.window, stages: self.stages.clone() }
    }

    /// The shape of the result, with the channels last.
    pub(crate) fn shape(&self) -> Shape {
        self.stages[self.stages.len() - 1].output()
    }

    /// The bytes that the first stage reads.
    pub(super) fn source_len(&self) -> usize {
        volume(self.stages[0].input)
    }

    pub(super) fn output_len(&self, format: OutputFormat) -> usize {
        volume(self.shape()) * format.element_size as usize
    }

    pub(super) fn file(&self) -> Option<&Encoded<'a>> {
        if let TaskSource::File(file) = &self.source { Some(file) } else { None }
    }

    /// Whether the decoded window already is the result, so that the decoder can write the output itself.
    pub(super) fn only_decodes(&self) -> bool {
        let is_copy = matches!(&self.stages[..], [Stage { action: Action::Resample(only), .. }]
            if only.geometry.is_plain_crop() && only.lookup.is_none());
        is_copy && self.decodes()
    }

    pub(super) fn decodes(&self) -> bool {
        !matches!(self.source, TaskSource::Pixels { .. })
    }
}
