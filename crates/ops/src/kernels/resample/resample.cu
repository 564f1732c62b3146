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
constexpr u32 NO_FILTER = 0, FILTER_COLUMNS = 2;

#define EACH_PIXEL _Pragma("unroll") for (u32 pixel = 0; pixel < GROUP; pixel++)
#define EACH_CHANNEL _Pragma("unroll") for (u32 c = 0; c < COUNT; c++)

// The pixels that a thread makes together. They lie along the axis that is not filtered, a quarter of it apart, so
// they share their weights.
constexpr u32 GROUP = TILE_PIXELS / THREADS;

// The source coordinate for an output coordinate, or for the nearest one that is not padding.
INLINE i32 mapped(const Map& map, i32 at) { return map.offset + map.step * min(max(at, map.begin), map.end - 1); }
INLINE bool is_inside(const Map& map, i32 at) { return at >= map.begin && at < map.end; }

// A pass as its groups see it.
struct Axes {
  // The axis that a group's pixels lie along, and the other one, which is filtered if either is.
  Map spread, shared;
  // For each: the source's bytes, and the output's pixels, from one coordinate to the next.
  u32 spread_bytes, shared_bytes, spread_pixels, shared_pixels;
  // The coordinates between two pixels of a group.
  i32 apart;
};

// Makes COUNT channels, from `channel` on, of the group whose first pixel has these coordinates.
template <u32 COUNT>
INLINE void make_group(const Pass& pass, const Axes& axes, OutputFormat format, const u32* __restrict__ words,
                       const u8* __restrict__ source, u8* __restrict__ output, i32 spread, i32 shared, u32 channel) {
  u32 levels[GROUP][COUNT] = {};
  if (is_inside(axes.shared, shared) && axes.spread.begin < axes.spread.end) {
    const i32 across = axes.shared.offset + axes.shared.step * shared;
    const u8* from[GROUP];
    EACH_PIXEL from[pixel] = source + (pass.from + channel + mapped(axes.spread, spread + pixel * axes.apart) * axes.spread_bytes);
    if (pass.filter == NO_FILTER) {
      EACH_PIXEL EACH_CHANNEL levels[pixel][c] = from[pixel][across * axes.shared_bytes + c];
    } else {
      const i32* entry = (const i32*)words + (pass.weights + across * pass.stride);
      const i32 begin = max(entry[0], pass.taps.begin), end = min(entry[0] + entry[1], pass.taps.end);
      const i32* weight = entry + (2 + begin - entry[0]);
      u32 at = (pass.taps.offset + begin) * axes.shared_bytes;
      EACH_PIXEL EACH_CHANNEL levels[pixel][c] = 1 << (PRECISION - 1);
#pragma unroll 1
      for (i32 tap = begin; tap < end; tap++, at += axes.shared_bytes, weight++) {
        EACH_PIXEL EACH_CHANNEL levels[pixel][c] += (from[pixel] + at)[c] * (u32)*weight;
      }
      EACH_PIXEL EACH_CHANNEL levels[pixel][c] = clamp_to_byte((i32)levels[pixel][c] >> PRECISION);
    }
    if (axes.spread.begin > 0 || axes.spread.end < axes.spread.len) {
      EACH_PIXEL EACH_CHANNEL if (!is_inside(axes.spread, spread + pixel * axes.apart)) levels[pixel][c] = 0;
    }
  }

  const u32 plane = format.planar ? pass.rows.len * pass.columns.len : 1, pitch = format.planar ? 1 : pass.channels;
  const u32 first = (spread * axes.spread_pixels + shared * axes.shared_pixels) * pitch + channel * plane;
  const u32 apart = axes.apart * axes.spread_pixels * pitch;
  const u32* lookup = words + (pass.lookup + channel * 256);
  u8* to = output + pass.to;
  auto is_in_output = [&](i32 pixel) { return spread + pixel * axes.apart < axes.spread.len; };
  if (format.element_size == 1) {
    // Plain levels are never planar.
    EACH_PIXEL if (is_in_output(pixel)) EACH_CHANNEL (to + (first + pixel * apart))[c] = levels[pixel][c];
    return;
  }
  EACH_PIXEL if (is_in_output(pixel)) EACH_CHANNEL {
    const u32 at = first + pixel * apart + c * plane, element = (lookup + levels[pixel][c])[c * 256];
    if (format.element_size == 2) ((u16*)to)[at] = element; else ((u32*)to)[at] = element;
  }
}

// An image has a tile for every 1024 output pixels, and a thread makes a group of four. It reads the source pixels
// under their taps and writes only their elements.
KERNEL(THREADS) resample(const Pass* __restrict__ passes, const u32* __restrict__ first_tiles,
                         const u32* __restrict__ words, const u8* __restrict__ source,
                         u8* __restrict__ output, Params params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Pass pass = passes[tile.sample];
  const u32 row_bytes = pass.from_width * pass.channels, height = pass.rows.len, width = pass.columns.len;
  const bool spreads_down = pass.filter == FILTER_COLUMNS;
  const Axes axes = spreads_down ? Axes{pass.rows, pass.columns, row_bytes, pass.channels, width, 1, (i32)((height + GROUP - 1) / GROUP)}
                                 : Axes{pass.columns, pass.rows, pass.channels, row_bytes, 1, width, (i32)((width + GROUP - 1) / GROUP)};
  const u32 groups_across = spreads_down ? width : axes.apart, groups = axes.apart * axes.shared.len;
  // If a side is no multiple of four, there may be more groups than threads.
  const u32 threads = (height * width + TILE_PIXELS - 1) / TILE_PIXELS * THREADS;
#pragma unroll 1
  for (u32 group = tile.number * THREADS + threadIdx.x; group < groups; group += threads) {
    const u32 y = group / groups_across, x = group - y * groups_across;
    const i32 spread = spreads_down ? y : x, shared = spreads_down ? x : y;
    if (pass.channels == 3) {
      make_group<3>(pass, axes, params.format, words, source, output, spread, shared, 0);
    } else {
      for (u32 c = 0; c < pass.channels; c++) make_group<1>(pass, axes, params.format, words, source, output, spread, shared, c);
    }
  }
}
