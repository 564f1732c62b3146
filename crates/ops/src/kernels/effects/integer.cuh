// The effects that compute in integers, as cpu.rs does them.
#pragma once
#include "source.cuh"

INLINE u32 scrambled(u32 value) {
  value = (value ^ value >> 16) * 0x7FEB352Du;
  value = (value ^ value >> 15) * 0x846CA68Bu;
  return value ^ value >> 16;
}

struct IntegerEffect : Source {
  INLINE Pixel blend(Pixel base, Pixel pixel) const {
    EACH(c, 3) {
      i32 sum = min(max((base[c] << 22) + (i32)table[pixel[c] - base[c] + 255], 0), 255 << 22);
      pixel[c] = (sum + (1 << (32 - __clz(sum >> 22)) >> 3)) >> 22;
    }
    return pixel;
  }

  INLINE Pixel smoothed(i32 y, i32 x) const {
    Pixel sums = at(y, x);
    if (y == 0 || x == 0 || y + 1 == effect.height || x + 1 == effect.width) return sums;
    EACH(c, 3) sums[c] = 4 * sums[c] + 6;
    EACH(tap, 9) {
      Pixel other = at(y + tap / 3 - 1, x + tap % 3 - 1);
      EACH(c, 3) sums[c] += other[c];
    }
    EACH(c, 3) sums[c] /= 13;
    return sums;
  }

  INLINE Pixel hue_shifted(Pixel pixel) const {
    i32 red = pixel[0], green = pixel[1], blue = pixel[2];
    i32 most = max(max(red, green), blue), least = min(min(red, green), blue);
    if (effect.from_channels < 3 || most == least) return pixel;
    const u8* bytes = (const u8*)table + (most - least) * 256;
    i32 greatest = red == most ? 0 : green == most ? 1 : 2, next = red == most ? green : green == most ? blue : red;
    u32 hue = bytes[(1 + 2 * greatest + (next == least)) * 65536 + 2 * most + least - red - green - blue];
    i32 sixths = (hue + effect.params[0] & 255) * 6, saturation = bytes[most], sector = sixths / 255 % 6;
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
    const u32 taps = effect.params[0], is_vertical = effect.params[1], reflects = effect.params[2];
    i32 first = (is_vertical ? y : x) - (i32)taps / 2, last = (is_vertical ? effect.height : effect.width) - 1;
    u32 sums[4] = {1 << 23, 1 << 23, 1 << 23, 1 << 23};
#pragma unroll 1
    for (i32 tap = 0; tap < taps; tap++) {
      i32 place = reflects ? last - abs(last - abs(first + tap)) : min(max(first + tap, 0), last);
      Pixel pixel = at(is_vertical ? place : y, is_vertical ? x : place);
      EACH(c, 4) sums[c] += pixel[c] * table[tap];
    }
    Pixel pixel;
    EACH(c, 4) pixel[c] = sums[c] >> 24;
    return pixel;
  }

  INLINE Pixel noisy(Pixel pixel, u32 place) const {
    const u32 mean = effect.params[0], sigma = effect.params[1], key = effect.params[2], wraps = effect.params[3];
    EACH(c, 3) {
      pixel[c] += (i32)(mean + sigma * table[scrambled(scrambled(place * 4 + c) + key) >> 18]) / (1 << 18);
      if (wraps) pixel[c] &= 255;
    }
    return pixel;
  }

  INLINE bool is_erased(u32 y, u32 x) const {
    const u32 top = effect.params[0], left = effect.params[1], bottom = effect.params[2], right = effect.params[3];
    return y >= top && y < bottom && x >= left && x < right;
  }

  INLINE Pixel reduced(u32 y, u32 x) const {
    const u32 rows = effect.params[0], columns = effect.params[1], top = y * rows, left = x * columns;
    const u32 bottom = min(top + rows, effect.from_height), right = min(left + columns, effect.from_width);
    u32 sums[4];
    EACH(c, 4) sums[c] = (bottom - top) * (right - left) / 2;
#pragma unroll 1
    for (u32 row = top; row < bottom; row++) {
#pragma unroll 1
      for (u32 column = left; column < right; column++) {
        Pixel pixel = at(row, column);
        EACH(c, 4) sums[c] += pixel[c];
      }
    }
    const u32 reciprocal = table[2 * (y + 1 == effect.height) + (x + 1 == effect.width)];
    Pixel pixel;
    EACH(c, 4) pixel[c] = sums[c] * reciprocal >> 24;
    return pixel;
  }

  INLINE Pixel gathered(i32 y, i32 x) const {
    const u32 *column = table + 2 * x, *row = table + 2 * (effect.width + y), fraction_bits = effect.params[0];
    x = (i32)(column[0] + row[0]) >> fraction_bits, y = (i32)(column[1] + row[1]) >> fraction_bits;
    return (u32)x < effect.from_width && (u32)y < effect.from_height ? at(y, x) : color();
  }

  INLINE Pixel make(u32 place) const {
    i32 y = place / effect.width, x = place % effect.width;
    if (effect.kind == GATHER) return gathered(y, x);
    if (effect.kind == REDUCE) return reduced(y, x);
    if (effect.kind == CONVOLVE) return convolved(y, x);
    Pixel pixel = nth(place);
    i32 level = gray(pixel), alpha = effect.from_channels == 4 ? pixel[3] : 255;
    switch (effect.kind) {
      case LOOKUP: EACH(c, 4) pixel[c] = table[pixel[c]] >> 8 * c & 255; return pixel;
      case SATURATE: return blend({{level, level, level, level}}, pixel);
      case SHARPEN: return blend(smoothed(y, x), pixel);
      case HUE: return hue_shifted(pixel);
      case NOISE: return noisy(pixel, place);
      case PREMULTIPLY: EACH(c, 3) pixel[c] = (pixel[c] * alpha + 127) / 255; return pixel;
      case UNPREMULTIPLY: EACH(c, 3) if (alpha) pixel[c] = (u32)pixel[c] * 255 / alpha; return pixel;
      case FLATTEN: EACH(c, 3) pixel[c] = (color()[c] * (255 - alpha) + pixel[c] * alpha + 127) / 255; return pixel;
      case ERASE: return is_erased(y, x) ? color() : pixel;
      default:  // CONVERT, whose parameter is 1 to make the colors gray.
        EACH(c, 3) if (effect.params[0]) pixel[c] = level;
        pixel[3] = alpha;
        return pixel;
    }
  }
};
