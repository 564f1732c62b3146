//! The general kernels on any bits at all. The Python tests compare the CPU with PyTorch on ordinary
//! values; WGSL computes floats and 64-bit integers from 32-bit words, which needs the odd ones too.

use forebay::extend::Rng;
use forebay::ops::{Binary, BinaryOp, Cast, Reduce, ReduceOp};
use forebay::{DType, Device, Pipeline, Result, Spec, TensorList, Value};
use forebay_tests::fixtures::contents;
use forebay_tests::harness::TestBackend;

forebay_tests::trials! {
    GPUS: arithmetic_equals_the_cpu, casts_equal_the_cpu, powers_are_near_the_cpu, long_reductions_equal_the_cpu;
}

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const LEN: usize = 6000;

/// Random bits, with runs of zeros and ones that make ties, infinities and denormals, and with many
/// values near 1, whose sums cancel.
fn elements(dtype: DType, seed: u64) -> Vec<u8> {
    let mut rng = Rng::new(seed, 0, 0, 0);
    let element = |_| {
        let run = u64::MAX >> rng.below(64) << rng.below(64);
        let bits = match rng.below(6) {
            0 => rng.bits() & !run,
            1 => rng.bits() | run,
            2 => run,
            3 => (rng.below(2) << 63) | (0x3FF0 << 48) ^ (rng.bits() >> 8 & !run),
            4 => rng.below(2) << 63,
            _ => rng.bits(),
        };
        (bits >> (64 - 8 * dtype.size())).to_le_bytes().into_iter().take(dtype.size())
    };
    (0..LEN).flat_map(element).collect()
}

/// Each output's dtype and bytes, from two vectors on the device.
fn run(
    device: Device,
    dtype: DType,
    inputs: [&[u8]; 2],
    cases: &dyn Fn(Value, Value) -> Vec<Result<Value>>,
) -> Vec<(DType, Vec<u8>)> {
    let spec = || Spec::new(dtype, 1);
    let pipeline = Pipeline::builder().device(device).input("a", spec()).input("b", spec()).build(|sample| {
        let values = cases(sample.field("a")?.gpu()?, sample.field("b")?.gpu()?);
        (0..).zip(values).map(|(at, value)| Ok((format!("{at}"), value?))).collect::<Result<Vec<_>>>()
    });
    let lists = inputs
        .map(|bytes| TensorList::from_samples(spec(), &[(&[bytes.len() / dtype.size()], bytes)]).unwrap());
    let batch = pipeline.unwrap().run(["a", "b"].into_iter().zip(lists)).unwrap();
    let dtypes = batch.iter().map(|(_, list)| list.spec().dtype);
    dtypes.zip(contents(&batch)).map(|(dtype, mut samples)| (dtype, samples.remove(0).bytes)).collect()
}

/// Checks that the device gives the CPU's bits, or for floats, is within a share `tolerance` of them.
fn check(
    on: &TestBackend,
    dtype: DType,
    inputs: [&[u8]; 2],
    tolerance: f64,
    cases: &dyn Fn(Value, Value) -> Vec<Result<Value>>,
) {
    let [got, expected] = [on.device(), Device::Cpu].map(|device| run(device, dtype, inputs, cases));
    for (case, ((to, got), (_, expected))) in got.iter().zip(&expected).enumerate() {
        for (at, (got, expected)) in got.chunks(to.size()).zip(expected.chunks(to.size())).enumerate() {
            let [x, y] = [got, expected].map(|bytes| to.read_f64(bytes));
            let is_near = (x - y).abs() < tolerance * y.abs();
            let [a, b] = inputs.map(|bytes| dtype.read_f64(&bytes[at * dtype.size()..]));
            assert!(
                got == expected || is_near || (x.is_nan() && y.is_nan()),
                "case {case} of {dtype} {a:e} and {b:e} gives {to} {x:e}, not {y:e}"
            );
        }
    }
}

fn arithmetic_equals_the_cpu(on: &TestBackend) {
    use BinaryOp::*;
    for dtype in FLOATS.into_iter().chain([DType::I8, DType::U32, DType::I64]) {
        let (a, mut b) = (elements(dtype, 1), elements(dtype, 2));
        let mut ops = vec![Add, Sub, Mul, Div, FloorDivide, Remainder, Minimum, Maximum, Eq, Ne, Lt, Ge];
        if !dtype.is_float() {
            b.chunks_mut(dtype.size())
                .filter(|bytes| dtype.read_f64(bytes) == 0.0)
                .for_each(|bytes| bytes[0] = 3);
            ops.extend([Pow, And, Or, Xor]);
        }
        check(on, dtype, [&a, &b], 0.0, &|a, b| {
            ops.iter().map(|&op| a.apply_with(Binary::new(op), &[&b])).collect()
        });
    }
}

fn casts_equal_the_cpu(on: &TestBackend) {
    for &dtype in &DType::ALL[1..] {
        let bytes = elements(dtype, 3);
        check(on, dtype, [&bytes; 2], 0.0, &|a, _| {
            DType::ALL.iter().map(|&to| a.apply(Cast::new(to))).collect()
        });
    }
}

fn powers_are_near_the_cpu(on: &TestBackend) {
    let special = [0.0, 1.0, 2.0, 3.0, 0.5, 0.45, 1.0001, 2.2, 7.25, 301.0, 1e30, f64::INFINITY, f64::NAN];
    let mut rng = Rng::new(4, 0, 0, 0);
    let random = std::iter::repeat_with(|| rng.uniform(0.0, 4.0)).take(30);
    let values: Vec<f64> = special.into_iter().chain(random).flat_map(|value| [value, -value]).collect();
    let (a, b): (Vec<f64>, Vec<f64>) =
        values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip();
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F64, 1e-14)] {
        check(on, DType::F64, [bytemuck::cast_slice(&a), bytemuck::cast_slice(&b)], tolerance, &|a, b| {
            let [a, b] = [a, b].map(|value| value.apply(Cast::new(dtype)).unwrap());
            vec![a.apply_with(Binary::new(BinaryOp::Pow), &[&b])]
        });
    }
}

/// Long enough that one tile could not fold it within the software driver's limit on loops.
fn long_reductions_equal_the_cpu(on: &TestBackend) {
    let bytes: Vec<u8> =
        (0..20_000_003u32).map(|at| (if at == 19_999_999 { 255 } else { at % 199 }) as u8).collect();
    let ops = [ReduceOp::Sum, ReduceOp::Max, ReduceOp::Mean];
    check(on, DType::U8, [&bytes, &[0]], 0.0, &|a, _| {
        ops.iter().map(|&op| a.apply(Reduce::new(op))).collect()
    });
}
