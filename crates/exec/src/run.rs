//! Runs one batch through a plan, on the calling thread and one stream.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::{
    Arm, BatchState, Context, Error, Input, Memory, MemoryKind, Operator, Rejections, Request, Result, Role,
    SampleError, SampleId, Shapes, Side, Spacing, Stream, TensorList, Waits, catch_panic,
};
use rayon::ThreadPool;

use crate::Batch;
use crate::plan::{Edge, Plan, Step, Work};
use crate::profile::BatchProfile;

/// The samples of one arm.
struct Rows {
    /// The samples' rows in the whole batch, in ascending order.
    rows: Vec<usize>,
    samples: Vec<SampleId>,
}

/// The result of taking some rows through the plan once.
pub(crate) struct Attempt {
    /// The outputs of the samples that did not fail. `None` if all failed.
    pub(crate) outputs: Option<Vec<TensorList>>,
    /// The row and the error of each sample that failed, by row.
    pub(crate) failures: Vec<(usize, SampleError)>,
}

/// One batch on its way through a plan.
pub(crate) struct Run<'a> {
    plan: &'a Plan,
    state: &'a BatchState<'a>,
    readers: &'a ThreadPool,
    /// Opened by the first step that needs it, and kept by the lane.
    stream: &'a mut Option<Stream>,
    /// The samples of each arm that has any. The key `None` stands for the whole batch.
    arms: HashMap<Option<Arm>, Rows>,
    /// The data of each value. It is `None` before the value is made, after its last use, and when its arm
    /// has no samples.
    data: Vec<Option<TensorList>>,
    /// The shapes of each value. They stay after the data is freed, for steps that read only shapes.
    shapes: Vec<Option<Arc<Shapes>>>,
    failures: Vec<(usize, SampleError)>,
    /// Whether the device times this batch's work.
    measured: bool,
    /// The index of the running step, if the device times it.
    tag: Option<usize>,
    times: Vec<(usize, Duration, Waits)>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        state: &'a BatchState<'a>,
        readers: &'a ThreadPool,
        stream: &'a mut Option<Stream>,
        measured: bool,
    ) -> Self {
        let (arms, data, shapes, failures, times) = Default::default();
        Self { plan, state, readers, stream, arms, data, shapes, failures, measured, tag: None, times }
    }

    /// Takes these rows of `samples` through all steps. Gives `None` if `is_wanted` turns false.
    pub(crate) fn attempt(
        &mut self,
        rows: &[usize],
        samples: &[SampleId],
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<Attempt>> {
        let plan = self.plan;
        let all = Rows { rows: rows.to_vec(), samples: rows.iter().map(|&row| samples[row]).collect() };
        self.arms = HashMap::from([(None, all)]);
        (self.data, self.shapes) = (vec![None; plan.values.len()], vec![None; plan.values.len()]);
        for (at, step) in plan.steps.iter().enumerate() {
            if !is_wanted() {
                return Ok(None);
            }
            if self.arms.contains_key(&step.arm) {
                self.timed(at, |run| run.run_step_without_bad_samples(step, is_wanted))
                    .map_err(|error| step.parts.iter().take(1).fold(error, Error::during))?;
            }
            step.frees.iter().for_each(|&value| self.data[value] = None);
        }
        let data = std::mem::take(&mut self.data);
        let outputs = || {
            plan.outputs.iter().map(|output| data[output.value].clone().ok_or_else(missing_value)).collect()
        };
        self.failures.sort_by_key(|(row, _)| *row);
        let outputs = self.arms.contains_key(&None).then(outputs).transpose()?;
        Ok(Some(Attempt { outputs, failures: std::mem::take(&mut self.failures) }))
    }

    fn timed<T>(&mut self, at: usize, step: impl FnOnce(&mut Self) -> T) -> T {
        let _span = forebay_core::span!("step", name = self.plan.labels[at].name);
        self.tag = self.measured.then_some(at);
        let (start, outcome) = (Instant::now(), step(self));
        self.times.push((at, start.elapsed(), Waits::take()));
        outcome
    }

    /// Runs a step. If one sample's error stops the step and bad samples are replaced, removes that sample
    /// and runs the step again.
    fn run_step_without_bad_samples(
        &mut self,
        step: &Step,
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let rejections = self.state.rejections.as_ref();
        let mut is_done = false;
        while !is_done && self.arms.contains_key(&step.arm) {
            match catch_panic(|| self.run_step(step, is_wanted)) {
                Ok(outputs) => {
                    is_done = true;
                    for (&value, list) in step.outputs.iter().zip(outputs) {
                        self.shapes[value] = Some(list.shapes().clone());
                        self.data[value] = Some(list);
                    }
                }
                Err(error) => Rejections::note(rejections, self.locate(step, error))?,
            }
            if let Some(errors) = rejections.map(Rejections::take).filter(|errors| !errors.is_empty()) {
                self.remove_failed(step, errors)?;
            }
        }
        Ok(())
    }

    /// The row of the sample that an error is about, and that sample.
    fn failed_sample(&self, error: &Error) -> Option<(usize, SampleId)> {
        let (Rows { rows, samples }, position) = (self.arms.get(&None)?, error.position()?);
        samples.iter().position(|sample| sample.position == position).map(|at| (rows[at], samples[at]))
    }

    /// Completes an error of `step`. It gets the sample's index in the whole dataset, since a part of a subset or
    /// a concatenation knows only its own. If the sample has several files, it names the one that the step works on.
    fn locate(&self, step: &Step, error: Error) -> Error {
        match (self.failed_sample(&error), error) {
            (Some((_, sample)), Error::Sample(mut error)) => {
                let field = self.plan.field_behind(step);
                let path = field.and_then(|field| self.state.source.path_of_field(field, sample.index));
                (error.index, error.path) = (sample.index, path.or(error.path));
                Error::Sample(error)
            }
            (_, error) => error,
        }
    }

    /// Takes the samples that failed out of every arm and every value.
    fn remove_failed(&mut self, step: &Step, errors: Vec<Error>) -> Result<()> {
        let mut failed = HashSet::new();
        for error in errors {
            let Some((row, sample)) = self.failed_sample(&error) else { return Err(error) };
            let error = match self.locate(step, error) {
                Error::Sample(error) => *error,
                error => SampleError::new(sample, self.state.source.path(sample.index), error.to_string()),
            };
            self.failures.extend(failed.insert(row).then_some((row, error)));
        }
        let mut kept = HashMap::new();
        self.arms.retain(|&arm, Rows { rows, samples }| {
            let kept_rows = Vec::from_iter((0..rows.len()).filter(|&at| !failed.contains(&rows[at])));
            (*rows, *samples) = kept_rows.iter().map(|&at| (rows[at], samples[at])).unzip();
            kept.extend((!kept_rows.is_empty()).then_some((arm, kept_rows)));
            !rows.is_empty()
        });
        for ((value, data), shapes) in self.plan.values.iter().zip(&mut self.data).zip(&mut self.shapes) {
            let kept_rows = kept.get(&value.arm);
            *data = data.as_ref().zip(kept_rows).map(|(list, kept_rows)| list.select(kept_rows));
            *shapes =
                shapes.as_ref().zip(kept_rows).map(|(shapes, kept_rows)| Arc::new(shapes.select(kept_rows)));
        }
        Ok(())
    }

    fn run_step(&mut self, step: &Step, is_wanted: &(dyn Fn() -> bool + Sync)) -> Result<Vec<TensorList>> {
        let outputs = match &step.work {
            Work::Read(names) => self.read(step, names, is_wanted)?,
            Work::Apply(operator, _) => self.apply(step, &**operator)?,
            Work::Move(_) => vec![self.samples(&step.inputs[0])?],
            Work::Transfer => {
                let kind = self.plan.values[step.outputs[0]].memory;
                vec![self.samples(&step.inputs[0])?.copy_on(self.stream()?, kind)?]
            }
            Work::Branch => vec![self.branch(step)?],
            Work::Merge => vec![self.merge(step)?],
        };
        self.check_outputs(step, &outputs)?;
        Ok(outputs)
    }

    /// Checks a step's outputs against the plan, because operators and sources may be the user's own.
    fn check_outputs(&self, step: &Step, outputs: &[TensorList]) -> Result<()> {
        if outputs.len() != step.outputs.len() {
            return Err(Error::Internal(format!(
                "it gave {} values instead of {}",
                outputs.len(),
                step.outputs.len()
            )));
        }
        let rows = self.arms[&step.arm].rows.len();
        for (list, value) in outputs.iter().zip(step.outputs.iter().map(|&value| &self.plan.values[value])) {
            if list.len() != rows
                || !value.spec.accepts(list.spec())
                || list.memory_kind().is_host() != value.memory.is_host()
            {
                let got =
                    format!("{} samples of {} in {} memory", list.len(), list.spec(), list.memory_kind());
                return Err(Error::Internal(format!(
                    "it gave {got} instead of {rows} of {} in {}",
                    value.spec, value.memory
                )));
            }
        }
        Ok(())
    }

    fn stream(&mut self) -> Result<&mut Stream> {
        tagged_stream(self.stream, self.state.memory, self.tag)
    }

    /// The indices, within the value, of the samples that `edge` reads. `None` if it reads all of them.
    fn selection(&self, edge: &Edge) -> Option<Vec<usize>> {
        let held_in = self.plan.values[edge.value].arm;
        let (held, wanted) = (&self.arms[&held_in].rows, &self.arms[&edge.arm].rows);
        (held.len() != wanted.len())
            .then(|| wanted.iter().map(|row| held.partition_point(|other| other < row)).collect())
    }

    fn samples(&self, edge: &Edge) -> Result<TensorList> {
        let list = self.data[edge.value].as_ref().ok_or_else(missing_value)?;
        Ok(self.selection(edge).map_or_else(|| list.clone(), |rows| list.select(&rows)))
    }

    fn input(&self, edge: &Edge) -> Result<Input> {
        if edge.role != Role::Metadata {
            return self.samples(edge).map(Input::Samples);
        }
        let shapes = self.shapes[edge.value].as_ref().ok_or_else(missing_value)?;
        Ok(Input::Shapes(
            self.selection(edge).map_or_else(|| shapes.clone(), |rows| Arc::new(shapes.select(&rows))),
        ))
    }

    fn read(
        &self,
        step: &Step,
        names: &[String],
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<TensorList>> {
        let memory = self.state.memory;
        let fields: Vec<_> = names
            .iter()
            .zip(&step.outputs)
            .map(|(name, &value)| (&name[..], self.plan.values[value].memory))
            .collect();
        let mut request = Request::new(&self.arms[&None].samples, &fields, memory, self.readers);
        let in_parts = names.iter().zip(&step.outputs);
        let in_parts = in_parts.filter(|(_, value)| self.plan.values[**value].is_read_in_parts);
        let in_parts = Vec::from_iter(in_parts.map(|(name, _)| &name[..]));
        request.in_parts = &in_parts;
        request.rejections = self.state.rejections.as_ref();
        request.is_wanted = is_wanted;
        let mut lists = self.state.source.read(&request)?;
        for (list, (_, kind)) in lists.iter_mut().zip(&fields) {
            // A source may hand over memory of its own, which the GPU cannot copy from.
            if *kind == MemoryKind::Pinned && !(list.is_on_device_of(memory) && list.memory_kind() == *kind) {
                *list = list.copy_on_host(memory, *kind)?;
            }
        }
        Ok(lists)
    }

    fn apply(&mut self, step: &Step, operator: &dyn Operator) -> Result<Vec<TensorList>> {
        let inputs = step.inputs.iter().map(|edge| self.input(edge)).collect::<Result<Vec<_>>>()?;
        // Wait for the downloads that the operator will read on the host. The host waits for nothing else
        // between steps.
        for (edge, input) in step.inputs.iter().zip(&inputs) {
            if step.reads_on_host(edge) {
                input.samples()?.wait()?;
            }
        }
        let outputs = step.outputs.iter().map(|&value| &self.plan.values[value]);
        let outputs: Vec<_> = outputs.map(|value| (value.spec.clone(), value.memory)).collect();
        let context = Context::new(self.state, &self.arms[&step.arm].samples, &step.parts, &outputs);
        if step.side == Side::Gpu && !step.passes_through() {
            operator.run_gpu(&context, &inputs, tagged_stream(self.stream, self.state.memory, self.tag)?)
        } else {
            operator.run_host(&context, &inputs)
        }
    }

    fn branch(&mut self, step: &Step) -> Result<TensorList> {
        let predicate = self.samples(&step.inputs[0])?;
        for when in [true, false] {
            let (Rows { rows, samples }, values) = (&self.arms[&step.arm], predicate.host()?);
            let chosen =
                rows.iter().zip(samples).zip(values.iter()).filter(|(_, value)| (value[0] != 0) == when);
            let (rows, samples): (Vec<_>, Vec<_>) = chosen.map(|((&row, &sample), _)| (row, sample)).unzip();
            // An arm without samples is left out, so its steps are skipped.
            if !rows.is_empty() {
                self.arms.insert(Some(Arm { branch: step.outputs[0], when }), Rows { rows, samples });
            }
        }
        Ok(predicate)
    }

    fn merge(&self, step: &Step) -> Result<TensorList> {
        let taken: Vec<&Edge> = step.data().filter(|edge| self.arms.contains_key(&edge.arm)).collect();
        let lists = taken.iter().map(|edge| self.samples(edge)).collect::<Result<Vec<_>>>()?;
        let first = &self.arms[&taken[0].arm].rows;
        let choices: Vec<usize> =
            self.arms[&step.arm].rows.iter().map(|row| first.binary_search(row).is_err().into()).collect();
        let spec = self.plan.values[step.outputs[0]].spec.clone();
        Ok(TensorList::merge(spec, &lists.iter().collect::<Vec<_>>(), &choices))
    }

    /// Finishes the outputs, and makes the batch.
    pub(crate) fn deliver(mut self, lists: Vec<TensorList>, samples: Vec<SampleId>) -> Result<Batch> {
        let outputs = self.timed(self.plan.steps.len(), |run| run.finish(lists, &samples))?;
        let profile = BatchProfile {
            labels: self.plan.labels.clone(),
            steps: self.times,
            timings: self.stream.as_mut().filter(|_| self.measured).map(Stream::take_timings).transpose()?,
            counters: std::mem::take(&mut *self.state.counters.lock()),
        };
        Ok(Batch { names: self.plan.names.clone(), outputs, samples, profile })
    }

    /// Copies any output that shares its memory or has the wrong spacing, and waits for all outputs. Samples
    /// of one shape are packed, so that they can be stacked. Samples of different shapes can only be taken
    /// one by one, so each is aligned.
    fn finish(&mut self, lists: Vec<TensorList>, samples: &[SampleId]) -> Result<Vec<TensorList>> {
        let plan = self.plan;
        let mut outputs = Vec::with_capacity(lists.len());
        for ((list, output), name) in lists.into_iter().zip(&plan.outputs).zip(&*plan.names) {
            let different = list.shapes().first_different();
            if let Some(row) = different.filter(|_| !output.ragged) {
                return Err(Error::Graph(format!(
                    "the output {name} cannot be stacked: sample {} has shape {:?} and sample {} has {:?}. Give all samples one \
                     size with resize or a crop, or mark the value as ragged to get a list",
                    samples[0].index,
                    &list.shapes()[0],
                    samples[row].index,
                    &list.shapes()[row]
                )));
            }
            let spacing = if different.is_some() { Spacing::Aligned } else { Spacing::Packed };
            let is_deliverable = list.has_spacing(spacing) && Arc::strong_count(&list.buffers()[0]) == 1;
            outputs.push(match plan.values[output.value].memory {
                _ if is_deliverable || !list.spec().is_numeric() => list,
                MemoryKind::Device => list.spaced_copy_on(self.stream()?, MemoryKind::Device, spacing)?,
                kind => list.spaced_copy_on_host(self.state.memory, kind, spacing)?,
            });
        }
        outputs.iter().try_for_each(TensorList::wait)?;
        Ok(outputs)
    }
}

/// The stream, set to label its timings with `tag`.
fn tagged_stream<'a>(
    stream: &'a mut Option<Stream>,
    memory: &Memory,
    tag: Option<usize>,
) -> Result<&'a mut Stream> {
    let stream = open_stream(stream, memory)?;
    stream.time_as(tag);
    Ok(stream)
}

/// The stream, which is opened on first use.
pub(crate) fn open_stream<'a>(stream: &'a mut Option<Stream>, memory: &Memory) -> Result<&'a mut Stream> {
    match stream {
        Some(stream) => Ok(stream),
        None => Ok(stream.insert(Stream::new(memory)?)),
    }
}

fn missing_value() -> Error {
    Error::Internal("the plan reads a value that is not there".into())
}
