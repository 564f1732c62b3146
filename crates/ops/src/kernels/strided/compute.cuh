// Loads, computes and stores elements, as elements.rs and compute.rs do. `Value` is the compute type: i64,
// float or double.
#pragma once
#include "../launch/common.cuh"

enum DType { Bool, U8, I8, U16, I16, U32, I32, I64, F16, BF16, F32, F64, IMMEDIATE = 100, OFFSET = 101 };

enum Function {
  Copy, Negate, Absolute, Add, Subtract, Multiply, Divide, FloorDivide, Remainder, Power, Minimum, Maximum,
  And, Or, Xor, Equal, NotEqual, Less, LessOrEqual, Where, OneHot,
};

INLINE bool is_float(u32 dtype) { return dtype >= F16; }

INLINE float from_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE u16 to_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE float from_bf16(u16 bits) { return __uint_as_float((u32)bits << 16); }

// Rounds to the nearest value, with ties to even.
INLINE u16 to_bf16(float value) {
  u32 bits = __float_as_uint(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Converts as Rust's `as` does: to an integer it truncates and saturates, and NaN becomes 0.
template <typename To>
struct As {
  template <typename From>
  static INLINE To from(From value) { return (To)value; }
};
template <>
struct As<i64> {
  static INLINE i64 from(i64 value) { return value; }
  static INLINE i64 from(float value) { return value != value ? 0 : __float2ll_rz(value); }
  static INLINE i64 from(double value) { return value != value ? 0 : __double2ll_rz(value); }
};

template <typename Value>
INLINE Value load(u32 dtype, const void* __restrict__ elements, i32 at) {
  switch (dtype) {
    case Bool: return ((const u8*)elements)[at] != 0;
    case U8: return ((const u8*)elements)[at];
    case I8: return ((const i8*)elements)[at];
    case U16: return ((const u16*)elements)[at];
    case I16: return ((const i16*)elements)[at];
    case U32: return ((const u32*)elements)[at];
    case I32: return ((const i32*)elements)[at];
    case I64: return ((const i64*)elements)[at];
    case F16: return As<Value>::from(from_f16(((const u16*)elements)[at]));
    case BF16: return As<Value>::from(from_bf16(((const u16*)elements)[at]));
    case F32: return As<Value>::from(((const float*)elements)[at]);
    default: return As<Value>::from(((const double*)elements)[at]);
  }
}

template <typename Value>
INLINE void store(u32 dtype, void* __restrict__ elements, i32 at, Value value) {
  switch (dtype) {
    case Bool: ((u8*)elements)[at] = value != 0; break;
    case U8: case I8: ((u8*)elements)[at] = As<i64>::from(value); break;
    case U16: case I16: ((u16*)elements)[at] = As<i64>::from(value); break;
    case U32: case I32: ((u32*)elements)[at] = As<i64>::from(value); break;
    case I64: ((i64*)elements)[at] = As<i64>::from(value); break;
    case F16: ((u16*)elements)[at] = to_f16(value); break;
    case BF16: ((u16*)elements)[at] = to_bf16(value); break;
    case F32: ((float*)elements)[at] = value; break;
    default: ((double*)elements)[at] = value;
  }
}

// Rounds a value to what an element of `dtype` would hold. `dtype` is a float if and only if the value is.
INLINE double round_to(u32, double value) { return value; }

INLINE float round_to(u32 dtype, float value) {
  return dtype == F16 ? from_f16(to_f16(value)) : dtype == BF16 ? from_bf16(to_bf16(value)) : value;
}

INLINE i64 round_to(u32 dtype, i64 value) {
  switch (dtype) {
    case Bool: return value != 0;
    case U8: return (u8)value;
    case I8: return (i8)value;
    case U16: return (u16)value;
    case I16: return (i16)value;
    case U32: return (u32)value;
    case I32: return (i32)value;
    default: return value;
  }
}

INLINE i64 arithmetic(u32 function, i64 a, i64 b, bool& failed) {
  switch (function) {
    case Negate: return 0 - (u64)a;
    case Absolute: return a < 0 ? 0 - (u64)a : a;
    case Add: return (u64)a + b;
    case Subtract: return (u64)a - b;
    case Multiply: return (u64)a * b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Power: {
      u64 power = b >= 0 || a == 1 || a == -1, base = a;
      for (u64 exponent = b < 0 ? 0 - (u64)b : b; exponent; exponent /= 2, base *= base) power *= exponent % 2 ? base : 1;
      return power;
    }
    default: {
      failed |= b == 0;
      if (b == 0 || b == -1) return function == FloorDivide ? (u64)a * b : 0;
      bool adjusts = a % b != 0 && (a < 0) != (b < 0);
      return function == FloorDivide ? a / b - adjusts : a % b + (adjusts ? b : 0);
    }
  }
}

template <typename Float>
INLINE Float arithmetic(u32 function, Float a, Float b, bool&) {
  switch (function) {
    case Negate: return -a;
    case Absolute: return fabs(a);
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return a / b;
    case Power: return pow(a, b);
    default: {
      Float rest = fmod(a, b);
      bool adjusts = rest != 0 && (rest < 0) != (b < 0);
      if (function == Remainder) return adjusts ? rest + b : rest;
      if (b == 0) return a / b;
      Float exact = (a - rest) / b - (Float)adjusts, whole = floor(exact);
      whole += (Float)(exact - whole > (Float)0.5);
      return whole == 0 ? copysign(whole, a / b) : whole;
    }
  }
}

// The minimum or the maximum. As in PyTorch, it is NaN if either operand is.
template <typename Value>
INLINE Value extreme(u32 function, Value a, Value b) {
  return (function == Minimum ? b < a : b > a) || b != b ? b : a;
}

template <typename Value>
INLINE Value compute(u32 function, Value a, Value b, Value c, bool& failed) {
  switch (function) {
    case Copy: return a;
    case Minimum: case Maximum: return extreme(function, a, b);
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessOrEqual: return a <= b;
    case Where: return c != 0 ? a : b;
    case OneHot: failed |= !(0 <= a && a < c); return a == b;
    default: return arithmetic(function, a, b, failed);
  }
}
