// 64-bit integers as two words, the low word first. WGSL's own 64-bit types are an optional feature of an
// adapter, and no dtype may depend on an adapter's features.

alias Wide = vec2u;

fn wide(value: u32) -> Wide { return Wide(value, 0); }
fn from_bool(holds: bool) -> Wide { return Wide(u32(holds), 0); }
fn sign_extended(value: i32) -> Wide { return Wide(u32(value), u32(value >> 31)); }

fn wide_equal(a: Wide, b: Wide) -> bool { return all(a == b); }
fn is_zero(a: Wide) -> bool { return (a.x | a.y) == 0; }
fn is_negative(a: Wide) -> bool { return i32(a.y) < 0; }
fn unsigned_less(a: Wide, b: Wide) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn signed_less(a: Wide, b: Wide) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }

fn plus(a: Wide, b: Wide) -> Wide { return Wide(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn minus(a: Wide, b: Wide) -> Wide { return Wide(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn negated_if(holds: bool, a: Wide) -> Wide { return select(a, minus(Wide(), a), holds); }
fn magnitude(a: Wide) -> Wide { return negated_if(is_negative(a), a); }

// `by` must be less than 64.
fn shifted_left(a: Wide, by: u32) -> Wide {
  let low = a.x << (by % 32);
  return select(Wide(low, (a.y << (by % 32)) | ((a.x >> 1) >> (31 - by % 32))), Wide(0, low), by >= 32);
}

// A logical shift, by any number of bits.
fn shifted_right(a: Wide, by: u32) -> Wide {
  let high = a.y >> (by % 32);
  let near = Wide((a.x >> (by % 32)) | ((a.y << 1) << (31 - by % 32)), high);
  return select(near, Wide(select(high, 0u, by >= 64), 0), by >= 32);
}

fn leading_zeros(a: Wide) -> u32 { return select(countLeadingZeros(a.y), 32 + countLeadingZeros(a.x), a.y == 0); }

// The full 64-bit product of two words.
fn product(a: u32, b: u32) -> Wide {
  let low = (a & 0xFFFF) * (b & 0xFFFF);
  let first = (a >> 16) * (b & 0xFFFF) + (low >> 16);
  let second = (a & 0xFFFF) * (b >> 16) + (first & 0xFFFF);
  return Wide(a * b, (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16));
}

// The low 64 bits of the product.
fn times(a: Wide, b: Wide) -> Wide { return product(a.x, b.x) + Wide(0, a.x * b.y + a.y * b.x); }

struct Division { quotient: Wide, rest: Wide }

// Unsigned long division. `b` must be from 1 to 2^63.
fn divided(a: Wide, b: Wide) -> Division {
  if (a.y | b.y) == 0 { return Division(wide(a.x / b.x), wide(a.x % b.x)); }
  var result = Division(a, Wide());
  for (var bit = 0u; bit < 64; bit++) {
    let rest = shifted_left(result.rest, 1) | wide(result.quotient.y >> 31);
    let fits = !unsigned_less(rest, b);
    result = Division(shifted_left(result.quotient, 1) | from_bool(fits), select(rest, minus(rest, b), fits));
  }
  return result;
}
