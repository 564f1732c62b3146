//! The kernel that computes each output element from up to three strided operands.
//!
//! It does arithmetic, comparisons and `where`. With [`Function::Copy`] it also casts, slices, permutes and
//! joins. [`Elementwise::run`] runs it on the CPU or queues it on a stream.
#![allow(unsafe_code)]

use bytemuck::{Contiguous, Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, DType, Kernel, MemoryKind, Result, TensorList, TensorListMut, Twin};

use crate::kernels::launch::{Footprint, Upload, wgsl, with_tiles};
use crate::kernels::strided::elements::{self, MAX_RUN};
use crate::kernels::strided::{ComputeType, Function, OUTPUT, Scalar, Sweep, WGSL, checked_chunks};
use crate::op::Exec;

const TILE_ELEMENTS: u32 = 1024;
/// In [`Params::sources`], in place of a dtype: the operand is a number in [`Params::immediates`].
const IMMEDIATE: u32 = 100;
/// Likewise: the operand is [`Operand::Offset`].
const OFFSET: u32 = 101;
/// In [`Params::rounded`]: the operand is multiplied by its immediate, and then rounded.
const SCALED: u32 = 2;

static PTX: &str = include_str!("elementwise.ptx");

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static ELEMENTWISE: Kernel = unsafe {
    Kernel::new("elementwise", 256, &[Read, Read, Read, Read, Read, Write, Write], twin).with_ptx(PTX)
}
.with_wgsl(&[wgsl::TILES, wgsl::BYTES, wgsl::NUMBERS, WGSL, include_str!("elementwise.wgsl")]);

#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    List(&'a TensorList),
    /// A list of floats times a number, rounded as a product of its own would be.
    Scaled(&'a TensorList, f64),
    Scalar(Scalar),
    /// Reads no memory, and has the element's offset as its value. With a stride of 1 that counts along an
    /// axis, and without strides it is a constant for each sample.
    Offset,
}

impl<'a> Operand<'a> {
    pub(crate) fn list(&self) -> Option<&'a TensorList> {
        match *self {
            Self::List(list) | Self::Scaled(list, _) => Some(list),
            Self::Scalar(_) | Self::Offset => None,
        }
    }
}

/// One elementwise computation over a batch.
pub(crate) struct Elementwise<'a> {
    pub(crate) function: Function,
    pub(crate) operands: &'a [Operand<'a>],
    /// The dtype that the first two operands are converted to before the computation. It decides the compute
    /// type.
    pub(crate) common: DType,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Params {
    samples: u32,
    function: u32,
    common: u32,
    /// Whether an element without a result sets its sample's status.
    checked: u32,
    /// The dtypes of the operands and of the output.
    sources: [u32; 4],
    /// For each operand, 1 if it is rounded to `common` as it is loaded, [`SCALED`], or else 0. The last is padding.
    rounded: [u32; 4],
    /// The two words of each immediate. It is an `f64` if `common` is a float, and else an `i64`.
    immediates: [[u32; 2]; 4],
}

/// Calls a function that is generic over the compute type, with the compute type of a dtype.
macro_rules! with_compute_type {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::F64 => $function::<f64>($($argument),*),
            dtype if dtype.is_float() => $function::<f32>($($argument),*),
            _ => $function::<i64>($($argument),*),
        }
    };
}

impl Elementwise<'_> {
    /// Whether some elements may have no result: a division by zero, or a class out of range.
    fn can_fail(&self) -> bool {
        let divides =
            matches!(self.function, Function::FloorDivide | Function::Remainder) && !self.common.is_float();
        let by_nonzero_constant =
            matches!(self.operands, [_, Operand::Scalar(Scalar::Int(divisor))] if *divisor != 0);
        self.function == Function::OneHot || (divides && !by_nonzero_constant)
    }

    fn params(&self, output: DType) -> Params {
        let mut params = Params {
            function: self.function.into_integer(),
            common: elements::dtype_code(self.common),
            sources: [IMMEDIATE, IMMEDIATE, IMMEDIATE, elements::dtype_code(output)],
            checked: self.can_fail().into(),
            ..Zeroable::zeroed()
        };
        // PyTorch multiplies and divides half-precision tensors by a lone number without rounding it.
        let scales = self.common.is_float()
            && matches!(self.function, Function::Multiply | Function::Divide | Function::FloorDivide);
        let has_axes = |operand: &Operand<'_>| matches!(operand, Operand::List(list) if list.spec().ndim > 0);
        let keeps_scalars_exact = scales && self.operands.iter().any(has_axes);
        for (at, operand) in self.operands.iter().enumerate() {
            match *operand {
                Operand::List(list) => {
                    params.sources[at] = elements::dtype_code(list.spec().dtype);
                    let differs = at < 2 && list.spec().dtype != self.common;
                    params.rounded[at] = (differs && (has_axes(operand) || !keeps_scalars_exact)).into();
                }
                Operand::Scaled(list, factor) => {
                    params.sources[at] = elements::dtype_code(list.spec().dtype);
                    (params.rounded[at], params.immediates[at]) = (SCALED, bytemuck::cast(factor));
                }
                Operand::Offset => params.sources[at] = OFFSET,
                Operand::Scalar(scalar) if self.common.is_float() => {
                    let mut value = [f64::from_scalar(scalar)];
                    if !scales {
                        elements::round_to(self.common, &mut value);
                    }
                    params.immediates[at] = bytemuck::cast(value);
                }
                Operand::Scalar(scalar) => params.immediates[at] = bytemuck::cast(i64::from_scalar(scalar)),
            }
        }
        params
    }

    /// Runs each sample's sweep. Gives the row of the first sample in which an element has no result.
    pub(crate) fn run(
        &self,
        exec: &mut Exec<'_>,
        sweeps: &[Sweep],
        output: &mut TensorListMut,
    ) -> Result<Option<usize>> {
        let dtype = exec.context.output_spec(0).dtype;
        let params = self.params(dtype);
        let lists: [_; 3] = std::array::from_fn(|at| self.operands.get(at)?.list());
        let footprint = |row| {
            Footprint::new(
                lists.map(|list| list.map_or((0, 0..0), |list| list.place(row))),
                output.range(row),
            )
            .with_scratch(&[size_of::<Sweep>()])
        };
        let footprints: Vec<_> = (0..sweeps.len()).map(footprint).collect();
        let chunks = checked_chunks(exec, &footprints)?;
        let Some(stream) = exec.stream.as_deref_mut() else {
            let [a, b, c] = lists.map(|list| list.map(TensorList::host).transpose());
            let hosts = [a?, b?, c?];
            let operands =
                |row| hosts.each_ref().map(|host| host.as_ref().map_or(&[][..], |host| host.get(row)));
            let volume = sweeps.iter().map(|sweep| sweep.len as usize).sum();
            return exec.for_each_sample(output, volume, |row, out| {
                with_compute_type!(self.common, run_sweep(&params, &sweeps[row], operands(row), out))
            });
        };

        let mut failed = Vec::new();
        for chunk in chunks {
            let placed = |&row: &usize| {
                let mut sweep = sweeps[row];
                for (at, list) in lists.iter().enumerate() {
                    let skipped = footprints[row].inputs[at].1.start - chunk.inputs[at].1.start;
                    sweep.arrays[at].start +=
                        list.map_or(0, |list| skipped / list.spec().dtype.size()) as i32;
                }
                sweep.arrays[OUTPUT].start +=
                    ((footprints[row].output.start - chunk.output.start) / dtype.size()) as i32;
                sweep
            };
            let sweeps: Vec<Sweep> = chunk.rows.iter().map(placed).collect();
            let mut upload = Upload::default();
            let grid = upload.push_grid(sweeps.iter().map(|sweep| sweep.len.div_ceil(TILE_ELEMENTS)));
            let table = upload.push(&sweeps);
            let uploaded = upload.send(stream)?;
            let mut status = if self.can_fail() {
                stream.upload(&vec![0u32; sweeps.len()])?
            } else {
                stream.allocate(4)?
            };
            // Every binding needs a buffer, so an operand that is never read is bound to the sweeps.
            let [a, b, c] = [0, 1, 2].map(|at| match (lists[at], chunk.inputs[at].clone()) {
                (Some(list), (buffer, range)) if !range.is_empty() => {
                    Binding::read(&list.buffers()[buffer]).within(range)
                }
                _ => table.bind(&uploaded),
            });
            let written = Binding::write(output.buffer_mut()).within(chunk.output);
            let bindings = [
                table.bind(&uploaded),
                grid.first_tiles.bind(&uploaded),
                a,
                b,
                c,
                written,
                Binding::write(&mut status),
            ];
            stream.launch(
                &ELEMENTWISE,
                grid.tiles,
                &Params { samples: sweeps.len() as u32, ..params },
                &bindings,
            )?;
            if self.can_fail() {
                let status = stream.duplicate(&status, MemoryKind::Pinned)?;
                let flags: &[u32] = bytemuck::cast_slice(status.bytes()?);
                failed.extend(
                    chunk.rows.iter().zip(flags).filter(|(_, flag)| **flag != 0).map(|(&row, _)| row),
                );
            }
        }
        Ok(failed.into_iter().min())
    }
}

/// Runs one sweep on the CPU, and tells whether every element has a result.
fn run_sweep<C: ComputeType>(
    params: &Params,
    sweep: &Sweep,
    operands: [&[u8]; 3],
    output: &mut [u8],
) -> bool {
    let (common, function) = (
        elements::dtype_of(params.common),
        Function::from_integer(params.function).unwrap_or(Function::Copy),
    );
    let immediate = |halves| {
        if common.is_float() {
            C::from_float(bytemuck::cast(halves))
        } else {
            C::from_int(bytemuck::cast(halves))
        }
    };
    let longest = MAX_RUN.min(sweep.shape[0].max(1) as usize);
    let mut values = [0, 1, 2].map(|at| vec![immediate(params.immediates[at]); longest]);
    let (mut results, mut complete) = (values[0].clone(), true);
    for (starts, len) in sweep.runs(0..sweep.len, MAX_RUN) {
        for (at, values) in values.iter_mut().enumerate() {
            let (start, stride, values) = (starts[at], sweep.arrays[at].strides[0], &mut values[..len]);
            match params.sources[at] {
                IMMEDIATE => {}
                OFFSET => (0..)
                    .zip(values)
                    .for_each(|(step, value)| *value = C::from_int((start + step * stride).into())),
                source => {
                    elements::load(elements::dtype_of(source), operands[at], start, stride, values);
                    if params.rounded[at] == SCALED {
                        let (factor, zero) = (immediate(params.immediates[at]), C::zeroed());
                        let scaled =
                            |value| C::compute(Function::Multiply, value, factor, zero).unwrap_or(zero);
                        values.iter_mut().for_each(|value| *value = scaled(*value));
                    }
                    if params.rounded[at] != 0 && common.size() < size_of::<C>() {
                        elements::round_to(common, values);
                    }
                }
            }
        }
        let [a, b, c] = &values;
        // Each common function gets a loop of its own, which the compiler can vectorize.
        macro_rules! specialized {
            ($($usual:ident),*) => {
                match function {
                    $(Function::$usual => compute(Function::$usual, [a, b, c], &mut results[..len]),)*
                    other => compute(other, [a, b, c], &mut results[..len]),
                }
            };
        }
        complete &= specialized!(Copy, Add, Subtract, Multiply, Divide, Less, Where);
        elements::store(
            elements::dtype_of(params.sources[OUTPUT]),
            output,
            starts[OUTPUT],
            sweep.arrays[OUTPUT].strides[0],
            &results[..len],
        );
    }
    complete
}

#[inline(always)]
fn compute<C: ComputeType>(function: Function, [a, b, c]: [&[C]; 3], results: &mut [C]) -> bool {
    let mut complete = true;
    for ((result, &a), (&b, &c)) in results.iter_mut().zip(a).zip(b.iter().zip(c)) {
        let computed = C::compute(function, a, b, c);
        complete &= computed.is_some();
        *result = computed.unwrap_or(C::zeroed());
    }
    complete
}

fn twin(mut launch: Twin<'_>) {
    let params: Params = launch.params();
    let (sweeps, first_tiles) = (launch.read::<Sweep>(), launch.read());
    let operands = [launch.read(), launch.read(), launch.read()];
    let (output, status) = (launch.write(), launch.write::<u32>());
    for (sample, (each, tiles)) in with_tiles(sweeps, first_tiles, launch.tiles()).enumerate() {
        assert_eq!(tiles.len() as u32, each.len.div_ceil(TILE_ELEMENTS));
        if !with_compute_type!(elements::dtype_of(params.common), run_sweep(&params, each, operands, output))
            && params.checked != 0
        {
            status[sample] = 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        assert_mirrored::<Params>(include_str!("elementwise.cu"));
    }
}
