// One pass of crop, flip, resample and lookup. The descriptors are documented in pass.rs.
#include "../launch/common.cuh"

struct Map {
  i32 len, offset, step, begin, end;
};
static_assert(sizeof(Map) == 20, "as in Rust");

struct Pass {
  u32 from, to, from_width, channels;
  Map rows, columns;
  u32 filter;
  Map taps;
  u32 weights, stride, lookup;
};
static_assert(sizeof(Pass) == 92, "as in Rust");

struct OutputFormat {
  u32 element_size, planar;
};
static_assert(sizeof(OutputFormat) == 8, "as in Rust");

struct Params {
  u32 samples;
  OutputFormat format;
};
static_assert(sizeof(Params) == 12, "as in Rust");

constexpr u32 THREADS = 256, TILE_PIXELS = 1024, PRECISION = 22;
constexpr u32 NO_FILTER = 0, FILTER_ROWS = 1;

// Makes COUNT channels, from `channel` on, of the output pixel at (y, x).
template <u32 COUNT>
INLINE void make_pixel(const Pass& pass, OutputFormat format, const u32* __restrict__ words,
                       const u8* __restrict__ source, u8* __restrict__ output, i32 y, i32 x, u32 channel) {
  u32 levels[COUNT] = {};
  if (y >= pass.rows.begin && y < pass.rows.end && x >= pass.columns.begin && x < pass.columns.end) {
    i32 row = pass.rows.offset + pass.rows.step * y, column = pass.columns.offset + pass.columns.step * x;
    if (pass.filter == NO_FILTER) {
      const u8* from = source + (pass.from + (row * pass.from_width + column) * pass.channels + channel);
#pragma unroll
      for (u32 c = 0; c < COUNT; c++) levels[c] = from[c];
    } else {
      bool down = pass.filter == FILTER_ROWS;
      const i32* entry = (const i32*)words + (pass.weights + (down ? row : column) * pass.stride);
      i32 begin = max(entry[0], pass.taps.begin), end = min(entry[0] + entry[1], pass.taps.end);
      if (down) row = pass.taps.offset + begin; else column = pass.taps.offset + begin;
      u32 at = pass.from + (row * pass.from_width + column) * pass.channels + channel;
      u32 step = down ? pass.from_width * pass.channels : pass.channels;
      const i32* weight = entry + (2 + begin - entry[0]);
      u32 sums[COUNT] = {};
#pragma unroll 1
      for (i32 tap = begin; tap < end; tap++, at += step, weight++) {
        const u8* from = source + at;
#pragma unroll
        for (u32 c = 0; c < COUNT; c++) sums[c] += from[c] * (u32)*weight;
      }
#pragma unroll
      for (u32 c = 0; c < COUNT; c++) levels[c] = clamp_to_byte((i32)(sums[c] + (1 << (PRECISION - 1))) >> PRECISION);
    }
  }

  u32 pixel = y * pass.columns.len + x;
  u32 step = format.planar ? pass.rows.len * pass.columns.len : 1;
  u32 at = (format.planar ? pixel : pixel * pass.channels) + channel * step;
  u8* to = output + pass.to;
  const u32* lookup = words + (pass.lookup + channel * 256);
#pragma unroll
  for (u32 c = 0; c < COUNT; c++, at += step) {
    if (format.element_size == 1) to[at] = levels[c];
    else if (format.element_size == 2) ((u16*)to)[at] = lookup[c * 256 + levels[c]];
    else ((u32*)to)[at] = lookup[c * 256 + levels[c]];
  }
}

// A tile is 1024 consecutive output pixels of one image, and a thread makes every 256th of them.
// It reads the source pixels under their taps and writes only their elements.
KERNEL(THREADS) resample(const Pass* __restrict__ passes, const u32* __restrict__ first_tiles,
                         const u32* __restrict__ words, const u8* __restrict__ source,
                         u8* __restrict__ output, Params params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Pass pass = passes[tile.sample];
  u32 width = pass.columns.len, first = tile.number * TILE_PIXELS + threadIdx.x;
  u32 y = first / width, x = first % width, down = THREADS / width, across = THREADS % width;
#pragma unroll 1
  for (u32 done = 0; done < TILE_PIXELS && y < pass.rows.len; done += THREADS) {
    if (pass.channels == 3) {
      make_pixel<3>(pass, params.format, words, source, output, y, x, 0);
    } else {
      for (u32 c = 0; c < pass.channels; c++) make_pixel<1>(pass, params.format, words, source, output, y, x, c);
    }
    y += down, x += across;
    if (x >= width) y++, x -= width;
  }
}
