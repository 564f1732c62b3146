//! Folds some axes of each sample. Floats are summed in `f64`, so the order hardly matters.
#![allow(unsafe_code)]

use bytemuck::{Contiguous, Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, DType, Kernel, Result, Stream, TensorList, TensorListMut, Twin};

use super::lanes::{self, Function, Lane, RUN};
use super::sweep::{OUTPUT, Strided, Sweep};
use super::{PTX, WGSL, checked_chunks};
use crate::kernels::launch::{Footprint, Offsets, Upload, wgsl, with_tiles};
use crate::op::Exec;

const THREADS: u32 = 256;
/// The most inputs that one team folds. An output with more is folded in parts, by a launch before.
const MAX_PART: u32 = 256 * THREADS;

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
    /// Over the outputs, and the first input of each.
    kept: Sweep,
    /// Over the inputs of one output, from its first.
    folded: Sweep,
    teams: Teams,
}

/// How the GPU shares a reduction out.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Teams {
    /// The threads in a team: 1, 32 or 256.
    size: u32,
    /// The teams for each output. They write their results side by side.
    parts: u32,
    /// What a mean is divided by.
    divisor: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FoldParams {
    samples: u32,
    function: u32,
    mean: u32,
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
        let to = Strided::dense(&forebay_core::Spec::new(list.spec().dtype, kept.len()), &kept);
        let folded = Sweep::new(&folded, std::slice::from_ref(&inputs), &inputs);
        Self { kept: Sweep::new(&kept, &[from], &to), folded, teams: Teams::new(folded.len) }
    }

    fn tiles(&self) -> u32 {
        (self.kept.len * self.teams.parts).div_ceil(THREADS / self.teams.size)
    }

    fn parts(&self) -> u32 {
        self.folded.len.div_ceil(MAX_PART)
    }

    /// The reduction into parts, which it takes room for in `between`, and that of the parts.
    fn in_two_steps(self, between: &mut Offsets) -> [Self; 2] {
        let parts = self.parts();
        let mut walk = self.kept.walks[OUTPUT];
        walk.start = between.take((self.kept.len * parts) as usize) as i32;
        let mut stride = parts;
        for (to, len) in walk.strides.iter_mut().zip(self.kept.shape) {
            (*to, stride) = (stride as i32, stride * len);
        }
        let along = Strided { start: 0, strides: vec![1] };
        let folded = Sweep::new(&[parts as usize], std::slice::from_ref(&along), &along);
        let mut first = Self { teams: Teams { parts, ..self.teams }, ..self };
        let mut second =
            Self { folded, teams: Teams { divisor: self.teams.divisor, ..Teams::new(parts) }, ..self };
        (first.kept.walks[OUTPUT], second.kept.walks[0]) = (walk, walk);
        [first, second]
    }

    fn run(&self, params: &FoldParams, input: &[u8], output: &mut [u8]) {
        if lanes::dtype_of(params.to).is_float() {
            self.run_in::<f64>(params, input, output)
        } else {
            self.run_in::<i64>(params, input, output)
        }
    }

    fn run_in<L: Lane>(&self, params: &FoldParams, input: &[u8], output: &mut [u8]) {
        let function = Function::from_integer(params.function).unwrap_or(Function::Add);
        let combine = |function, a, b| L::compute(function, a, b, a).unwrap_or(a);
        let mut values = [L::zeroed(); RUN];
        let (parts, share) = (self.teams.parts, self.folded.len / self.teams.parts);
        for (places, part) in
            (0..self.kept.len * parts).map(|job| (self.kept.locate(job / parts), job % parts))
        {
            let (mut result, end) =
                (None, if part + 1 == parts { self.folded.len } else { share * (part + 1) });
            for (starts, len) in self.folded.runs(share * part..end, RUN) {
                lanes::load(
                    lanes::dtype_of(params.from),
                    input,
                    places[0] + starts[0],
                    self.folded.walks[0].strides[0],
                    &mut values[..len],
                );
                result = result
                    .into_iter()
                    .chain(values[..len].iter().copied())
                    .reduce(|a, b| combine(function, a, b));
            }
            let mut result = result.unwrap_or(L::zeroed());
            if params.mean != 0 {
                result = combine(Function::Divide, result, L::from_int(self.teams.divisor.into()));
            }
            lanes::store(lanes::dtype_of(params.to), output, places[OUTPUT] + part as i32, 0, &[result]);
        }
    }
}

pub(crate) fn reduce(
    exec: &mut Exec<'_>,
    fold: Fold,
    input: &TensorList,
    reductions: &[Reduction],
    output: &mut TensorListMut,
) -> Result<()> {
    let (from, to) = (input.spec().dtype, exec.context.output_spec(0).dtype);
    let params = FoldParams {
        samples: 0,
        function: fold.function.into_integer(),
        mean: fold.mean.into(),
        from: lanes::code(from),
        to: lanes::code(to),
    };
    let footprints: Vec<_> = (0..input.len())
        .map(|row| {
            Footprint::new([input.place(row)], output.range(row))
                .with_scratch(&[2 * size_of::<Reduction>() + input.shapes().volume(row) / 2048])
        })
        .collect();
    let chunks = checked_chunks(exec, &footprints)?;
    let Some(stream) = exec.stream.as_deref_mut() else {
        let (host, elements) = (input.host()?, (0..input.len()).map(|row| input.shapes().volume(row)).sum());
        let each = |row: usize, out: &mut [u8]| {
            reductions[row].run(&params, host.get(row), out);
            true
        };
        return exec.for_each_sample(output, elements, each).map(drop);
    };

    for chunk in chunks {
        let [(buffer, read)] = chunk.inputs;
        let placed = |&row: &usize| {
            let mut reduction = reductions[row];
            reduction.kept.walks[0].start +=
                ((footprints[row].inputs[0].1.start - read.start) / from.size()) as i32;
            reduction.kept.walks[OUTPUT].start +=
                ((footprints[row].output.start - chunk.output.start) / to.size()) as i32;
            reduction
        };
        let (long, only): (Vec<_>, Vec<_>) = chunk.rows.iter().map(placed).partition(|each| each.parts() > 1);
        let mut between = Offsets::default();
        let (early, late): (Vec<_>, Vec<_>) =
            long.into_iter().map(|each| each.in_two_steps(&mut between).into()).unzip();
        let mut between = stream.allocate(between.end() * 8)?;
        let lane = lanes::code(if to.is_float() { DType::F64 } else { DType::I64 });
        let source = || Binding::read(&input.buffers()[buffer]).within(read.clone());
        let mut output = Binding::write(output.buffer_mut()).within(chunk.output);
        launch(
            stream,
            &early,
            FoldParams { mean: 0, to: lane, ..params },
            source(),
            Binding::write(&mut between),
        )?;
        launch(
            stream,
            &late,
            FoldParams { from: lane, ..params },
            Binding::read(&between),
            output.reborrow(),
        )?;
        launch(stream, &only, params, source(), output)?;
    }
    Ok(())
}

fn launch(
    stream: &mut Stream,
    reductions: &[Reduction],
    params: FoldParams,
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
    stream.launch(&REDUCE, grid.tiles, &FoldParams { samples: reductions.len() as u32, ..params }, &bindings)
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
