// Colour changes, small filters and warps, as cpu.rs does them. mod.rs documents each kind.
#include "../gpu/alpha.cuh"

struct Stroke {
  u32 from, to, from_height, from_width, from_channels, height, width, channels, kind, table, a, b, c, fill;
};
static_assert(sizeof(Stroke) == 56, "as in Rust");

enum Kind {
  COPY, LOOKUP, GREY, SATURATE, SHARPEN, HUE, CONVOLVE, NOISE, PREMULTIPLY, UNPREMULTIPLY, NEAREST, BILINEAR, BICUBIC
};
constexpr u32 THREADS = 256, TILE_PIXELS = 1024, HISTOGRAM_PIXELS = 1 << 16;

struct Pixel {
  i32 levels[4];
  INLINE i32& operator[](u32 channel) { return levels[channel]; }
};

#define EACH(channel, count) _Pragma("unroll") for (u32 channel = 0; channel < count; channel++)

INLINE u32 scrambled(u32 value) {
  value = (value ^ value >> 16) * 0x7FEB352Du;
  value = (value ^ value >> 15) * 0x846CA68Bu;
  return value ^ value >> 16;
}

INLINE i32 fraction(i32 dividend, i32 divisor) {
  if (divisor < 0) dividend = -dividend, divisor = -divisor;
  return dividend >= 0 && dividend < divisor ? (i32)(((u64)dividend << 30) / (u32)divisor) : -1;
}

INLINE i32 cubic(i32 before, i32 near, i32 far, i32 after, i32 at) {
  i32 third = near - before + after - far, second = 2 * (before - near) + far - after;
  return near + (at * (far - before + (at * (second + (at * third >> 11)) >> 11)) >> 11);
}

struct Source {
  const Stroke stroke;
  const u32* __restrict__ table;
  const u8* __restrict__ pixels;

  INLINE Pixel nth(u32 place) const {
    Pixel pixel;
    EACH(c, 4) pixel[c] = c < stroke.from_channels ? pixels[place * stroke.from_channels + c] : 0;
    return pixel;
  }

  INLINE Pixel at(i32 y, i32 x) const { return nth(y * stroke.from_width + x); }

  INLINE Pixel clamped(i32 y, i32 x) const {
    return at(min(max(y, 0), (i32)stroke.from_height - 1), min(max(x, 0), (i32)stroke.from_width - 1));
  }

  INLINE i32 grey(Pixel pixel) const {
    return stroke.from_channels < 3 ? pixel[0] : (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 32768) >> 16;
  }

  INLINE Pixel blend(Pixel base, Pixel pixel) const {
    EACH(c, 3) {
      i32 sum = min(max((base[c] << 22) + (i32)table[pixel[c] - base[c] + 255], 0), 255 << 22);
      pixel[c] = (sum + (1 << (32 - __clz(sum >> 22)) >> 3)) >> 22;
    }
    return pixel;
  }

  INLINE Pixel smoothed(i32 y, i32 x) const {
    Pixel sums = at(y, x);
    if (y == 0 || x == 0 || y + 1 == stroke.height || x + 1 == stroke.width) return sums;
    EACH(c, 3) sums[c] = 4 * sums[c] + 6;
    EACH(tap, 9) {
      Pixel other = at(y + tap / 3 - 1, x + tap % 3 - 1);
      EACH(c, 3) sums[c] += other[c];
    }
    EACH(c, 3) sums[c] /= 13;
    return sums;
  }

  INLINE Pixel turned(Pixel pixel) const {
    i32 red = pixel[0], green = pixel[1], blue = pixel[2];
    i32 most = max(max(red, green), blue), least = min(min(red, green), blue);
    if (stroke.from_channels < 3 || most == least) return pixel;
    const u8* bytes = (const u8*)table + (most - least) * 256;
    i32 greatest = red == most ? 0 : green == most ? 1 : 2, next = red == most ? green : green == most ? blue : red;
    u32 hue = bytes[(1 + 2 * greatest + (next == least)) * 65536 + 2 * most + least - red - green - blue];
    i32 sixths = (hue + stroke.a & 255) * 6, saturation = bytes[most], sector = sixths / 255 % 6;
    i32 low = (most * (65025 - saturation * 255) + 32512) / 65025;
    i32 middle = (most * (65025 - saturation * (sector % 2 ? sixths % 255 : 255 - sixths % 255)) + 32512) / 65025;
    // Each channel is two sectors behind the one before it.
    EACH(c, 3) {
      i32 own = (sector + 6 - 2 * c) % 6;
      pixel[c] = own == 0 || own == 5 ? most : own == 2 || own == 3 ? low : middle;
    }
    return pixel;
  }

  INLINE Pixel convolved(i32 y, i32 x) const {
    i32 centre = stroke.b ? y : x, last = (stroke.b ? stroke.height : stroke.width) - 1;
    Pixel sums = {{1 << 15, 1 << 15, 1 << 15, 1 << 15}};
#pragma unroll 1
    for (i32 tap = 0; tap < stroke.a; tap++) {
      i32 place = last - abs(last - abs(centre - (i32)stroke.a / 2 + tap));
      Pixel pixel = at(stroke.b ? place : y, stroke.b ? x : place);
      EACH(c, 4) sums[c] += pixel[c] * (i32)table[tap];
    }
    EACH(c, 4) sums[c] >>= 16;
    return sums;
  }

  INLINE Pixel noisy(Pixel pixel, u32 place) const {
    EACH(c, 3) {
      pixel[c] += (i32)(stroke.a + stroke.b * table[scrambled(scrambled(place * 4 + c) + stroke.c) >> 18]) / (1 << 18);
      if (stroke.fill) pixel[c] &= 255;
    }
    return pixel;
  }

  INLINE Pixel warped(i32 y, i32 x) const {
    const u32 *column = table + 3 * x, *row = table + 3 * (stroke.width + y), bits = stroke.a;
    x = column[0] + row[0], y = column[1] + row[1];
    if (stroke.b) x = fraction(x, column[2] + row[2]), y = fraction(y, column[2] + row[2]);
    Pixel pixel;
    if ((u32)(x >> bits) >= stroke.from_width || (u32)(y >> bits) >= stroke.from_height) {
      EACH(c, 4) pixel[c] = stroke.fill >> 8 * c & 255;
      return pixel;
    }
    if (stroke.kind == NEAREST) return at(y >> bits, x >> bits);
    y = (bits > 11 ? (y + (1 << (bits - 12))) >> (bits - 11) : y << (11 - bits)) - 1024;
    x = (bits > 11 ? (x + (1 << (bits - 12))) >> (bits - 11) : x << (11 - bits)) - 1024;
    i32 top = y >> 11, left = x >> 11, down = y & 2047, across = x & 2047;
    Pixel rows[4];
    if (stroke.kind == BILINEAR) {
      EACH(r, 2) {
        Pixel near = clamped(top + r, left), far = clamped(top + r, left + 1);
        EACH(c, 4) rows[r][c] = (near[c] << 11) + (far[c] - near[c]) * across;
      }
      EACH(c, 4) pixel[c] = ((rows[0][c] << 11) + (rows[1][c] - rows[0][c]) * down) >> 22;
      return pixel;
    }
    EACH(r, 4) {
      Pixel taps[4];
      EACH(t, 4) taps[t] = clamped(top + r - 1, left + t - 1);
      EACH(c, 4) rows[r][c] = cubic(taps[0][c] << 8, taps[1][c] << 8, taps[2][c] << 8, taps[3][c] << 8, across);
    }
    EACH(c, 4) pixel[c] = cubic(rows[0][c], rows[1][c], rows[2][c], rows[3][c], down) >> 8;
    return pixel;
  }

  INLINE Pixel make(u32 place) const {
    i32 y = place / stroke.width, x = place % stroke.width;
    if (stroke.kind >= NEAREST) return warped(y, x);
    if (stroke.kind == CONVOLVE) return convolved(y, x);
    Pixel pixel = nth(place);
    i32 level = grey(pixel);
    switch (stroke.kind) {
      case LOOKUP: EACH(c, 4) pixel[c] = table[pixel[c]] >> 8 * c & 255; return pixel;
      case GREY: return {{level, level, level, pixel[3]}};
      case SATURATE: return blend({{level, level, level, level}}, pixel);
      case SHARPEN: return blend(smoothed(y, x), pixel);
      case HUE: return turned(pixel);
      case NOISE: return noisy(pixel, place);
      case PREMULTIPLY: EACH(c, 3) pixel[c] = premultiplied(pixel[c], pixel[3]); return pixel;
      case UNPREMULTIPLY: EACH(c, 3) pixel[c] = unpremultiplied(pixel[c], pixel[3]); return pixel;
      default: return pixel;
    }
  }
};

// A tile is 1024 consecutive output pixels of one image, and a thread makes every 256th of them. It
// reads that image and its table, and writes only those pixels.
KERNEL(THREADS) effect(const Stroke* __restrict__ strokes, const u32* __restrict__ firsts, const u8* __restrict__ source,
                       const u32* __restrict__ words, u8* __restrict__ output, u32 samples) {
  Tile tile = find_tile(firsts, samples);
  const Stroke stroke = strokes[tile.sample];
  const Source image = {stroke, words + stroke.table, source + stroke.from};
  u32 end = min((tile.number + 1) * TILE_PIXELS, stroke.height * stroke.width);
#pragma unroll 1
  for (u32 place = tile.number * TILE_PIXELS + threadIdx.x; place < end; place += THREADS) {
    Pixel pixel = image.make(place);
    EACH(c, 4) if (c < stroke.channels) output[stroke.to + place * stroke.channels + c] = clamp_to_byte(pixel[c]);
  }
}

// A tile counts the levels of 65536 consecutive pixels of one image, and writes a histogram of its own.
KERNEL(THREADS) histogram(const Stroke* __restrict__ strokes, const u32* __restrict__ firsts,
                          const u8* __restrict__ source, u32* __restrict__ histograms, u32 samples) {
  __shared__ u32 counts[4][256];
  EACH(c, 4) counts[c][threadIdx.x] = 0;
  Tile tile = find_tile(firsts, samples);  // It also waits for the zeros.
  const Stroke stroke = strokes[tile.sample];
  const Source image = {stroke, nullptr, source + stroke.from};
  u32 end = min((tile.number + 1) * HISTOGRAM_PIXELS, stroke.height * stroke.width);
  u32 channels = stroke.a && stroke.channels >= 3 ? 1 : stroke.channels;
  for (u32 place = tile.number * HISTOGRAM_PIXELS + threadIdx.x; place < end; place += THREADS) {
    Pixel pixel = image.nth(place);
    if (stroke.a) pixel[0] = image.grey(pixel);
    EACH(c, 4) if (c < channels) atomicAdd(&counts[c][pixel[c]], 1);
  }
  __syncthreads();
  EACH(c, 4) histograms[(blockIdx.x * 4 + c) * 256 + threadIdx.x] = counts[c][threadIdx.x];
}
