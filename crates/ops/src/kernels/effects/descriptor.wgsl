// What the kernels of effects and of histograms share. effect.rs documents the descriptor.

struct Descriptor {
  from_: u32, to: u32, from_height: u32, from_width: u32, from_channels: u32, height: u32, width: u32, channels: u32,
  kind: u32, table: u32, color: u32, params: array<u32, 4>,
}

const LOOKUP = 0u;
const CONVERT = 1u;
const SATURATE = 2u;
const SHARPEN = 3u;
const HUE = 4u;
const CONVOLVE = 5u;
const NOISE = 6u;
const PREMULTIPLY = 7u;
const UNPREMULTIPLY = 8u;
const FLATTEN = 9u;
const ERASE = 10u;
const REDUCE = 11u;
const GATHER = 12u;
const FILTER = 13u;
const WARP_NEAREST = 14u;
const WARP_BILINEAR = 15u;

@group(0) @binding(0) var<storage, read> descriptors: array<Descriptor>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(8) var<uniform> samples: u32;

const BYTE_SHIFTS = vec4(0u, 8, 16, 24);

// The descriptor of this thread's image.
var<private> own: Descriptor;

fn levels_of(word: u32) -> vec4i { return vec4i((vec4(word) >> BYTE_SHIFTS) & vec4(255u)); }

// The source's pixel at a place, with 0 for the channels that it lacks.
fn nth(place: u32) -> vec4i {
  let first = own.from_ + place * own.from_channels;
  let shift = first % 4 * 8;
  let word = (source[first / 4] >> shift) | ((source[(first + own.from_channels - 1) / 4] << 1) << (31 - shift));
  return levels_of(word & (0xFFFFFFFFu >> (32 - 8 * own.from_channels)));
}

fn gray(pixel: vec4i) -> i32 {
  return select((pixel.r * 19595 + pixel.g * 38470 + pixel.b * 7471 + 32768) >> 16, pixel.r, own.from_channels < 3);
}
