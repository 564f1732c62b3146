//! The graph operator that runs image steps, and the rule that joins two of them.

use std::any::Any;
use std::sync::Arc;

use forebay_core::{
    Content, Context, HostSamples, Input, Operator, Placement, Result, Rewrite, Role, Schema, Shapes, Spec,
    Stream, TensorList,
};
use rayon::prelude::*;

use super::decode::{Decode, DecodeImage};
use super::normalize::{Normalize, TableCache};
use super::step::ImageStep;
use crate::codecs::video::Clip;
use crate::kernels::resample::OutputFormat;
use crate::op::arg::{self, Args};
use crate::op::workers::first_error;
use crate::op::{Exec, MAX_SAMPLE};
use crate::pixels::{MAX_SIDE, Shape, frames_and_shape, volume};
use crate::program::{self, Program, Task, TaskSource};

/// Keeps the planning of a graph linear, however many image operators follow one another.
const MAX_STEPS: usize = 32;
/// The most channels that an image may have.
const MAX_CHANNELS: usize = 64;
/// The most where its axes have no names. There, more usually means that the image is CHW.
const MAX_UNNAMED_CHANNELS: usize = 4;

/// Perhaps a decode, then any image steps, then perhaps a normalize. Each of those is a part, with its own
/// random key and its own place in the user's code. The inputs are the image or the clip, then each part's
/// arguments.
#[derive(Clone)]
pub(crate) struct FusedSteps {
    name: String,
    decode: Option<Decode>,
    steps: Vec<ImageStep>,
    normalize: Option<Normalize>,
}

/// The index of the part that failed on a sample, and why.
type PartError = (usize, String);

impl FusedSteps {
    pub(crate) fn operator(
        decode: Option<Decode>,
        steps: Vec<ImageStep>,
        normalize: Option<Normalize>,
    ) -> Arc<dyn Operator> {
        let names = (decode.iter().map(Decode::name))
            .chain(steps.iter().map(|step| step.name))
            .chain(normalize.iter().map(|_| Normalize::NAME));
        Arc::new(Self { name: Vec::from_iter(names).join(" + "), decode, steps, normalize })
    }

    /// The operator of one step.
    pub(crate) fn of(step: ImageStep) -> Arc<dyn Operator> {
        Self::operator(None, vec![step], None)
    }

    /// The step that an operator consists of, if it is one made by [`Self::of`].
    pub(crate) fn only_step(operator: &dyn Operator) -> Option<&ImageStep> {
        let Self { decode: None, steps, normalize: None, .. } = (operator as &dyn Any).downcast_ref()? else {
            return None;
        };
        if let [step] = &steps[..] { Some(step) } else { None }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        let (context, input, arguments) =
            (exec.context, inputs[0].samples()?, arg::read_inputs(&inputs[1..])?);
        let (own, arguments) = arguments.split_at(self.decode.as_ref().map_or(0, Decode::arguments));
        let clips = match &self.decode {
            Some(Decode::Video(decode)) => decode.read(context, input, own)?,
            _ => Vec::new(),
        };
        let planned = self.plan(context, input, &clips, arguments)?;
        let ndim = exec.spec().ndim;
        let shape = |(first, frames): &(Task<'_>, usize)| match first.shape() {
            [height, width, channels] if self.normalize.is_some() => [*frames, channels, height, width],
            [height, width, channels] => [*frames, height, width, channels],
        };
        let shapes = Vec::from_iter(planned.iter().map(shape));
        let shapes = Shapes::new(ndim, shapes.iter().map(|shape| &shape[4 - ndim..]));
        let mut tasks = Vec::with_capacity(planned.iter().map(|(_, frames)| frames).sum());
        for (first, frames) in planned {
            let at = tasks.len();
            tasks.push(first);
            (1..frames).for_each(|frame| tasks.push(tasks[at].on_frame(frame)));
        }
        Ok(vec![program::run(exec, input, &tasks, self.format(), shapes)?])
    }

    fn format(&self) -> OutputFormat {
        self.normalize.as_ref().map_or(OutputFormat::LEVELS, Normalize::format)
    }

    /// Draws and plans the program of each sample. Gives the task of its first frame, and the number of its
    /// frames.
    fn plan<'a>(
        &self,
        context: &Context<'_>,
        input: &'a TensorList,
        clips: &'a [Clip],
        arguments: &[HostSamples<'_>],
    ) -> Result<Vec<(Task<'a>, usize)>> {
        let (files, tables) =
            (self.decode.as_ref().map(|_| input.host()).transpose()?, TableCache::default());
        let plan = |row: usize| {
            let (frames, shape, source) = match self.decode.as_ref().zip(files.as_ref()) {
                Some((Decode::Image(DecodeImage(options)), files)) => {
                    let mut encoded =
                        options.parse(files.get(row), context.stated_size(row)).map_err(|why| (0, why))?;
                    if !context.output_kind(0).is_host() {
                        encoded.prepare_for_gpu();
                    }
                    (1, encoded.shape(), TaskSource::File(encoded))
                }
                Some((Decode::Video(_), _)) => {
                    let (clip, [height, width]) = (&clips[row], clips[row].video.size());
                    (clip.len(), [height, width, 3], TaskSource::Frame { clip, frame: 0 })
                }
                None => {
                    let (frames, shape) = frames_and_shape(&input.shapes()[row]);
                    (frames, shape, TaskSource::Pixels { start: 0 })
                }
            };
            check_shape(shape, input.spec()).map_err(|reason| (0, reason))?;
            let task = self.task(context, shape, source, Args { inputs: arguments, row }, &tables)?;
            let bytes = (volume(task.shape()) * self.format().element_size as usize).saturating_mul(frames);
            if frames == 0 || (frames > 1 && bytes > MAX_SAMPLE) {
                let shape = task.shape();
                return Err((
                    0,
                    format!(
                        "a clip must have a frame and stay within 2 GiB, but has {frames} of shape {shape:?}"
                    ),
                ));
            }
            Ok((task, frames))
        };
        let plan =
            |row| plan(row).map_err(|(part, reason): PartError| context.sample_error_of(part, row, reason));
        // A sample takes microseconds, so small batches are not worth waking the workers for.
        let planned: Vec<_> = match context.rows() {
            rows @ ..128 => (0..rows).map(plan).collect(),
            rows => context.parallel(|| (0..rows).into_par_iter().with_min_len(32).map(plan).collect()),
        };
        first_error(context, planned)
    }

    fn task<'a>(
        &self,
        context: &Context<'_>,
        shape: Shape,
        source: TaskSource<'a>,
        mut args: Args<'_>,
        tables: &TableCache,
    ) -> Result<Task<'a>, PartError> {
        let row = args.row;
        let mut program = Program::new(shape, context.output_spec(0).pixels);
        let mut part = usize::from(self.decode.is_some());
        for step in &self.steps {
            step.append(args, &mut context.rng_of(part, row), &mut program)
                .map_err(|reason| (part, reason))?;
            args.inputs = &args.inputs[step.arguments..];
            part += 1;
        }
        let table =
            self.normalize.as_ref().map(|normalize| normalize.table(args, program.shape()[2], tables));
        Ok(Task::new(row, source, &program, table.transpose().map_err(|reason| (part, reason))?))
    }
}

fn check_shape(shape @ [height, width, channels]: Shape, spec: &Spec) -> Result<(), String> {
    let most = if spec.layout.is_some() { MAX_CHANNELS } else { MAX_UNNAMED_CHANNELS };
    if shape.contains(&0) || height.max(width) > MAX_SIDE as usize || channels > most {
        return Err(format!(
            "the shape {shape:?} is not that of an HWC image, which has sides of 1 to {MAX_SIDE} pixels and 1 to \
             {MAX_UNNAMED_CHANNELS} channels ({MAX_CHANNELS} if its layout is declared); permute a CHW image first"
        ));
    }
    Ok(())
}

fn check_is_image(input: &Spec) -> Result<Spec, String> {
    let advice = match (input.content, input.layout.as_deref()) {
        _ if Spec::image().accepts(input) => return Ok(Spec::image()),
        _ if Spec::clip().accepts(input) => return Ok(Spec::clip()),
        (Content::Bytes, _) => "; call decode_image first, or decode_video",
        (_, Some("CHW" | "TCHW")) => "; normalize goes after the other image operators",
        (_, Some(Spec::BOXES | Spec::MASKS | Spec::KEYPOINTS)) => "; pass it in a tuple with its image",
        _ => "",
    };
    Err(format!("it takes a uint8 HWC image or THWC clip, not {input}{advice}"))
}

impl Operator for FusedSteps {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> Schema {
        let image = if self.decode.is_some() { Role::Encoded } else { Role::Data };
        let counts = (self.decode.iter().map(Decode::arguments))
            .chain(self.steps.iter().map(|step| step.arguments))
            .chain(self.normalize.iter().map(Normalize::arguments));
        let roles = [image].into_iter().chain(std::iter::repeat_n(Role::Argument, counts.sum()));
        let waits = self.decode.is_some() || self.steps.iter().any(|step| step.needs_histogram);
        Schema::new(Placement::PreferGpu, roles)
            .waiting(waits)
            .reading_in_parts(matches!(self.decode, Some(Decode::Video(_))))
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        let (input, mut arguments) = (inputs[0], &inputs[1..]);
        let image = match &self.decode {
            Some(decode) if input.content == Content::Bytes => {
                decode.check(arguments.split_off(..decode.arguments()).unwrap_or_default())?
            }
            Some(_) => return Err(format!("it takes an encoded file, not {input}")),
            None => check_is_image(input)?,
        };
        for step in &self.steps {
            step.check(arguments.split_off(..step.arguments).unwrap_or_default())?;
        }
        Ok(vec![match &self.normalize {
            Some(normalize) => normalize.check(&image, arguments)?,
            None => image,
        }])
    }

    fn attributes(&self) -> Option<String> {
        match (&self.decode, &self.steps[..], &self.normalize) {
            (Some(decode), [], None) => serde_json::to_string(decode).ok(),
            (None, [step], None) => Some(step.attributes().to_string()),
            (None, [], Some(normalize)) => serde_json::to_string(normalize).ok(),
            _ => None,
        }
    }

    fn beside_annotations(&self) -> Option<Arc<dyn Operator>> {
        let Some(Decode::Image(decode)) = &self.decode else { return None };
        let decode = Some(Decode::Image(decode.beside_annotations()?));
        Some(Arc::new(Self { decode, ..self.clone() }))
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        self.run(&mut Exec { context, stream: None }, inputs)
    }

    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        self.run(&mut Exec { context, stream: Some(stream) }, inputs)
    }
}

/// Joins neighbouring image operators, so that each sample's work in them becomes one program.
pub(crate) struct FuseImageSteps;

impl Rewrite for FuseImageSteps {
    fn fuse(&self, first: &dyn Operator, second: &dyn Operator) -> Option<Arc<dyn Operator>> {
        let first: &FusedSteps = (first as &dyn Any).downcast_ref()?;
        let second: &FusedSteps = (second as &dyn Any).downcast_ref()?;
        // The types see to it that nothing follows a normalize, and that nothing comes before a decode.
        (first.steps.len() < MAX_STEPS).then(|| {
            let steps = [&first.steps[..], &second.steps].concat();
            FusedSteps::operator(first.decode.clone(), steps, second.normalize.clone())
        })
    }
}
