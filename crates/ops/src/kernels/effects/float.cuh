// The effects that compute in floating point, as cpu_float.rs does them. They are compiled without fused
// multiply-adds, so each operation rounds as it does on the CPU.
#pragma once
#include "source.cuh"

INLINE double curve(const double (&values)[2], double t) { return values[0] + (values[1] - values[0]) * t; }

INLINE double curve(const double (&values)[4], double t) {
  double before = values[0], near = values[1], far = values[2], after = values[3];
  double second = 2 * (before - near) + far - after, third = near - before - far + after;
  return near + t * (far - before + t * (second + t * third));
}

struct FloatEffect : Source {
  INLINE Pixel filtered(i32 y, i32 x) const {
    const i32 side = effect.params[0], radius = side / 2;
    if (min(y, x) < radius || y + radius >= effect.height || x + radius >= effect.width) return at(y, x);
    float sums[4];
    EACH(c, 4) sums[c] = __uint_as_float(table[0]);
#pragma unroll 1
    for (i32 row = 0; row < side; row++) {
      float row_sums[4] = {};
#pragma unroll 1
      for (i32 column = 0; column < side; column++) {
        Pixel pixel = at(y + radius - row, x - radius + column);
        EACH(c, 4) row_sums[c] += pixel[c] * __uint_as_float(table[1 + row * side + column]);
      }
      EACH(c, 4) sums[c] += row_sums[c];
    }
    Pixel pixel;
    EACH(c, 4) pixel[c] = __float2int_rz(sums[c]);
    return pixel;
  }

  // The table is aligned only to words.
  INLINE double coefficient(u32 at) const { return __hiloint2double(table[2 * at + 1], table[2 * at]); }

  template <i32 TAPS>
  INLINE Pixel interpolated(double y, double x) const {
    y -= 0.5, x -= 0.5;
    const i32 top = __double2int_rd(y), left = __double2int_rd(x);
    const double down = y - top, across = x - left;
    u32 row_starts[TAPS], column_starts[TAPS];
    EACH(tap, TAPS) {
      const i32 offset = (i32)tap + 1 - TAPS / 2;
      row_starts[tap] = min(max(top + offset, 0), (i32)effect.from_height - 1) * effect.from_width * effect.channels;
      column_starts[tap] = min(max(left + offset, 0), (i32)effect.from_width - 1) * effect.channels;
    }
    Pixel pixel = {};
    EACH(c, 4) if (c < effect.channels) {
      double rows[TAPS], taps[TAPS];
      EACH(row, TAPS) {
        EACH(column, TAPS) taps[column] = pixels[row_starts[row] + column_starts[column] + c];
        rows[row] = curve(taps, across);
      }
      pixel[c] = __double2int_rz(curve(rows, down));
    }
    return pixel;
  }

  INLINE Pixel warped(i32 row, i32 column) const {
    const double u = column + 0.5, v = row + 0.5;
    double x = coefficient(0) * u + coefficient(1) * v + coefficient(2);
    double y = coefficient(3) * u + coefficient(4) * v + coefficient(5);
    const bool is_perspective = effect.params[0];
    if (is_perspective) {
      const double divisor = coefficient(6) * u + coefficient(7) * v + 1;
      x /= divisor, y /= divisor;
    }
    // Written so that NaN is outside.
    if (!(x >= 0 && x < effect.from_width && y >= 0 && y < effect.from_height)) return color();
    if (effect.kind == WARP_NEAREST) return at((i32)y, (i32)x);
    return effect.kind == WARP_BILINEAR ? interpolated<2>(y, x) : interpolated<4>(y, x);
  }

  INLINE Pixel make(u32 place) const {
    i32 y = place / effect.width, x = place % effect.width;
    return effect.kind == FILTER ? filtered(y, x) : warped(y, x);
  }
};
