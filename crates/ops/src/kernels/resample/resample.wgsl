// One pass of crop, flip, resample and lookup. The descriptors are documented in pass.rs.

struct Map { len: i32, offset: i32, step: i32, begin: i32, end: i32 }

struct Pass {
  from_: u32, to: u32, from_width: u32, channels: u32,
  rows: Map, columns: Map,
  filter_: u32,
  taps: Map,
  weights: u32, stride: u32, lookup: u32,
}

struct Params { samples: u32, element_size: u32, planar: u32 }

@group(0) @binding(0) var<storage, read> passes: array<Pass>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> words: array<u32>;
@group(0) @binding(3) var<storage, read> source: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> params: Params;

const TILE_PIXELS = 1024u;
const PRECISION = 22u;
const NO_FILTER = 0u;
const FILTER_ROWS = 1u;
const BYTE_SHIFTS = vec4(0u, 8, 16, 24);

// The `count` bytes from `at` on, in the low bytes of a word.
fn read_bytes(at: u32, count: u32) -> u32 {
  let shift = at % 4 * 8;
  return (source[at / 4] >> shift) | ((source[(at + count - 1) / 4] << 1) << (31 - shift));
}

// The levels of `count` channels, from `channel` on, of the output pixel at (y, x).
fn make_pixel(sweep: Pass, y: i32, x: i32, channel: u32, count: u32) -> u32 {
  if y < sweep.rows.begin || y >= sweep.rows.end || x < sweep.columns.begin || x >= sweep.columns.end { return 0; }
  var row = u32(sweep.rows.offset + sweep.rows.step * y);
  var column = u32(sweep.columns.offset + sweep.columns.step * x);
  if sweep.filter_ == NO_FILTER {
    return read_bytes(sweep.from_ + (row * sweep.from_width + column) * sweep.channels + channel, count);
  }
  let down = sweep.filter_ == FILTER_ROWS;
  let entry = sweep.weights + select(column, row, down) * sweep.stride;
  let first = i32(words[entry]);
  let begin = max(first, sweep.taps.begin);
  let end = min(first + i32(words[entry + 1]), sweep.taps.end);
  if down { row = u32(sweep.taps.offset + begin); } else { column = u32(sweep.taps.offset + begin); }
  var at = sweep.from_ + (row * sweep.from_width + column) * sweep.channels + channel;
  let step = select(1u, sweep.from_width, down) * sweep.channels;
  var sums = vec4(1u << (PRECISION - 1));
  for (var tap = begin; tap < end; tap++) {
    var pixel = (vec4(read_bytes(at, count)) >> BYTE_SHIFTS) & vec4(255u);
    sums += pixel * words[entry + 2 + u32(tap - first)];
    at += step;
  }
  var levels = vec4u(clamp(vec4i(sums) >> vec4(PRECISION), vec4(0), vec4(255)));
  levels <<= BYTE_SHIFTS;
  return levels.x | levels.y | levels.z | levels.w;
}

// For RGB as planes of floats, whose elements are whole words. A thread makes every 256th pixel from `first` on, so
// that neighboring threads write neighboring words.
fn make_planes_of_words(sweep: Pass, first: u32) {
  let width = u32(sweep.columns.len);
  let area = u32(sweep.rows.len) * width;
  for (var pixel = first; pixel < min(first + TILE_PIXELS, area); pixel += 256) {
    let levels = make_pixel(sweep, i32(pixel / width), i32(pixel % width), 0, 3);
    let at = sweep.to / 4 + pixel;
    atomicStore(&output[at], words[sweep.lookup + (levels & 255)]);
    atomicStore(&output[at + area], words[sweep.lookup + 256 + ((levels >> 8) & 255)]);
    atomicStore(&output[at + 2 * area], words[sweep.lookup + 512 + ((levels >> 16) & 255)]);
  }
}

// A tile is 1024 consecutive output pixels of one image, and a thread makes four, usually in a row, four
// channels at a time. It reads the source pixels under their taps and writes only their elements.
fn resample(launched: u32, me: u32) {
  let tile = find_tile(launched, params.samples);
  let sweep = passes[tile.sample];
  if params.element_size == 4 && params.planar != 0 && sweep.channels == 3 {
    make_planes_of_words(sweep, tile.number * TILE_PIXELS + me);
    return;
  }
  let width = u32(sweep.columns.len);
  let area = u32(sweep.rows.len) * width;
  let first = tile.number * TILE_PIXELS + 4 * me;
  if first >= area { return; }
  let pixels = min(area - first, 4);
  let size = params.element_size;

  for (var channel = 0u; channel < sweep.channels; channel += 4) {
    let count = min(sweep.channels - channel, 4);
    var y = first / width;
    var x = first % width;
    var made = vec4u();
    for (var pixel = 0u; pixel < pixels; pixel++) {
      let levels = make_pixel(sweep, i32(y), i32(x), channel, count);
      made = select(made, vec4(levels), vec4(0u, 1, 2, 3) == vec4(pixel));
      if size == 1 { write_bytes(sweep.to + (first + pixel) * sweep.channels + channel, levels, count); }
      x++;
      if x == width {
        y++;
        x = 0;
      }
    }
    // In the order of the output's memory, so that whole words are written.
    let planar = params.planar != 0;
    let lens = select(vec2(pixels, count), vec2(count, pixels), planar);
    for (var outer = 0u; size > 1 && outer < lens.x; outer++) {
      for (var inner = 0u; inner < lens.y; inner++) {
        let pixel = select(outer, inner, planar);
        let own = select(inner, outer, planar);
        let at = select((first + pixel) * sweep.channels + channel + own, (channel + own) * area + first + pixel, planar);
        let level = (made[pixel] >> (8 * own)) & 255;
        write_bytes(sweep.to + at * size, words[sweep.lookup + (channel + own) * 256 + level], size);
      }
    }
  }
  flush();
}
