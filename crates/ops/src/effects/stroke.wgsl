// What both kernels share. mod.rs documents the descriptor.

struct Stroke {
  from_: u32, to: u32, from_height: u32, from_width: u32, from_channels: u32, height: u32, width: u32, channels: u32,
  kind: u32, table: u32, a: u32, b: u32, c: u32, fill: u32,
}

@group(0) @binding(0) var<storage, read> strokes: array<Stroke>;
@group(0) @binding(1) var<storage, read> firsts: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(8) var<uniform> samples: u32;

const BYTE_SHIFTS = vec4(0u, 8, 16, 24);

var<private> stroke: Stroke;

fn levels_of(word: u32) -> vec4i { return vec4i((vec4(word) >> BYTE_SHIFTS) & vec4(255u)); }

// The source's pixel at a place, with 0 for the channels that it lacks.
fn nth(place: u32) -> vec4i {
  let first = stroke.from_ + place * stroke.from_channels;
  let shift = first % 4 * 8;
  let word = (source[first / 4] >> shift) | ((source[(first + stroke.from_channels - 1) / 4] << 1) << (31 - shift));
  return levels_of(word & (0xFFFFFFFFu >> (32 - 8 * stroke.from_channels)));
}

fn grey(pixel: vec4i) -> i32 {
  return select((pixel.r * 19595 + pixel.g * 38470 + pixel.b * 7471 + 32768) >> 16, pixel.r, stroke.from_channels < 3);
}
