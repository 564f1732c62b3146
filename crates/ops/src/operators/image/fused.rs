//! The graph operator that runs image steps, and the rule that joins two of them.

use std::any::Any;
use std::sync::Arc;

use forebay_core::{
    Content, Context, HostSamples, Input, Operator, Placement, Result, Rewrite, Role, Schema, Shapes, Spec,
    Stream, TensorList,
};
use rayon::prelude::*;

use super::decode::DecodeImage;
use super::normalize::{Normalize, TableCache};
use super::step::ImageStep;
use crate::kernels::resample::OutputFormat;
use crate::op::Exec;
use crate::op::arg::{self, Args};
use crate::pixels::{MAX_SIDE, Shape};
use crate::program::{self, Program, Task, TaskSource};

/// Keeps the planning of a graph linear, however many image operators follow one another.
const MAX_STEPS: usize = 32;
/// The most channels that an image may have.
const MAX_CHANNELS: usize = 64;
/// The most where its axes have no names. There, more usually means that the image is CHW.
const MAX_UNNAMED_CHANNELS: usize = 4;

/// Perhaps a decode, then any image steps, then perhaps a normalize. Each of those is a part, with its own
/// random key and its own place in the user's code. The inputs are the image, then each part's arguments.
#[derive(Clone)]
pub(crate) struct FusedSteps {
    name: String,
    decode: Option<DecodeImage>,
    steps: Vec<ImageStep>,
    normalize: Option<Normalize>,
}

/// The index of the part that failed on a sample, and why.
type PartError = (usize, String);

impl FusedSteps {
    pub(crate) fn operator(
        decode: Option<DecodeImage>,
        steps: Vec<ImageStep>,
        normalize: Option<Normalize>,
    ) -> Arc<dyn Operator> {
        let names = (decode.iter().map(|_| DecodeImage::NAME))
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
        let input = inputs[0].samples()?;
        let tasks = self.tasks(exec.context, input, &arg::read_inputs(&inputs[1..])?)?;
        let shape = |task: &Task<'_>| match task.shape() {
            [height, width, channels] if self.normalize.is_some() => [channels, height, width],
            shape => shape,
        };
        let shapes = Shapes::new(3, tasks.iter().map(shape));
        let format = self.normalize.as_ref().map_or(OutputFormat::LEVELS, Normalize::format);
        Ok(vec![program::run(exec, input, &tasks, format, shapes)?])
    }

    /// Draws and plans the program of each sample.
    fn tasks<'a>(
        &self,
        context: &Context<'_>,
        input: &'a TensorList,
        arguments: &[HostSamples<'_>],
    ) -> Result<Vec<Task<'a>>> {
        let (files, tables) =
            (self.decode.as_ref().map(|_| input.host()).transpose()?, TableCache::default());
        let plan = |row| {
            let file = files.as_ref().map(|files| files.get(row));
            self.task(context, input, file, Args { inputs: arguments, row }, &tables)
                .map_err(|(part, reason)| context.sample_error_of(part, row, reason))
        };
        // A sample takes microseconds, so small batches are not worth waking the workers for.
        let planned: Vec<_> = match context.rows() {
            rows @ ..128 => (0..rows).map(plan).collect(),
            rows => context.parallel(|| (0..rows).into_par_iter().with_min_len(32).map(plan).collect()),
        };
        let (mut tasks, mut first_error) = (Vec::with_capacity(planned.len()), None);
        for outcome in planned {
            match outcome {
                Ok(task) => tasks.push(task),
                // The first error is returned. Where bad samples are replaced, the executor then plans the batch
                // again without them, so the others are noted now, to make that happen only once.
                Err(error) if first_error.is_some() => drop(context.reject(error)),
                Err(error) => first_error = Some(error),
            }
        }
        first_error.map_or(Ok(tasks), Err)
    }

    fn task<'a>(
        &self,
        context: &Context<'_>,
        input: &TensorList,
        file: Option<&'a [u8]>,
        mut args: Args<'_>,
        tables: &TableCache,
    ) -> Result<Task<'a>, PartError> {
        let row = args.row;
        let (shape, source) = match self.decode.as_ref().zip(file) {
            Some((DecodeImage(options), file)) => {
                let mut encoded =
                    options.parse(file, context.stated_size(row)).map_err(|reason| (0, reason))?;
                if !context.output_kind(0).is_host() {
                    encoded.prepare_for_gpu();
                }
                (encoded.shape(), TaskSource::File(encoded))
            }
            None => ([0, 1, 2].map(|axis| input.shapes()[row][axis]), TaskSource::Pixels { start: 0 }),
        };
        check_shape(shape, input.spec()).map_err(|reason| (0, reason))?;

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
        (Content::Bytes, _) => "; call decode_image first",
        (_, Some("CHW")) => "; normalize goes after the other image operators",
        (_, Some(Spec::BOXES | Spec::MASKS | Spec::KEYPOINTS)) => "; pass it in a tuple with its image",
        _ => "",
    };
    Err(format!("it takes a uint8 HWC image, not {input}{advice}"))
}

impl Operator for FusedSteps {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> Schema {
        let image = if self.decode.is_some() { Role::Encoded } else { Role::Data };
        let counts = self
            .steps
            .iter()
            .map(|step| step.arguments)
            .chain(self.normalize.iter().map(Normalize::arguments));
        let roles = [image].into_iter().chain(std::iter::repeat_n(Role::Argument, counts.sum()));
        let waits = self.decode.is_some() || self.steps.iter().any(|step| step.needs_histogram);
        Schema::new(Placement::PreferGpu, roles).waiting(waits)
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        let (input, mut arguments) = (inputs[0], &inputs[1..]);
        let image = match &self.decode {
            Some(decode) if input.content == Content::Bytes => decode.spec()?,
            Some(_) => return Err(format!("it takes an encoded file, not {input}")),
            None => check_is_image(input)?,
        };
        for step in &self.steps {
            step.check(arguments.split_off(..step.arguments).unwrap_or_default())?;
        }
        Ok(vec![self.normalize.as_ref().map_or(Ok(image), |normalize| normalize.check(arguments))?])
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
        let decode = Some(self.decode.as_ref()?.beside_annotations()?);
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
