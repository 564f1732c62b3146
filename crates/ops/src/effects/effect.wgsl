// Colour changes, small filters and warps, as cpu.rs does them. mod.rs documents each kind.

@group(0) @binding(3) var<storage, read> words: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;

const TILE_PIXELS = 1024u;
const LOOKUP = 1u;
const GREY = 2u;
const SATURATE = 3u;
const SHARPEN = 4u;
const HUE = 5u;
const CONVOLVE = 6u;
const NOISE = 7u;
const PREMULTIPLY = 8u;
const UNPREMULTIPLY = 9u;
const NEAREST = 10u;
const BILINEAR = 11u;

fn entry(at: i32) -> i32 { return i32(words[stroke.table + u32(at)]); }
fn entries(at: vec3i) -> vec3i { return vec3(entry(at.x), entry(at.y), entry(at.z)); }
fn byte_entry(at: i32) -> i32 { return (entry(at / 4) >> u32(at % 4 * 8)) & 255; }

// Points are (x, y).
fn pixel_at(point: vec2i) -> vec4i { return nth(u32(point.y) * stroke.from_width + u32(point.x)); }
fn last_point() -> vec2i { return vec2i(vec2(stroke.from_width, stroke.from_height)) - 1; }
fn clamped(point: vec2i) -> vec4i { return pixel_at(clamp(point, vec2(0), last_point())); }

fn blend(base: vec3i, pixel: vec4i) -> vec4i {
  let sum = clamp((base << vec3(22u)) + entries(pixel.rgb - base + 255), vec3(0), vec3(255i << 22));
  let slack = (vec3(1i) << (32 - countLeadingZeros(vec3u(sum >> vec3(22u))))) >> vec3(3u);
  return vec4((sum + slack) >> vec3(22u), pixel.a);
}

fn smoothed(point: vec2i) -> vec3i {
  let pixel = pixel_at(point).rgb;
  if any(point == vec2(0)) || any(point == last_point()) { return pixel; }
  var sums = 4 * pixel + 6;
  for (var tap = 0; tap < 9; tap++) { sums += pixel_at(point + vec2(tap % 3, tap / 3) - 1).rgb; }
  return sums / 13;
}

fn turned(pixel: vec4i) -> vec4i {
  let most = max(max(pixel.r, pixel.g), pixel.b);
  let least = min(min(pixel.r, pixel.g), pixel.b);
  if stroke.from_channels < 3 || most == least { return pixel; }
  let greatest = select(select(2, 1, pixel.g == most), 0, pixel.r == most);
  let plane = 1 + 2 * greatest + i32(pixel.gbr[greatest] == least);
  let hue = byte_entry((plane * 256 + most - least) * 256 + 2 * most + least - pixel.r - pixel.g - pixel.b);
  let saturation = byte_entry((most - least) * 256 + most);
  let sixths = ((hue + i32(stroke.a)) & 255) * 6;
  let sector = sixths / 255 % 6;
  let shares = vec2(255, select(255 - sixths % 255, sixths % 255, sector % 2 == 1));
  let dimmed = (most * (65025 - saturation * shares) + 32512) / 65025;
  // Each channel is two sectors behind the one before it.
  let own = (sector + vec3(6, 4, 2)) % 6;
  let lesser = select(vec3(dimmed.y), vec3(dimmed.x), own / 2 == vec3(1));
  return vec4(select(lesser, vec3(most), own % 5 == vec3(0)), pixel.a);
}

fn convolved(point: vec2i) -> vec4i {
  let step = select(vec2(1, 0), vec2(0, 1), stroke.b != 0);
  var sums = vec4(1i << 15);
  for (var tap = 0; tap < i32(stroke.a); tap++) {
    sums += pixel_at(last_point() - abs(last_point() - abs(point + step * (tap - i32(stroke.a / 2))))) * entry(tap);
  }
  return sums >> vec4(16u);
}

fn scrambled(given: vec3u) -> vec3u {
  var value = (given ^ (given >> vec3(16u))) * 0x7FEB352Du;
  value = (value ^ (value >> vec3(15u))) * 0x846CA68Bu;
  return value ^ (value >> vec3(16u));
}

fn noisy(pixel: vec4i, place: u32) -> vec4i {
  let hashes = scrambled(scrambled(place * 4 + vec3(0u, 1, 2)) + stroke.c);
  let levels = pixel.rgb + (i32(stroke.a) + i32(stroke.b) * entries(vec3i(hashes >> vec3(18u)))) / (1 << 18);
  return vec4(select(levels, levels & vec3(255), stroke.fill != 0), pixel.a);
}

// By long division, as WGSL has no wider integers.
fn fraction(dividend: vec2i, divisor: i32) -> vec2i {
  let whole = vec2(u32(abs(divisor)));
  var rest = vec2u(select(dividend, -dividend, divisor < 0));
  if any(rest >= whole) { return vec2(-1); }
  var quotient = vec2(0);
  for (var bit = 0; bit < 30; bit++) {
    let fits = 2 * rest >= whole;
    rest = select(2 * rest, 2 * rest - whole, fits);
    quotient = 2 * quotient + vec2i(fits);
  }
  return quotient;
}

fn cubic(before: vec4i, near: vec4i, far: vec4i, after: vec4i, at: i32) -> vec4i {
  let bits = vec4(11u);
  let third = near - before + after - far;
  let second = 2 * (before - near) + far - after;
  return near + ((at * (far - before + ((at * (second + ((at * third) >> bits))) >> bits))) >> bits);
}

fn linear_row(point: vec2i, at: i32) -> vec4i {
  let near = clamped(point);
  return near * 2048 + (clamped(point + vec2(1, 0)) - near) * at;
}

fn cubic_row(point: vec2i, at: i32) -> vec4i {
  let step = vec2(1, 0);
  return cubic(clamped(point - step) * 256, clamped(point) * 256, clamped(point + step) * 256, clamped(point + 2 * step) * 256, at);
}

fn warped(made: vec2i) -> vec4i {
  let terms = entries(3 * made.x + vec3(0, 1, 2)) + entries(3 * (i32(stroke.width) + made.y) + vec3(0, 1, 2));
  let bits = stroke.a;
  var point = terms.xy;
  if stroke.b != 0 { point = fraction(point, terms.z); }
  if any(vec2u(point >> vec2(bits)) > vec2u(last_point())) { return levels_of(stroke.fill); }
  if stroke.kind == NEAREST { return pixel_at(point >> vec2(bits)); }
  if bits > 11 { point = (point + (1i << (bits - 12))) >> vec2(bits - 11); } else { point <<= vec2(11 - bits); }
  let corner = (point - 1024) >> vec2(11u);
  let at = (point - 1024) & vec2(2047);
  let down = vec2(0, 1);
  if stroke.kind == BILINEAR {
    let upper = linear_row(corner, at.x);
    return (upper * 2048 + (linear_row(corner + down, at.x) - upper) * at.y) >> vec4(22u);
  }
  return cubic(cubic_row(corner - down, at.x), cubic_row(corner, at.x), cubic_row(corner + down, at.x),
               cubic_row(corner + 2 * down, at.x), at.y) >> vec4(8u);
}

fn make(place: u32) -> vec4i {
  let point = vec2i(vec2(place % stroke.width, place / stroke.width));
  if stroke.kind >= NEAREST { return warped(point); }
  if stroke.kind == CONVOLVE { return convolved(point); }
  let pixel = nth(place);
  switch stroke.kind {
    case LOOKUP: { return (vec4(entries(pixel.rgb), entry(pixel.a)) >> BYTE_SHIFTS) & vec4(255); }
    case GREY: { return vec4(vec3(grey(pixel)), pixel.a); }
    case SATURATE: { return blend(vec3(grey(pixel)), pixel); }
    case SHARPEN: { return blend(smoothed(point), pixel); }
    case HUE: { return turned(pixel); }
    case NOISE: { return noisy(pixel, place); }
    case PREMULTIPLY: { return vec4i(premultiplied(vec4u(pixel))); }
    case UNPREMULTIPLY: { return vec4i(unpremultiplied(vec4u(pixel))); }
    default: { return pixel; }
  }
}

// A tile is 1024 consecutive output pixels of one image, and a thread makes four in a row. It reads
// that image and its table, and writes only those pixels.
fn effect(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  stroke = strokes[tile.sample];
  let first = tile.number * TILE_PIXELS + 4 * me;
  for (var place = first; place < min(first + 4, stroke.height * stroke.width); place++) {
    let levels = vec4u(clamp(make(place), vec4(0), vec4(255))) << BYTE_SHIFTS;
    write_bytes(stroke.to + place * stroke.channels, levels.r | levels.g | levels.b | levels.a, stroke.channels);
  }
  flush();
}
