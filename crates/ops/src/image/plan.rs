//! Works out, on the host, what a chain does to each sample of a batch.

use forebay_core::{Context, HostSamples, Input, Pixels, Result, Shapes, TensorList};
use rayon::prelude::*;

use super::Kind;
use super::chain::Chain;
use super::normalize::Moments;
use crate::arg::{self, Args};
use crate::decode::Encoded;
use crate::resample::{Encoding, Geometry, Job, MAX_SIDE, Rect};

/// The most channels that an image may have, and the most where its axes have no names: there, more
/// usually means that they are CHW.
const MAX_CHANNELS: usize = 64;
const MAX_UNNAMED_CHANNELS: usize = 4;

pub(super) struct Plan<'a> {
    pub(super) input: &'a TensorList,
    /// Each sample's parsed file, when the chain decodes; else empty.
    pub(super) files: Vec<Encoded<'a>>,
    pub(super) jobs: Vec<Job>,
    pub(super) encoding: Encoding,
}

/// The step of the chain that failed, and why.
type Failure = (usize, String);

struct Planned<'a> {
    file: Option<Encoded<'a>>,
    job: Job,
    moments: Option<Moments>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(chain: &Chain, context: &Context<'_>, inputs: &'a [Input]) -> Result<Self> {
        let input = inputs[0].samples()?;
        let files = chain.decode().map(|_| input.host()).transpose()?;
        let arguments = arg::read_inputs(&inputs[1..])?;
        let plan_row =
            |row| plan_sample(chain, context, input, files.as_ref(), Args { inputs: &arguments, row });
        // A sample takes microseconds, so small batches are not worth waking the workers for.
        let samples: Vec<_> = match context.rows() {
            rows @ ..128 => (0..rows).map(plan_row).collect(),
            rows => context.parallel(|| (0..rows).into_par_iter().with_min_len(64).map(plan_row).collect()),
        };

        let encoding = chain.normalize().map_or(Encoding::LEVELS, |step| step.encoding());
        let mut plan = Self { input, files: Vec::new(), jobs: Vec::new(), encoding };
        let mut previous = None;
        // All are rejected at once, so that the batch is planned again only once.
        for (row, sample) in samples.iter().enumerate().skip_while(|(_, sample)| sample.is_ok()).skip(1) {
            if let Err((part, why)) = sample {
                drop(context.reject(context.sample_error_of(*part, row, why)));
            }
        }
        for (row, sample) in samples.into_iter().enumerate() {
            let Planned { file, mut job, moments } =
                sample.map_err(|(part, why)| context.sample_error_of(part, row, why))?;
            if let (Some(step), Some(moments)) = (chain.normalize(), moments) {
                let key = (moments, job.channels);
                job.lookup = match plan.jobs.last().filter(|_| previous.as_ref() == Some(&key)) {
                    Some(alike) => alike.lookup.clone(),
                    None => Some(
                        step.lookup(&key.0, key.1)
                            .map_err(|why| context.sample_error_of(chain.steps.len() - 1, row, why))?,
                    ),
                };
                previous = Some(key);
            }
            plan.files.extend(file);
            plan.jobs.push(job);
        }
        Ok(plan)
    }

    /// The shape of each output.
    pub(super) fn shapes(&self) -> Shapes {
        let shape = |job: &Job| match (job.geometry.size(), self.encoding) {
            ([height, width], Encoding::LEVELS) => [height, width, job.channels],
            ([height, width], _) => [job.channels, height, width],
        };
        Shapes::new(3, self.jobs.iter().map(shape))
    }

    /// Whether the decoder can write the output of `row` itself.
    pub(super) fn only_decodes(&self, row: usize) -> bool {
        !self.files.is_empty() && self.encoding == Encoding::LEVELS && self.jobs[row].geometry.is_plain_crop()
    }
}

fn plan_sample<'a>(
    chain: &Chain,
    context: &Context<'_>,
    input: &TensorList,
    files: Option<&HostSamples<'a>>,
    mut args: Args<'_>,
) -> Result<Planned<'a>, Failure> {
    let row = args.row;
    let file =
        chain.decode().zip(files).map(|(step, files)| step.parse(files.get(row), context.stated_size(row)));
    let file = file.transpose().map_err(|why| (0, why))?;
    let shape = file.as_ref().map_or_else(|| [0, 1, 2].map(|axis| input.shapes()[row][axis]), Encoded::shape);
    let [height, width, channels] = shape;
    let most = if input.spec().layout.is_some() { MAX_CHANNELS } else { MAX_UNNAMED_CHANNELS };
    if shape.contains(&0) || height.max(width) > MAX_SIDE as usize || channels > most {
        return Err((
            0,
            format!(
                "the shape {shape:?} is not that of an HWC image, which has sides of 1 to {MAX_SIDE} pixels and 1 to \
             {MAX_UNNAMED_CHANNELS} channels ({MAX_CHANNELS} if its layout is declared); permute a CHW image first"
            ),
        ));
    }

    let mut geometry = Geometry::new([height, width]);
    let mut moments = None;
    for (part, step) in chain.steps.iter().enumerate() {
        match step.kind() {
            Kind::Decode(_) | Kind::Photometric(_) => Ok(()),
            Kind::Geometric(step) => {
                step.bind(args).and_then(|apply| apply(&mut geometry, &mut context.rng_of(part, row)))
            }
            Kind::Normalize(step) => step.bind(args).map(|bound| moments = Some(bound)),
        }
        .map_err(|why| (part, why))?;
        args.inputs = &args.inputs[step.arguments()..];
    }
    let source = if file.is_some() { geometry.needed() } else { Rect::whole([height, width]) };
    let has_alpha = channels == 4 && context.output_spec(0).pixels == Pixels::Rgba;
    Ok(Planned { file, job: Job { geometry, channels, has_alpha, source, lookup: None }, moments })
}
