// The effects that compute in integers, as cpu.rs does them.

fn entries(at: vec3i) -> vec3i { return vec3(entry(at.x), entry(at.y), entry(at.z)); }
fn byte_entry(at: i32) -> i32 { return (entry(at / 4) >> u32(at % 4 * 8)) & 255; }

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

fn hue_shifted(pixel: vec4i) -> vec4i {
  let most = max(max(pixel.r, pixel.g), pixel.b);
  let least = min(min(pixel.r, pixel.g), pixel.b);
  if own.from_channels < 3 || most == least { return pixel; }
  let greatest = select(select(2, 1, pixel.g == most), 0, pixel.r == most);
  let plane = 1 + 2 * greatest + i32(pixel.gbr[greatest] == least);
  let hue = byte_entry((plane * 256 + most - least) * 256 + 2 * most + least - pixel.r - pixel.g - pixel.b);
  let saturation = byte_entry((most - least) * 256 + most);
  let sixths = ((hue + i32(own.params[0])) & 255) * 6;
  let sector = sixths / 255 % 6;
  let shares = vec2(255, select(255 - sixths % 255, sixths % 255, sector % 2 == 1));
  let dimmed = (most * (65025 - saturation * shares) + 32512) / 65025;
  // Each channel is two sectors behind the one before it.
  let sectors = (sector + vec3(6, 4, 2)) % 6;
  let lesser = select(vec3(dimmed.y), vec3(dimmed.x), sectors / 2 == vec3(1));
  return vec4(select(lesser, vec3(most), sectors % 5 == vec3(0)), pixel.a);
}

fn convolved(point: vec2i) -> vec4i {
  let taps = i32(own.params[0]);
  let is_vertical = own.params[1] != 0;
  let reflects = own.params[2] != 0;
  let step = select(vec2(1, 0), vec2(0, 1), is_vertical);
  var sums = vec4(1u << 23);
  for (var tap = 0; tap < taps; tap++) {
    let at = point + step * (tap - taps / 2);
    sums += vec4u(clamped(select(at, last_point() - abs(last_point() - abs(at)), reflects))) * u32(entry(tap));
  }
  return vec4i(sums >> vec4(24u));
}

fn scrambled(given: vec3u) -> vec3u {
  var value = (given ^ (given >> vec3(16u))) * 0x7FEB352Du;
  value = (value ^ (value >> vec3(15u))) * 0x846CA68Bu;
  return value ^ (value >> vec3(16u));
}

fn noisy(pixel: vec4i, place: u32) -> vec4i {
  let mean = i32(own.params[0]);
  let sigma = i32(own.params[1]);
  let key = own.params[2];
  let wraps = own.params[3] != 0;
  let hashes = scrambled(scrambled(place * 4 + vec3(0u, 1, 2)) + key);
  let levels = pixel.rgb + (mean + sigma * entries(vec3i(hashes >> vec3(18u)))) / (1 << 18);
  return vec4(select(levels, levels & vec3(255), wraps), pixel.a);
}

fn is_erased(point: vec2u) -> bool {
  let start = vec2(own.params[1], own.params[0]);
  let end = vec2(own.params[3], own.params[2]);
  return all(point >= start) && all(point < end);
}

fn reduced(point: vec2i) -> vec4i {
  let factors = vec2i(vec2(own.params[1], own.params[0]));
  let start = point * factors;
  let cell = min(factors, last_point() + 1 - start);
  var sums = vec4(u32(cell.x * cell.y) / 2);
  for (var y = 0; y < cell.y; y++) {
    for (var x = 0; x < cell.x; x++) { sums += vec4u(pixel_at(start + vec2(x, y))); }
  }
  let is_last = vec2i(vec2u(point) + 1 == vec2(own.width, own.height));
  return vec4i((sums * u32(entry(2 * is_last.y + is_last.x))) >> vec4(24u));
}

fn gathered(point: vec2i) -> vec4i {
  let column = 2 * point.x;
  let row = 2 * (i32(own.width) + point.y);
  let fraction_bits = own.params[0];
  let at = vec2(entry(column) + entry(row), entry(column + 1) + entry(row + 1)) >> vec2(fraction_bits);
  if any(vec2u(at) > vec2u(last_point())) { return levels_of(own.color); }
  return pixel_at(at);
}

fn make(place: u32) -> vec4i {
  let point = point_of(place);
  if own.kind == GATHER { return gathered(point); }
  if own.kind == REDUCE { return reduced(point); }
  if own.kind == CONVOLVE { return convolved(point); }
  let pixel = nth(place);
  let alpha = select(255, pixel.a, own.from_channels == 4);
  switch own.kind {
    case LOOKUP: { return (vec4(entries(pixel.rgb), entry(pixel.a)) >> BYTE_SHIFTS) & vec4(255); }
    case SATURATE: { return blend(vec3(gray(pixel)), pixel); }
    case SHARPEN: { return blend(smoothed(point), pixel); }
    case HUE: { return hue_shifted(pixel); }
    case NOISE: { return noisy(pixel, place); }
    case PREMULTIPLY: { return vec4((pixel.rgb * alpha + 127) / 255, alpha); }
    case UNPREMULTIPLY: { return select(vec4(pixel.rgb * 255 / max(alpha, 1), alpha), pixel, alpha == 0); }
    case FLATTEN: { return (levels_of(own.color) * (255 - alpha) + pixel * alpha + 127) / 255; }
    case ERASE: { return select(pixel, levels_of(own.color), is_erased(vec2u(point))); }
    // CONVERT, whose parameter is 1 to make the colors gray.
    default: { return vec4(select(pixel.rgb, vec3(gray(pixel)), own.params[0] != 0), alpha); }
  }
}

fn effect(launched: u32, me: u32) { make_tile(launched, me); }
