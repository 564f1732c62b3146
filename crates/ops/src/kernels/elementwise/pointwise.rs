//! Computes each output element from up to three operands.
#![allow(unsafe_code)]

use bytemuck::{Contiguous, Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::{Binding, DType, Kernel, MemoryKind, Result, TensorList, TensorListMut, Twin};

use super::lanes::{self, Function, Lane, RUN, Scalar};
use super::sweep::{OUTPUT, Sweep};
use super::{PTX, WGSL, checked_chunks};
use crate::kernels::launch::{Footprint, Upload, wgsl, with_tiles};
use crate::op::Exec;

const TILE_ELEMENTS: u32 = 1024;
/// In [`Params::sources`], past the dtypes: the operand is a number, or its own offset.
const IMMEDIATE: u32 = 100;
const OFFSET: u32 = 101;

// SAFETY: the PTX makes the same accesses as its twin, which are checked, and the kernel is private.
static POINTWISE: Kernel = unsafe {
    Kernel::new("pointwise", 256, &[Read, Read, Read, Read, Read, Write, Write], twin).with_ptx(PTX)
}
.with_wgsl(&[wgsl::TILES, wgsl::BYTES, wgsl::NUMBERS, WGSL, include_str!("pointwise.wgsl")]);

#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    List(&'a TensorList),
    Scalar(Scalar),
    /// The offset that its walk is at, which makes a counter or a number for each sample.
    Offset,
}

/// One pointwise computation over a batch.
pub(crate) struct Pointwise<'a> {
    pub(crate) function: Function,
    pub(crate) operands: &'a [Operand<'a>],
    /// The dtype that the first two operands take before the computation.
    pub(crate) common: DType,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Params {
    samples: u32,
    function: u32,
    common: u32,
    /// Whether failures are noted in the status.
    checked: u32,
    /// The dtypes of the operands and of the output.
    sources: [u32; 4],
    /// For each operand, whether it is rounded to `common` as it is loaded. The last is padding.
    rounded: [u32; 4],
    /// The two halves of each immediate, an `i64` or an `f64` as `common` is.
    immediates: [[u32; 2]; 4],
}

/// Calls a function that is generic over the lane, with the lane for a dtype.
macro_rules! in_lane_of {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::F64 => $function::<f64>($($argument),*),
            dtype if dtype.is_float() => $function::<f32>($($argument),*),
            _ => $function::<i64>($($argument),*),
        }
    };
}

impl Pointwise<'_> {
    /// Whether some elements may have no result: a division by zero, or a class out of range.
    fn can_fail(&self) -> bool {
        let divides =
            matches!(self.function, Function::FloorDivide | Function::Remainder) && !self.common.is_float();
        let by_known = matches!(self.operands, [_, Operand::Scalar(Scalar::Int(divisor))] if *divisor != 0);
        self.function == Function::OneHot || (divides && !by_known)
    }

    fn params(&self, output: DType) -> Params {
        let mut params = Params {
            function: self.function.into_integer(),
            common: lanes::code(self.common),
            sources: [IMMEDIATE, IMMEDIATE, IMMEDIATE, lanes::code(output)],
            checked: self.can_fail().into(),
            ..Zeroable::zeroed()
        };
        // PyTorch multiplies and divides half-precision tensors by a lone number without rounding it.
        let scales = self.common.is_float()
            && matches!(self.function, Function::Multiply | Function::Divide | Function::FloorDivide);
        let has_axes = |operand: &Operand<'_>| matches!(operand, Operand::List(list) if list.spec().ndim > 0);
        let spares_scalars = scales && self.operands.iter().any(has_axes);
        for (at, operand) in self.operands.iter().enumerate() {
            match *operand {
                Operand::List(list) => {
                    params.sources[at] = lanes::code(list.spec().dtype);
                    let differs = at < 2 && list.spec().dtype != self.common;
                    params.rounded[at] = (differs && (has_axes(operand) || !spares_scalars)).into();
                }
                Operand::Offset => params.sources[at] = OFFSET,
                Operand::Scalar(scalar) if self.common.is_float() => {
                    let mut value = [f64::from_scalar(scalar)];
                    if !scales {
                        lanes::round_to(self.common, &mut value);
                    }
                    params.immediates[at] = bytemuck::cast(value);
                }
                Operand::Scalar(scalar) => params.immediates[at] = bytemuck::cast(i64::from_scalar(scalar)),
            }
        }
        params
    }

    /// Does each sample's sweep, and gives the first sample in which an element has no result.
    pub(crate) fn run(
        &self,
        exec: &mut Exec<'_>,
        sweeps: &[Sweep],
        output: &mut TensorListMut,
    ) -> Result<Option<usize>> {
        let dtype = exec.context.output_spec(0).dtype;
        let params = self.params(dtype);
        let lists: [_; 3] = std::array::from_fn(|at| {
            if let Some(Operand::List(list)) = self.operands.get(at) { Some(*list) } else { None }
        });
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
            let elements = sweeps.iter().map(|sweep| sweep.len as usize).sum();
            return exec.for_each_sample(output, elements, |row, out| {
                in_lane_of!(self.common, sweep(&params, &sweeps[row], operands(row), out))
            });
        };

        let mut failed = Vec::new();
        for chunk in chunks {
            let placed = |&row: &usize| {
                let mut sweep = sweeps[row];
                for (at, list) in lists.iter().enumerate() {
                    let skipped = footprints[row].inputs[at].1.start - chunk.inputs[at].1.start;
                    sweep.walks[at].start += list.map_or(0, |list| skipped / list.spec().dtype.size()) as i32;
                }
                sweep.walks[OUTPUT].start +=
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
            // A binding that is not read gets any buffer.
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
                &POINTWISE,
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

/// Does one sweep, and tells whether every element has a result.
fn sweep<L: Lane>(params: &Params, sweep: &Sweep, operands: [&[u8]; 3], output: &mut [u8]) -> bool {
    let (common, function) =
        (lanes::dtype_of(params.common), Function::from_integer(params.function).unwrap_or(Function::Copy));
    let immediate = |halves| {
        if common.is_float() {
            L::from_float(bytemuck::cast(halves))
        } else {
            L::from_int(bytemuck::cast(halves))
        }
    };
    let longest = RUN.min(sweep.shape[0].max(1) as usize);
    let mut values = [0, 1, 2].map(|at| vec![immediate(params.immediates[at]); longest]);
    let (mut results, mut complete) = (values[0].clone(), true);
    for (starts, len) in sweep.runs(0..sweep.len, RUN) {
        for (at, values) in values.iter_mut().enumerate() {
            let (start, stride, values) = (starts[at], sweep.walks[at].strides[0], &mut values[..len]);
            match params.sources[at] {
                IMMEDIATE => {}
                OFFSET => (0..)
                    .zip(values)
                    .for_each(|(step, value)| *value = L::from_int((start + step * stride).into())),
                source => {
                    lanes::load(lanes::dtype_of(source), operands[at], start, stride, values);
                    if params.rounded[at] != 0 && common.size() < size_of::<L>() {
                        lanes::round_to(common, values);
                    }
                }
            }
        }
        let [a, b, c] = &values;
        // One loop for each of the usual functions, so that those are vectorised.
        macro_rules! specialised {
            ($($usual:ident),*) => {
                match function {
                    $(Function::$usual => compute(Function::$usual, [a, b, c], &mut results[..len]),)*
                    other => compute(other, [a, b, c], &mut results[..len]),
                }
            };
        }
        complete &= specialised!(Copy, Add, Subtract, Multiply, Divide, Less, Where);
        lanes::store(
            lanes::dtype_of(params.sources[OUTPUT]),
            output,
            starts[OUTPUT],
            sweep.walks[OUTPUT].strides[0],
            &results[..len],
        );
    }
    complete
}

#[inline(always)]
fn compute<L: Lane>(function: Function, [a, b, c]: [&[L]; 3], results: &mut [L]) -> bool {
    let mut complete = true;
    for ((result, &a), (&b, &c)) in results.iter_mut().zip(a).zip(b.iter().zip(c)) {
        let computed = L::compute(function, a, b, c);
        complete &= computed.is_some();
        *result = computed.unwrap_or(L::zeroed());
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
        if !in_lane_of!(lanes::dtype_of(params.common), sweep(&params, each, operands, output))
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
        let source = [include_str!("lanes.cuh"), include_str!("strided.cu")].concat();
        assert_mirrored::<super::super::sweep::Walk>(&source);
        assert_mirrored::<Sweep>(&source);
        assert_mirrored::<Params>(&source);
        assert_mirrored::<super::super::reduce::Teams>(&source);
        assert_mirrored::<super::super::reduce::FoldParams>(&source);
        let squeezed: String = source.split_whitespace().collect();
        let functions = (0..).map_while(Function::from_integer).map(|function| format!("{function:?},"));
        assert!(squeezed.contains(&format!("enumFunction{{{}}}", functions.collect::<String>())));
        assert!(squeezed.contains(&format!(
            "enumDType{{{}",
            DType::ALL.iter().map(|dtype| format!("{dtype:?},")).collect::<String>()
        )));
    }
}
