// Loads, converts and stores elements, as elements.rs does. A value of any dtype is held as its bits in a
// `Wide`, and a signed integer is sign-extended. A compute type is I64, F32 or F64.

const BOOL = 0u; const U8 = 1u; const I8 = 2u; const U16 = 3u; const I16 = 4u; const U32 = 5u;
const I32 = 6u; const I64 = 7u; const F16 = 8u; const BF16 = 9u; const F32 = 10u; const F64 = 11u;

const COPY = 0u; const NEGATE = 1u; const ABSOLUTE = 2u; const ADD = 3u;
const SUBTRACT = 4u; const MULTIPLY = 5u; const DIVIDE = 6u; const FLOOR_DIVIDE = 7u;
const REMAINDER = 8u; const POWER = 9u; const MINIMUM = 10u; const MAXIMUM = 11u;
const AND = 12u; const OR = 13u; const XOR = 14u; const EQUAL = 15u;
const NOT_EQUAL = 16u; const LESS = 17u; const LESS_OR_EQUAL = 18u; const WHERE = 19u;
const ONE_HOT = 20u;

fn is_float(dtype: u32) -> bool { return dtype >= F16; }

// The size in bytes. The constant holds two bits for each dtype, which are the size's logarithm to base 2.
fn size_of(dtype: u32) -> u32 { return 1u << ((0xE5E940u >> (2 * dtype)) & 3); }

// The widths of a float's fraction and exponent.
fn format_of(dtype: u32) -> vec2u {
  return select(select(vec2(10u, 5), vec2(7u, 8), dtype == BF16),
                select(vec2(23u, 8), vec2(52u, 11), dtype == F64), dtype >= F32);
}

// The value that the low bits stand for as an element of `dtype`.
fn wrapped(bits: Wide, dtype: u32) -> Wide {
  if size_of(dtype) == 8 { return bits; }
  let spare = 32 - 8 * size_of(dtype);
  if dtype == I8 || dtype == I16 || dtype == I32 { return sign_extended(i32(bits.x << spare) >> spare); }
  let value = (bits.x << spare) >> spare;
  return wide(select(value, min(value, 1), dtype == BOOL));
}

// The indices of the words that hold the first and the last byte of element `at`.
fn words_of(dtype: u32, at: i32) -> vec2u { return (u32(at) * size_of(dtype) + vec2(0, size_of(dtype) - 1)) / 4; }

// Extracts element `at` from the contents of the words that `words_of` named.
fn element(dtype: u32, at: i32, words: vec2u) -> Wide {
  return wrapped(Wide(words.x >> (u32(at) * size_of(dtype) % 4 * 8), words.y), dtype);
}

// Converts as Rust's `as` does. Integers wrap.
fn converted(value: Wide, source: u32, to: u32) -> Wide {
  if source == to { return value; }
  if to == F32 && source <= I16 { return wide(bitcast<u32>(f32(i32(value.x)))); }
  if !is_float(source) && !is_float(to) { return select(wrapped(value, to), from_bool(!is_zero(value)), to == BOOL); }
  var number = from_integer(value);
  if is_float(source) { number = decoded(value, format_of(source)); }
  if is_float(to) { return encoded(number, format_of(to)); }
  return select(wrapped(to_integer(number), to), from_bool(!is_real_zero(number)), to == BOOL);
}

// Converts from the first dtype of `path` through the other three. The loop lets the driver compile
// `converted` once, and not three times.
fn converted_along(value: Wide, path: vec4u) -> Wide {
  var result = value;
  for (var rest = path; any(rest != rest.wwww); rest = rest.yzww) { result = converted(result, rest.x, rest.y); }
  return result;
}

fn store(dtype: u32, at: i32, compute_type: u32, value: Wide) {
  let bits = converted_along(value, vec4(compute_type, select(dtype, F32, dtype == F16 || dtype == BF16), dtype, dtype));
  write_bytes(u32(at) * size_of(dtype), bits.x, min(size_of(dtype), 4));
  if size_of(dtype) == 8 { write_bytes(u32(at) * 8 + 4, bits.y, 4); }
}

// Whether a minimum or a maximum takes `b`. As in PyTorch, the result is NaN if either operand is.
fn takes_second(function: u32, compute_type: u32, a: Wide, b: Wide) -> bool {
  let low = select(a, b, function == MINIMUM);
  let high = select(b, a, function == MINIMUM);
  if compute_type == I64 { return signed_less(low, high); }
  let format = format_of(compute_type);
  return is_less(decoded(low, format), decoded(high, format)) || decoded(b, format).is_nan;
}
