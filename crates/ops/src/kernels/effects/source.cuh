// The descriptor of an effect, which effect.rs documents, and how a thread reads the source image.
#pragma once
#include "../launch/common.cuh"

struct Descriptor {
  u32 from, to, from_height, from_width, from_channels, height, width, channels, kind, table, color, params[4];
};
static_assert(sizeof(Descriptor) == 60, "as in Rust");

enum Kind {
  LOOKUP, CONVERT, SATURATE, SHARPEN, HUE, CONVOLVE, NOISE, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, ERASE, REDUCE, GATHER,
  FILTER, WARP_NEAREST, WARP_BILINEAR, WARP_BICUBIC
};

struct Pixel {
  i32 levels[4];
  INLINE i32& operator[](u32 channel) { return levels[channel]; }
};

#define EACH(channel, count) _Pragma("unroll") for (u32 channel = 0; channel < count; channel++)

struct Source {
  const Descriptor effect;
  const u32* __restrict__ table;
  const u8* __restrict__ pixels;

  INLINE Pixel nth(u32 place) const {
    Pixel pixel;
    EACH(c, 4) pixel[c] = c < effect.from_channels ? pixels[place * effect.from_channels + c] : 0;
    return pixel;
  }

  INLINE Pixel at(i32 y, i32 x) const { return nth(y * effect.from_width + x); }

  INLINE i32 gray(Pixel pixel) const {
    return effect.from_channels < 3 ? pixel[0] : (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 32768) >> 16;
  }

  INLINE Pixel color() const {
    Pixel pixel;
    EACH(c, 4) pixel[c] = effect.color >> 8 * c & 255;
    return pixel;
  }
};
