// The elementwise kernel. mod.rs documents its parameters, and strided/compute.rs the functions.

struct Params {
  samples: u32, function: u32, common_: u32, checked: u32,
  sources: vec4u, rounded: vec4u,
  immediates: array<vec4u, 2>,
}

@group(0) @binding(2) var<storage, read> first_operand: array<u32>;
@group(0) @binding(3) var<storage, read> second_operand: array<u32>;
@group(0) @binding(4) var<storage, read> third_operand: array<u32>;
@group(0) @binding(5) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> status: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> params: Params;

const TILE_ELEMENTS = 1024u;
const IMMEDIATE = 100u;
const OFFSET = 101u;
const SCALED = 2u;

// Whether any element of this thread had no result.
var<private> failed: bool;

fn immediate(which: u32) -> Wide {
  let pair = params.immediates[which / 2];
  return select(pair.xy, pair.zw, which % 2 == 1);
}

fn operand(which: u32, at: i32, compute_type: u32) -> Wide {
  var source = params.sources[which];
  var value: Wide;
  if source == IMMEDIATE {
    value = immediate(which);
    // Zero, which an absent operand holds, has the same bits in every compute type and needs no conversion.
    source = select(select(F64, I64, compute_type == I64), compute_type, is_zero(value));
  } else if source == OFFSET {
    value = sign_extended(at);
    source = I32;
  } else {
    let words = words_of(source, at);
    switch which {
      case 0u: { value = vec2(first_operand[words.x], first_operand[words.y]); }
      case 1u: { value = vec2(second_operand[words.x], second_operand[words.y]); }
      default: { value = vec2(third_operand[words.x], third_operand[words.y]); }
    }
    value = element(source, at, value);
  }
  let rounded_to = select(compute_type, params.common_, params.rounded[which] != 0);
  return converted_along(value, vec4(source, compute_type, rounded_to, compute_type));
}

fn integer_power(a: Wide, b: Wide) -> Wide {
  var power = from_bool(!is_negative(b) || wide_equal(magnitude(a), wide(1)));
  var base = a;
  for (var left = magnitude(b); !is_zero(left); left = shifted_right(left, 1)) {
    if left.x % 2 == 1 { power = times(power, base); }
    base = times(base, base);
  }
  return power;
}

fn on_integers(function: u32, a: Wide, b: Wide, c: Wide) -> Wide {
  switch function {
    case NEGATE: { return negated_if(true, a); }
    case ABSOLUTE: { return magnitude(a); }
    case ADD: { return plus(a, b); }
    case SUBTRACT: { return minus(a, b); }
    case MULTIPLY: { return times(a, b); }
    case POWER: { return integer_power(a, b); }
    case AND: { return a & b; }
    case OR: { return a | b; }
    case XOR: { return a ^ b; }
    case EQUAL: { return from_bool(wide_equal(a, b)); }
    case NOT_EQUAL: { return from_bool(!wide_equal(a, b)); }
    case LESS: { return from_bool(signed_less(a, b)); }
    case LESS_OR_EQUAL: { return from_bool(!signed_less(b, a)); }
    case ONE_HOT: {
      failed = failed || is_negative(a) || !signed_less(a, c);
      return from_bool(wide_equal(a, b));
    }
    default: {}
  }
  failed = failed || is_zero(b);
  let division = divided(magnitude(a), select(magnitude(b), wide(1), is_zero(b)));
  let opposed = is_negative(a) != is_negative(b);
  // Whether rounding towards zero, as `divided` does, differs from rounding down, as Python does.
  let adjusts = opposed && !is_zero(division.rest);
  if function == FLOOR_DIVIDE { return minus(negated_if(opposed, division.quotient), from_bool(adjusts)); }
  return plus(negated_if(is_negative(a), division.rest), select(Wide(), b, adjusts));
}

// Python's floor division and remainder, with each step rounded.
fn floor_division(function: u32, a: Real, b: Real, format: vec2u) -> Real {
  let rest = real_remainder(a, b);
  let adjusts = !is_real_zero(rest) && rest.negative != b.negative;
  if function == REMAINDER {
    if adjusts { return added(rest, b); }
    return rest;
  }
  if is_real_zero(b) { return multiplied(a, scaled(with_sign(ONE, b.negative), HUGE)); }
  var exact = rounded(quotient(rounded(added(a, real_negated(rest)), format), b, format.x == 23), format);
  if adjusts { exact = rounded(added(exact, real_negated(ONE)), format); }
  var whole = floored(exact);
  if is_less(scaled(ONE, -1), added(exact, real_negated(whole))) { whole = added(whole, ONE); }
  return with_sign(whole, select(whole.negative, a.negative != b.negative, is_real_zero(whole)));
}

fn on_reals(function: u32, a: Real, b: Real, format: vec2u) -> Real {
  switch function {
    case NEGATE: { return real_negated(a); }
    case ABSOLUTE: { return with_sign(a, false); }
    case ADD, SUBTRACT: { return added(a, with_sign(b, b.negative != (function == SUBTRACT))); }
    case MULTIPLY: { return multiplied(a, b); }
    case DIVIDE: { return quotient(a, b, format.x == 23); }
    case POWER: { return power_of(a, b, format.x == 23); }
    case FLOOR_DIVIDE, REMAINDER: { return floor_division(function, a, b, format); }
    default: {}
  }
  let holds = (is_less(a, b) && function >= LESS) || (is_equal(a, b) && function != LESS);
  return from_integer(from_bool(holds != (function == NOT_EQUAL)));
}

// Whether an f32 is zero, or so far from the limits that the hardware adds and multiplies two such numbers
// without overflow or underflow.
fn is_moderate(bits: u32) -> bool { return bits == 0 || ((bits >> 23) & 255) - 65 < 125; }

fn compute(function: u32, compute_type: u32, a: Wide, b: Wide, c: Wide) -> Wide {
  if function == COPY { return a; }
  if function == WHERE { return select(a, b, is_zero(c)); }
  if function == MINIMUM || function == MAXIMUM { return select(a, b, takes_second(function, compute_type, a, b)); }
  if compute_type == I64 { return on_integers(function, a, b, c); }
  if compute_type == F32 && function >= ADD && function <= MULTIPLY && is_moderate(a.x) && is_moderate(b.x) {
    let x = bitcast<f32>(a.x);
    let y = bitcast<f32>(b.x);
    return wide(bitcast<u32>(select(select(x + y, x - y, function == SUBTRACT), x * y, function == MULTIPLY)));
  }
  let format = format_of(compute_type);
  return encoded(on_reals(function, decoded(a, format), decoded(b, format), format), format);
}

fn scaled_operand(value: Wide, which: u32, compute_type: u32) -> Wide {
  let factor = converted_along(immediate(which), vec4(F64, vec3(compute_type)));
  var product = Wide();
  if compute_type == F32 && is_moderate(value.x) && is_moderate(factor.x) {
    product = wide(bitcast<u32>(bitcast<f32>(value.x) * bitcast<f32>(factor.x)));
  } else {
    let format = format_of(compute_type);
    product = encoded(multiplied(decoded(value, format), decoded(factor, format)), format);
  }
  return converted_along(product, vec4(compute_type, compute_type, params.common_, compute_type));
}

// A tile is 1024 consecutive steps of one sample's sweep, and one thread computes four adjacent steps. At
// each step the thread reads one element of each operand, and writes one element of the output. If an element
// has no result, the thread also writes its sample's status.
fn elementwise(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, params.samples);
  let compute_type = select(select(I64, F32, is_float(params.common_)), F64, params.common_ == F64);
  let first = tile.number * TILE_ELEMENTS + 4 * thread;
  for (var index = first; index < min(first + 4, sweeps[tile.sample].len); index++) {
    let offsets = locate(tile.sample, index);
    var a = Wide();
    var b = Wide();
    var c = Wide();
    for (var which = 0u; which < 3; which++) {
      a = b;
      b = c;
      c = operand(which, offsets[which], compute_type);
      if params.rounded[which] == SCALED { c = scaled_operand(c, which, compute_type); }
    }
    store(params.sources.w, offsets.w, compute_type, compute(params.function, compute_type, a, b, c));
  }
  flush();
  if failed && params.checked != 0 { atomicStore(&status[tile.sample], 1u); }
}
