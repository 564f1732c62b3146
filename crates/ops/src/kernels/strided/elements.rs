//! Loads and stores elements of any dtype, converting to and from a compute type.

use bytemuck::Pod;
use forebay_core::DType;
use half::{bf16, f16};

use super::compute::ComputeType;

/// The number that stands for a dtype in the kernels' parameters.
pub(in crate::kernels) fn dtype_code(dtype: DType) -> u32 {
    DType::ALL.iter().position(|&other| other == dtype).unwrap_or_default() as u32
}

pub(in crate::kernels) fn dtype_of(code: u32) -> DType {
    DType::ALL[code as usize]
}

/// Fills `values` from the elements at `start`, `start + stride` and so on.
pub(in crate::kernels) fn load<C: ComputeType>(
    dtype: DType,
    bytes: &[u8],
    start: i32,
    stride: i32,
    values: &mut [C],
) {
    fn gather<T: Pod, C>(bytes: &[u8], start: i32, stride: i32, values: &mut [C], convert: impl Fn(T) -> C) {
        let elements: &[T] = bytemuck::cast_slice(&bytes[..bytes.len() - bytes.len() % size_of::<T>()]);
        if stride == 1 {
            values
                .iter_mut()
                .zip(&elements[start as usize..])
                .for_each(|(value, &element)| *value = convert(element));
        } else {
            (0..)
                .zip(values)
                .for_each(|(at, value)| *value = convert(elements[(start + at * stride) as usize]));
        }
    }
    macro_rules! by {
        ($from:ident, $element:ty) => {
            gather(bytes, start, stride, values, |element: $element| C::$from(element.into()))
        };
    }
    match dtype {
        DType::Bool => gather(bytes, start, stride, values, |element: u8| C::from_int((element != 0).into())),
        DType::U8 => by!(from_int, u8),
        DType::I8 => by!(from_int, i8),
        DType::U16 => by!(from_int, u16),
        DType::I16 => by!(from_int, i16),
        DType::U32 => by!(from_int, u32),
        DType::I32 => by!(from_int, i32),
        DType::F16 => by!(from_float, f16),
        DType::BF16 => by!(from_float, bf16),
        DType::F32 => by!(from_float, f32),
        DType::F64 => by!(from_float, f64),
        _ => by!(from_int, i64),
    }
}

/// Writes `values` to the elements at `start`, `start + stride` and so on. Integers wrap.
pub(in crate::kernels) fn store<C: ComputeType>(
    dtype: DType,
    bytes: &mut [u8],
    start: i32,
    stride: i32,
    values: &[C],
) {
    fn scatter<T: Pod, C: ComputeType>(
        bytes: &mut [u8],
        start: i32,
        stride: i32,
        values: &[C],
        convert: impl Fn(C) -> T,
    ) {
        let whole = bytes.len() - bytes.len() % size_of::<T>();
        let elements: &mut [T] = bytemuck::cast_slice_mut(&mut bytes[..whole]);
        if stride == 1 {
            elements[start as usize..]
                .iter_mut()
                .zip(values)
                .for_each(|(element, &value)| *element = convert(value));
        } else {
            (0..)
                .zip(values)
                .for_each(|(at, &value)| elements[(start + at * stride) as usize] = convert(value));
        }
    }
    match dtype {
        DType::Bool => scatter(bytes, start, stride, values, |value| u8::from(value != C::from_int(0))),
        DType::U8 | DType::I8 => scatter(bytes, start, stride, values, |value| value.to_int() as u8),
        DType::U16 | DType::I16 => scatter(bytes, start, stride, values, |value| value.to_int() as u16),
        DType::U32 | DType::I32 => scatter(bytes, start, stride, values, |value| value.to_int() as u32),
        DType::F16 => scatter(bytes, start, stride, values, |value| f16::from_f32(value.to_f32())),
        DType::BF16 => scatter(bytes, start, stride, values, |value| bf16::from_f32(value.to_f32())),
        DType::F32 => scatter(bytes, start, stride, values, C::to_f32),
        DType::F64 => scatter(bytes, start, stride, values, C::to_f64),
        _ => scatter(bytes, start, stride, values, C::to_int),
    }
}

/// The most values that the Rust code loads, computes and stores in one go.
pub(in crate::kernels) const MAX_RUN: usize = 256;

/// Rounds each value to what an element of `dtype` would hold. It takes up to [`MAX_RUN`] values.
pub(in crate::kernels) fn round_to<C: ComputeType>(dtype: DType, values: &mut [C]) {
    let mut elements = [0u64; MAX_RUN];
    store(dtype, bytemuck::cast_slice_mut(&mut elements), 0, 1, values);
    load(dtype, bytemuck::cast_slice(&elements), 0, 1, values);
}
