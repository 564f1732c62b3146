//! Arithmetic in the compute types. compute.cuh does the same in CUDA.

use bytemuck::Pod;

use super::scalar::Scalar;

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
    /// Whether `a` equals `b`. There is no result unless `0 <= a < c`.
    OneHot,
}

/// A type that elements are computed in: `i64`, `f32` or `f64`.
pub(in crate::kernels) trait ComputeType: Pod + PartialOrd {
    fn from_int(value: i64) -> Self;
    fn from_float(value: f64) -> Self;
    /// Truncates and saturates, and makes NaN 0.
    fn to_int(self) -> i64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    /// Computes the functions that differ between integers and floats. `None` is a division by zero.
    fn arithmetic(function: Function, a: Self, b: Self) -> Option<Self>;

    fn from_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::from_int(value.into()),
            Scalar::Int(value) => Self::from_int(value),
            Scalar::Float(value) => Self::from_float(value),
        }
    }

    /// Computes any function. `None` means that these operands have no result.
    #[inline(always)]
    fn compute(function: Function, a: Self, b: Self, c: Self) -> Option<Self> {
        let (zero, truth) = (Self::from_int(0), |holds: bool| Some(Self::from_int(holds.into())));
        // As in PyTorch, a minimum or a maximum is NaN if either operand is.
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

impl ComputeType for i64 {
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

macro_rules! float_compute_type {
    ($float:ty, $pow:path) => {
        impl ComputeType for $float {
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
                        // Python's algorithm, which keeps the quotient consistent with the remainder.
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

float_compute_type!(f32, libm::powf);
float_compute_type!(f64, libm::pow);
