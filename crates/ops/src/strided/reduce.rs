//! Folds some axes of each sample. Floats are summed in `f64`, so the order hardly matters.

use bytemuck::{Contiguous, Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, Kernel, Result, TensorList, TensorListMut, Twin};

use super::lanes::{self, Function, Lane, RUN};
use super::sweep::{OUTPUT, Strided, Sweep};
use super::{On, PTX};
use crate::gpu::{Footprint, Tables, with_tiles};

const THREADS: u32 = 256;

static REDUCE: Kernel = Kernel::new("reduce", THREADS, &[Read, Read, Read, Write], twin).with_ptx(PTX);

/// How elements are combined.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    /// `Add`, `Minimum` or `Maximum`. The last two need at least one element.
    pub(crate) function: Function,
    /// Whether the result is divided by the number of elements.
    pub(crate) mean: bool,
}

/// One sample's reduction.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Reduction {
    /// Over the outputs, and the first input of each.
    kept: Sweep,
    /// Over the inputs of one output, from its first.
    folded: Sweep,
    /// The threads that share one output: 1, 32 or 256.
    team: u32,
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
        let team = [THREADS, 32].into_iter().find(|&team| folded.len >= 2 * team).unwrap_or(1);
        Self { kept: Sweep::new(&kept, &[from], &to), folded, team }
    }

    fn tiles(&self) -> u32 {
        self.kept.len.div_ceil(THREADS / self.team)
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
        for places in (0..self.kept.len).map(|index| self.kept.locate(index)) {
            let mut result = None;
            for (starts, len) in self.folded.runs(RUN) {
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
                result = combine(Function::Divide, result, L::from_int(self.folded.len.into()));
            }
            lanes::store(lanes::dtype_of(params.to), output, places[OUTPUT], 0, &[result]);
        }
    }
}

pub(crate) fn reduce(
    on: &mut On<'_>,
    fold: Fold,
    input: &TensorList,
    reductions: &[Reduction],
    output: &mut TensorListMut,
) -> Result<()> {
    let (from, to) = (input.spec().dtype, on.context.output_spec(0).dtype);
    let params = FoldParams {
        samples: 0,
        function: fold.function.into_integer(),
        mean: fold.mean.into(),
        from: lanes::code(from),
        to: lanes::code(to),
    };
    let footprints: Vec<_> = (0..input.len())
        .map(|row| {
            Footprint::new([input.place(row)], output.range(row)).with_scratch(&[size_of::<Reduction>()])
        })
        .collect();
    let chunks = on.chunks(&footprints)?;
    let Some(stream) = on.stream.as_deref_mut() else {
        let (host, elements) = (input.host()?, (0..input.len()).map(|row| input.shapes().volume(row)).sum());
        let each = |row: usize, out: &mut [u8]| {
            reductions[row].run(&params, host.get(row), out);
            true
        };
        return on.for_each_sample(output, elements, each).map(drop);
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
        let reductions: Vec<Reduction> = chunk.rows.iter().map(placed).collect();
        let mut tables = Tables::default();
        let (grid, table) =
            (tables.push_grid(reductions.iter().map(Reduction::tiles)), tables.push(&reductions));
        let tables = tables.upload(stream)?;
        let source = if read.is_empty() {
            table.bind(&tables)
        } else {
            Binding::read(&input.buffers()[buffer]).within(read)
        };
        let bindings = [
            table.bind(&tables),
            grid.firsts.bind(&tables),
            source,
            Binding::write(output.buffer_mut()).within(chunk.output),
        ];
        stream.launch(
            &REDUCE,
            grid.tiles,
            &FoldParams { samples: reductions.len() as u32, ..params },
            &bindings,
        )?;
    }
    Ok(())
}

fn twin(mut launch: Twin<'_>) {
    let (reductions, firsts, input, output) =
        (launch.read::<Reduction>(), launch.read(), launch.read(), launch.write());
    for (reduction, tiles) in with_tiles(reductions, firsts, launch.tiles()) {
        assert_eq!(tiles.len() as u32, reduction.tiles());
        reduction.run(&launch.params(), input, output);
    }
}
