//! Runs one batch through a plan, on the calling thread and one stream.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::{
    Arm, BatchState, Context, Error, Input, Memory, MemoryKind, Operator, Request, Result, Role, SampleId,
    Shapes, Side, Stream, TensorList, Waits, catch_panic,
};
use rayon::ThreadPool;

use crate::Batch;
use crate::plan::{Edge, Plan, Step, Work};
use crate::profile::Record;

/// The samples of one arm.
struct Rows {
    /// Their rows in the whole batch, rising.
    rows: Vec<usize>,
    samples: Vec<SampleId>,
}

/// One batch on its way through a plan.
pub(crate) struct Run<'a> {
    plan: &'a Plan,
    state: &'a BatchState<'a>,
    readers: &'a ThreadPool,
    /// Opened by the first step that needs it, and kept by the lane.
    stream: &'a mut Option<Stream>,
    arms: HashMap<Option<Arm>, Rows>,
    /// A value is absent until it is made, after its last use, and when its arm has no samples.
    data: Vec<Option<TensorList>>,
    /// These outlive the data.
    shapes: Vec<Option<Arc<Shapes>>>,
    /// The running step, if the device is to measure it.
    tag: Option<usize>,
    times: Vec<(usize, Duration, Waits)>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        state: &'a BatchState<'a>,
        readers: &'a ThreadPool,
        stream: &'a mut Option<Stream>,
        samples: Vec<SampleId>,
    ) -> Self {
        let arms = HashMap::from([(None, Rows { rows: (0..samples.len()).collect(), samples })]);
        let values = plan.values.len();
        let (data, shapes) = (vec![None; values], vec![None; values]);
        Self { plan, state, readers, stream, arms, data, shapes, tag: None, times: Vec::new() }
    }

    /// Gives the finished batch, or `None` as soon as `wanted` says that nobody waits for it. With
    /// `measured`, the device times its work.
    pub(crate) fn finish(mut self, measured: bool, wanted: impl Fn() -> bool) -> Result<Option<Batch>> {
        let plan = self.plan;
        for (at, step) in plan.steps.iter().enumerate() {
            if !wanted() {
                return Ok(None);
            }
            if self.arms.contains_key(&step.arm) {
                let outputs = self.timed(at, measured, |run| catch_panic(|| run.run_step(step)));
                let outputs =
                    outputs.map_err(|error| step.parts.iter().take(1).fold(error, Error::during))?;
                for (&value, list) in step.outputs.iter().zip(outputs) {
                    self.shapes[value] = Some(list.shapes().clone());
                    self.data[value] = Some(list);
                }
            }
            step.frees.iter().for_each(|&value| self.data[value] = None);
        }
        let outputs = self.timed(plan.steps.len(), measured, Self::deliver)?;
        let record = Record {
            labels: plan.labels.clone(),
            steps: self.times,
            timings: self.stream.as_mut().filter(|_| measured).map(Stream::take_timings).transpose()?,
            counters: std::mem::take(&mut *self.state.counters.lock()),
        };
        Ok(Some(Batch { names: plan.names.clone(), outputs, rows: self.arms[&None].rows.len(), record }))
    }

    fn timed<T>(&mut self, at: usize, measured: bool, step: impl FnOnce(&mut Self) -> T) -> T {
        let _span = tracing::debug_span!("step", name = self.plan.labels[at].name).entered();
        self.tag = measured.then_some(at);
        let (start, outcome) = (Instant::now(), step(self));
        self.times.push((at, start.elapsed(), Waits::take()));
        outcome
    }

    fn run_step(&mut self, step: &Step) -> Result<Vec<TensorList>> {
        let outputs = match &step.work {
            Work::Read(names) => self.read(step, names)?,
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

    /// Operators and sources may come from anywhere, so what they give is not taken on trust.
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
        tagged(self.stream, self.state.memory, self.tag)
    }

    /// The rows that `edge` reads within its value; `None` for all of them.
    fn selection(&self, edge: &Edge) -> Option<Vec<usize>> {
        let held_in = self.plan.values[edge.value].arm;
        let (held, wanted) = (&self.arms[&held_in].rows, &self.arms[&edge.arm].rows);
        (held.len() != wanted.len())
            .then(|| wanted.iter().map(|row| held.partition_point(|other| other < row)).collect())
    }

    fn samples(&self, edge: &Edge) -> Result<TensorList> {
        let list = self.data[edge.value].as_ref().ok_or_else(missing)?;
        Ok(self.selection(edge).map_or_else(|| list.clone(), |rows| list.select(&rows)))
    }

    fn input(&self, edge: &Edge) -> Result<Input> {
        if edge.role != Role::Metadata {
            return self.samples(edge).map(Input::Samples);
        }
        let shapes = self.shapes[edge.value].as_ref().ok_or_else(missing)?;
        Ok(Input::Shapes(
            self.selection(edge).map_or_else(|| shapes.clone(), |rows| Arc::new(shapes.select(&rows))),
        ))
    }

    fn read(&self, step: &Step, names: &[String]) -> Result<Vec<TensorList>> {
        let memory = self.state.memory;
        let fields: Vec<_> = names
            .iter()
            .zip(&step.outputs)
            .map(|(name, &value)| (&name[..], self.plan.values[value].memory))
            .collect();
        let mut lists = self.state.source.read(&Request::new(
            &self.arms[&None].samples,
            &fields,
            memory,
            self.readers,
        ))?;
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
        // The only host wait between steps: for downloads that the operator will read on the host.
        for (edge, input) in step.inputs.iter().zip(&inputs) {
            if step.reads_on_host(edge) {
                input.samples()?.wait()?;
            }
        }
        let outputs = step.outputs.iter().map(|&value| &self.plan.values[value]);
        let outputs: Vec<_> = outputs.map(|value| (value.spec.clone(), value.memory)).collect();
        let context = Context::new(self.state, &self.arms[&step.arm].samples, &step.parts, &outputs);
        if step.side == Side::Gpu && !step.passes_through() {
            operator.run_gpu(&context, &inputs, tagged(self.stream, self.state.memory, self.tag)?)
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

    /// Makes each output packed and the only user of its memory, and waits for it to be finished.
    fn deliver(&mut self) -> Result<Vec<TensorList>> {
        let plan = self.plan;
        let lists = plan.outputs.iter().map(|output| self.data[output.value].clone().ok_or_else(missing));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        self.data.clear();

        let mut outputs = Vec::with_capacity(lists.len());
        for ((list, output), name) in lists.into_iter().zip(&plan.outputs).zip(&*plan.names) {
            if let Some(row) = list.shapes().first_different().filter(|_| !output.ragged) {
                let samples = &self.arms[&None].samples;
                return Err(Error::Graph(format!(
                    "the output {name} cannot be stacked: sample {} has shape {:?} and sample {} has {:?}. Give all samples one \
                     size with resize or a crop, or mark the value as ragged to get a list",
                    samples[0].index,
                    &list.shapes()[0],
                    samples[row].index,
                    &list.shapes()[row]
                )));
            }
            let is_fresh = list.is_packed() && Arc::strong_count(&list.buffers()[0]) == 1;
            outputs.push(match plan.values[output.value].memory {
                _ if is_fresh || !list.spec().is_numeric() => list,
                MemoryKind::Device => list.copy_on(self.stream()?, MemoryKind::Device)?,
                kind => list.copy_on_host(self.state.memory, kind)?,
            });
        }
        outputs.iter().try_for_each(TensorList::wait)?;
        Ok(outputs)
    }
}

fn tagged<'a>(stream: &'a mut Option<Stream>, memory: &Memory, tag: Option<usize>) -> Result<&'a mut Stream> {
    let stream = open(stream, memory)?;
    stream.time_as(tag);
    Ok(stream)
}

/// The stream, which is opened on first use.
pub(crate) fn open<'a>(stream: &'a mut Option<Stream>, memory: &Memory) -> Result<&'a mut Stream> {
    match stream {
        Some(stream) => Ok(stream),
        None => Ok(stream.insert(Stream::new(memory)?)),
    }
}

fn missing() -> Error {
    Error::Internal("the plan reads a value that is not there".into())
}
