//! The arithmetic of general operators. Every element is loaded into one of three types, computed
//! on there, and converted again as it is stored. lanes.cuh does the same.

use bytemuck::Pod;
use forebay_core::DType;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// A Python number: it has a kind, but no width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scalar {
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A floating-point number. It is stored as text, as JSON has no infinities.
    Float(#[serde(with = "crate::op::as_text")] f64),
}

/// The number that the kernels know a dtype by.
pub(super) fn code(dtype: DType) -> u32 {
    DType::ALL.iter().position(|&other| other == dtype).unwrap_or_default() as u32
}

pub(super) fn dtype_of(code: u32) -> DType {
    DType::ALL[code as usize]
}

/// What is computed from the operands `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Contiguous)]
#[repr(u32)]
pub(crate) enum Function {
    Copy,
    Negate,
    Absolute,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    /// `a` where `c` is not zero, else `b`.
    Where,
    /// Whether `a` is `b`; it fails unless `0 <= a < c`.
    OneHot,
}

/// A type that elements are computed in.
pub(super) trait Lane: Pod + PartialOrd {
    fn from_int(value: i64) -> Self;
    fn from_float(value: f64) -> Self;
    /// Truncates and saturates, and makes NaN 0.
    fn to_int(self) -> i64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    /// The functions that differ between integers and floats. `None` is a division by zero.
    fn arithmetic(function: Function, a: Self, b: Self) -> Option<Self>;

    fn from_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::from_int(value.into()),
            Scalar::Int(value) => Self::from_int(value),
            Scalar::Float(value) => Self::from_float(value),
        }
    }

    #[inline(always)]
    fn compute(function: Function, a: Self, b: Self, c: Self) -> Option<Self> {
        let (zero, truth) = (Self::from_int(0), |holds: bool| Some(Self::from_int(holds.into())));
        // As in PyTorch, a NaN wins.
        let b_is_nan = b.partial_cmp(&b).is_none();
        match function {
            Function::Copy => Some(a),
            Function::Minimum => Some(if b < a || b_is_nan { b } else { a }),
            Function::Maximum => Some(if b > a || b_is_nan { b } else { a }),
            Function::Equal => truth(a == b),
            Function::NotEqual => truth(a != b),
            Function::Less => truth(a < b),
            Function::LessOrEqual => truth(a <= b),
            Function::Where => Some(if c != zero { a } else { b }),
            Function::OneHot => truth(a == b).filter(|_| zero <= a && a < c),
            _ => Self::arithmetic(function, a, b),
        }
    }
}

macro_rules! conversions {
    () => {
        fn from_int(value: i64) -> Self {
            value as _
        }
        fn from_float(value: f64) -> Self {
            value as _
        }
        fn to_int(self) -> i64 {
            self as _
        }
        fn to_f32(self) -> f32 {
            self as _
        }
        fn to_f64(self) -> f64 {
            self as _
        }
    };
}

impl Lane for i64 {
    conversions!();

    #[inline(always)]
    fn arithmetic(function: Function, a: Self, b: Self) -> Option<Self> {
        // Whether rounding towards zero, as Rust does, differs from rounding down, as Python does.
        let adjusts = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        Some(match function {
            Function::Negate => a.wrapping_neg(),
            Function::Absolute => a.wrapping_abs(),
            Function::Add => a.wrapping_add(b),
            Function::Subtract => a.wrapping_sub(b),
            Function::Multiply => a.wrapping_mul(b),
            Function::FloorDivide if b != 0 => a.wrapping_div(b) - i64::from(adjusts()),
            Function::Remainder if b != 0 => a.wrapping_rem(b) + if adjusts() { b } else { 0 },
            Function::Power if b < 0 && !(a == 1 || a == -1) => 0,
            Function::Power => {
                let (mut power, mut base, mut exponent) = (1i64, a, b.unsigned_abs());
                while exponent > 0 {
                    power = if exponent % 2 == 1 { power.wrapping_mul(base) } else { power };
                    (base, exponent) = (base.wrapping_mul(base), exponent / 2);
                }
                power
            }
            Function::And => a & b,
            Function::Or => a | b,
            Function::Xor => a ^ b,
            _ => return None,
        })
    }
}

macro_rules! float_lane {
    ($float:ty, $pow:path) => {
        impl Lane for $float {
            conversions!();

            #[inline(always)]
            fn arithmetic(function: Function, a: Self, b: Self) -> Option<Self> {
                let adjusts = || a % b != 0.0 && (a % b < 0.0) != (b < 0.0);
                Some(match function {
                    Function::Negate => -a,
                    Function::Absolute => a.abs(),
                    Function::Add => a + b,
                    Function::Subtract => a - b,
                    Function::Multiply => a * b,
                    Function::FloorDivide if b != 0.0 => {
                        // Python's way, which stays consistent with the remainder.
                        let exact = (a - a % b) / b - if adjusts() { 1.0 } else { 0.0 };
                        let floor =
                            if exact - exact.floor() > 0.5 { exact.floor() + 1.0 } else { exact.floor() };
                        if floor == 0.0 { floor.copysign(a / b) } else { floor }
                    }
                    Function::Divide | Function::FloorDivide => a / b,
                    Function::Remainder => {
                        if adjusts() {
                            a % b + b
                        } else {
                            a % b
                        }
                    }
                    Function::Power => $pow(a, b),
                    _ => return None,
                })
            }
        }
    };
}

float_lane!(f32, libm::powf);
float_lane!(f64, libm::pow);

/// Fills `lanes` from the elements at `start`, `start + stride` and so on.
pub(super) fn load<L: Lane>(dtype: DType, bytes: &[u8], start: i32, stride: i32, lanes: &mut [L]) {
    fn gather<T: Pod, L>(bytes: &[u8], start: i32, stride: i32, lanes: &mut [L], convert: impl Fn(T) -> L) {
        let elements: &[T] = bytemuck::cast_slice(&bytes[..bytes.len() - bytes.len() % size_of::<T>()]);
        if stride == 1 {
            lanes
                .iter_mut()
                .zip(&elements[start as usize..])
                .for_each(|(lane, &element)| *lane = convert(element));
        } else {
            (0..).zip(lanes).for_each(|(at, lane)| *lane = convert(elements[(start + at * stride) as usize]));
        }
    }
    macro_rules! by {
        ($from:ident, $element:ty) => {
            gather(bytes, start, stride, lanes, |element: $element| L::$from(element.into()))
        };
    }
    match dtype {
        DType::Bool => gather(bytes, start, stride, lanes, |element: u8| L::from_int((element != 0).into())),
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

/// Writes `lanes` to the elements at `start`, `start + stride` and so on. Integers wrap.
pub(super) fn store<L: Lane>(dtype: DType, bytes: &mut [u8], start: i32, stride: i32, lanes: &[L]) {
    fn scatter<T: Pod, L: Lane>(
        bytes: &mut [u8],
        start: i32,
        stride: i32,
        lanes: &[L],
        convert: impl Fn(L) -> T,
    ) {
        let whole = bytes.len() - bytes.len() % size_of::<T>();
        let elements: &mut [T] = bytemuck::cast_slice_mut(&mut bytes[..whole]);
        if stride == 1 {
            elements[start as usize..]
                .iter_mut()
                .zip(lanes)
                .for_each(|(element, &lane)| *element = convert(lane));
        } else {
            (0..).zip(lanes).for_each(|(at, &lane)| elements[(start + at * stride) as usize] = convert(lane));
        }
    }
    match dtype {
        DType::Bool => scatter(bytes, start, stride, lanes, |lane| u8::from(lane != L::from_int(0))),
        DType::U8 | DType::I8 => scatter(bytes, start, stride, lanes, |lane| lane.to_int() as u8),
        DType::U16 | DType::I16 => scatter(bytes, start, stride, lanes, |lane| lane.to_int() as u16),
        DType::U32 | DType::I32 => scatter(bytes, start, stride, lanes, |lane| lane.to_int() as u32),
        DType::F16 => scatter(bytes, start, stride, lanes, |lane| f16::from_f32(lane.to_f32())),
        DType::BF16 => scatter(bytes, start, stride, lanes, |lane| bf16::from_f32(lane.to_f32())),
        DType::F32 => scatter(bytes, start, stride, lanes, L::to_f32),
        DType::F64 => scatter(bytes, start, stride, lanes, L::to_f64),
        _ => scatter(bytes, start, stride, lanes, L::to_int),
    }
}

/// The most lanes that are worked on at once.
pub(super) const RUN: usize = 256;

/// Gives each lane the value that it would have as an element of `dtype`.
pub(super) fn round_to<L: Lane>(dtype: DType, lanes: &mut [L]) {
    let mut elements = [0u64; RUN];
    store(dtype, bytemuck::cast_slice_mut(&mut elements), 0, 1, lanes);
    load(dtype, bytemuck::cast_slice(&elements), 0, 1, lanes);
}
