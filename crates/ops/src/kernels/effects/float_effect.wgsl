// The effects that compute in floating point, as cpu_float.rs does them. WGSL has no f64 and may fuse or
// reorder operations on f32, so the exact arithmetic here is real.wgsl's, in integers. That is slow, and the
// compiler inlines every call, so formulas are written as loops with few calls.

const F32 = vec2(23u, 8);
const F64 = vec2(52u, 11);
const HALF = Real(TOP, -1, false, false);

fn exactly(value: i32) -> Real { return from_integer(sign_extended(value)); }
fn sum64(a: Real, b: Real) -> Real { return rounded(added(a, b), F64); }
fn product64(a: Real, b: Real) -> Real { return rounded(multiplied(a, b), F64); }

// Truncates to a level from 0 to 255.
fn level_of(value: Real) -> i32 {
  if value.is_nan || value.negative { return 0; }
  return select(255, i32(to_integer(value).x), value.exponent < 8);
}

fn filtered(point: vec2i) -> vec4i {
  let side = i32(own.params[0]);
  let radius = side / 2;
  var pixel = pixel_at(point);
  if any(point < vec2(radius)) || any(point + radius > last_point()) { return pixel; }
  for (var channel = 0u; channel < own.channels; channel++) {
    var sum = decoded(wide(u32(entry(0))), F32);
    for (var row = 0; row < side; row++) {
      var row_sum = exactly(0);
      for (var column = 0; column < side; column++) {
        let level = exactly(pixel_at(point + vec2(column - radius, radius - row))[channel]);
        let weight = decoded(wide(u32(entry(1 + row * side + column))), F32);
        row_sum = rounded(added(row_sum, rounded(multiplied(level, weight), F32)), F32);
      }
      sum = rounded(added(sum, row_sum), F32);
    }
    pixel[channel] = level_of(sum);
  }
  return pixel;
}

// `a x + b y + c` at the centre of an output pixel, with the coefficients from `first` on. The last is 1.
fn linear_form(first: i32, point: vec2i) -> Real {
  var sum = exactly(0);
  for (var term = 0; term < 3; term++) {
    let at = min(first + term, 7);
    var coefficient = decoded(Wide(u32(entry(2 * at)), u32(entry(2 * at + 1))), F64);
    if first + term == 8 { coefficient = ONE; }
    sum = sum64(sum, product64(coefficient, scaled(exactly(vec3(2 * point + 1, 2)[term]), -1)));
  }
  return sum;
}

// The value a share `t` of the way between the middle two of `taps` values.
fn exact_curve(values: array<Real, 4>, taps: i32, t: Real) -> Real {
  // The coefficients of the polynomial, from the constant one up.
  var powers = array(values[0], sum64(values[1], real_negated(values[0])), ONE, ONE);
  if taps == 4 {
    let rise = powers[1];
    powers[0] = values[1];
    powers[1] = sum64(values[2], real_negated(values[0]));
    powers[2] = sum64(sum64(scaled(real_negated(rise), 1), values[2]), real_negated(values[3]));
    powers[3] = sum64(sum64(rise, real_negated(values[2])), values[3]);
  }
  var value = powers[taps - 1];
  for (var power = taps - 2; power >= 0; power--) { value = sum64(powers[power], product64(t, value)); }
  return value;
}

// One channel of the result, from `taps` by `taps` pixels from `corner` on.
fn exact_level(corner: vec2i, taps: i32, channel: u32, across: Real, down: Real) -> i32 {
  var rows: array<Real, 4>;
  var result: Real;
  // The last turn of the loop runs across the rows.
  for (var row = 0; row <= taps; row++) {
    var values = rows;
    var t = down;
    if row < taps {
      t = across;
      for (var column = 0; column < taps; column++) { values[column] = exactly(clamped(corner + vec2(column, row))[channel]); }
    }
    result = exact_curve(values, taps, t);
    rows[min(row, 3)] = result;
  }
  return level_of(result);
}

// The weight of each tap at a share `t`, in the hardware's f32.
fn rough_weights(taps: i32, share: Real) -> vec4f {
  let t = bitcast<f32>(encoded(share, F32).x);
  let rest = 1 - t;
  let cubic = vec4(-t * rest * rest, 1 + t * t * (t - 2), t * (1 + t * rest), -t * t * rest);
  return select(vec4(rest, t, 0, 0), cubic, taps == 4);
}

// An estimate in f32 is off by less than 2^-10, so it truncates to the right level unless it lies near a
// whole number. Only those few channels are computed exactly.
fn interpolated(nearest: vec2i, taps: i32, across: Real, down: Real) -> vec4i {
  var pixel = clamped(nearest);
  if is_real_zero(across) && is_real_zero(down) { return pixel; }
  let corner = nearest + 1 - taps / 2;
  let column_weights = rough_weights(taps, across);
  let row_weights = rough_weights(taps, down);
  var estimate = vec4f();
  var is_plain = vec4(true);
  for (var tap = 0; tap < taps * taps; tap++) {
    let at = vec2(tap % taps, tap / taps);
    let other = clamped(corner + at);
    estimate += vec4f(other) * (column_weights[at.x] * row_weights[at.y]);
    is_plain &= other == pixel;
  }
  let is_doubtful = abs(estimate - round(estimate)) < vec4(1.0 / 512);
  for (var channel = 0u; channel < own.channels; channel++) {
    if is_plain[channel] { continue; }
    pixel[channel] = i32(estimate[channel]);
    if is_doubtful[channel] { pixel[channel] = exact_level(corner, taps, channel, across, down); }
  }
  return pixel;
}

fn warped(point: vec2i) -> vec4i {
  let is_perspective = own.params[0] != 0;
  var forms: array<Real, 3>;
  for (var form = 0; form < 2 + i32(is_perspective); form++) { forms[form] = linear_form(3 * form, point); }
  var nearest = vec2i();
  var shares: array<Real, 2>;
  for (var axis = 0; axis < 2; axis++) {
    var at = forms[axis];
    if is_perspective { at = rounded(quotient(at, forms[2], false), F64); }
    nearest[axis] = i32(to_integer(at).x);
    let is_outside = at.is_nan || (at.negative && !is_real_zero(at)) || at.exponent > 24 || nearest[axis] > last_point()[axis];
    if is_outside { return levels_of(own.color); }
    if own.kind != WARP_NEAREST {
      // Measured from pixels' centres, a coordinate is at least -0.5.
      at = sum64(at, real_negated(HALF));
      nearest[axis] = select(i32(to_integer(at).x), -1, at.negative && !is_real_zero(at));
      shares[axis] = sum64(at, exactly(-nearest[axis]));
    }
  }
  if own.kind == WARP_NEAREST { return pixel_at(nearest); }
  return interpolated(nearest, select(4, 2, own.kind == WARP_BILINEAR), shares[0], shares[1]);
}

fn make(place: u32) -> vec4i {
  if own.kind == FILTER { return filtered(point_of(place)); }
  return warped(point_of(place));
}

fn float_effect(launched: u32, me: u32) { make_tile(launched, me); }
