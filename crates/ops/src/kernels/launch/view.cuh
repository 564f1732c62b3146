// The descriptor that pixels/view.rs documents.
#pragma once
#include "common.cuh"

struct View {
  u32 top, left, height, width, origin;
  i32 down, across;
  u32 channels;
};
static_assert(sizeof(View) == 32, "as in Rust");

// Writes the stored pixel that is `row` rows and `column` columns into the view.
INLINE void write_pixel(const View& view, u8* __restrict__ pixels, u32 row, u32 column, u32 red, u32 green, u32 blue,
                        u32 alpha) {
  u8* to = pixels + (view.origin + row * view.down + column * view.across) * view.channels;
  if (view.channels == 1) {
    to[0] = (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16;
    return;
  }
  to[0] = red, to[1] = green, to[2] = blue;
  if (view.channels == 4) to[3] = alpha;
}
