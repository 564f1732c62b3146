//! The kernel that folds some axes of each sample into a sum, a mean, a minimum or a maximum.
//!
//! [`reduce`] runs it on the CPU or queues it on a stream. On a GPU a team of threads folds the inputs of one
//! output element. A long reduction takes two launches, which bounds each thread's loop: the first folds
//! parts of the inputs, and the second folds those partial results. Floats are summed in `f64`, so the order
//! hardly matters.
#![allow(unsafe_code)]

use bytemuck::{Contiguous, Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, DType, Kernel, Result, Spec, Stream, TensorList, TensorListMut, Twin};

use crate::kernels::launch::{Footprint, Offsets, Upload, wgsl, with_tiles};
use crate::kernels::strided::elements::{self, MAX_RUN};
use crate::kernels::strided::{ComputeType, Function, OUTPUT, Strided, Sweep, WGSL, checked_chunks};
use crate::op::Exec;

const THREADS: u32 = 256;
/// The most inputs that one team folds. An output element with more takes two launches.
const MAX_PART: u32 = 256 * THREADS;

static PTX: &str = include_str!("reduce.ptx");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static REDUCE: Kernel =
    unsafe { Kernel::new("reduce", THREADS, &[Read, Read, Read, Read, Write], twin).with_ptx(PTX) }
        .with_wgsl(&[wgsl::TILES, wgsl::BYTES, wgsl::NUMBERS, WGSL, include_str!("reduce.wgsl")]);

/// How elements are combined.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    /// `Add`, `Minimum` or `Maximum`. The last two need at least one element.
    pub(crate) function: Function,
    /// Whether the result is divided by the number of elements.
    pub(crate) mean: bool,
}

/// One sample's reduction.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    /// Has a step for each output element, which gives that element and its first input.
    kept: Sweep,
    /// Has a step for each input of one output element, with offsets from the first input.
    folded: Sweep,
    teams: Teams,
}

/// How a reduction is divided among GPU threads.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Teams {
    /// The threads in a team: 1, 32 or 256.
    size: u32,
    /// The number of teams for each output element. They write their partial results side by side.
    parts: u32,
    /// What a mean is divided by.
    divisor: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct ReduceParams {
    samples: u32,
    function: u32,
    mean: u32,
    /// The dtypes of the input and of the output.
    from: u32,
    to: u32,
}

impl Teams {
    fn new(inputs: u32) -> Self {
        Self {
            size: [THREADS, 32].into_iter().find(|&size| inputs >= 2 * size).unwrap_or(1),
            parts: 1,
            divisor: inputs,
        }
    }
}

impl Reduction {
    /// Folds the axes of sample `row` for which `folds` is true.
    pub(crate) fn new(list: &TensorList, row: usize, folds: &[bool]) -> Self {
        let (shape, strides) = (&list.shapes()[row], Strided::of(list, row).strides);
        let part = |folded: bool| -> (Vec<usize>, Strided) {
            let (shape, strides) = (0..folds.len())
                .filter(|&axis| folds[axis] == folded)
                .map(|axis| (shape[axis], strides[axis]))
                .unzip();
            (shape, Strided { start: 0, strides })
        };
        let ((kept, from), (folded, inputs)) = (part(false), part(true));
        let to = Strided::dense(&Spec::new(list.spec().dtype, kept.len()), &kept);
        let folded = Sweep::new(&folded, std::slice::from_ref(&inputs), &inputs);
        Self { kept: Sweep::new(&kept, &[from], &to), folded, teams: Teams::new(folded.len) }
    }

    fn tiles(&self) -> u32 {
        (self.kept.len * self.teams.parts).div_ceil(THREADS / self.teams.size)
    }

    fn parts(&self) -> u32 {
        self.folded.len.div_ceil(MAX_PART)
    }

    /// Splits a long reduction into one that writes partial results, and one that folds those. Reserves room
    /// for the partial results in `partials`.
    fn split_in_two(self, partials: &mut Offsets) -> [Self; 2] {
        let parts = self.parts();
        let mut partial_array = self.kept.arrays[OUTPUT];
        partial_array.start = partials.take((self.kept.len * parts) as usize) as i32;
        let mut stride = parts;
        for (to, len) in partial_array.strides.iter_mut().zip(self.kept.shape) {
            (*to, stride) = (stride as i32, stride * len);
        }
        let along = Strided { start: 0, strides: vec![1] };
        let folded = Sweep::new(&[parts as usize], std::slice::from_ref(&along), &along);
        let mut first = Self { teams: Teams { parts, ..self.teams }, ..self };
        let mut second =
            Self { folded, teams: Teams { divisor: self.teams.divisor, ..Teams::new(parts) }, ..self };
        (first.kept.arrays[OUTPUT], second.kept.arrays[0]) = (partial_array, partial_array);
        [first, second]
    }

    fn run(&self, params: &ReduceParams, input: &[u8], output: &mut [u8]) {
        if elements::dtype_of(params.to).is_float() {
            self.run_in::<f64>(params, input, output)
        } else {
            self.run_in::<i64>(params, input, output)
        }
    }

    fn run_in<C: ComputeType>(&self, params: &ReduceParams, input: &[u8], output: &mut [u8]) {
        let function = Function::from_integer(params.function).unwrap_or(Function::Add);
        let combine = |function, a, b| C::compute(function, a, b, a).unwrap_or(a);
        let mut values = [C::zeroed(); MAX_RUN];
        let (parts, share) = (self.teams.parts, self.folded.len / self.teams.parts);
        for (offsets, part) in (0..self.kept.len * parts)
            .map(|team_index| (self.kept.locate(team_index / parts), team_index % parts))
        {
            let (mut result, end) =
                (None, if part + 1 == parts { self.folded.len } else { share * (part + 1) });
            for (starts, len) in self.folded.runs(share * part..end, MAX_RUN) {
                elements::load(
                    elements::dtype_of(params.from),
                    input,
                    offsets[0] + starts[0],
                    self.folded.arrays[0].strides[0],
                    &mut values[..len],
                );
                result = result
                    .into_iter()
                    .chain(values[..len].iter().copied())
                    .reduce(|a, b| combine(function, a, b));
            }
            let mut result = result.unwrap_or(C::zeroed());
            if params.mean != 0 {
                result = combine(Function::Divide, result, C::from_int(self.teams.divisor.into()));
            }
            elements::store(
                elements::dtype_of(params.to),
                output,
                offsets[OUTPUT] + part as i32,
                0,
                &[result],
            );
        }
    }
}

/// Runs each sample's reduction of `input` into `output`.
pub(crate) fn reduce(
    exec: &mut Exec<'_>,
    fold: Fold,
    input: &TensorList,
    reductions: &[Reduction],
    output: &mut TensorListMut,
) -> Result<()> {
    let (from, to) = (input.spec().dtype, exec.context.output_spec(0).dtype);
    let params = ReduceParams {
        samples: 0,
        function: fold.function.into_integer(),
        mean: fold.mean.into(),
        from: elements::dtype_code(from),
        to: elements::dtype_code(to),
    };
    let footprints: Vec<_> = (0..input.len())
        .map(|row| {
            Footprint::new([input.place(row)], output.range(row))
                .with_scratch(&[2 * size_of::<Reduction>() + input.shapes().volume(row) / 2048])
        })
        .collect();
    let chunks = checked_chunks(exec, &footprints)?;
    let Some(stream) = exec.stream.as_deref_mut() else {
        let (host, volume) = (input.host()?, (0..input.len()).map(|row| input.shapes().volume(row)).sum());
        let each = |row: usize, out: &mut [u8]| {
            reductions[row].run(&params, host.get(row), out);
            true
        };
        return exec.for_each_sample(output, volume, each).map(drop);
    };

    for chunk in chunks {
        let [(buffer, read)] = chunk.inputs;
        let placed = |&row: &usize| {
            let mut reduction = reductions[row];
            reduction.kept.arrays[0].start +=
                ((footprints[row].inputs[0].1.start - read.start) / from.size()) as i32;
            reduction.kept.arrays[OUTPUT].start +=
                ((footprints[row].output.start - chunk.output.start) / to.size()) as i32;
            reduction
        };
        let (two_launches, one_launch): (Vec<_>, Vec<_>) =
            chunk.rows.iter().map(placed).partition(|each| each.parts() > 1);
        let mut partials = Offsets::default();
        let (first_launch, second_launch): (Vec<_>, Vec<_>) =
            two_launches.into_iter().map(|each| each.split_in_two(&mut partials).into()).unzip();
        let mut partials = stream.allocate(partials.end() * 8)?;
        let partial_dtype = elements::dtype_code(if to.is_float() { DType::F64 } else { DType::I64 });
        let source = || Binding::read(&input.buffers()[buffer]).within(read.clone());
        let mut output = Binding::write(output.buffer_mut()).within(chunk.output);
        launch(
            stream,
            &first_launch,
            ReduceParams { mean: 0, to: partial_dtype, ..params },
            source(),
            Binding::write(&mut partials),
        )?;
        launch(
            stream,
            &second_launch,
            ReduceParams { from: partial_dtype, ..params },
            Binding::read(&partials),
            output.reborrow(),
        )?;
        launch(stream, &one_launch, params, source(), output)?;
    }
    Ok(())
}

fn launch(
    stream: &mut Stream,
    reductions: &[Reduction],
    params: ReduceParams,
    input: Binding<'_>,
    output: Binding<'_>,
) -> Result<()> {
    if reductions.is_empty() {
        return Ok(());
    }
    let mut upload = Upload::default();
    let grid = upload.push_grid(reductions.iter().map(Reduction::tiles));
    let sweeps = Vec::from_iter(reductions.iter().map(|each| [each.kept, each.folded]));
    let teams = Vec::from_iter(reductions.iter().map(|each| each.teams));
    let (sweeps, teams) = (upload.push(&sweeps), upload.push(&teams));
    let uploaded = upload.send(stream)?;
    let bindings =
        [sweeps.bind(&uploaded), grid.first_tiles.bind(&uploaded), teams.bind(&uploaded), input, output];
    stream.launch(
        &REDUCE,
        grid.tiles,
        &ReduceParams { samples: reductions.len() as u32, ..params },
        &bindings,
    )
}

fn twin(mut launch: Twin<'_>) {
    let (sweeps, first_tiles, teams) = (launch.read::<[Sweep; 2]>(), launch.read(), launch.read::<Teams>());
    let (input, output) = (launch.read(), launch.write());
    for ((&[kept, folded], tiles), &teams) in with_tiles(sweeps, first_tiles, launch.tiles()).zip(teams) {
        let reduction = Reduction { kept, folded, teams };
        assert_eq!(tiles.len() as u32, reduction.tiles());
        reduction.run(&launch.params(), input, output);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = include_str!("reduce.cu");
        assert_mirrored::<Teams>(source);
        assert_mirrored::<ReduceParams>(source);
    }
}
