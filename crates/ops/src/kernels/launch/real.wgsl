// Floating-point arithmetic done in integers. WGSL has no f64, and its f32 may flush subnormal numbers to
// zero, divide inexactly and do anything with infinities.
//
// A result keeps 64 binary digits. The last is a sticky bit, which is set if any lower digit was lost.
// Rounding such a result to a format therefore gives what IEEE 754 prescribes.

// The number `digits` times 2 to the power `exponent - 63`. The top digit is set unless the number is zero.
struct Real { digits: Wide, exponent: i32, negative: bool, is_nan: bool }

// Infinity has the exponent HUGE, and zero has -HUGE.
const HUGE = 100000i;
const TOP = Wide(0, 0x80000000u);
const NAN = Real(TOP, HUGE, false, true);
const ONE = Real(TOP, 0, false, false);
const LN_2 = Real(Wide(0xD1CF79ACu, 0xB17217F7u), -1, false, false);

// Normalizes the digits. An exponent that is far out of range gives zero or infinity.
fn real(digits: Wide, exponent: i32, negative: bool) -> Real {
  let zeros = leading_zeros(digits);
  if zeros == 64 || exponent < -HUGE / 4 { return Real(Wide(), -HUGE, negative, false); }
  if exponent > HUGE / 4 { return Real(TOP, HUGE, negative, false); }
  return Real(shifted_left(digits, zeros), exponent - i32(zeros), negative, false);
}

fn is_infinite(a: Real) -> bool { return a.exponent == HUGE; }
fn is_real_zero(a: Real) -> bool { return a.exponent == -HUGE; }
fn with_sign(a: Real, negative: bool) -> Real { return Real(a.digits, a.exponent, negative, a.is_nan); }
fn real_negated(a: Real) -> Real { return with_sign(a, !a.negative); }
// `a` times 2 to the power `by`.
fn scaled(a: Real, by: i32) -> Real { return real(a.digits, a.exponent + by, a.negative); }

// Shifts right, and sets the last bit if any set bit is shifted out.
fn shifted_right_sticky(a: Wide, by: u32) -> Wide {
  let kept = shifted_right(a, by);
  return kept | from_bool(!wide_equal(shifted_left(kept, by % 64), a));
}

// Reads the bits of an IEEE 754 number. `format` holds the widths of the fraction and of the exponent.
fn decoded(bits: Wide, format: vec2u) -> Real {
  let head = shifted_right(bits, format.x).x;
  let full = (1u << format.y) - 1;
  let field = head & full;
  let negative = ((head >> format.y) & 1) == 1;
  let fraction = bits & minus(shifted_left(wide(1), format.x), wide(1));
  if field == full { return Real(TOP, HUGE, negative, !is_zero(fraction)); }
  let exponent = i32(max(field, 1)) - i32(full / 2) + 63 - i32(format.x);
  return real(fraction | shifted_left(from_bool(field != 0), format.x), exponent, negative);
}

// Gives the bits of the nearest IEEE 754 number, with ties to even.
fn encoded(a: Real, format: vec2u) -> Wide {
  let full = (1u << format.y) - 1;
  let bias = i32(full / 2);
  let sign = shifted_left(from_bool(a.negative), format.x + format.y);
  if a.exponent > bias { return sign | shifted_left(wide(2 * full + u32(a.is_nan)), format.x - 1); }
  let exponent = max(a.exponent, 1 - bias);
  let kept = shifted_right_sticky(a.digits, 61 - format.x + u32(exponent - a.exponent));
  let digits = shifted_right(plus(kept, wide(1 + ((kept.x >> 2) & 1))), 2);
  // The top digit adds one to the exponent field, and a carry from rounding adds another.
  return sign | plus(shifted_left(wide(u32(exponent + bias - 1)), format.x), digits);
}

fn rounded(a: Real, format: vec2u) -> Real { return decoded(encoded(a, format), format); }

fn from_integer(value: Wide) -> Real { return real(magnitude(value), 63, is_negative(value)); }

// Truncates and saturates, and makes NaN 0.
fn to_integer(a: Real) -> Wide {
  if a.is_nan { return Wide(); }
  if a.exponent >= 63 { return select(~TOP, TOP, a.negative); }
  return negated_if(a.negative, shifted_right(a.digits, u32(63 - a.exponent)));
}

fn is_whole(a: Real) -> bool {
  return is_real_zero(a) || a.exponent >= 63 || (a.exponent >= 0 && is_zero(shifted_left(a.digits, u32(a.exponent + 1))));
}

fn floored(a: Real) -> Real {
  if is_whole(a) { return a; }
  return from_integer(minus(to_integer(a), from_bool(a.negative)));
}

// Compares magnitudes.
fn is_smaller(a: Real, b: Real) -> bool {
  return select(a.exponent < b.exponent, unsigned_less(a.digits, b.digits), a.exponent == b.exponent);
}

fn is_equal(a: Real, b: Real) -> bool {
  return !a.is_nan && !b.is_nan && a.exponent == b.exponent && wide_equal(a.digits, b.digits) &&
         (a.negative == b.negative || is_real_zero(a));
}

fn is_less(a: Real, b: Real) -> bool {
  if a.is_nan || b.is_nan || is_equal(a, b) { return false; }
  return select(a.negative, is_smaller(a, b) != a.negative, a.negative == b.negative);
}

fn added(a: Real, b: Real) -> Real {
  let opposed = a.negative != b.negative;
  if a.is_nan || b.is_nan || (is_infinite(a) && is_infinite(b) && opposed) { return NAN; }
  var large = a;
  var small = b;
  if is_smaller(a, b) {
    large = b;
    small = a;
  }
  let aligned = shifted_right_sticky(small.digits, u32(1 + large.exponent - small.exponent));
  let sum = plus(shifted_right(large.digits, 1), negated_if(opposed, aligned));
  return real(sum, large.exponent + 1, large.negative && !(opposed && is_zero(sum)));
}

fn multiplied(a: Real, b: Real) -> Real {
  if a.is_nan || b.is_nan || (abs(a.exponent) == HUGE && a.exponent == -b.exponent) { return NAN; }
  let low = product(a.digits.x, b.digits.x);
  let first = plus(product(a.digits.y, b.digits.x), wide(low.y));
  let second = plus(product(a.digits.x, b.digits.y), wide(first.x));
  let high = plus(plus(product(a.digits.y, b.digits.y), wide(first.y)), wide(second.y));
  return real(high | from_bool((low.x | second.x) != 0), a.exponent + b.exponent + 1, a.negative != b.negative);
}

// `narrow` says that the operands have at most 24 digits, as an f32 has. The result is then precise enough
// only for rounding to 24 digits.
fn quotient(a: Real, b: Real, narrow: bool) -> Real {
  if a.is_nan || b.is_nan || (abs(a.exponent) == HUGE && a.exponent == b.exponent) { return NAN; }
  let negative = a.negative != b.negative;
  let exponent = a.exponent - b.exponent + 1;
  if is_real_zero(a) || is_real_zero(b) { return real(TOP, exponent, negative); }
  if narrow {
    // The hardware's quotient is so close that the remainder fits a word, and corrects the guess.
    let top = a.digits.y >> 8;
    let bottom = b.digits.y >> 8;
    let guess = u32(f32(top) / f32(bottom) * 33554432.0) - 32;
    let rest = (top << 25) - guess * bottom;
    return real(Wide(u32(rest % bottom != 0), (guess + rest / bottom) << 5), exponent, negative);
  }
  let divisor = shifted_right(b.digits, 1);
  var rest = shifted_right(a.digits, 1);
  var digits = Wide();
  for (var bit = 0u; bit < 63; bit++) {
    let fits = !unsigned_less(rest, divisor);
    digits = shifted_left(digits, 1) | from_bool(fits);
    rest = shifted_left(select(rest, minus(rest, divisor), fits), 1);
  }
  return real(digits | from_bool(!is_zero(rest)), exponent, negative);
}

// C's `fmod`, which is exact.
fn real_remainder(a: Real, b: Real) -> Real {
  if a.is_nan || b.is_nan || is_infinite(a) || is_real_zero(b) { return NAN; }
  if is_smaller(a, b) { return a; }
  let divisor = shifted_right(b.digits, 1);
  var rest = shifted_right(a.digits, 1);
  for (var exponent = a.exponent; exponent >= b.exponent; exponent--) {
    rest = shifted_left(select(minus(rest, divisor), rest, unsigned_less(rest, divisor)), 1);
  }
  return real(rest, b.exponent, a.negative);
}

// Raises a positive, finite `a` to a finite power, as exp2(b * log2(a)). With `quick` the hardware computes
// log2 and exp2, which is precise enough for an f32 and a small power.
fn power_by_logarithm(a: Real, b: Real, quick: bool) -> Real {
  var fraction = Wide();
  if quick {
    let mantissa = bitcast<f32>(0x3F000000u + (a.digits.y >> 8));
    fraction.y = u32(clamp(log2(mantissa), 0.0, 0.99999994) * 4294967296.0);
  }
  // Each squaring gives one more digit of the logarithm.
  var square = Real(a.digits, 0, false, false);
  for (var bit = 0u; bit < select(64u, 0u, quick); bit++) {
    square = multiplied(square, square);
    fraction = shifted_left(fraction, 1) | wide(u32(square.exponent));
    square.exponent = 0;
  }
  let power = multiplied(b, added(from_integer(sign_extended(a.exponent)), real(fraction, -1, false)));
  if power.exponent > 12 { return scaled(ONE, select(HUGE, -HUGE, power.negative)); }
  let whole = floored(power);
  let part = added(power, real_negated(whole));
  let by = i32(to_integer(whole).x);
  if quick {
    return scaled(decoded(wide(bitcast<u32>(exp2(bitcast<f32>(encoded(part, vec2(23, 8)).x)))), vec2(23, 8)), by);
  }
  // For a tiny x, exp(x) - 1 is x. Each step then doubles x, as exp(2x) - 1 = g * (g + 2) for g = exp(x) - 1.
  var grown = scaled(multiplied(part, LN_2), -64);
  for (var doubling = 0u; doubling < 64; doubling++) { grown = multiplied(grown, added(grown, scaled(ONE, 1))); }
  return scaled(added(grown, ONE), by);
}

// C's `pow`.
fn power_of(a: Real, b: Real, narrow: bool) -> Real {
  if is_real_zero(b) || is_equal(a, ONE) { return ONE; }
  let is_ordinary = abs(a.exponent) != HUGE;
  if a.is_nan || b.is_nan || (a.negative && is_ordinary && !is_whole(b)) { return NAN; }
  var base = with_sign(a, false);
  var result = ONE;
  if is_whole(b) && b.exponent < 8 {
    for (var left = magnitude(to_integer(b)).x; left != 0; left /= 2) {
      if left % 2 == 1 { result = multiplied(result, base); }
      base = multiplied(base, base);
    }
    if b.negative { result = quotient(ONE, result, false); }
  } else if is_ordinary && !is_infinite(b) {
    result = power_by_logarithm(base, b, narrow && b.exponent < 1);
  } else if !is_equal(base, ONE) {
    result = scaled(ONE, select(-HUGE, HUGE, is_smaller(ONE, base) != b.negative));
  }
  return with_sign(result, a.negative && is_whole(b) && b.exponent < 63 && to_integer(b).x % 2 == 1);
}
